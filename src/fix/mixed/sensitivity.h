/* An estimate, from one simulation, of what each rounding adds to the error of the outputs.
 *
 * Each node runs once more for each of its inputs, with that input alone rounded. That gives the
 * error which the rounding causes there, and the factor by which the node passes errors on. The
 * factors are then multiplied from the outputs back, as if all errors were independent. */
#ifndef OXP_FIX_MIXED_SENSITIVITY_H
#define OXP_FIX_MIXED_SENSITIVITY_H

#include "fix/mixed/survey.h"

typedef struct rounding_cost {
    const oxp_value *value;
    const oxp_node *reader; /* NULL where the value is an output */
    size_t slot;
    double variance; /* of the outputs' relative error */
} rounding_cost;

typedef VEC(rounding_cost) cost_list;

OXP_CHECKED oxp_status sensitivity_measure(cost_list *out, arena *memory, survey *seen,
                                           simulator *sim, const frame *inputs);

/* Whether it hands on elements of its first input, so that its result needs no rounding. */
bool node_only_moves(const oxp_node *node);
/* Whether it picks by its first input's values, and its result cannot be a little wrong. */
bool node_chooses(const oxp_node *node);

#endif
