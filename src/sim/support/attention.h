/* Scaled dot-product attention, for all the operators that spell it. */
#ifndef OXP_SIM_SUPPORT_ATTENTION_H
#define OXP_SIM_SUPPORT_ATTENTION_H

#include "sim/support/heads.h"

/* Of one entry of the batch. */
typedef struct key_range {
    int64_t offset;     /* the position among the keys of the first query */
    int64_t begin, end; /* the keys that are not padding */
} key_range;

typedef struct score_mask {
    const oxp_tensor *values; /* wide, or NULL for no mask */
    size_t strides[3];        /* for batch, head and query */
    size_t width;             /* keys past it are left out */
    bool selects;             /* zero marks padding; otherwise the values are added */
    bool repeats;             /* its one column goes with every key */
} score_mask;

typedef enum score_stage {
    STAGE_NONE,
    STAGE_PRODUCT,
    STAGE_CAPPED,
    STAGE_MASKED,
    STAGE_PROBABILITIES,
} score_stage;

typedef struct attention {
    heads q, k, v;
    dtype type;
    dtype softmax_type;
    double scale, softcap;
    key_range *ranges;
    double padding;      /* added to the score of a key that is padding */
    int64_t left, right; /* how far a query sees from its own position; -1 for no limit */
    score_mask masks[2];
    const double *sinks; /* or NULL; for each head, one more score that has no value */
    const oxp_graph *score_graph, *probability_graph; /* or NULL; each rewrites the whole tensor */
    score_stage shown;                                /* what output 3 holds */
    score_stage also_allowed;                         /* and what it may hold instead */
} attention;

/* Checks q, k and v against each other, and sets the rest to plain attention over all keys with
 * the node's scale. The last query lines up with key `past` + q.length - 1. */
OXP_CHECKED oxp_status attention_start(attention *a, op_call *call, dtype type, int64_t past);

/* `values` broadcasts to [batch, heads, queries, any width]. It may be NULL. */
OXP_CHECKED oxp_status attention_mask(score_mask *out, const attention *a, const oxp_tensor *values,
                                      bool selects);

/* Makes output 0, of three or four axes, and output 3 if it is shown. */
OXP_CHECKED oxp_status attention_run(op_call *call, const attention *a, int rank);

#endif
