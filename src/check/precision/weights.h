/* Weights that were stored in a coarse type: their real values, and the step at each. */
#ifndef OXP_CHECK_PRECISION_WEIGHTS_H
#define OXP_CHECK_PRECISION_WEIGHTS_H

#include "model/model.h"

/* How real numbers were stored. A scale serves a run of `block` along an axis of `size`, behind
 * which lie `inner` elements; with no `block`, one for each place along that axis. */
typedef struct weight_coding {
    dtype type;
    const oxp_tensor *scale, *zero; /* either may be NULL */
    size_t size, inner, block;
} weight_coding;

typedef enum weight_state {
    WEIGHT_ORPHAN,   /* nothing is known of its original */
    WEIGHT_RESTORED, /* it is a rounding of its original, which has taken its place */
    WEIGHT_RESCALED, /* it is a rounding of its original with a factor for each channel */
    WEIGHT_ALTERED,  /* it differs from its original in a pattern, or in a few places */
    WEIGHT_TUNED,    /* it differs from its original all over */
} weight_state;

typedef struct rounded_weight {
    str name;
    oxp_tensor *values; /* as the file has them; dropped once a large one is restored */
    weight_coding coding;
    oxp_tensor **place;     /* where the unrounded model holds it, with a reference */
    const oxp_value *value; /* or NULL, for an attribute */
    weight_state state;
    double blindness;   /* see rounding_test */
    bool is_original;   /* of a weight of the other model, which now has these values */
    const char *remark; /* how it differs from its original, or NULL */
} rounded_weight;

/* As DequantizeLinear codes `like`. False if the scale and the zero point do not fit it. */
bool coding_along(weight_coding *out, const oxp_tensor *like, const oxp_tensor *scale,
                  const oxp_tensor *zero, int64_t axis, int64_t block_size);
/* The real numbers, in float32. */
OXP_CHECKED oxp_status coding_decode(oxp_tensor **out, const weight_coding *coding,
                                     const oxp_tensor *codes);

typedef struct coded_element {
    double step;
    double low, high; /* the ends of its range */
} coded_element;

/* For elements [first, first + count), whose real numbers are `values`. */
void coding_read(coded_element *out, const weight_coding *coding, const double *values,
                 size_t first, size_t count);

/* Codes that are packed several to a byte, `rows` of `width` with each row starting on a byte, as a
 * tensor with a byte for each. With `turned` its shape is [width, rows]. */
OXP_CHECKED oxp_status codes_unpack(oxp_tensor **out, const oxp_tensor *packed, size_t rows,
                                    size_t width, unsigned bits, bool turned);

#endif
