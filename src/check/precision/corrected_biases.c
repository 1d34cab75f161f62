#include "check/precision/corrected_biases.h"

#include "model/build.h"
#include "model/traits.h"
#include "tensor/stats.h"
#include <math.h>

enum {
    FEWEST_CORRECTED = 3, /* one or two shifted biases are faults, however small the model */
};
/* What folding in float32 may lose, as a share of the original's norm. */
#define FOLDING_ERROR 1e-5
/* A correction is no larger than the product's error. This is a gross one, as a share of the
 * product's norm on inputs of size 1, which is the weight's norm. */
#define FARTHEST_SHIFT 0.25
/* A shift that is this parallel to the bias is a wrong scale. */
#define PARALLEL 0.99

typedef struct shifted_bias {
    oxp_node *reader;
    oxp_value *value;
    const original_weight *original;
} shifted_bias;

typedef struct bias_search {
    unrounded_model *u;
    const original_list *originals;
    VEC(shifted_bias) shifted;
    size_t biases, scaled;
    arena memory;
} bias_search;

static const rounded_weight *integer_weight(const unrounded_model *u, const oxp_node *node)
{
    const oxp_value *value =
        node_among(node, "Conv ConvTranspose Gemm MatMul") ? node_input(node, 1) : NULL;
    while (value && node_among(value->producer, "Identity Transpose Reshape"))
        value = node_input(value->producer, 0);
    const rounded_weight *w = value ? pointer_get(&u->weight_of, value) : NULL;
    return w && dtype_is_integer(w->coding.type) ? w : NULL;
}

/* The constant that this node adds to a product with integer weights, or NULL. */
static oxp_value *bias_of(const rounded_weight **weight, const unrounded_model *u,
                          const oxp_node *node)
{
    oxp_value *value = (*weight = integer_weight(u, node)) ? node_input(node, 2) : NULL;
    for (size_t slot = 0; node_is(node, "Add") && slot < 2 && !value; slot++) {
        const oxp_value *product = node_input(node, slot);
        while (product && node_among(product->producer, "Identity Clip"))
            product = node_input(product->producer, 0);
        *weight = product ? integer_weight(u, product->producer) : NULL;
        value = *weight && !node_input(product->producer, 2) ? node_input(node, !slot) : NULL;
    }
    while (value && node_is(value->producer, "Identity"))
        value = node_input(value->producer, 0);
    return value && value->initializer && value->initializer->count > 1 &&
                   dtype_is_float(value->initializer->type)
               ? value
               : NULL;
}

typedef struct bias_shift {
    double size, norm; /* its own norm, and the original's */
    double cosine;     /* with the original */
} bias_shift;

static bias_shift shift_from(const original_weight *o, const oxp_tensor *bias)
{
    double shift = 0, norm = 0, along = 0;
    for (size_t i = 0; i < bias->count; i++) {
        double original = original_at(o, false, i), moved = tensor_double_at(bias, i) - original;
        shift += moved * moved;
        norm += original * original;
        along += moved * original;
    }
    return (bias_shift){sqrt(shift), sqrt(norm), along / sqrt(shift * norm)};
}

static oxp_status look_at(void *context, oxp_node *node)
{
    bias_search *s = context;
    const rounded_weight *weight;
    oxp_value *value = bias_of(&weight, s->u, node);
    if (!value)
        return OXP_OK;
    s->biases++;
    const rounded_weight *coded = pointer_get(&s->u->weight_of, value);
    if (coded && coded->state == WEIGHT_RESTORED)
        return OXP_OK;
    const original_weight *nearest = NULL;
    bias_shift least = {INFINITY};
    for (size_t i = 0; i < s->originals->count; i++) {
        const original_weight *o = s->originals->items[i];
        bias_shift shift = o->tensor->count == value->initializer->count
                               ? shift_from(o, value->initializer)
                               : least;
        nearest = shift.size < least.size ? o : nearest;
        least = shift.size < least.size ? shift : least;
    }
    if (!nearest || least.size <= FOLDING_ERROR * least.norm)
        return OXP_OK;
    tensor_stats w = tensor_statistics(*weight->place);
    if (least.size > FARTHEST_SHIFT * hypot(w.mean, w.std) * sqrt((double)(*weight->place)->count))
        return OXP_OK;
    s->scaled += fabs(least.cosine) > PARALLEL;
    return VEC_PUSH(&s->memory, &s->shifted, (shifted_bias){node, value, nearest});
}

static oxp_status take_back(unrounded_model *u, const shifted_bias *b)
{
    const oxp_tensor *own = b->value->initializer;
    oxp_tensor *read, *shaped;
    OXP_TRY(original_read(&read, b->original, false));
    oxp_status status = tensor_reshaped(&shaped, read, own->rank, own->dims);
    tensor_unref(read);
    OXP_TRY(status);
    rounded_weight *coded = pointer_get(&u->weight_of, b->value);
    if (coded) {
        tensor_unref(*coded->place);
        coded->state = WEIGHT_RESTORED;
        coded->remark = NULL;
    } else {
        OXP_TRY(model_keep_tensor(u->model, shaped));
    }
    b->value->initializer = shaped;
    return VEC_PUSH(&u->model->memory, &u->corrected, b->reader);
}

oxp_status biases_take_back_correction(unrounded_model *u, const original_list *originals)
{
    bias_search s = {u, originals};
    oxp_status status = graph_walk(u->model->graph, look_at, &s);
    size_t count = s.shifted.count;
    bool corrected = count >= FEWEST_CORRECTED && 2 * count > s.biases && 2 * s.scaled < count;
    for (size_t i = 0; !status && corrected && i < count; i++)
        status = take_back(u, &s.shifted.items[i]);
    arena_free(&s.memory);
    return status;
}
