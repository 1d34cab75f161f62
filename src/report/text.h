/* Writing a report's text. Whatever goes through these functions is made printable, so names from a
 * model cannot move the cursor or break a line. A failed allocation sticks in the buffer. */
#ifndef OXP_REPORT_TEXT_H
#define OXP_REPORT_TEXT_H

#include "base/buffer.h"
#include <jansson.h>

typedef enum text_style {
    STYLE_PLAIN,
    STYLE_BOLD,
    STYLE_DIM,
    STYLE_GOOD,
    STYLE_BAD,
    STYLE_WARNING,
    STYLE_NAME,
    STYLE_REMOVED,
} text_style;

/* In a report_printer: text_out t = {out, colour}; */
typedef struct text_out {
    buffer *out;
    bool colour;
} text_out;

/* Line breaks count only at the start and the end of `format`; any other is escaped. */
PRINTF_LIKE(2, 3) void text_printf(text_out t, const char *format, ...);
PRINTF_LIKE(3, 4) void text_styled(text_out t, text_style style, const char *format, ...);
/* The last line of a report: what to do next. */
#define text_next(t, format, ...) text_printf(t, "\nnext: " format "\n", __VA_ARGS__)
/* The strings of a JSON array. Past `limit` of them (0: no limit), " and 3 more". */
void text_list(text_out t, const json_t *strings, const char *separator, size_t limit);

/* For use inside a printf: text_plural(n, "node").text */
typedef struct phrase {
    char text[160];
} phrase;
phrase text_count(int64_t count);                    /* 25,557,032 */
phrase text_plural(int64_t count, const char *noun); /* 1 node, 1,200 nodes, 2 passes, 3 entries */
phrase text_size(uint64_t bytes);                    /* 97.5 MiB */
phrase text_number(double value);                    /* 0.523, 3.1e-06, 12345, nan */
phrase text_percent(double fraction);                /* never 0% or 100% unless exactly so */
phrase text_duration(double seconds);                /* 41.2 ms */
/* The last `most` bytes of a model's text, in quotes and with its line breaks as \n. */
phrase text_quoted_end(const char *text, size_t most);
/* A token's text in quotes, or else its id. */
phrase text_token(const json_t *from, const char *id, const char *text);
phrase text_shape(const json_t *shape); /* [batch,3,?,224]; ? for null */

/* Columns aligned by display width. Cells fill the rows from left to right:
 *
 *     table rows = table_start(t, "  ", "llr");
 *     table_heading(&rows, "name\tshape\tmax");
 *     table_cell(&rows, STYLE_PLAIN, "%s", name); ...
 *     table_finish(&rows); */
typedef struct table {
    text_out to;
    const char *indent;
    const char *columns; /* a letter a column, up to 16: l or r, for where its text is aligned */
    buffer cells;
} table;

table table_start(text_out t, const char *indent, const char *columns);
void table_heading(table *rows, const char *tab_separated);
PRINTF_LIKE(3, 4) void table_cell(table *rows, text_style style, const char *format, ...);
/* Prints the table and frees it. */
void table_finish(table *rows);

#endif
