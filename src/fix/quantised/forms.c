/* Other spellings of quantised operators, with the same real values. */
#include "fix/quantised/layers.h"

#include "edit/steps.h"
#include "fix/surgery.h"
#include "model/traits.h"

#define SIGN_SHIFT 128

static const struct qlinear_form {
    const char *quantised, *plain;
    size_t operands;     /* 0: all that follow the result's scale */
    size_t result_scale; /* its slot */
    size_t bias;         /* its slot, or 0 */
} qlinear_forms[] = {
    {"QLinearConv", "Conv", 2, 6, 8},
    {"QLinearMatMul", "MatMul", 2, 6},
    {"ms:QGemm", "Gemm", 2, 7, 6},
    {"ms:QLinearAdd", "Add", 2, 6},
    {"ms:QLinearMul", "Mul", 2, 6},
    {"ms:QLinearSigmoid", "Sigmoid", 1, 3},
    {"ms:QLinearLeakyRelu", "LeakyRelu", 1, 3},
    {"ms:QLinearAveragePool", "AveragePool", 1, 3},
    {"ms:QLinearGlobalAveragePool", "GlobalAveragePool", 1, 3},
    {"ms:QLinearConcat", "Concat", 0, 0},
};

static const oxp_tensor *constant_at(const oxp_node *node, size_t slot)
{
    return node_input(node, slot) ? value_constant(node_input(node, slot)) : NULL;
}

static bool can_unfold(const oxp_node *node, const struct qlinear_form *form)
{
    bool weighted = form->operands == 2;
    const oxp_tensor *own = constant_at(node, 1), *weights = weighted ? constant_at(node, 4) : NULL;
    return node_among(node, form->quantised) && !node_int(node, "channels_last", 0) &&
           (!form->bias || node_float(node, "alpha", 1) == 1) &&
           (!form->operands || (own && own->count == 1)) &&
           (!weighted ||
            (weights && (weights->count == 1 || graph_opset(node->graph, str_of("")) >= 13)));
}

static oxp_value *dequantised(composer *c, const oxp_node *node, size_t slot)
{
    oxp_value *inputs[] = {node_input(node, slot), node_input(node, slot + 1),
                           node_input(node, slot + 2)};
    oxp_value *reals = compose_all(c, "DequantizeLinear", inputs, inputs[2] ? 3 : 2);
    bool by_rows = node_among(node, "QLinearConv") || node_int(node, "transB", 0);
    if (constant_at(node, slot + 1) && constant_at(node, slot + 1)->count > 1)
        compose_set_text(c, "axis", by_rows ? "0" : "-1");
    return reals;
}

static oxp_value *dequantised_bias(composer *c, const oxp_node *node, oxp_value *codes)
{
    const oxp_tensor *weights = constant_at(node, 4);
    oxp_tensor *t;
    oxp_value *scale = compose_blank(&t, c, weights->type, weights->count > 1,
                                     (int64_t[]){(int64_t)weights->count});
    for (size_t i = 0; scale && i < t->count; i++)
        t->f[i] = dtype_round(t->type, tensor_double_at(constant_at(node, 1), 0) *
                                           tensor_double_at(weights, i));
    oxp_value *reals = compose(c, "DequantizeLinear", codes, scale);
    if (weights->count > 1)
        compose_set_text(c, "axis", "-1");
    return reals;
}

static oxp_status unfold(surgery *s, oxp_node *node, const struct qlinear_form *form)
{
    composer c = surgery_composer(s, node);
    value_list operands = {0};
    size_t end = form->operands ? 3 * form->operands : node->inputs.count;
    for (size_t slot = form->operands ? 0 : 2; slot < end; slot += 3)
        OXP_TRY(VEC_PUSH(EDITOR_MEMORY(s->e), &operands, dequantised(&c, node, slot)));
    if (form->bias && node_input(node, form->bias))
        OXP_TRY(VEC_PUSH(EDITOR_MEMORY(s->e), &operands,
                         dequantised_bias(&c, node, node_input(node, form->bias))));
    oxp_value *result[] = {compose_all(&c, form->plain, operands.items, operands.count),
                           node_input(node, form->result_scale),
                           node_input(node, form->result_scale + 1)};
    compose_copy_attrs(&c, node);
    oxp_value *codes =
        result[1] ? compose_all(&c, "QuantizeLinear", result, result[2] ? 3 : 2) : result[0];
    OXP_TRY(c.status);
    return surgery_replace(s, node_output(node, 0), codes);
}

oxp_status unfold_qlinear(size_t *count, oxp_editor *e)
{
    surgery s;
    OXP_TRY(surgery_begin(&s, e));
    *count = 0;
    for (size_t id = 0; id < e->loaded_nodes; id++) {
        for (size_t i = 0; s.nodes[id] && i < COUNT_OF(qlinear_forms); i++) {
            if (s.nodes[id]->graph->function || !can_unfold(s.nodes[id], &qlinear_forms[i]))
                continue;
            OXP_TRY(unfold(&s, s.nodes[id], &qlinear_forms[i]));
            ++*count;
        }
    }
    return surgery_end(&s);
}

oxp_status changes_add_unfolding(change_log *log, size_t count)
{
    return changes_add(log, &(node_list){0},
                       "spelled %zu QLinear operators with QuantizeLinear and DequantizeLinear",
                       count);
}

static oxp_value *shifted(composer *c, const oxp_tensor *signed_codes, const oxp_tensor *like)
{
    oxp_tensor *t;
    oxp_value *value =
        compose_blank(&t, c, DT_UINT8, like ? like->rank : 0, like ? like->dims : NULL);
    for (size_t i = 0; value && i < t->count; i++)
        t->i[i] = (signed_codes ? tensor_int_at(signed_codes, i) : 0) + SIGN_SHIFT;
    return value;
}

oxp_status weights_to_unsigned(bool *done, oxp_editor *e, oxp_node *node)
{
    size_t slot = 1, zero_slot = 3;
    if (node_among(node, "QLinearConv QLinearMatMul ms:QLinearConv ms:QGemm")) {
        slot = 3;
        zero_slot = 5;
    } else if (node_among(node, "ms:MatMulIntegerToFloat")) {
        zero_slot = 5;
    } else if (node_has_trait(node, TRAIT_PRODUCT) && node_input(node, 1) &&
               node_has_trait(node_input(node, 1)->producer, TRAIT_DEQUANTISES)) {
        node = node_input(node, 1)->producer;
        slot = 0;
        zero_slot = 2;
    } else if (!node_among(node, "MatMulInteger ConvInteger ms:DynamicQuantizeMatMul")) {
        return OXP_OK;
    }
    const oxp_tensor *codes = constant_at(node, slot), *zero = constant_at(node, zero_slot);
    if (!codes || codes->type != DT_INT8 || (node_input(node, zero_slot) && !zero))
        return OXP_OK;
    composer c = {e, node->graph, node_input(node, slot)->name};
    oxp_value *weight = shifted(&c, codes, codes);
    oxp_value *point = shifted(&c, zero, zero || slot == 1 ? zero : constant_at(node, slot + 1));
    OXP_TRY(c.status);
    OXP_TRY(edit_set_input(e, node, slot, weight->name));
    *done = true;
    return edit_set_input(e, node, zero_slot, point->name);
}
