#include "check/precision/originals.h"

#include "check/limits/similarity.h"
#include <math.h>

enum {
    LONGEST_CHAIN = 8, /* nodes after a product */
    PIECE = 512,
    BAND = 32,
};

typedef struct collector {
    original_set *set;
    const referee *model;
    const pointer_map *rounded;
    pointer_map listed;
    str_map numbers; /* the scalars so far, by their bits */
} collector;

static const oxp_tensor *weight_at(const collector *c, const oxp_node *node, size_t slot)
{
    const oxp_tensor *t = frame_get(&c->set->constants, node_input(node, slot));
    return tensor_holds_numbers(t) && dtype_is_float(t->type) && t->count ? t : NULL;
}

static oxp_status add(collector *c, original_weight o)
{
    if (o.tensor->count == 1 && !o.gains && !o.rounded) {
        double number = tensor_double_at(o.tensor, 0);
        str key = {arena_copy(&c->set->memory, &number, sizeof number), sizeof number};
        if (key.data && map_get(&c->numbers, key))
            return OXP_OK;
        OXP_TRY(key.data ? map_put(&c->set->memory, &c->numbers, key, c) : error_memory());
    }
    original_weight *kept = arena_copy(&c->set->memory, &o, sizeof o);
    return kept ? VEC_PUSH(&c->set->memory, &c->set->all, kept) : error_memory();
}

static oxp_status add_vector(collector *c, str name, const double *values, size_t count)
{
    oxp_tensor *t;
    OXP_TRY(VEC_PUSH(&c->set->memory, &c->set->made, (oxp_tensor *)NULL));
    OXP_TRY(tensor_new(&t, NULL, DT_FLOAT32, FORM_WIDE, 1, &(int64_t){(int64_t)count}));
    c->set->made.items[c->set->made.count - 1] = t;
    for (size_t i = 0; i < count; i++)
        t->f[i] = (float)values[i];
    return add(c, (original_weight){name, t});
}

/* y = gain * x + shift, channel by channel. */
typedef struct affine {
    size_t channels;
    double *gain, *shift;
} affine;

static double channel_of(const oxp_tensor *t, size_t channel)
{
    return tensor_double_at(t, t->count == 1 ? 0 : channel);
}

/* Applies `node`, which reads the result so far in `slot`. False if it is no such step. */
static bool fold(affine *a, const collector *c, const oxp_node *node, size_t slot)
{
    bool norm = node_is(node, "BatchNormalization") && slot == 0;
    if (!norm && !node_among(node, slot == 0 ? "Add Sub Mul Div" : "Add Mul"))
        return false;
    const oxp_tensor *by[4];
    for (size_t i = 0; i < (norm ? 4U : 1U); i++)
        if (!(by[i] = weight_at(c, node, norm ? i + 1 : !slot)) ||
            (by[i]->count != 1 && by[i]->count != a->channels))
            return false;
    for (size_t k = 0; k < a->channels; k++) {
        double x = channel_of(by[0], k), gain = node_is(node, "Mul")   ? x
                                                : node_is(node, "Div") ? 1 / x
                                                                       : 1;
        double shift = node_is(node, "Add") ? x : node_is(node, "Sub") ? -x : 0;
        if (norm) {
            gain = x / sqrt(channel_of(by[3], k) + node_float(node, "epsilon", 1e-5));
            shift = channel_of(by[1], k) - channel_of(by[2], k) * gain;
        }
        a->gain[k] *= gain;
        a->shift[k] = a->shift[k] * gain + shift;
    }
    return true;
}

static oxp_status add_state(collector *c, const affine *a, const oxp_node *node,
                            const oxp_tensor *weight, int axis, bool scaled)
{
    str name = node_input(node, 1)->name;
    const double *gains = arena_copy(&c->set->memory, a->gain, a->channels * sizeof *gains);
    OXP_TRY(gains ? OXP_OK : error_memory());
    if (scaled)
        OXP_TRY(weight ? add(c, (original_weight){name, weight, gains, axis})
                       : add_vector(c, name, gains, a->channels));
    return add_vector(c, name, a->shift, a->channels);
}

/* A product, or a BatchNormalization by itself, and each step after it that can be folded in. */
static oxp_status add_folded(collector *c, const oxp_node *node)
{
    bool norm = node_is(node, "BatchNormalization");
    const oxp_tensor *weight = weight_at(c, node, 1), *bias = norm ? NULL : weight_at(c, node, 2);
    if (!weight ||
        !(norm || (weight->rank >= 2 && node_among(node, "Conv ConvTranspose Gemm MatMul"))))
        return OXP_OK;
    int axis = norm || node_is(node, "Conv") || node_int(node, "transB", 0) ? 0
               : node_is(node, "MatMul")                                    ? weight->rank - 1
                                                                            : 1;
    affine a = {weight->rank ? (size_t)weight->dims[axis] : 1};
    if (bias && bias->count != 1 && bias->count != a.channels)
        return OXP_OK;
    OXP_TRY(ARENA_NEW(&a.gain, &c->set->memory, a.channels));
    OXP_TRY(ARENA_NEW(&a.shift, &c->set->memory, a.channels));
    for (size_t k = 0; k < a.channels; k++) {
        a.gain[k] = node_float(node, "alpha", 1);
        a.shift[k] = bias ? channel_of(bias, k) * node_float(node, "beta", 1) : 0;
    }
    if (a.gain[0] != 1 || node_float(node, "beta", 1) != 1 || (norm && fold(&a, c, node, 0)))
        OXP_TRY(add_state(c, &a, node, norm ? NULL : weight, axis, true));
    const oxp_value *value = node_output(node, 0);
    for (size_t step = 0; step < LONGEST_CHAIN && value && value->uses.count; step++) {
        const value_use *use = &value->uses.items[0];
        if (fold(&a, c, use->node, use->slot))
            OXP_TRY(add_state(c, &a, node, norm ? NULL : weight, axis,
                              !node_among(use->node, "Add Sub")));
        else if (!node_among(use->node, "Identity Reshape Transpose Flatten Squeeze Unsqueeze"))
            break;
        value = node_output(use->node, 0);
    }
    return OXP_OK;
}

static oxp_status add_weights(void *context, oxp_node *node)
{
    collector *c = context;
    for (size_t i = 0; i < node->inputs.count; i++) {
        const oxp_value *value = node->inputs.items[i];
        const oxp_tensor *weight = weight_at(c, node, i);
        if (!weight || pointer_get(&c->listed, value))
            continue;
        OXP_TRY(pointer_put(&c->set->memory, &c->listed, value, value));
        OXP_TRY(add(
            c, (original_weight){value->name, weight,
                                 .rounded = c->rounded ? pointer_get(c->rounded, value) : NULL}));
    }
    const oxp_attr *filling =
        node_is(node, "ConstantOfShape") ? node_typed_attr(node, "value", ATTR_TENSOR) : NULL;
    if (filling && dtype_is_float(filling->tensors[0]->type) && filling->tensors[0]->count)
        OXP_TRY(add(c, (original_weight){node_label(node), filling->tensors[0]}));
    return add_folded(c, node);
}

/* A node that cannot run leaves its results out, and so do those that read them. */
static oxp_status fold_constants(void *context, oxp_node *node)
{
    collector *c = context;
    bool constant = node->inputs.count && !node_has_body(node) && !node_is_random(node);
    for (size_t i = 0; constant && i < node->inputs.count; i++) {
        const oxp_value *input = node->inputs.items[i];
        constant = !input || (frame_get(&c->set->constants, input) &&
                              !(c->rounded && pointer_get(c->rounded, input)));
    }
    if (!constant)
        return OXP_OK;
    node_result result;
    oxp_status status = sim_run_node(&result, c->model->sim, node, &c->set->constants, NULL);
    for (size_t i = 0; !status && i < result.count; i++)
        if (node_output(node, i))
            status = frame_put_stored(&c->set->constants, node_output(node, i), result.outputs[i]);
    node_result_free(&result);
    if (!simulator_declined(status))
        return status;
    oxp_error_free(status);
    return OXP_OK;
}

oxp_status originals_collect(original_set *out, const referee *model, const pointer_map *rounded)
{
    collector c = {out, model, rounded};
    OXP_TRY(graph_walk(model->roles.model->graph, fold_constants, &c));
    return graph_walk(model->roles.model->graph, add_weights, &c);
}

void originals_free(original_set *set)
{
    for (size_t i = 0; i < set->made.count; i++)
        tensor_unref(set->made.items[i]);
    frame_clear(&set->constants);
    arena_free(&set->memory);
}

static double gain_at(const original_weight *o, size_t at)
{
    const oxp_tensor *t = o->tensor;
    return o->gains ? o->gains[at / shape_span(t, o->axis + 1, t->rank) % (size_t)t->dims[o->axis]]
                    : 1;
}

double original_at(const original_weight *o, bool turned, size_t at)
{
    const oxp_tensor *t = o->tensor;
    if (turned) {
        size_t rows = (size_t)t->dims[t->rank - 2], columns = (size_t)t->dims[t->rank - 1],
               within = at % (rows * columns);
        at += within % rows * columns + within / rows - within;
    }
    return tensor_double_at(t, at) * gain_at(o, at);
}

oxp_status original_read(oxp_tensor **out, const original_weight *o, bool turned)
{
    const oxp_tensor *t = o->tensor;
    if (!turned && !o->gains && t->type == DT_FLOAT32) {
        *out = tensor_ref(t);
        return OXP_OK;
    }
    OXP_TRY(tensor_new(out, NULL, DT_FLOAT32, FORM_STORED, 1, &(int64_t){(int64_t)t->count}));
    float *values = (*out)->data;
    size_t columns = turned ? (size_t)t->dims[t->rank - 1] : t->count,
           rows = turned ? (size_t)t->dims[t->rank - 2] : 1;
    size_t inner = o->gains ? shape_span(t, o->axis + 1, t->rank) : 1,
           width = turned ? BAND : PIECE;
    for (size_t matrix = 0; matrix < t->count; matrix += rows * columns) {
        for (size_t left = 0; left < columns; left += width) {
            for (size_t row = 0; row < rows; row++) {
                double piece[PIECE], gain = 1;
                size_t first = matrix + row * columns + left, count = MIN(columns - left, width);
                tensor_read_doubles(piece, t, first, count);
                for (size_t i = 0, same = 0; i < count; i++, same--) {
                    if (!same) {
                        gain = gain_at(o, first + i);
                        same = o->gains ? inner - (first + i) % inner : count;
                    }
                    values[matrix + (left + i) * rows + row] = (float)(piece[i] * gain);
                }
            }
        }
    }
    return OXP_OK;
}
