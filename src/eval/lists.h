/* Lists of files with labels, of labels alone, and of class names. Errors do not name the file. */
#ifndef OXP_EVAL_LISTS_H
#define OXP_EVAL_LISTS_H

#include "base/map.h"
#include "base/monitor.h"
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
} label_list;

typedef struct list_source {
    const char *path; /* for warnings */
    str text;
    /* Sets `*path` to the file that a cell names, or to NULL. */
    oxp_status (*find)(const char **path, void *context, str name);
    void *context;
    const monitor *watcher;
} list_source;

/* Gives no entries if no row names a file. */
OXP_CHECKED oxp_status list_of_files(label_list *out, arena *memory, const list_source *source);
/* One label for each of `count` samples, in their order. */
OXP_CHECKED oxp_status list_of_labels(label_list *out, arena *memory, str text, size_t count);

typedef struct class_list {
    VEC(str) names;
    str_map by_name; /* to an element of `names`, under each way to spell it */
    str_map by_folded_name;
} class_list;

/* An element of `names`, or NULL. Letter case and Unicode forms count only to tell two apart. */
const str *class_list_find(const class_list *classes, str name);

OXP_CHECKED oxp_status folded_name(str *out, arena *memory, str name);
/* A line for each class: "tench", "n01440764 tench, Tinca tinca" or "0: tench". */
OXP_CHECKED oxp_status list_of_classes(class_list *out, arena *memory, str text);

/* A whole number, also as a spreadsheet spells it: 3, +3, 03, 3.0 or 3,00. */
bool label_number(int64_t *out, str text);
/* How well a heading or an array's key says "label": 0 for not at all. */
size_t label_heading_score(str heading);

#endif
