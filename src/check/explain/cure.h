/* Looking for the small change to some nodes that gives the values that are wanted. */
#ifndef OXP_CHECK_EXPLAIN_CURE_H
#define OXP_CHECK_EXPLAIN_CURE_H

#include "check/checker.h"

typedef struct cure_goal {
    const envelope *region; /* for its window, scope, rounding and targets */
    const frame *wanted;    /* a tensor for each target that counts */
    /* The reference's nodes, or NULL. Their attributes and constants are tried first, and a cure
     * must give their results at other input sizes too. */
    const window *models;
} cure_goal;

typedef struct cure {
    node_list nodes; /* empty when nothing was found */
    const char *change;
    remedy remedy;    /* the same as edits, if it can be spelled so */
    bool one_size;    /* the model takes other input sizes, where nothing could tell if it holds */
    bool out_of_time; /* or of work */
} cure;

/* Spends from the check's budget for searching. The result lives as long as the findings. */
OXP_CHECKED oxp_status cure_search(cure *out, checker *c, const cure_goal *goal);
/* Gives `f` the cure as its fix. */
OXP_CHECKED oxp_status cure_prescribe(checker *c, finding *f, const cure *found);
/* If a runtime's wrong result is the right one of a slightly different node, says so in `f`. */
OXP_CHECKED oxp_status cure_explain_runtime(checker *c, finding *f, const envelope *region,
                                            oxp_value *value, const oxp_tensor *got);

#endif
