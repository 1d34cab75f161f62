/* The parts of a quantised model that can each be returned to float. */
#ifndef OXP_FIX_QUANTISED_LAYERS_H
#define OXP_FIX_QUANTISED_LAYERS_H

#include "base/pointer_map.h"
#include "edit/editor.h"
#include "fix/changes.h"
#include "sim/sim.h"

typedef struct quant_weight {
    /* A DequantizeLinear, a MatMulNBits, or the MatMulInteger or ConvInteger of dynamic
     * quantisation. */
    oxp_node *node;
    const oxp_tensor *codes;
    oxp_tensor *original; /* the reference's, or NULL */
    size_t layer;         /* the one that holds it alone, or SIZE_MAX */
} quant_weight;

/* A tensor's quantisers, or a weight. They are one layer where one product reads both. */
typedef struct quant_layer {
    /* The first rounds the tensor. The others repeat its grid behind nodes that only move it. */
    node_list quantisers;
    VEC(quant_weight *) weights;
    node_list products;
    double low, high; /* of an activation that the range stands for; else infinite */
} quant_layer;

/* Start from {model, reference, sim}; the reference may be NULL. Free it after a failure too. */
typedef struct quant_layers {
    const oxp_model *model, *reference;
    simulator *sim;
    VEC(quant_layer *) all;
    size_t products, float_products; /* in the model as it is */
    size_t orphans;                  /* weights whose original was not found */
    pointer_map layer_of, weight_of; /* by quantiser, and by a weight's node */
    VEC(oxp_tensor *) held;
    arena memory;
} quant_layers;

bool model_is_quantised(const oxp_model *model);
OXP_CHECKED oxp_status layers_find(quant_layers *layers);
void layers_free(quant_layers *layers);
/* Notes that the layer was returned to float. */
OXP_CHECKED oxp_status changes_add_layer(change_log *log, const quant_layer *layer);

/* Calls `visit` for each DequantizeLinear that reads these integers, also behind nodes that move
 * them. Sets *others, which may be NULL, if anything else reads them. */
OXP_CHECKED oxp_status each_dequantiser(bool *others, const oxp_value *codes,
                                        oxp_status (*visit)(void *context, oxp_node *node),
                                        void *context);
/* The Mul that scales the sums of a dynamically quantised product, or NULL. */
oxp_node *dynamic_product_end(const oxp_node *product);

/* `e` is a copy of the model, with its ids. `chosen` lines up with the layers. */
OXP_CHECKED oxp_status layers_to_float(oxp_editor *e, const quant_layers *layers,
                                       const bool *chosen);

/* Spells each QLinear operator as DequantizeLinear, the plain operator and QuantizeLinear, which
 * runtimes fuse again. Counts them. */
OXP_CHECKED oxp_status unfold_qlinear(size_t *count, oxp_editor *e);
OXP_CHECKED oxp_status changes_add_unfolding(change_log *log, size_t count);
/* Moves the int8 weights of a product to uint8, with the same real values. *done tells whether
 * there were any. */
OXP_CHECKED oxp_status weights_to_unsigned(bool *done, oxp_editor *e, oxp_node *node);

#endif
