#include "eval/class_list.h"

#include "base/checked.h"
#include "base/words.h"
#include "eval/lists.h"
#include "eval/sheet.h"
#include "io/json_text.h"
#include "io/unicode.h"
#include <inttypes.h>
#include <string.h>
#include <strings.h>

#define MOST_CLASSES ((int64_t)1 << 20)
/* Between a name and its number, these leave no doubt, as a space does. */
#define MARKS "\t;,|:="
/* Lines above the numbered ones that can still be a title and a header. */
#define MOST_HEADING_LINES 3

typedef struct class_entry {
    int64_t number;
    str name;
    str line; /* as it stands in the list, if that is more than the name */
    str alias;
} class_entry;

typedef VEC(class_entry) class_entries;

/* Splits at the first of `separators`, and skips those that follow. */
static str first_word(str *rest, str line, const char *separators)
{
    size_t size = 0;
    while (size < line.size && !strchr(separators, line.data[size]))
        size++;
    size_t skipped = size;
    while (skipped < line.size && strchr(separators, line.data[skipped]))
        skipped++;
    *rest = text_trimmed((str){line.data + skipped, line.size - skipped});
    return (str){line.data, size};
}

oxp_status folded_name(str *out, arena *memory, str name)
{
    buffer folded = {0};
    utf8_add_spelled(&folded, name, SPELL_FOLDED);
    *out = (str){folded.failed ? NULL : arena_copy(memory, folded.data, folded.size), folded.size};
    buffer_free(&folded);
    return out->data ? OXP_OK : error_memory();
}

static oxp_status add_spelling(class_list *classes, arena *memory, str name, size_t position)
{
    if (name.size == 0 || map_get(&classes->by_name, name))
        return OXP_OK;
    str *class_name = &classes->names.items[position];
    OXP_TRY(map_put(memory, &classes->by_name, name, class_name));
    str key;
    OXP_TRY(folded_name(&key, memory, name));
    return map_get(&classes->by_folded_name, key)
               ? OXP_OK
               : map_put(memory, &classes->by_folded_name, key, class_name);
}

const str *class_list_find(const class_list *classes, str name)
{
    const str *found = map_get(&classes->by_name, name);
    if (found || classes->by_folded_name.count == 0)
        return found;
    buffer folded = {0};
    utf8_add_spelled(&folded, name, SPELL_FOLDED);
    found = map_get(&classes->by_folded_name, buffer_str(&folded));
    buffer_free(&folded);
    return found;
}

static oxp_status index_entries(class_list *out, arena *memory, const class_entries *entries)
{
    *out = (class_list){0};
    for (size_t i = 0; i < entries->count; i++) {
        const class_entry *e = &entries->items[i];
        if (e->number < 0 || e->number >= MOST_CLASSES)
            return error_new(OXP_E_FORMAT,
                             "\"%.*s\" has the number %" PRId64 ", which is no class's",
                             STR_ARG(e->name), e->number);
        out->names.count = MAX(out->names.count, (size_t)e->number + 1);
    }
    if (entries->count == 0)
        return error_new(OXP_E_FORMAT, "it names no class");
    OXP_TRY(ARENA_NEW(&out->names.items, memory, out->names.count));
    for (size_t i = 0; i < entries->count; i++) {
        const class_entry *e = &entries->items[i];
        str *name = &out->names.items[e->number];
        if (name->data)
            return error_new(OXP_E_FORMAT, "both \"%.*s\" and \"%.*s\" have the number %" PRId64,
                             STR_ARG(*name), STR_ARG(e->name), e->number);
        *name = e->name;
    }
    /* Where spellings collide, the fuller one and then the earlier line win. */
    for (size_t kind = 0; kind < 6; kind++) {
        for (size_t i = 0; i < entries->count; i++) {
            const class_entry *e = &entries->items[i];
            str spellings[6] = {e->name, e->line, e->alias}, unused;
            spellings[3] = first_word(&spellings[4], e->name, SEPARATORS ":");
            spellings[5] = first_word(&unused, e->line.data ? e->name : spellings[4], ",");
            OXP_TRY(add_spelling(out, memory, spellings[kind], (size_t)e->number));
        }
    }
    return OXP_OK;
}

oxp_status class_list_of(class_list *out, arena *memory, const str *names, size_t count)
{
    class_entries entries = {0};
    for (size_t i = 0; i < count; i++)
        OXP_TRY(VEC_PUSH(memory, &entries, (class_entry){(int64_t)i, names[i]}));
    return index_entries(out, memory, &entries);
}

/* Without the quotes and brackets of a CSV file, of YAML or of a Python dict around it. */
static str bare(str text)
{
    text = text_trimmed(text);
    while (text.size > 1 && strchr(MARKS "}", text.data[text.size - 1]))
        text = text_trimmed((str){text.data, text.size - 1});
    char first = text.size > 1 ? text.data[0] : '\0',
         last = first ? text.data[text.size - 1] : '\0';
    bool enclosed = first == '[' ? last == ']' : (first == '"' || first == '\'') && last == first;
    return enclosed ? text_trimmed((str){text.data + 1, text.size - 2}) : text;
}

typedef struct numbered_line {
    class_entry entry;
    bool marked; /* more than a space stands between the name and the number */
} numbered_line;

static bool split_line(numbered_line *out, str line, bool number_first)
{
    str text = text_trimmed(line);
    size_t start = number_first && str_starts_with(text, "{"), end = text.size;
    while (!number_first && end > 0 && strchr(MARKS " }", text.data[end - 1]))
        end--;
    while (start < end && strchr(MARKS " ", text.data[start]))
        start++;
    size_t size = 0, gap = 0;
    *out = (numbered_line){.entry.line = line};
    for (; size + gap < end - start;) {
        char c = text.data[number_first ? start + size + gap : end - 1 - size - gap];
        if (!strchr(MARKS " ", c) && gap > 0)
            break;
        out->marked |= strchr(MARKS, c) != NULL;
        *(strchr(MARKS " ", c) ? &gap : &size) += 1;
    }
    size_t rest = end - start - size - gap;
    out->entry.name = bare((str){text.data + (number_first ? end - rest : start), rest});
    if (!number_first && str_starts_with(out->entry.name, "{"))
        out->entry.name = bare((str){out->entry.name.data + 1, out->entry.name.size - 1});
    return rest > 0 &&
           label_number(&out->entry.number,
                        bare((str){text.data + (number_first ? start : end - size), size}));
}

typedef VEC(str) line_list;

/* The last run of lines that hold a number at this end; none if those may be just names, such as
 * "20 km/h" or "Boeing 737". */
static oxp_status read_numbered(class_entries *out, arena *memory, const line_list *lines,
                                bool number_first)
{
    *out = (class_entries){0};
    numbered_line split;
    size_t first = lines->count;
    bool marked = true, names_repeat = false;
    int64_t low = INT64_MAX, high = 0;
    while (first > 0 && split_line(&split, lines->items[first - 1], number_first))
        first--;
    bool in_yaml = first > 0 && str_is(text_trimmed(lines->items[first - 1]), "names:");
    size_t count = lines->count - first;
    if (count == 0 || (!in_yaml && (first > MOST_HEADING_LINES || (first > 0 && count < 2))))
        return OXP_OK;
    str_map names = {0};
    for (size_t i = first; i < lines->count; i++) {
        split_line(&split, lines->items[i], number_first);
        marked &= split.marked;
        low = MIN(low, split.entry.number);
        high = MAX(high, split.entry.number);
        names_repeat |= map_get(&names, split.entry.name) != NULL;
        OXP_TRY(map_put(memory, &names, split.entry.name, out));
        OXP_TRY(VEC_PUSH(memory, out, split.entry));
    }
    /* COCO skips a few numbers, and ImageNet has two cranes. */
    bool counts = low <= 1 && high < 2 * (int64_t)count + 2 &&
                  (number_first || (!names_repeat && high - low + 1 == (int64_t)count));
    out->count = marked || counts ? count : 0;
    return OXP_OK;
}

static bool counts_the_lines(const class_entries *entries)
{
    for (size_t i = 0; i < entries->count; i++)
        if (entries->items[i].number != (int64_t)i)
            return false;
    return entries->count > 0;
}

/* The column under the earliest of these headings, or SIZE_MAX. */
static size_t column_headed(const sheet_row *header, const char *headings)
{
    for (str heading; words_next(&heading, &headings);)
        for (size_t i = 0; i < header->cells.count; i++)
            if (header->cells.items[i].size == heading.size &&
                !strncasecmp(header->cells.items[i].data, heading.data, heading.size))
                return i;
    return SIZE_MAX;
}

/* A table with more columns than the names and their numbers, such as AudioSet's. */
static oxp_status read_wide_table(class_entries *out, arena *memory, str text, char separator)
{
    sheet rows;
    OXP_TRY(sheet_parse(&rows, memory, text, separator));
    for (size_t at = 0; at < MIN(rows.count, MOST_HEADING_LINES) && !out->count; at++) {
        size_t number = column_headed(&rows.items[at], "index idx class_id label_id id"),
               name = column_headed(&rows.items[at], "name display_name class_name class label");
        if (rows.items[at].cells.count < 3 || number == SIZE_MAX || name == SIZE_MAX)
            continue;
        for (size_t i = at + 1; i < rows.count; i++) {
            class_entry e = {0};
            if (!label_number(&e.number, sheet_cell(&rows.items[i], number)))
                return error_new(OXP_E_FORMAT, "line %zu has no class number", rows.items[i].line);
            e.line = e.name = sheet_cell(&rows.items[i], name);
            OXP_TRY(VEC_PUSH(memory, out, e));
        }
    }
    return OXP_OK;
}

static oxp_status read_lines(class_entries *out, arena *memory, str text)
{
    for (const char *separator = "\t;,|"; *separator && !out->count; separator++)
        OXP_TRY(read_wide_table(out, memory, text, *separator));
    if (out->count)
        return OXP_OK;
    line_list lines = {0};
    while (text.size > 0) {
        str line = text_take_line(&text), content = bare(line);
        bool in_yaml =
            lines.count > 0 && str_is(text_trimmed(lines.items[lines.count - 1]), "names:");
        /* What follows the names in a YAML file begins at the margin again. */
        if (out->count > 0 && line.size > 0 && line.data[0] != ' ' && line.data[0] != '#')
            break;
        out->count += in_yaml && str_starts_with(line, " ");
        bool filler = content.size == 1 && strchr(";,{}", content.data[0]);
        /* A comma may be a class, but not in a table that commas divide. */
        str last = lines.count ? lines.items[lines.count - 1] : str_of("");
        filler = filler &&
                 (line.size > 1 || (last.size > 2 && memchr(last.data, *line.data, last.size)));
        if (content.size > 0 && !filler && !str_starts_with(content, "# ") && !str_is(line, "{") &&
            !str_is(line, "}") && !str_starts_with(line, "sep="))
            OXP_TRY(VEC_PUSH(memory, &lines, line));
    }
    class_entries trailing;
    OXP_TRY(read_numbered(out, memory, &lines, true));
    OXP_TRY(read_numbered(&trailing, memory, &lines, false));
    /* Where the names are numbers too, the column that counts the lines is not theirs. */
    if (out->count == 0 || (!counts_the_lines(out) && counts_the_lines(&trailing)))
        *out = trailing;
    if (out->count > 0)
        return OXP_OK;
    for (size_t i = 0; i < lines.count; i++)
        OXP_TRY(VEC_PUSH(memory, out, (class_entry){(int64_t)i, bare(lines.items[i])}));
    return OXP_OK;
}

/* A name, ["n01440764", "tench"], or {"id": 1, "name": "person"}. */
static oxp_status add_json_class(class_entries *out, arena *memory, int64_t number,
                                 const json_t *value)
{
    class_entry e = {number};
    const json_t *name = json_is_object(value)  ? json_object_get(value, "name")
                         : json_is_array(value) ? json_array_get(value, json_array_size(value) - 1)
                                                : value;
    if (json_is_integer(json_object_get(value, "id")))
        e.number = json_integer_value(json_object_get(value, "id"));
    if (!json_is_string(name))
        return error_new(OXP_E_FORMAT, "class %" PRId64 " has no name", number);
    OXP_TRY(keep_text(&e.name, memory, json_str(name)));
    OXP_TRY(keep_text(&e.alias, memory, json_str(json_array_get(value, 0))));
    e.line = e.name;
    return VEC_PUSH(memory, out, e);
}

static oxp_status read_json(class_entries *out, arena *memory, json_t *root)
{
    static const char *const keys[] = {"id2label", "label2id", "class_to_idx", "names",
                                       "classes",  "labels",   "categories"};
    json_t *list = root, *value;
    for (size_t i = 0; i < COUNT_OF(keys) && list == root; i++) {
        value = json_object_get(root, keys[i]);
        list = json_is_object(value) || json_is_array(value) ? value : root;
    }
    for (size_t i = 0; i < json_array_size(list); i++)
        OXP_TRY(add_json_class(out, memory, (int64_t)i, json_array_get(list, i)));
    const char *key;
    json_object_foreach(list, key, value)
    {
        class_entry e = {json_integer_value(value)};
        if (json_is_integer(value) ||
            (!label_number(&e.number, str_of(key)) && label_number(&e.number, json_str(value)))) {
            OXP_TRY(keep_text(&e.name, memory, str_of(key)));
            e.line = e.name;
            OXP_TRY(VEC_PUSH(memory, out, e));
        } else if (label_number(&e.number, str_of(key))) {
            OXP_TRY(add_json_class(out, memory, e.number, value));
        } else {
            return error_new(
                OXP_E_FORMAT,
                "it has no \"id2label\", and \"%s\" does not pair a class with its number", key);
        }
    }
    return OXP_OK;
}

oxp_status list_of_classes(class_list *out, arena *memory, str text)
{
    *out = (class_list){0};
    class_entries entries = {0};
    if (text_is_json(text)) {
        json_t *root;
        OXP_TRY(json_parse(&root, text));
        oxp_status status = read_json(&entries, memory, root);
        json_decref(root);
        OXP_TRY(status);
    } else {
        OXP_TRY(read_lines(&entries, memory, text));
    }
    return index_entries(out, memory, &entries);
}

oxp_status list_of_characters(class_list *out, arena *memory, str text)
{
    /* An alphabet may well begin with a bracket and a quote, but then on lines of their own. */
    str rest = text, first = text_take_line(&rest), second = text_take_line(&rest);
    if ((first.size > 1 || second.size > 1) && text_is_json(text))
        return list_of_classes(out, memory, text);
    *out = (class_list){0};
    while (text.size > 0) {
        str line = text_take_line(&text), letter = text_trimmed(line);
        bool blank = line.size == 0 || (!letter.size && line.size > 1 && line.data[0] == ' ');
        OXP_TRY(blank ? OXP_OK : VEC_PUSH(memory, &out->names, letter.size ? letter : line));
    }
    return out->names.count ? OXP_OK : error_new(OXP_E_FORMAT, "it names no character");
}
