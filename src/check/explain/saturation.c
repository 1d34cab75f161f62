#include "check/explain/saturation.h"

#include "check/limits/similarity.h"
#include <math.h>

/* Emulation is exact but for ties in the quantisers, so it should leave nothing of a wrong
 * element's error. Any other fault leaves all of it, at nearly every element. */
#define LEFT_OF_AN_ERROR 0.125
#define EXPLAINED_SHARE 0.95

#define INTEGER_PRODUCTS                                                                         \
    "MatMulInteger ConvInteger QLinearMatMul QLinearConv ms:QLinearConv ms:QGemm ms:QAttention " \
    "ms:MatMulIntegerToFloat ms:DynamicQuantizeMatMul"

static const char CAUSE[] =
    "the uint8 x int8 products saturate: without VNNI, x86 adds them in pairs in 16 bits, and "
    "emulating that gives the same wrong values; weights of 7 bits (reduce_range) or without a "
    "sign cannot saturate";

static const oxp_node *dequantiser_of(const oxp_node *node, size_t slot)
{
    const oxp_value *input = node_input(node, slot);
    return input && node_has_trait(input->producer, TRAIT_DEQUANTISES) ? input->producer : NULL;
}

static bool is_int8_weight(const oxp_value *value)
{
    const oxp_tensor *weight = value ? value_constant(value) : NULL;
    return weight && weight->type == DT_INT8;
}

static bool fuses_into_integers(const oxp_node *node)
{
    const oxp_node *weights = dequantiser_of(node, 1);
    return node_among(node, "MatMul Gemm Conv") && dequantiser_of(node, 0) && weights &&
           (is_int8_weight(node_input(weights, 0)) || is_int8_weight(node_input(weights, 2)));
}

bool node_may_saturate(const oxp_node *node)
{
    return node_among(node, INTEGER_PRODUCTS) || fuses_into_integers(node);
}

static bool any_may_saturate(const window *w)
{
    for (size_t i = 0; i < w->count; i++)
        if (node_may_saturate(w->nodes[i]))
            return true;
    return false;
}

/* Runs a float product as the integer one that it is fused into, and gives the int32 sums. */
static oxp_status integer_sums(node_result *out, simulator *sim, const oxp_node *node,
                               const frame *values, bool saturates)
{
    const oxp_node *x = dequantiser_of(node, 0), *w = dequantiser_of(node, 1);
    bool conv = node_is(node, "Conv");
    oxp_node integer = node_as(node, str_of(conv ? "ConvInteger" : "MatMulInteger"), 10);
    oxp_value operands[2] = {0};
    oxp_value *inputs[] = {node_input(x, 0), node_input(w, 0), conv ? node_input(x, 2) : NULL};
    oxp_status status = OXP_OK;
    for (int i = 0; !status && i < 2; i++) {
        const oxp_tensor *operand = frame_get(values, inputs[i]);
        if (!operand || operand->rank != 2 || !node_int(node, i ? "transB" : "transA", 0))
            continue;
        status = tensor_transposed(&operands[i].initializer, operand, (int[]){1, 0});
        inputs[i] = &operands[i];
    }
    integer.inputs = (value_list){inputs, COUNT_OF(inputs), COUNT_OF(inputs)};
    integer.attrs.count = conv ? integer.attrs.count : 0;
    if (!status)
        status =
            sim_run_node(out, sim, &integer, values, &(sim_hooks){.saturates_pairs = saturates});
    tensor_unref(operands[0].initializer);
    tensor_unref(operands[1].initializer);
    return status;
}

/* Adds to a float product's result what the saturated sums lack of the exact ones. */
static oxp_status add_loss(frame *values, const oxp_node *node, const oxp_tensor *exact,
                           const oxp_tensor *saturated)
{
    const oxp_tensor *x_scale = frame_get(values, node_input(dequantiser_of(node, 0), 1));
    const oxp_tensor *w_scale = frame_get(values, node_input(dequantiser_of(node, 1), 1));
    const oxp_tensor *right = frame_get(values, node_output(node, 0));
    int axis = node_is(node, "Conv") ? 1 : right->rank - 1;
    if (!x_scale || !w_scale || x_scale->count != 1 || axis < 0 || !shape_equal(right, exact) ||
        (w_scale->count != 1 && w_scale->count != (size_t)right->dims[axis]))
        return OXP_OK;
    oxp_tensor *y;
    OXP_TRY(tensor_new(&y, NULL, right->type, FORM_WIDE, right->rank, right->dims));
    tensor_read_doubles(y->f, right, 0, y->count);
    size_t inner = shape_span(y, axis + 1, y->rank);
    double step = node_float(node, "alpha", 1) * tensor_double_at(x_scale, 0);
    for (size_t i = 0; i < y->count; i++)
        y->f[i] += (tensor_double_at(saturated, i) - tensor_double_at(exact, i)) * step *
                   tensor_double_at(w_scale, i / inner % w_scale->count);
    dtype_round_all(y->type, y->f, y->count);
    oxp_status status = frame_put(values, node_output(node, 0), y);
    tensor_unref(y);
    return status;
}

static oxp_status emulate_node(frame *values, simulator *sim, const oxp_node *node)
{
    node_result result = {0}, exact = {0}, saturated = {0};
    oxp_status status =
        sim_run_node(&result, sim, node, values, &(sim_hooks){.saturates_pairs = true});
    for (size_t i = 0; !status && i < result.count; i++)
        if (node_output(node, i))
            status = frame_put(values, node_output(node, i), result.outputs[i]);
    bool fused = node_output(node, 0) && fuses_into_integers(node);
    if (!status && fused)
        status = integer_sums(&exact, sim, node, values, false);
    if (!status && fused)
        status = integer_sums(&saturated, sim, node, values, true);
    if (!status && fused)
        status = add_loss(values, node, exact.outputs[0], saturated.outputs[0]);
    node_result_free(&result);
    node_result_free(&exact);
    node_result_free(&saturated);
    return status;
}

static bool accounts_for(const oxp_tensor *emulated, const oxp_tensor *got, const oxp_tensor *right,
                         const judgement *j)
{
    if (!tensor_holds_numbers(emulated) || emulated->count != j->count)
        return false;
    size_t explained = 0;
    for (size_t i = 0; i < j->count; i++) {
        if (j->marks[i] != MARK_WRONG)
            continue;
        double seen = tensor_double_at(got, i);
        explained += fabs(seen - tensor_double_at(emulated, i)) <
                     LEFT_OF_AN_ERROR * fabs(seen - tensor_double_at(right, i));
    }
    return explained && (double)explained >= EXPLAINED_SHARE * (double)j->wrong;
}

oxp_status saturation_explains(bool *out, const envelope *region, oxp_value *value,
                               const oxp_tensor *got, const oxp_tensor *right, const judgement *j)
{
    const window *w = &region->window;
    *out = false;
    if (!any_may_saturate(w) || !j->marks || !tensor_holds_numbers(got) ||
        !tensor_holds_numbers(right))
        return OXP_OK;
    frame values = {.outer = region->scope};
    oxp_status status = OXP_OK;
    for (size_t i = 0; !status && i < w->count; i++)
        status = emulate_node(&values, region->referee->sim, w->nodes[i]);
    *out = !status && accounts_for(frame_get(&values, value), got, right, j);
    frame_clear(&values);
    if (!simulator_declined(status))
        return status;
    oxp_error_free(status);
    return OXP_OK;
}

oxp_status saturation_describe(checker *c, finding *f)
{
    node_list products = {0};
    for (size_t i = 0; i < f->nodes.count; i++)
        if (node_may_saturate(f->nodes.items[i]))
            OXP_TRY(VEC_PUSH(&c->found->memory, &products, f->nodes.items[i]));
    if (products.count)
        f->nodes = products;
    f->blame = BLAME_RUNTIME;
    f->cause = CAUSE;
    return OXP_OK;
}

oxp_status saturation_recognise(checker *c, finding *f, const envelope *region, oxp_value *value,
                                const oxp_tensor *got)
{
    if (!any_may_saturate(&region->window))
        return OXP_OK;
    envelope e = {region->referee, region->model, region->window, region->scope};
    judgement j = {0};
    bool saturates = false;
    oxp_status status = envelope_add_targets(&e, &value, 1);
    if (!status)
        status = envelope_simulate(&e);
    if (!status)
        status = envelope_judge(&j, &e, value, got, NULL);
    if (!status)
        status =
            saturation_explains(&saturates, &e, value, got, envelope_find(&e, value)->right, &j);
    judgement_free(&j);
    envelope_free(&e);
    return status || !saturates ? status : saturation_describe(c, f);
}

bool finding_is_saturation(const finding *f)
{
    return f && f->cause == CAUSE;
}
