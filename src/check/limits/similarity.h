/* Quick measures of how alike two tensors are. They rank and report; they never decide a verdict.
 */
#ifndef OXP_CHECK_LIMITS_SIMILARITY_H
#define OXP_CHECK_LIMITS_SIMILARITY_H

#include "tensor/tensor.h"

/* The norm of the difference over the norm of `right`, from at most 32,768 elements. NaN for what
 * cannot be compared. */
double estimate_relative_rms(const oxp_tensor *got, const oxp_tensor *right);

enum {
    PROBES = 32
};

/* A few elements from places that depend only on the number of elements. */
typedef struct fingerprint {
    float values[PROBES];
    float small; /* a magnitude that most elements exceed */
} fingerprint;

fingerprint fingerprint_of(const oxp_tensor *t);
/* The mean relative difference of the elements, in their flat order: near 1e-7 for the same tensor
 * computed twice, near 0.6 for unrelated ones, and 1 for other sizes. Large values such as a mask's
 * do not hide the rest. */
double tensor_gap(const oxp_tensor *got, const oxp_tensor *right);
/* The same from the probes, or anything above `enough` once it is known to lie there. */
double fingerprint_gap(const fingerprint *got, const fingerprint *right, double enough);

/* Place `k` of at most `most` that are spread over `count` elements, out of step with rows. */
size_t scattered_place(size_t k, size_t most, size_t count);
/* Whether each element of `got` lies within `share` of that of `right`, or of a magnitude that most
 * of those exceed. Integers must be equal. It can pass what is plainly the same, and fail nothing.
 */
bool tensors_close(const oxp_tensor *got, const oxp_tensor *right, double share);

bool tensor_holds_numbers(const oxp_tensor *t);
/* Labels, masks, one value throughout, or NaN: a wrong computation may well give the same. */
bool tensor_tells_little(const oxp_tensor *t);
bool tensor_is_finite(const oxp_tensor *t);
/* Whether all its elements are the same. One element counts as constant only if it is 0 or 1. */
bool tensor_is_uniform(const oxp_tensor *t);

#endif
