/* Replacing results in a copy of a model, and clearing away only what that leaves unread. */
#ifndef OXP_FIX_SURGERY_H
#define OXP_FIX_SURGERY_H

#include "edit/compose.h"

/* It lies in the editor's memory. */
typedef struct surgery {
    oxp_editor *e;
    oxp_node **nodes; /* by id, as they were at the start */
    value_list read;  /* all that had a reader then */
    size_t first_new_value;
} surgery;

OXP_CHECKED oxp_status surgery_begin(surgery *out, oxp_editor *e);
/* The copy's node for one of the model that the editor was made from. */
oxp_node *surgery_node(const surgery *s, const oxp_node *original);
/* The same for a value of its main graph. */
oxp_value *surgery_value(const surgery *s, const oxp_value *original);
/* For nodes that take this one's place. */
composer surgery_composer(const surgery *s, const oxp_node *node);
/* All that reads `old` reads `value`. A new node's result takes over the name of `old`. */
OXP_CHECKED oxp_status surgery_replace(surgery *s, oxp_value *old, oxp_value *value);
/* Removes what has lost its readers. */
OXP_CHECKED oxp_status surgery_sweep(surgery *s);
/* Sweeps, and settles with every declared type kept. */
OXP_CHECKED oxp_status surgery_end(surgery *s);

#endif
