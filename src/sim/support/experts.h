/* A mixture of experts: each token passes through the two layers of its k best experts. */
#ifndef OXP_SIM_SUPPORT_EXPERTS_H
#define OXP_SIM_SUPPORT_EXPERTS_H

#include "sim/op.h"

/* One projection of all the experts: [experts, outputs, inputs]. */
typedef struct expert_layer {
    size_t outputs, inputs;
    /* Row `index` counts through all the experts. Any thread may call it. */
    void (*read_row)(double *row, const struct expert_layer *layer, size_t index);
    const void *weight;     /* for read_row; NULL for a layer that is not there */
    const oxp_tensor *bias; /* wide, or NULL */
    size_t int8_block;      /* not 0: a kernel may round its input to int8, in such blocks */
} expert_layer;

enum {
    LAYER_UP,    /* fc1 */
    LAYER_DOWN,  /* fc2 */
    LAYER_VALUE, /* fc3, which fc1's activation gates */
    EXPERT_LAYERS
};

typedef struct mixture {
    size_t tokens, hidden, experts;
    expert_layer layers[EXPERT_LAYERS];
    const oxp_tensor *shares; /* wide; NULL, or what weighs the experts in place of the softmax */
} mixture;

/* Sets the three sizes from the input and the router's logits, which are inputs 0 and 1. */
OXP_CHECKED oxp_status mixture_start(mixture *out, const op_call *call);
/* Sets the sizes of the layers from the numbers of their weights; 0 for no third layer. */
OXP_CHECKED oxp_status mixture_size_layers(mixture *m, const size_t counts[EXPERT_LAYERS]);
/* Makes output 0, with the node's attributes for the routing and the activation. */
OXP_CHECKED oxp_status mixture_run(op_call *call, const mixture *m);

#endif
