/* A quantised model with its rounding taken out (docs/method.md).
 *
 * Its integer tensors hold the real numbers that they stand for, and each weight is the reference's
 * where that lies within one step. What then differs from the reference is no rounding. */
#ifndef OXP_CHECK_PRECISION_UNROUNDED_H
#define OXP_CHECK_PRECISION_UNROUNDED_H

#include "check/limits/grid.h"
#include "check/limits/referee.h"
#include "check/pairing/catalog.h"

typedef struct unrounded_model {
    unrounding calls; /* first, so that it leads back here */
    const referee *ours;
    tensor_catalog weights; /* the reference's */
    pointer_map grid_of;    /* by each value that holds real numbers in place of its integers */
    arena memory;
} unrounded_model;

/* The simulator must have run the real model, which shows that its nodes are valid. The caller
 * frees `out`, after a failure too. */
OXP_CHECKED oxp_status unrounded_init(unrounded_model *out, const referee *ours,
                                      const referee *other, const frame *other_values);
void unrounded_free(unrounded_model *unrounded);

#endif
