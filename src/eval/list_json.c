/* Lists of files and labels in JSON, rewritten as the table that they stand for. */
#include "eval/lists.h"
#include "io/image.h"
#include "io/json_text.h"
#include <string.h>

#define MOST_KEYS 32

typedef struct table_writer {
    buffer text;
    json_t *first; /* the first record that has keys, which are the columns */
} table_writer;

static bool is_scalar(const json_t *value)
{
    return value && !json_is_object(value) && !json_is_array(value);
}

static void add_quoted(buffer *out, str text)
{
    buffer_putc(out, '"');
    for (size_t i = 0; i < text.size; i++) {
        buffer_putc(out, text.data[i] == '\n' || text.data[i] == '\r' ? ' ' : text.data[i]);
        if (text.data[i] == '"')
            buffer_putc(out, '"');
    }
    buffer_putc(out, '"');
}

/* A list of one label is that label, and one of numbers is a one-hot row. */
static void add_cells(buffer *out, const json_t *value, bool spread)
{
    size_t count = json_array_size(value);
    for (size_t i = 0; i < count && (spread || count == 1); i++)
        add_cells(out, is_scalar(json_array_get(value, i)) ? json_array_get(value, i) : NULL,
                  false);
    if (count > 0 && (spread || count == 1))
        return;
    if (json_is_string(value))
        add_quoted(out, json_str(value));
    else if (json_is_number(value) || json_is_boolean(value))
        buffer_printf(out, "%.17g", json_is_true(value) ? 1 : json_number_value(value));
    buffer_putc(out, '\t');
}

static void add_record(table_writer *w, json_t *record)
{
    const char *key;
    json_t *value;
    size_t keys = 0;
    if (!json_is_object(record)) {
        add_cells(&w->text, record, true);
    } else if (!w->first) {
        w->first = json_incref(record);
        json_object_foreach(record, key, value)
        {
            if (keys++ == MOST_KEYS)
                break;
            add_quoted(&w->text, str_of(key));
            buffer_putc(&w->text, '\t');
        }
        buffer_putc(&w->text, '\n');
    }
    keys = 0;
    json_object_foreach(json_is_object(record) ? w->first : NULL, key, value)
    {
        if (keys++ == MOST_KEYS)
            break;
        add_cells(&w->text, json_object_get(record, key), false);
    }
    buffer_putc(&w->text, '\n');
}

/* Records in a list, perhaps under the only key that holds one; or a label under each file's name.
 */
static void add_document(table_writer *w, json_t *root)
{
    const char *key;
    json_t *value, *list = root;
    size_t lists = 0;
    json_object_foreach(root, key, value)
    {
        if (has_image_ending(str_of(key))) {
            add_quoted(&w->text, str_of(key));
            buffer_putc(&w->text, '\t');
            add_cells(&w->text, json_is_object(value) ? json_object_get(value, "label") : value,
                      true);
            buffer_putc(&w->text, '\n');
        } else if (json_is_array(value) && lists++ == 0) {
            list = value;
        }
    }
    for (size_t i = 0; lists <= 1 && i < json_array_size(list); i++)
        add_record(w, json_array_get(list, i));
}

static bool is_one_record(json_t *value)
{
    const char *key;
    json_t *item;
    json_object_foreach(value, key, item)
    {
        if (has_image_ending(json_str(item)))
            return true;
    }
    return false;
}

static oxp_status add_values(table_writer *w, str text)
{
    size_t line = 1;
    for (bool first = true; text.size > 0; first = false) {
        const char *start = text.data;
        json_t *value;
        OXP_TRY(json_take(&value, &text, line));
        for (; (start = memchr(start, '\n', (size_t)(text.data - start))); start++)
            line++;
        if (first && text.size == 0 && !is_one_record(value))
            add_document(w, value);
        else
            add_record(w, value);
        json_decref(value);
    }
    return buffer_status(&w->text);
}

oxp_status list_as_table(str *out, arena *memory, str text)
{
    *out = text;
    if (!text_is_json(text))
        return OXP_OK;
    table_writer w = {0};
    oxp_status status = add_values(&w, text);
    if (!status)
        status = keep_text(out, memory, buffer_str(&w.text));
    json_decref(w.first);
    buffer_free(&w.text);
    return status;
}
