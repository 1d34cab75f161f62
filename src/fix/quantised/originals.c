#include "fix/quantised/originals.h"

#include "check/precision/originals.h"
#include "fix/compare.h"
#include "model/traits.h"
#include <math.h>

enum {
    GLANCE = 512, /* elements */
    PROBED_ROWS = 8,
};

/* Relative. Four bits lose about 0.1, and another layer's weight is about 1.4 away. */
#define FURTHEST_ORIGINAL 0.35

/* The real numbers of a weight, or of its first rows. */
typedef struct weight_look {
    oxp_tensor *reals;
    int rank;
    int64_t dims[MAX_RANK];
} weight_look;

static oxp_status run_node(oxp_tensor **out, simulator *sim, const oxp_node *node,
                           const frame *scope)
{
    node_result result;
    OXP_TRY(sim_run_node(&result, sim, node, scope, NULL));
    *out = tensor_ref(result.outputs[0]);
    node_result_free(&result);
    return OXP_OK;
}

static oxp_status look_at_dequantised(weight_look *out, simulator *sim, const oxp_node *node)
{
    const oxp_value *codes = node_input(node, 0);
    frame scope = {0};
    oxp_tensor *made = NULL;
    oxp_status status =
        value_constant(codes) ? OXP_OK : run_node(&made, sim, codes->producer, &scope);
    if (made)
        status = frame_put(&scope, codes, made);
    if (!status)
        status = run_node(&out->reals, sim, node, &scope);
    tensor_unref(made);
    frame_clear(&scope);
    return status;
}

/* The product of some rows of the identity with the weight is those rows of the weight. */
static oxp_status look_at_packed(weight_look *out, simulator *sim, const oxp_node *node)
{
    int64_t depth = node_int(node, "K", 0), rows = MIN(depth, PROBED_ROWS);
    const oxp_tensor *scales = node_input(node, 2) ? value_constant(node_input(node, 2)) : NULL;
    *out = (weight_look){NULL, 2, {depth, node_int(node, "N", 0)}};
    if (!scales || rows <= 0)
        return OXP_OK;
    oxp_tensor *identity;
    OXP_TRY(tensor_new(&identity, NULL, scales->type, FORM_WIDE, 2, (int64_t[]){rows, depth}));
    for (size_t i = 0; i < identity->count; i++)
        identity->f[i] = i % (size_t)depth == i / (size_t)depth;
    oxp_node unbiased = *node;
    unbiased.inputs.count = MIN(unbiased.inputs.count, 5);
    frame scope = {0};
    oxp_status status = frame_put(&scope, node_input(node, 0), identity);
    if (!status)
        status = run_node(&out->reals, sim, &unbiased, &scope);
    frame_clear(&scope);
    tensor_unref(identity);
    return status;
}

static oxp_status look_at_dynamic(weight_look *out, const quant_weight *w)
{
    const oxp_node *end = dynamic_product_end(w->node), *scales = node_input(end, 1)->producer;
    const oxp_tensor *scale = value_constant(node_input(scales, 1)), *codes = w->codes;
    const oxp_tensor *zero = node_input(w->node, 3) ? value_constant(node_input(w->node, 3)) : NULL;
    OXP_TRY(tensor_new(&out->reals, NULL, DT_FLOAT32, FORM_WIDE, codes->rank, codes->dims));
    size_t run = node_is(w->node, "ConvInteger") ? shape_span(codes, 1, codes->rank) : 1;
    tensor_read_doubles(out->reals->f, codes, 0, codes->count);
    for (size_t i = 0; i < codes->count; i++) {
        out->reals->f[i] -= zero && zero->count ? tensor_double_at(zero, i / run % zero->count) : 0;
        out->reals->f[i] *= tensor_double_at(scale, i / run % scale->count);
    }
    return OXP_OK;
}

static oxp_status look_at(weight_look *out, simulator *sim, const quant_weight *w)
{
    if (node_among(w->node, "ms:MatMulNBits"))
        return look_at_packed(out, sim, w->node);
    out->rank = w->codes->rank;
    for (int i = 0; i < out->rank; i++)
        out->dims[i] = w->codes->dims[i];
    return node_has_trait(w->node, TRAIT_DEQUANTISES) ? look_at_dequantised(out, sim, w->node)
                                                      : look_at_dynamic(out, w);
}

static bool has_shape(const oxp_tensor *t, const weight_look *look, bool turned)
{
    bool same = t->rank == look->rank && (!turned || t->rank == 2);
    for (int i = 0; same && i < t->rank; i++)
        same = t->dims[turned ? 1 - i : i] == look->dims[i];
    return same;
}

static double distance_to(const original_weight *o, bool turned, const oxp_tensor *reals)
{
    double apart = 0, size = 0;
    for (size_t at = 0; at < reals->count; at += (reals->count / GLANCE) | 1) {
        double theirs = original_at(o, turned, at), error = tensor_double_at(reals, at) - theirs;
        apart += error * error;
        size += theirs * theirs;
    }
    return apart > 0 ? sqrt(apart / size) : 0;
}

static oxp_status take_nearest(quant_layers *layers, quant_weight *w, const weight_look *look,
                               const original_list *candidates)
{
    const original_weight *nearest = NULL;
    bool is_turned = false;
    double least = FURTHEST_ORIGINAL;
    for (size_t i = 0; i < 2 * candidates->count; i++) {
        const original_weight *o = candidates->items[i / 2];
        double distance =
            has_shape(o->tensor, look, i % 2) ? distance_to(o, i % 2, look->reals) : INFINITY;
        if (distance < least) {
            least = distance;
            nearest = o;
            is_turned = i % 2;
        }
    }
    if (!nearest)
        return OXP_OK;
    OXP_TRY(VEC_PUSH(&layers->memory, &layers->held, NULL));
    oxp_tensor **held = &layers->held.items[layers->held.count - 1], *single, *typed = NULL;
    OXP_TRY(original_read(&single, nearest, is_turned));
    oxp_status status = OXP_OK;
    if (single->type != look->reals->type)
        status = tensor_convert(&typed, single, look->reals->type);
    if (!status)
        status = tensor_to_form(held, NULL, typed ? typed : single, FORM_STORED);
    w->original = *held;
    tensor_unref(typed);
    tensor_unref(single);
    return status;
}

oxp_status find_originals(quant_layers *layers, quant_weight *const *weights, size_t count)
{
    referee theirs = {0};
    original_set set = {0};
    oxp_status status = referee_init(&theirs, layers->reference, layers->sim, NULL);
    if (!status)
        status = originals_collect(&set, &theirs, NULL);
    for (size_t i = 0; !status && i < count; i++) {
        weight_look look = {0};
        status = forgive_refusal(look_at(&look, layers->sim, weights[i]));
        if (!status && look.reals)
            status = take_nearest(layers, weights[i], &look, &set.all);
        tensor_unref(look.reals);
    }
    originals_free(&set);
    referee_free(&theirs);
    return status;
}
