/* Text tables, as editors and spreadsheets save them. */
#ifndef OXP_EVAL_SHEET_H
#define OXP_EVAL_SHEET_H

#include "base/arena.h"

/* In the order in which they are preferred. A space stands for any run of blanks. */
#define SEPARATORS "\t;,| "

typedef struct sheet_row {
    size_t line;
    VEC(str) cells; /* trimmed and unquoted; empty ones at the end are left out */
} sheet_row;

typedef VEC(sheet_row) sheet;

/* Empty rows are left out. With the separator '\n' a row has one cell. Cells point into `text`
 * unless they had a doubled quote. */
OXP_CHECKED oxp_status sheet_parse(sheet *out, arena *memory, str text, char separator);
str sheet_cell(const sheet_row *row, size_t column); /* empty past the end */
/* From the start of cell `first` to the end of cell `last`, as the text has it. */
str sheet_span(str text, const sheet_row *row, size_t first, size_t last);
/* A copy, with a NUL after it. */
OXP_CHECKED oxp_status keep_text(str *out, arena *memory, str text);

#endif
