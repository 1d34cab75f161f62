/* What a fix has changed, in words that outlive the models. Start from {0}. */
#ifndef OXP_FIX_CHANGES_H
#define OXP_FIX_CHANGES_H

#include "model/model.h"

typedef VEC(str) name_list;

typedef struct change {
    name_list nodes;
    const char *detail;
    const char *setting; /* of the runtime, that would have done as well; or NULL */
} change;

typedef struct change_log {
    VEC(change) applied;
    name_list kept_float;
    str_map is_kept;
    arena memory;
} change_log;

OXP_CHECKED PRINTF_LIKE(3, 4) oxp_status
    changes_add(change_log *log, const node_list *nodes, const char *format, ...);
OXP_CHECKED oxp_status changes_keep_float(change_log *log, const oxp_node *node);
/* Copies all of `from` to the end of `log`. */
OXP_CHECKED oxp_status changes_append(change_log *log, const change_log *from);
void changes_free(change_log *log);

#endif
