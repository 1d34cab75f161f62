/* A model with its rounding taken out (docs/internals/method.md): a copy in plain float32
 * operators.
 *
 * Its 16-bit tensors are float32, its integer tensors hold the real numbers that they stand for,
 * and its weights are listed so that their originals can take their places. A quantiser becomes a
 * Clip, since its range may stand for an activation that the converter has dropped. */
#ifndef OXP_CHECK_PRECISION_UNROUNDED_H
#define OXP_CHECK_PRECISION_UNROUNDED_H

#include "check/findings.h"
#include "check/limits/grid.h"
#include "check/limits/referee.h"
#include "check/precision/weights.h"

typedef struct range_clip {
    oxp_node *node;
    quant_grid grid;
    bool inherited; /* from a quantiser before nodes that only move its integers */
} range_clip;

/* What became of one of the file's values. */
typedef struct unrounded_value {
    oxp_value *copy; /* NULL for one that means nothing without the rounding */
    /* For integers whose copy holds real numbers: the node that has their scale, and its slot. */
    const oxp_node *quantiser;
    size_t scale_slot;
    quant_grid grid; /* no step unless one scale serves them all */
} unrounded_value;

typedef struct unrounded_model {
    const oxp_model *file;
    oxp_model *model;
    unrounded_value *values; /* by the file's ids */
    bool *copied;            /* by the file's node ids: some node of the copy stands for it */
    VEC(rounded_weight *) weights;
    pointer_map weight_of; /* by the copy's values */
    pointer_map clip_of;   /* range_clip, by the copy's nodes */
    VEC(range_clip *) clips;
    node_list corrected;      /* of the copy: their biases were corrected, and are the originals */
    pointer_map still_rounds; /* nodes of the copy for which no plain operator is known */
    pointer_map origins;      /* from the copy's nodes and values to the file's */
} unrounded_model;

/* Whether the model has a floating type of under 32 bits, or a quantised operator. */
bool model_is_lowered(const value_roles *roles);

/* The 16-bit floating type that it computes in, or DT_UNKNOWN. */
dtype model_narrow_type(const oxp_model *model);

/* `fed` holds the inputs, of which only the presence counts. Evidence points into the copy, so
 * `owner` frees it. */
OXP_CHECKED oxp_status unrounded_build(unrounded_model **out, check_findings *owner,
                                       const referee *file, const frame *fed);

OXP_CHECKED oxp_status range_clip_set(const range_clip *clip, double low, double high);

#endif
