/* Counts of what a model holds. No weight is read. */
#ifndef OXP_MODEL_CENSUS_H
#define OXP_MODEL_CENSUS_H

#include "model/model.h"

typedef struct op_count {
    str domain, op_type;
    size_t outer;  /* in the main graph */
    size_t nested; /* in subgraphs, and in each call of a local function */
} op_count;

typedef struct model_census {
    VEC(op_count *) ops; /* the most frequent first */
    size_t nested_nodes;
    /* The elements of initializers, and of Constant nodes that hold an array of floats. */
    uint64_t parameters;
    uint64_t parameters_by_type[DT_COUNT];
    uint64_t weight_bytes;
} model_census;

OXP_CHECKED oxp_status model_take_census(model_census *out, arena *memory, const oxp_model *model);

#endif
