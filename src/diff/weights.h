/* How far apart two weights are, and what was done to one to get the other. */
#ifndef OXP_DIFF_WEIGHTS_H
#define OXP_DIFF_WEIGHTS_H

#include "tensor/tensor.h"

typedef struct weight_comparison {
    bool identical; /* in type, shape and every bit but a NaN's payload */
    bool measured;  /* their shapes are equal, so the next four mean something */
    size_t count;
    size_t differing;     /* by more than the threshold */
    double max_abs;       /* infinite where a value that is not finite came or went */
    double relative;      /* the norm of the difference over that of the old weight */
    const char *relation; /* "transposed", "scaled", ...; NULL when no word fits */
    char detail[80];      /* "to float16", "by 0.5"; or empty */
} weight_comparison;

/* Safe to call from any thread. */
weight_comparison compare_weights(const oxp_tensor *a, const oxp_tensor *b, double threshold);

#endif
