/* Lists of files with labels, and of labels alone. Errors do not name the file. */
#ifndef OXP_EVAL_LISTS_H
#define OXP_EVAL_LISTS_H

#include "base/monitor.h"
#include "eval/class_list.h"
#include "eval/sheet.h"

typedef struct list_entry {
    size_t line;
    str name;         /* of the file, as the list has it */
    const char *path; /* NULL when there is no such file */
    str label;        /* empty when the row has none */
} list_entry;

typedef struct label_list {
    VEC(list_entry) entries;
    bool has_labels;
    VEC(str) one_hot_names; /* the headings of one-hot columns, which are then the labels */
} label_list;

typedef struct list_source {
    const char *path; /* for warnings */
    str text;
    /* Sets `*path` to the file that a cell names, or to NULL. */
    oxp_status (*find)(const char **path, void *context, str name);
    void *context;
    const monitor *watcher;
} list_source;

/* JSON or JSON Lines as the text of a table, with a line for each record; other text as it is. */
OXP_CHECKED oxp_status list_as_table(str *out, arena *memory, str text);
/* Gives no entries if no row names a file. */
OXP_CHECKED oxp_status list_of_files(label_list *out, arena *memory, const list_source *source);
/* One label for each of `count` samples, in their order. */
OXP_CHECKED oxp_status list_of_labels(label_list *out, arena *memory, str text, size_t count);

/* A whole number, also as a spreadsheet spells it: 3, +3, 03, 3.0 or 3,00. */
bool label_number(int64_t *out, str text);
/* How well a heading or an array's key says "label": 0 for not at all. */
size_t label_heading_score(str heading);

#endif
