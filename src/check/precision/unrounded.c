#include "check/precision/unrounded.h"

#include "check/precision/originals.h"

enum {
    NONE = -1
};

/* Input slots. */
typedef struct operand {
    int at, scale, zero;
} operand;

/* A quantised operator as the plain one that it computes. */
static const struct form {
    const char *op_type, *plain;
    operand first, second;
    int weight_axis;
    int scale;  /* the result's, followed by its zero point; 0 for a result that is no grid */
    int bias;   /* in steps of the two operands' scales; or 0 */
    int addend; /* a bias of real numbers; or 0 */
} forms[] = {
    {"QuantizeLinear ms:QuantizeLinear", NULL, {0, NONE, NONE}, .scale = 1},
    {"DequantizeLinear ms:DequantizeLinear", NULL, {0, 1, 2}},
    {"QLinearConv ms:QLinearConv", "Conv", {0, 1, 2}, {3, 4, 5}, 0, 6, 8},
    {"QLinearMatMul", "MatMul", {0, 1, 2}, {3, 4, 5}, -1, 6},
    {"ms:QGemm", "Gemm", {0, 1, 2}, {3, 4, 5}, -1, 7, 6},
    {"ms:QLinearAdd", "Add", {0, 1, 2}, {3, 4, 5}, 0, 6},
    {"ms:QLinearMul", "Mul", {0, 1, 2}, {3, 4, 5}, 0, 6},
    {"ms:QLinearConcat", "Concat", {2, 3, 4}},
    {"ms:QLinearSigmoid", "Sigmoid", {0, 1, 2}, .scale = 3},
    {"ms:QLinearLeakyRelu", "LeakyRelu", {0, 1, 2}, .scale = 3},
    {"ms:QLinearSoftmax", "Softmax", {0, 1, 2}, .scale = 3},
    {"ms:QLinearAveragePool", "AveragePool", {0, 1, 2}, .scale = 3},
    {"ms:QLinearGlobalAveragePool", "GlobalAveragePool", {0, 1, 2}, .scale = 3},
    {"ConvInteger", "Conv", {0, NONE, 2}, {1, NONE, 3}, 0},
    {"MatMulInteger", "MatMul", {0, NONE, 2}, {1, NONE, 3}, -1},
    {"ms:MatMulIntegerToFloat", "MatMul", {0, 2, 4}, {1, 3, 5}, -1, .addend = 6},
    {"ms:DynamicQuantizeMatMul", "MatMul", {0, NONE, NONE}, {1, 2, 3}, -1, .addend = 4},
};

static oxp_value *input_at(const oxp_node *node, int slot)
{
    return slot == NONE ? NULL : node_input(node, (size_t)slot);
}

/* The slot of the result's scale, or NONE. */
static int result_scale(const struct form *form, const oxp_node *node)
{
    if (node_among(node, "ms:QLinearConcat"))
        return 0;
    return form->scale && input_at(node, form->scale) ? form->scale : NONE;
}

static size_t list_operands(operand *out, const struct form *form, const oxp_node *node)
{
    size_t count = 0;
    out[count++] = form->first;
    if (form->second.at)
        out[count++] = form->second;
    for (int at = 5; node_among(node, "ms:QLinearConcat") && input_at(node, at); at += 3)
        out[count++] = (operand){at, at + 1, at + 2};
    return count;
}

static bool is_integer_product(const oxp_node *node)
{
    return node_has_trait(node, TRAIT_INTEGER_PRODUCT);
}

static bool only_read_by(const oxp_value *value, const char *types)
{
    for (size_t i = 0; i < value->uses.count; i++)
        if (!node_among(value->uses.items[i].node, types))
            return false;
    return !value->is_output;
}

static const struct form *form_of(const oxp_node *node)
{
    const struct form *form = NULL;
    for (size_t i = 0; i < COUNT_OF(forms); i++)
        form = node_among(node, forms[i].op_type) ? &forms[i] : form;
    if (!form || node->body || node->graph->parent || !node_output(node, 0) ||
        node->inputs.count > 3 * (size_t)MOST_OPERANDS || node_int(node, "channels_last", 0))
        return NULL;
    return !is_integer_product(node) || only_read_by(node_output(node, 0), "Cast") ? form : NULL;
}

static bool only_moves(const oxp_node *node)
{
    return !node->body && !node->graph->parent &&
           (node_has_trait(node, TRAIT_MOVES) || node_is(node, "Resize") ||
            (node_is(node, "MaxPool") && node->outputs.count == 1));
}

static bool is_dynamic(const oxp_value *value)
{
    return value && value->producer && node_is(value->producer, "DynamicQuantizeLinear");
}

static bool is_one_number(const oxp_value *value)
{
    return !value || is_dynamic(value) ||
           (value_constant(value) && value_constant(value)->count == 1);
}

static bool reads_reals(const value_use *use, const pointer_map *free_values)
{
    const oxp_node *node = use->node;
    const struct form *form = form_of(node);
    operand operands[MOST_OPERANDS];
    for (size_t i = form ? list_operands(operands, form, node) : 0; i-- > 0;)
        if ((size_t)operands[i].at == use->slot)
            return is_one_number(input_at(node, operands[i].scale)) &&
                   is_one_number(input_at(node, operands[i].zero));
    bool passes = only_moves(node) && use->slot == 0;
    for (size_t i = 0; passes && i < node->outputs.count; i++)
        passes = pointer_get(free_values, node->outputs.items[i]) != NULL;
    return passes || node_has_trait(node, TRAIT_READS_SHAPE);
}

/* The values whose readers can all take real numbers. */
static oxp_status find_free_values(pointer_map *out, arena *memory, const oxp_graph *graph)
{
    for (size_t n = graph->nodes.count; n-- > 0;) {
        const oxp_node *node = graph->nodes.items[n];
        for (size_t slot = 0; slot < node->outputs.count; slot++) {
            const oxp_value *value = node->outputs.items[slot];
            bool is_free = value && !value->is_output;
            for (size_t i = 0; is_free && i < value->uses.count; i++)
                is_free = reads_reals(&value->uses.items[i], out);
            if (is_free)
                OXP_TRY(pointer_put(memory, out, value, value));
        }
    }
    return OXP_OK;
}

static quant_grid result_grid(const unrounded_model *unrounded, const oxp_node *node)
{
    const struct form *form = form_of(node);
    int scale = form ? result_scale(form, node) : NONE;
    if (scale != NONE && (input_at(node, scale + 1) || !node_int(node, "output_dtype", 0)))
        return grid_at(node, (size_t)scale, DT_UINT8, NULL);
    if (is_dynamic(node_output(node, 0)))
        return (quant_grid){.step = 1};
    const quant_grid *moved =
        only_moves(node) ? pointer_get(&unrounded->grid_of, node_input(node, 0)) : NULL;
    return moved ? *moved : (quant_grid){0};
}

static oxp_status find_grids(unrounded_model *unrounded, const oxp_graph *graph)
{
    pointer_map free_values = {0};
    OXP_TRY(find_free_values(&free_values, &unrounded->memory, graph));
    for (size_t n = 0; n < graph->nodes.count; n++) {
        const oxp_node *node = graph->nodes.items[n];
        quant_grid grid = result_grid(unrounded, node);
        size_t outputs = only_moves(node) ? node->outputs.count : 1;
        for (size_t slot = 0; grid.step && slot < outputs; slot++) {
            const oxp_value *value = node_output(node, slot);
            if (!roles_have(&unrounded->ours->roles, value, ROLE_DATA) ||
                !pointer_get(&free_values, value))
                continue;
            const quant_grid *kept = arena_copy(&unrounded->memory, &grid, sizeof grid);
            OXP_TRY(kept ? pointer_put(&unrounded->memory, &unrounded->grid_of, value, kept)
                         : error_memory());
        }
    }
    return OXP_OK;
}

void unrounded_free(unrounded_model *unrounded)
{
    catalog_release(&unrounded->weights);
    arena_free(&unrounded->memory);
}

static quant_grid fixed_grid(const unrounding *self, const oxp_value *value)
{
    const quant_grid *grid = pointer_get(&((const unrounded_model *)self)->grid_of, value);
    return grid && grid->type ? *grid : (quant_grid){0};
}

static bool is_inner(const unrounding *self, const oxp_value *value)
{
    return (is_dynamic(value) ||
            (fixed_grid(self, value).step && node_has_trait(value->producer, TRAIT_QUANTISES) &&
             only_read_by(value, "DequantizeLinear ms:DequantizeLinear")));
}

/* One node at work. It holds every tensor that it makes until it is done. */
typedef struct unrounded_call {
    const unrounded_model *unrounded;
    const struct form *form;
    const oxp_node *node;
    const frame *scope;
    VEC(oxp_tensor *) held;
    arena memory;
} unrounded_call;

/* A place for a tensor that ends with the call; valid until the next one is asked for. */
static oxp_status hold(oxp_tensor ***out, unrounded_call *call)
{
    OXP_TRY(VEC_PUSH(&call->memory, &call->held, (oxp_tensor *)NULL));
    *out = &call->held.items[call->held.count - 1];
    return OXP_OK;
}

static const oxp_tensor *tensor_at(const unrounded_call *call, int slot)
{
    return frame_get(call->scope, input_at(call->node, slot));
}

/* With the attributes of `like`. */
static oxp_status apply(const oxp_tensor **out, unrounded_call *call, const oxp_node *like,
                        const char *op_type, const oxp_tensor *const *inputs, size_t count)
{
    oxp_tensor **made;
    OXP_TRY(hold(&made, call));
    int opset = (int)MIN(node_int(like, "opset", 21), 21);
    oxp_node plain = node_as(like, str_of(op_type), opset);
    OXP_TRY(run_on_tensors(made, call->unrounded->ours->sim, &plain, inputs, count));
    *out = *made;
    return OXP_OK;
}

static oxp_status filled(const oxp_tensor **out, unrounded_call *call, dtype type, double value,
                         const oxp_tensor *like)
{
    oxp_tensor **made;
    OXP_TRY(hold(&made, call));
    OXP_TRY(
        tensor_new(made, NULL, type, FORM_WIDE, like ? like->rank : 0, like ? like->dims : NULL));
    for (size_t i = 0; i < (*made)->count; i++) {
        if (dtype_is_float(type))
            (*made)->f[i] = dtype_round(type, value);
        else
            (*made)->i[i] = (int64_t)value;
    }
    *out = *made;
    return OXP_OK;
}

/* `parts` holds the integers, their scale and their zero point. They are the input in `slot`, or
 * with NONE they stand for no weight of the reference's. */
static oxp_status dequantise(const oxp_tensor **out, unrounded_call *call, int slot,
                             const oxp_tensor *const *parts, int64_t axis)
{
    oxp_node like = *call->node;
    oxp_attr along = {.name = str_of("axis"), .type = ATTR_INT, .ints = &axis, .count = 1};
    if (!node_has_trait(&like, TRAIT_DEQUANTISES)) {
        like.attrs.items = &along;
        like.attrs.count = 1;
    }
    OXP_TRY(apply(out, call, &like, "DequantizeLinear", parts, 3));
    if (slot == NONE || !dtype_is_integer(parts[0]->type) ||
        roles_have(&call->unrounded->ours->roles, input_at(call->node, slot), ROLE_DATA))
        return OXP_OK;
    const oxp_tensor *ones, *steps;
    OXP_TRY(filled(&ones, call, DT_INT32, 1, parts[0]));
    OXP_TRY(
        apply(&steps, call, &like, "DequantizeLinear", (const oxp_tensor *[]){ones, parts[1]}, 2));
    oxp_tensor **original;
    OXP_TRY(hold(&original, call));
    OXP_TRY(originals_find(original, &call->unrounded->weights, *out, steps));
    *out = *original ? *original : *out;
    return OXP_OK;
}

/* An integer product leaves its weight's scale to Mul(Cast(product), Mul(scale, weight_scale)). */
static const oxp_tensor *scale_after(const oxp_node *product)
{
    const oxp_value *value = node_output(product, 0);
    if (value->uses.count != 1 || !(value = node_output(value->uses.items[0].node, 0)) ||
        value->uses.count != 1 || !node_is(value->uses.items[0].node, "Mul"))
        return NULL;
    const value_use *use = &value->uses.items[0];
    const oxp_value *both = node_input(use->node, use->slot == 0);
    for (size_t i = 0; both && both->producer && node_is(both->producer, "Mul") && i < 2; i++) {
        const oxp_value *factor = node_input(both->producer, i);
        const oxp_tensor *scale = factor ? value_constant(factor) : NULL;
        if (scale && scale->type == DT_FLOAT32 &&
            (scale->count == 1 || (scale->rank == 1 && node_among(product, "MatMulInteger"))))
            return scale;
    }
    return NULL;
}

/* `scale` is NULL for the operand's own. */
static oxp_status reals_of(const oxp_tensor **out, unrounded_call *call, operand o,
                           const oxp_tensor *scale, int64_t axis)
{
    const oxp_tensor *zero = tensor_at(call, o.zero);
    const quant_grid *made_on = pointer_get(&call->unrounded->grid_of, input_at(call->node, o.at));
    *out = tensor_at(call, o.at);
    if (!tensor_holds_numbers(*out))
        return error_new(OXP_E_INVALID, "its input %d holds no numbers", o.at);
    scale = scale ? scale : tensor_at(call, o.scale);
    if (!made_on && !scale && dtype_is_float((*out)->type))
        return OXP_OK;
    int slot = scale ? o.at : NONE;
    if (!scale)
        OXP_TRY(filled(&scale, call, DT_FLOAT32, 1, NULL));
    if (!made_on)
        return dequantise(out, call, slot, (const oxp_tensor *[]){*out, scale, zero}, axis);

    /* A reader may take the integers for other numbers than their writer meant. */
    quant_grid read_on = {tensor_double_at(scale, 0), zero ? tensor_double_at(zero, 0) : 0};
    if (read_on.step == made_on->step && read_on.zero == made_on->zero)
        return OXP_OK;
    oxp_tensor **made;
    OXP_TRY(hold(&made, call));
    OXP_TRY(grid_reread(made, *made_on, read_on, *out));
    *out = *made;
    return OXP_OK;
}

static oxp_status bias_of(const oxp_tensor **out, unrounded_call *call)
{
    const struct form *form = call->form;
    const oxp_tensor *scale = tensor_at(call, form->second.scale), *factor;
    double alpha = node_float(call->node, "alpha", 1);
    OXP_TRY(filled(&factor, call, scale->type,
                   alpha * tensor_double_at(tensor_at(call, form->first.scale), 0), NULL));
    OXP_TRY(apply(&scale, call, call->node, "Mul", (const oxp_tensor *[]){scale, factor}, 2));
    return dequantise(out, call, form->bias,
                      (const oxp_tensor *[]){tensor_at(call, form->bias), scale, NULL}, -1);
}

static oxp_status compute(const oxp_tensor **out, unrounded_call *call)
{
    const struct form *form = call->form;
    const oxp_node *node = call->node;
    operand operands[MOST_OPERANDS];
    const oxp_tensor *inputs[MOST_OPERANDS] = {0};
    const oxp_tensor *late_scale = is_integer_product(node) ? scale_after(node) : NULL;
    size_t count = list_operands(operands, form, node);
    int64_t axis = node_int(node, "transB", 0) ? 0 : form->weight_axis;
    for (size_t i = 0; i < count; i++)
        OXP_TRY(reals_of(&inputs[i], call, operands[i], i ? late_scale : NULL, axis));
    if (form->bias && tensor_at(call, form->bias))
        OXP_TRY(bias_of(&inputs[count++], call));
    *out = inputs[0];
    if (form->plain)
        OXP_TRY(apply(out, call, node, form->plain, inputs, count));
    if (late_scale)
        OXP_TRY(apply(out, call, node, "Div", (const oxp_tensor *[]){*out, late_scale}, 2));
    const oxp_tensor *addend = form->addend ? tensor_at(call, form->addend) : NULL;
    return addend ? apply(out, call, node, "Add", (const oxp_tensor *[]){*out, addend}, 2) : OXP_OK;
}

static oxp_status run_form(oxp_tensor **out, unrounded_call *call)
{
    const oxp_tensor *reals;
    OXP_TRY(compute(&reals, call));
    quant_grid grid = fixed_grid(&call->unrounded->calls, node_output(call->node, 0));
    if (grid.step)
        return grid_clamp(out, grid, reals);
    int scale = result_scale(call->form, call->node);
    if (scale != NONE) {
        const oxp_tensor *parts[] = {reals, tensor_at(call, scale), tensor_at(call, scale + 1)};
        OXP_TRY(apply(&reals, call, call->node, "QuantizeLinear", parts, 3));
    }
    *out = tensor_ref(reals);
    return OXP_OK;
}

/* Its result is its input, in steps of 1 from 0. */
static oxp_status run_dynamic(oxp_tensor **outputs, unrounded_call *call)
{
    const oxp_tensor *results[3] = {tensor_at(call, 0)};
    OXP_TRY(filled(&results[1], call, DT_FLOAT32, 1, NULL));
    OXP_TRY(filled(&results[2], call, DT_UINT8, 0, NULL));
    for (size_t i = 0; i < MIN(call->node->outputs.count, COUNT_OF(results)); i++)
        outputs[i] = tensor_ref(results[i]);
    return OXP_OK;
}

static oxp_status stand_in(bool *done, oxp_tensor **outputs, const unrounding *self,
                           const oxp_node *node, const frame *scope)
{
    const unrounded_model *unrounded = (const unrounded_model *)self;
    unrounded_call call = {unrounded, form_of(node), node, scope};
    bool has_reals = pointer_get(&unrounded->grid_of, node_output(node, 0)) != NULL;
    bool dynamic = has_reals && is_dynamic(node_output(node, 0));
    *done = dynamic || (call.form && (has_reals || !node_has_trait(node, TRAIT_QUANTISES)));
    if (!*done)
        return OXP_OK;
    oxp_status status = dynamic ? run_dynamic(outputs, &call) : run_form(&outputs[0], &call);
    for (size_t i = 0; i < call.held.count; i++)
        tensor_unref(call.held.items[i]);
    arena_free(&call.memory);
    return status ? node_error_context(status, node) : OXP_OK;
}

oxp_status unrounded_init(unrounded_model *out, const referee *ours, const referee *other,
                          const frame *other_values)
{
    *out = (unrounded_model){{stand_in, fixed_grid, is_inner}, ours};
    OXP_TRY(originals_collect(&out->weights, other, other_values));
    return find_grids(out, ours->roles.model->graph);
}
