/* A region's inputs and right results at other input sizes, from the reference model. */
#ifndef OXP_CHECK_EXPLAIN_OTHER_SIZES_H
#define OXP_CHECK_EXPLAIN_OTHER_SIZES_H

#include "check/explain/cure.h"

enum {
    OTHER_SIZES = 2
};

typedef struct resized_goal {
    frame inputs, wanted;
} resized_goal;

typedef struct other_sizes {
    resized_goal goals[OTHER_SIZES];
    size_t count;
} other_sizes;

/* Whether the model takes inputs of other shapes than the present ones. */
bool sizes_are_free(const checker *c);
/* Leaves out a size that the reference refuses, and all if its tensors cannot be told to be the
 * region's. The caller frees, after a failure too. */
OXP_CHECKED oxp_status other_sizes_make(other_sizes *out, checker *c, const cure_goal *goal,
                                        const value_list *targets);
void other_sizes_free(other_sizes *sizes);

#endif
