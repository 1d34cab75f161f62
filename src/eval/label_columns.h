/* Which columns of a table hold the labels. */
#ifndef OXP_EVAL_LABEL_COLUMNS_H
#define OXP_EVAL_LABEL_COLUMNS_H

#include "eval/lists.h"

#define NO_COLUMN SIZE_MAX
#define MOST_COLUMNS 64 /* that are searched for files or labels */

/* The rows that hold data, and the one above them. */
typedef struct body {
    const sheet_row *header; /* or NULL */
    VEC(const sheet_row *) rows;
    size_t file_column;
} body;

/* One column of labels, or columns of 0 and 1 at the end of the table, one for each class. */
typedef struct label_columns {
    size_t first;   /* or NO_COLUMN */
    size_t one_hot; /* how many; 0 for one column of labels */
} label_columns;

OXP_CHECKED oxp_status find_label_columns(label_columns *out, const body *b);
/* Sets the list's `one_hot_names`, where the header has them. */
OXP_CHECKED oxp_status name_one_hot_columns(label_list *out, arena *memory, const body *b,
                                            label_columns columns);
OXP_CHECKED oxp_status label_of_row(str *out, arena *memory, const label_list *list,
                                    const sheet_row *row, label_columns columns);

#endif
