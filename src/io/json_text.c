#include "io/json_text.h"

#include "base/checked.h"
#include "io/unicode.h"
#include <limits.h>
#include <string.h>

static str skip_blanks(str text)
{
    while (text.size > 0 && text.data[0] && strchr(" \t\r\n", text.data[0]))
        text = (str){text.data + 1, text.size - 1};
    return text;
}

bool text_is_json(str text)
{
    text = skip_blanks(text);
    /* Behind a comment or in a fence it is damaged JSON, and still no list of lines. */
    while (str_starts_with(text, "// ") || str_starts_with(text, "```")) {
        text_take_line(&text);
        text = skip_blanks(text);
    }
    if (!str_starts_with(text, "[") && !str_starts_with(text, "{"))
        return false;
    str inside = skip_blanks((str){text.data + 1, text.size - 1});
    if (inside.size == 0 || !inside.data[0])
        return false;
    if (text.data[0] == '{')
        return strchr("\"}/", inside.data[0]);
    /* "[0] tench" is a line of a list. */
    const char *closing = memchr(text.data, ']', text.size);
    return strchr("\"{[", inside.data[0]) ||
           (strchr("-0123456789", inside.data[0]) && closing &&
            skip_blanks((str){closing + 1, (size_t)(text.data + text.size - closing - 1)}).size ==
                0);
}

static oxp_status load(json_t **out, json_error_t *error, str text, size_t flags, size_t line)
{
    *out = json_loadb(text.data, text.size, JSON_REJECT_DUPLICATES | flags, error);
    if (*out)
        return OXP_OK;
    if (json_error_code(error) == json_error_premature_end_of_input)
        return error_new(OXP_E_FORMAT, "the JSON is cut short");
    return error_new(OXP_E_FORMAT, "the JSON is damaged at line %zu (%s)",
                     line + (size_t)MAX(error->line, 1) - 1, error->text);
}

oxp_status json_take(json_t **out, str *text, size_t line)
{
    json_error_t error;
    /* Jansson counts the bytes that it has read in an int. */
    OXP_TRY(load(out, &error, (str){text->data, MIN(text->size, INT_MAX)}, JSON_DISABLE_EOF_CHECK,
                 line));
    *text = skip_blanks((str){text->data + error.position, text->size - (size_t)error.position});
    return OXP_OK;
}

oxp_status json_parse(json_t **out, str text)
{
    json_error_t error;
    return load(out, &error, text, 0, 1);
}

str json_str(const json_t *value)
{
    return json_is_string(value) ? (str){json_string_value(value), json_string_length(value)}
                                 : str_of("");
}
