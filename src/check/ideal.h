/* A quantised model with its rounding taken out (docs/method.md).
 *
 * Its integer tensors hold the real numbers that they stand for, and each weight is the reference's
 * where that lies within one step. What then differs from the reference is no rounding. */
#ifndef OXP_CHECK_IDEAL_H
#define OXP_CHECK_IDEAL_H

#include "check/catalog.h"
#include "check/quantum.h"
#include "check/referee.h"

typedef struct ideal_model {
    const referee *ours;
    tensor_catalog weights; /* the reference's */
    pointer_map grid_of;    /* by each value that holds real numbers in place of its integers */
    arena memory;
} ideal_model;

/* The simulator must have run the real model, which shows that its nodes are valid. The caller
 * frees `out`, after a failure too. */
OXP_CHECKED oxp_status ideal_init(ideal_model *out, const referee *ours, const referee *other,
                                  const frame *other_values);
void ideal_free(ideal_model *ideal);

/* What sim_hooks.stand_in needs. */
OXP_CHECKED oxp_status ideal_stand_in(bool *done, oxp_tensor **outputs, const ideal_model *ideal,
                                      const oxp_node *node, const frame *scope);

/* These accept a NULL `ideal`. */

/* The fixed grid of a value that holds real numbers in place of its integers; else no step. */
quantum ideal_grid(const ideal_model *ideal, const oxp_value *value);
/* Whether the value only carries a tensor from a quantiser to the node that undoes it. */
bool ideal_is_inner(const ideal_model *ideal, const oxp_value *value);
/* Puts a value's tensor in `to` as the real model has it. */
OXP_CHECKED oxp_status ideal_put_real(frame *to, const ideal_model *ideal, const oxp_value *value,
                                      const oxp_tensor *tensor);

#endif
