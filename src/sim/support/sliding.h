/* Reads a node's sliding window: kernel_shape, strides, dilations, pads, auto_pad and ceil_mode. */
#ifndef OXP_SIM_SUPPORT_SLIDING_H
#define OXP_SIM_SUPPORT_SLIDING_H

#include "sim/kernels/sliding.h"
#include "sim/op.h"

/* Checks the attributes against `x`, which is [N, C, spatial...], and works out the padding and the
 * output's size. `kernel` holds a size for each spatial axis, or is NULL to take kernel_shape. */
OXP_CHECKED oxp_status op_sliding(sliding *out, op_call *call, const oxp_tensor *x,
                                  const int64_t *kernel);
/* The same for ConvTranspose and MaxUnpool, with output_padding and output_shape. It describes the
 * convolution that they undo: each axis's `output` is the size of `x`, and its `input` that of the
 * result. Pads may come out negative. */
OXP_CHECKED oxp_status op_sliding_transposed(sliding *out, op_call *call, const oxp_tensor *x,
                                             const int64_t *kernel);
/* Sets dims to [batch, channels, outputs...], and returns that rank. */
int sliding_output_dims(int64_t dims[MAX_RANK], const sliding *s, int64_t batch, int64_t channels);

/* For planes in which each position holds several channels: they become a last axis of the window.
 */
void sliding_add_channels(sliding *s, int64_t channels);

/* How many planes of a pooling are worth a task of their own. */
size_t sliding_grain(const sliding *s);
/* Checks that `x` is [N, C, spatial...], and sets dims to [N, C, 1...]. */
OXP_CHECKED oxp_status op_global_dims(int64_t dims[MAX_RANK], const oxp_tensor *x);

/* Makes output 0, of the shape `dims`, from the maxima of input 0, and output 1 from their places.
 */
OXP_CHECKED oxp_status op_max_pool(op_call *call, const sliding *s, const int64_t *dims);

/* The mean of each window of a wide floating `x`, as AveragePool with the node's attributes, or of
 * each whole plane. `out` is described in linear.h. */
struct sums;
OXP_CHECKED oxp_status op_average_pool(struct sums *out, op_call *call, const oxp_tensor *x);
OXP_CHECKED oxp_status op_global_average_pool(struct sums *out, op_call *call, const oxp_tensor *x);

#endif
