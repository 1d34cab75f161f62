/* Whether one image tensor is another with its channels reordered and rescaled. */
#ifndef OXP_IO_CHANNEL_FIT_H
#define OXP_IO_CHANNEL_FIT_H

#include "tensor/tensor.h"

/* The elements of a tensor's first image, whatever its shape says. */
typedef struct channel_view {
    const oxp_tensor *tensor;
    bool interleaved, reversed;
} channel_view;

/* theirs = gain * ours + offset, for each of their channels. */
typedef struct channel_fit {
    double gain[4], offset[4];
    double residual; /* what is left, as a share of their deviation; infinite without a fit */
} channel_fit;

/* By least squares. Both hold at least `pixels` of up to four `channels`. */
channel_fit fit_channels(channel_view ours, channel_view theirs, int channels, size_t pixels);

#endif
