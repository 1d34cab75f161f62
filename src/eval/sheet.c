#include "eval/sheet.h"

#include "io/unicode.h"
#include <string.h>

typedef struct scanner {
    const char *at, *end;
    char separator;
    size_t line;
} scanner;

static bool ends_line(const scanner *s, const char *at)
{
    return at == s->end || *at == '\n' || *at == '\r';
}

static bool ends_cell(const scanner *s, const char *at)
{
    return ends_line(s, at) || *at == s->separator || (s->separator == ' ' && *at == '\t');
}

/* The quote that closes the one at `s->at`, or NULL if that one is just a character. */
static const char *closing_quote(const scanner *s)
{
    char quote = *s->at;
    for (const char *at = s->at + 1; at < s->end; at++) {
        if (quote == '\'' && ends_line(s, at))
            return NULL;
        if (*at != quote)
            continue;
        if (at + 1 < s->end && at[1] == quote) {
            at++;
            continue;
        }
        const char *after = at + 1;
        while (!ends_cell(s, after) && *after == ' ')
            after++;
        return ends_cell(s, after) ? at : NULL;
    }
    return NULL;
}

static oxp_status take_quoted(str *cell, arena *memory, scanner *s, const char *closing)
{
    *cell = (str){s->at + 1, (size_t)(closing - s->at - 1)};
    s->at = closing + 1;
    for (size_t i = 0; i < cell->size; i++)
        s->line += cell->data[i] == '\n';
    if (!memchr(cell->data, *closing, cell->size))
        return OXP_OK;
    char *plain;
    OXP_TRY(ARENA_NEW(&plain, memory, cell->size));
    size_t size = 0;
    for (size_t i = 0; i < cell->size; i += 1 + (cell->data[i] == *closing))
        plain[size++] = cell->data[i];
    *cell = (str){plain, size};
    return OXP_OK;
}

/* Stops at the separator or the end of the line. */
static oxp_status take_cell(str *cell, arena *memory, scanner *s)
{
    while (s->at < s->end && (*s->at == ' ' || (*s->at == '\t' && s->separator != '\t')))
        s->at++;
    const char *start = s->at;
    bool quoted = s->at < s->end && (*s->at == '"' || *s->at == '\'');
    const char *closing = quoted ? closing_quote(s) : NULL;
    if (closing)
        OXP_TRY(take_quoted(cell, memory, s, closing));
    while (!ends_cell(s, s->at))
        s->at++;
    *cell = text_trimmed(closing ? *cell : (str){start, (size_t)(s->at - start)});
    return OXP_OK;
}

oxp_status sheet_parse(sheet *out, arena *memory, str text, char separator)
{
    *out = (sheet){0};
    scanner s = {text.data, text.data + text.size, separator, 1};
    while (s.at < s.end) {
        sheet_row row = {s.line};
        for (bool more = true; more; s.at += more) {
            str cell;
            OXP_TRY(take_cell(&cell, memory, &s));
            OXP_TRY(VEC_PUSH(memory, &row.cells, cell));
            more = !ends_line(&s, s.at);
        }
        while (row.cells.count > 0 && row.cells.items[row.cells.count - 1].size == 0)
            row.cells.count--;
        if (row.cells.count > 0)
            OXP_TRY(VEC_PUSH(memory, out, row));
        if (s.end - s.at > 1 && s.at[0] == '\r' && s.at[1] == '\n')
            s.at++;
        s.at += s.at < s.end;
        s.line++;
    }
    return OXP_OK;
}

str sheet_cell(const sheet_row *row, size_t column)
{
    return column < row->cells.count ? row->cells.items[column] : str_of("");
}

str sheet_span(str text, const sheet_row *row, size_t first, size_t last)
{
    str from = row->cells.items[first];
    str to = row->cells.items[last];
    bool in_text = (uintptr_t)from.data - (uintptr_t)text.data < text.size &&
                   (uintptr_t)to.data - (uintptr_t)text.data < text.size;
    return in_text ? (str){from.data, (size_t)(to.data - from.data) + to.size} : to;
}

oxp_status keep_text(str *out, arena *memory, str text)
{
    *out = (str){arena_copy(memory, text.data, text.size), text.size};
    return out->data ? OXP_OK : error_memory();
}
