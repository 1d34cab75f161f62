/* Whether a weight is a rounding of some original, and if not, how it differs. */
#ifndef OXP_CHECK_PRECISION_ROUNDING_H
#define OXP_CHECK_PRECISION_ROUNDING_H

#include "check/precision/originals.h"

/* Some columns of a weight, taken as rows of `width`, beside as many elements of an original. */
typedef struct weight_part {
    const rounded_weight *weight;
    size_t width, first, columns;
    const original_weight *original;
    bool turned;
} weight_part;

typedef enum rounding_fit {
    FIT_NONE,
    FIT_NEAR,    /* within a step, with no factor or offset: truncated, or rounded with care */
    FIT_NEAREST, /* each element went to the nearest step, or was clamped */
} rounding_fit;

typedef struct rounding_test {
    rounding_fit fit;
    double blindness; /* a factor this near to 1 would have passed too */
    double distance;  /* the sum of the squares, in steps */
    oxp_tensor *read; /* the original's elements, unless it is FIT_NONE; the caller drops it */
} rounding_test;

/* Turns down at a glance what does not fit. */
OXP_CHECKED oxp_status rounding_test_run(rounding_test *out, const weight_part *part);

/* The cosine between a few hundred elements of the whole weight and of the original. */
double rounding_likeness(const weight_part *whole);
/* Sets the state and the remark of a weight that is no rounding of this, its likeliest original. */
OXP_CHECKED oxp_status rounding_explain(rounded_weight *weight, arena *memory,
                                        const weight_part *whole);

#endif
