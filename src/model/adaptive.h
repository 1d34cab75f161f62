/* What the vendors' AdaptiveAveragePool means: PyTorch's adaptive_avg_pool, in any dimension. */
#ifndef OXP_MODEL_ADAPTIVE_H
#define OXP_MODEL_ADAPTIVE_H

#include "model/model.h"

#define ADAPTIVE_POOL "AdaptiveAveragePool"

/* The output's sizes along the input's last axes. */
typedef struct adaptive_sizes {
    int axes;
    int64_t parts[MAX_RANK];
} adaptive_sizes;

/* From the attribute output_size, or else from `listed`, the node's second input, which may be
 * NULL. One size stands for all axes after the first two. `rank` is the input's, or -1. */
OXP_CHECKED oxp_status adaptive_sizes_of(adaptive_sizes *out, const oxp_node *node, int rank,
                                         const oxp_tensor *listed);

typedef struct adaptive_window {
    int64_t start, end;
} adaptive_window;

/* Windows overlap where `parts` does not divide `size`. */
adaptive_window adaptive_window_at(int64_t index, int64_t parts, int64_t size);

#endif
