/* The model's classes, from a list of their names. Errors do not name the file. */
#ifndef OXP_EVAL_CLASS_LIST_H
#define OXP_EVAL_CLASS_LIST_H

#include "base/map.h"

typedef struct class_list {
    VEC(str) names;  /* by number; empty for a number that the list skips */
    str_map by_name; /* to an element of `names`, under each way to spell it */
    str_map by_folded_name;
} class_list;

/* An element of `names`, or NULL. Letter case and Unicode forms count only to tell two apart. */
const str *class_list_find(const class_list *classes, str name);
OXP_CHECKED oxp_status folded_name(str *out, arena *memory, str name);

/* JSON, or a line for each class: "tench", "n01440764 tench, Tinca tinca", "0: tench" or "tench,0".
 */
OXP_CHECKED oxp_status list_of_classes(class_list *out, arena *memory, str text);
/* The same JSON, or a character on each line as it stands there: a space or a quote is one too. */
OXP_CHECKED oxp_status list_of_characters(class_list *out, arena *memory, str text);
/* Of names that are in order. */
OXP_CHECKED oxp_status class_list_of(class_list *out, arena *memory, const str *names,
                                     size_t count);

#endif
