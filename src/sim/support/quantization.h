/* Linear quantisation: which scale and zero point an element has, and rounding to a step. */
#ifndef OXP_SIM_SUPPORT_QUANTIZATION_H
#define OXP_SIM_SUPPORT_QUANTIZATION_H

#include "sim/op.h"

/* The tensor is [outer, length, inner]. The parameters of an element are at
 * outer * outer_stride + position / block * block_stride + inner * inner_stride. */
typedef struct quantization {
    const oxp_tensor *scale; /* or NULL for 1 */
    const oxp_tensor *zero;  /* or NULL for 0 */
    size_t length, inner, block;
    size_t outer_stride, block_stride, inner_stride;
} quantization;

/* One scale for the tensor, one for each position on `axis`, or with a `block_size`, one for each
 * block along it. Either parameter may be a single value, and in either form. */
OXP_CHECKED oxp_status quantization_of(quantization *out, const oxp_tensor *x,
                                       const oxp_tensor *scale, const oxp_tensor *zero,
                                       int64_t axis, int64_t block_size);

#define QUANTIZATION_CHUNK 256
/* The scales and zero points of up to QUANTIZATION_CHUNK elements from `first`. */
void quantization_read(double *scales, double *zeros, const quantization *q, size_t first,
                       size_t count);

/* y = (x - zero) * scale, unrounded. `x` may be in either form. */
void dequantize_into(double *y, thread_pool *pool, const oxp_tensor *x, const quantization *q);
/* The same as a float64 tensor that ends with the call. */
OXP_CHECKED oxp_status dequantized(oxp_tensor **out, op_call *call, const oxp_tensor *x,
                                   const oxp_tensor *scale, const oxp_tensor *zero, int64_t axis);

/* The uint8 parameters that DynamicQuantizeLinear finds, in float32 arithmetic. */
typedef struct dynamic_range {
    double scale, zero;
    double other_zero; /* differs from `zero` when that hangs on a tie */
} dynamic_range;

dynamic_range dynamic_range_of(const double *values, size_t count);

/* The values that output 0 can hold. */
typedef struct step_range {
    op_call *call;
    dtype type;
    bool floating, saturate;
    double least, most;
} step_range;

OXP_CHECKED oxp_status step_range_of(step_range *out, op_call *call, dtype type);
/* saturate(round(steps) + zero) for element `index`. What `steps` +- `doubt` gives is allowed. */
int64_t round_to_step(const step_range *range, size_t index, double steps, double doubt,
                      double zero);
/* The same for the floating types of 8 bits and fewer. */
double round_to_small_float(const step_range *range, size_t index, double value, double doubt);

/* Makes output 0 from the values of `real`. They are in doubt by TIE_WIDTH times
 * their own size plus `magnitude`. The type is that of `zero`, or without one `type`. */
OXP_CHECKED oxp_status requantize(op_call *call, const oxp_tensor *real, double magnitude,
                                  const oxp_tensor *scale, const oxp_tensor *zero, dtype type);

/* Codes of 2, 4 or 8 bits, the first in the low bits of a byte. */
static inline int packed_code(const uint8_t *bytes, size_t index, unsigned bits)
{
    return bytes[index * bits / 8] >> (index * bits % 8) & ((1 << bits) - 1);
}

/* Refuses the other widths. */
OXP_CHECKED oxp_status code_width(unsigned *out, int64_t bits);
/* The bytes of `t`, until the call ends. NULL unless `t` is uint8. */
OXP_CHECKED oxp_status stored_bytes(const uint8_t **out, op_call *call, const oxp_tensor *t);

/* [N, spatial..., C] to [N, C, spatial...], or back, if the node sets channels_last. */
OXP_CHECKED oxp_status move_channels(const oxp_tensor **t, op_call *call, bool to_front);

#endif
