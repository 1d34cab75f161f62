/* What a tensor's values tell of the type that it was held in before it was saved. */
#ifndef OXP_CHECK_LIMITS_STORAGE_H
#define OXP_CHECK_LIMITS_STORAGE_H

#include "tensor/tensor.h"

/* Whether it holds floats, and `type` can hold each of them. */
bool storage_fits(const oxp_tensor *t, dtype type);
/* Whether it has fractions enough that fitting a 16-bit type would be no chance. */
bool storage_shows(const oxp_tensor *t);
/* The coarser of bfloat16 and float16 that it fits, or DT_UNKNOWN. */
dtype storage_type(const oxp_tensor *t);

/* Values that are whole multiples of a step, and at most 255 steps apart. */
typedef struct lattice {
    double step;      /* 0 when they are not, or are too few to tell */
    double low, high; /* the extremes of the tensor */
} lattice;

lattice storage_lattice(const oxp_tensor *t);
/* The step of a symmetric 8-bit grid that just holds the tensor. */
double storage_tightest_step(const oxp_tensor *t);

#endif
