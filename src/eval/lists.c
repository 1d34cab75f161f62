#include "eval/lists.h"

#include "base/checked.h"
#include "eval/label_columns.h"
#include "io/image.h"
#include "io/unicode.h"
#include <ctype.h>
#include <math.h>
#include <string.h>

#define SNIFFED_BYTES 16384
#define MOST_SKIPPED_NAMED 3

static bool plain_number(int64_t *out, str text)
{
    char spelled[32];
    if (text.size == 0 || text.size >= sizeof spelled)
        return false;
    for (size_t i = 0; i < text.size; i++) {
        if (!strchr("0123456789+-.,eE", text.data[i]))
            return false;
        spelled[i] = text.data[i] == ',' ? '.' : text.data[i];
    }
    /* 1,000 may be a thousand or one. */
    if (text.size > 4 && text.data[text.size - 4] == ',' && isdigit((unsigned char)text.data[0]))
        return false;
    double value;
    if (!str_to_double(&value, (str){spelled, text.size}) || value != floor(value) ||
        fabs(value) > 0x1p52)
        return false;
    *out = (int64_t)value;
    return true;
}

bool label_number(int64_t *out, str text)
{
    /* Full-width digits begin with this byte. */
    if (!str_starts_with(text, "\xef"))
        return plain_number(out, text);
    buffer plain = {0};
    utf8_add_spelled(&plain, text, SPELL_PLAIN);
    bool is_number = plain_number(out, buffer_str(&plain));
    buffer_free(&plain);
    return is_number;
}

size_t label_heading_score(str heading)
{
    static const char *const words[] = {
        "labelid",    "labelindex", "labelidx",  "classid",   "classindex", "classidx",
        "categoryid", "label",      "labels",    "target",    "targets",    "groundtruth",
        "truelabel",  "gt",         "class",     "category",  "y",          "ytest",
        "ytrue",      "yval",       "labelname", "classname",
    };
    char plain[16];
    size_t size = 0;
    for (size_t i = 0; i < heading.size && size < sizeof plain; i++)
        if (!strchr(" _-#:", heading.data[i]))
            plain[size++] = (char)tolower((unsigned char)heading.data[i]);
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (str_is((str){plain, size}, words[i]))
            return COUNT_OF(words) - i;
    return 0;
}

typedef struct reading {
    const list_source *source;
    arena *memory;
    bool by_ending; /* else a cell names a file only if that exists */
} reading;

static oxp_status names_file(bool *out, const reading *r, str cell)
{
    const char *path = NULL;
    *out = r->by_ending && has_image_ending(cell);
    if (!*out && cell.size > 0)
        OXP_TRY(r->source->find(&path, r->source->context, cell));
    *out = *out || path;
    return OXP_OK;
}

/* Where spaces separate the cells, they may also be part of a file's name or of a label. */
static oxp_status rejoin_spaces(sheet_row *row, const reading *r)
{
    str text = r->source->text;
    size_t count = row->cells.count;
    size_t last = count;
    for (size_t i = 0; i < count; i++)
        last = has_image_ending(row->cells.items[i]) ? i : last;
    if (last == count || count > MOST_COLUMNS)
        return OXP_OK;
    int64_t number;
    size_t first = last > 0 && last + 1 == count && label_number(&number, row->cells.items[0]);
    for (size_t start = 0; start <= last && last > 0; start++) {
        const char *path;
        OXP_TRY(r->source->find(&path, r->source->context, sheet_span(text, row, start, last)));
        if (path) {
            first = start;
            break;
        }
    }
    str *cells = row->cells.items;
    size_t kept = 0;
    if (first > 0)
        cells[kept++] = sheet_span(text, row, 0, first - 1);
    cells[kept++] = sheet_span(text, row, first, last);
    if (last + 1 < count && !label_number(&number, cells[last + 1]))
        cells[kept++] = sheet_span(text, row, last + 1, count - 1);
    else
        for (size_t i = last + 1; i < count; i++)
            cells[kept++] = cells[i];
    row->cells.count = kept;
    return OXP_OK;
}

static oxp_status parse(sheet *out, const reading *r, str text, char separator)
{
    OXP_TRY(sheet_parse(out, r->memory, text, separator));
    for (size_t i = 0; separator == ' ' && i < out->count; i++)
        OXP_TRY(rejoin_spaces(&out->items[i], r));
    return OXP_OK;
}

typedef struct layout {
    char separator;
    size_t file_column;
    size_t score;
} layout;

/* Counts different files, since a label such as 3 may be the stem of one too. A file that exists
 * counts for more than a name with the right ending, which may be a whole line that ends in one. */
static oxp_status score_column(size_t *score, const reading *r, const sheet *rows, size_t column)
{
    str_map seen = {0};
    *score = 0;
    for (size_t i = 0; i < rows->count; i++) {
        str cell = sheet_cell(&rows->items[i], column);
        if (cell.size == 0 || map_get(&seen, cell) || (r->by_ending && !has_image_ending(cell)))
            continue;
        const char *path;
        OXP_TRY(map_put(r->memory, &seen, cell, score));
        OXP_TRY(r->source->find(&path, r->source->context, cell));
        if (path || r->by_ending)
            *score += 1 + (path ? 2 : 0) + (rows->items[i].cells.count > 1);
    }
    /* Nor is a column of 0 and 1 a list of the files 0.png and 1.png. */
    if (!r->by_ending && 2 * seen.count < rows->count && rows->count > MOST_SKIPPED_NAMED + 1)
        *score = 0;
    return OXP_OK;
}

static oxp_status find_layout(layout *best, const reading *r)
{
    str start = {r->source->text.data, MIN(r->source->text.size, SNIFFED_BYTES)};
    for (const char *separator = "\n" SEPARATORS; *separator; separator++) {
        sheet rows;
        OXP_TRY(parse(&rows, r, start, *separator));
        for (size_t column = 0; column < MOST_COLUMNS; column++) {
            size_t score;
            OXP_TRY(score_column(&score, r, &rows, column));
            if (score > best->score)
                *best = (layout){*separator, column, score};
        }
    }
    return OXP_OK;
}

/* Whether a row that names no file still looks like the rows that do. */
static bool resembles(const sheet_row *row, const body *b)
{
    if (b->rows.count == 0 || sheet_cell(row, b->file_column).size == 0)
        return false;
    bool repeats_header = b->header && str_equal(sheet_cell(row, b->file_column),
                                                 sheet_cell(b->header, b->file_column));
    return !repeats_header;
}

/* A row of units, under a header that has a word for the files. */
static bool is_subheading(const sheet_row *row, const body *b)
{
    return sheet_cell(row, b->file_column).size == 0 &&
           sheet_cell(b->header, b->file_column).size > 0 &&
           b->header->cells.count >= row->cells.count;
}

static oxp_status find_body(body *b, const reading *r, const sheet *rows)
{
    size_t skipped = 0;
    for (size_t i = 0; i < rows->count; i++) {
        const sheet_row *row = &rows->items[i];
        str cell = sheet_cell(row, b->file_column);
        const char *path = NULL;
        bool comment = str_starts_with(row->cells.items[0], "#");
        bool is_file;
        OXP_TRY(names_file(&is_file, r, cell));
        if (is_file && comment)
            OXP_TRY(r->source->find(&path, r->source->context, cell));
        if (is_file ? !comment || (path && !str_is(row->cells.items[0], "#"))
                    : !r->by_ending && !comment && resembles(row, b))
            OXP_TRY(VEC_PUSH(r->memory, &b->rows, row));
        else if (b->rows.count == 0)
            b->header = b->header && (comment || is_subheading(row, b)) ? b->header : row;
        else if (!comment && (cell.size == 0 || resembles(row, b)) &&
                 skipped++ < MOST_SKIPPED_NAMED)
            monitor_warn(r->source->watcher, "%s: line %zu names no image, and is left out",
                         r->source->path, row->line);
    }
    if (skipped > MOST_SKIPPED_NAMED)
        monitor_warn(r->source->watcher, "%s: %zu lines in all are left out", r->source->path,
                     skipped);
    return OXP_OK;
}

static oxp_status read_files(label_list *out, arena *memory, reading *r)
{
    layout found = {0};
    r->by_ending = true;
    OXP_TRY(find_layout(&found, r));
    r->by_ending = found.score > 0;
    if (!r->by_ending)
        OXP_TRY(find_layout(&found, r));
    if (found.score == 0)
        return OXP_OK;
    sheet rows;
    body b = {.file_column = found.file_column};
    label_columns columns;
    OXP_TRY(parse(&rows, r, r->source->text, found.separator));
    OXP_TRY(find_body(&b, r, &rows));
    /* Spaces may have split a heading in two. */
    if (found.separator == ' ' && b.header && b.rows.count > 0 &&
        b.header->cells.count != b.rows.items[0]->cells.count)
        b.header = NULL;
    OXP_TRY(find_label_columns(&columns, &b));
    OXP_TRY(name_one_hot_columns(out, memory, &b, columns));
    out->has_labels = columns.first != NO_COLUMN;
    for (size_t i = 0; i < b.rows.count; i++) {
        const sheet_row *row = b.rows.items[i];
        str name = sheet_cell(row, b.file_column);
        list_entry entry = {row->line};
        OXP_TRY(keep_text(&entry.name, memory, name));
        OXP_TRY(label_of_row(&entry.label, memory, out, row, columns));
        OXP_TRY(r->source->find(&entry.path, r->source->context, name));
        OXP_TRY(VEC_PUSH(memory, &out->entries, entry));
    }
    return OXP_OK;
}

oxp_status list_of_files(label_list *out, arena *memory, const list_source *source)
{
    *out = (label_list){0};
    arena scratch = {0};
    oxp_status status = read_files(out, memory, &(reading){source, &scratch});
    arena_free(&scratch);
    return status;
}

static bool holds_number(const sheet_row *row)
{
    int64_t number;
    for (size_t i = 0; i < row->cells.count; i++)
        if (label_number(&number, row->cells.items[i]))
            return true;
    return false;
}

/* The first separator that splits the last row, unless that row is one name or one number. */
static oxp_status parse_labels(sheet *out, arena *memory, str text)
{
    sheet lines;
    OXP_TRY(sheet_parse(&lines, memory, text, '\n'));
    bool decimal_comma = true;
    for (size_t i = lines.count / 2; i < lines.count; i++) {
        int64_t number;
        decimal_comma = decimal_comma && label_number(&number, lines.items[i].cells.items[0]);
    }
    for (const char *separator = SEPARATORS; *separator && !decimal_comma; separator++) {
        OXP_TRY(sheet_parse(out, memory, text, *separator));
        const sheet_row *last = out->count > 0 ? &out->items[out->count - 1] : NULL;
        if (last && !str_equal(sheet_cell(last, 0), lines.items[lines.count - 1].cells.items[0]) &&
            (holds_number(last) || !strchr(", ", *separator) ||
             label_heading_score(sheet_cell(out->items, out->items->cells.count - 1))))
            return OXP_OK;
    }
    *out = lines;
    return OXP_OK;
}

oxp_status list_of_labels(label_list *out, arena *memory, str text, size_t count)
{
    *out = (label_list){.has_labels = true};
    sheet rows;
    OXP_TRY(parse_labels(&rows, memory, text));
    bool numbered = rows.count > 0 && holds_number(&rows.items[rows.count - 1]);
    body b = {.file_column = NO_COLUMN};
    for (size_t i = 0; i < rows.count; i++) {
        const sheet_row *row = &rows.items[i];
        str last_cell = sheet_cell(row, row->cells.count - 1);
        bool spare = rows.count - i > count;
        bool heads = numbered ? !holds_number(row) && (spare || label_heading_score(last_cell))
                              : label_heading_score(last_cell) ||
                                    (spare && i == 0 && rows.count <= count + 2);
        if (b.rows.count == 0 && heads)
            b.header = row;
        else if (!str_starts_with(row->cells.items[0], "#"))
            OXP_TRY(VEC_PUSH(memory, &b.rows, row));
    }
    if (b.rows.count != count)
        return error_new(OXP_E_FORMAT, "there are %zu samples, but its labels number %zu", count,
                         b.rows.count);
    label_columns columns;
    OXP_TRY(find_label_columns(&columns, &b));
    OXP_TRY(name_one_hot_columns(out, memory, &b, columns));
    for (size_t i = 0; i < count; i++) {
        list_entry entry = {b.rows.items[i]->line};
        OXP_TRY(label_of_row(&entry.label, memory, out, b.rows.items[i], columns));
        OXP_TRY(VEC_PUSH(memory, &out->entries, entry));
    }
    return OXP_OK;
}
