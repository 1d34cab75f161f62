/* Quantised operators as the plain ones that they compute. What fits no form here is copied with
 * its rounding, and a region that holds such a node cannot be compared tightly. */
#include "check/precision/builder.h"

#include "check/limits/similarity.h"
#include <math.h>

enum {
    NONE = -1,
    MOST_INPUTS = 8,
    FARTHEST_READER = 8, /* nodes that only move a table's rows, before one dequantises them */
    /* In the place of a scale's slot. */
    AS_IT_IS = -2,
    BIAS = -3,  /* in steps of the first two operands' scales */
    LATER = -4, /* Mul(Cast(product), Mul(scale, scale)) follows */
};

/* Input slots, and the axis along which a weight may have several scales. */
typedef struct operand {
    int at, scale, zero, axis;
} operand;

#define PLAIN(slot)    \
    {                  \
        slot, AS_IT_IS \
    }
static const struct form {
    const char *operators, *plain;
    size_t count;
    operand operands[MOST_INPUTS];
    int scale;  /* the result's, followed by its zero point; or NONE */
    int addend; /* a bias of real numbers; or 0 */
} forms[] = {
    {"QuantizeLinear ms:QuantizeLinear", NULL, 1, {PLAIN(0)}, 1},
    {"DequantizeLinear ms:DequantizeLinear", "Identity", 1, {{0, 1, 2, 1}}, NONE},
    {"QLinearConv ms:QLinearConv", "Conv", 3, {{0, 1, 2}, {3, 4, 5, 0}, {8, BIAS}}, 6},
    {"QLinearMatMul", "MatMul", 2, {{0, 1, 2}, {3, 4, 5, -1}}, 6},
    {"ms:QGemm", "Gemm", 3, {{0, 1, 2}, {3, 4, 5, -1}, {6, BIAS}}, 7},
    {"ms:QLinearAdd", "Add", 2, {{0, 1, 2}, {3, 4, 5}}, 6},
    {"ms:QLinearMul", "Mul", 2, {{0, 1, 2}, {3, 4, 5}}, 6},
    {"ms:QLinearWhere", "Where", 3, {PLAIN(0), {1, 2, 3}, {4, 5, 6}}, 7},
    {"ms:QLinearConcat", "Concat", 0, {{0}}, 0},
    {"ms:QLinearSigmoid", "Sigmoid", 1, {{0, 1, 2}}, 3},
    {"ms:QLinearLeakyRelu", "LeakyRelu", 1, {{0, 1, 2}}, 3},
    {"ms:QLinearSoftmax", "Softmax", 1, {{0, 1, 2}}, 3},
    {"ms:QLinearAveragePool", "AveragePool", 1, {{0, 1, 2}}, 3},
    {"ms:QLinearGlobalAveragePool", "GlobalAveragePool", 1, {{0, 1, 2}}, 3},
    {"ConvInteger", "Conv", 2, {{0, LATER, 2}, {1, LATER, 3, 0}}, NONE},
    {"MatMulInteger", "MatMul", 2, {{0, LATER, 2}, {1, LATER, 3, -1}}, NONE},
    {"ms:MatMulIntegerToFloat", "MatMul", 2, {{0, 2, 4}, {1, 3, 5, -1}}, NONE, 6},
    {"ms:DynamicQuantizeMatMul", "MatMul", 2, {PLAIN(0), {1, 2, 3, -1}}, NONE, 4},
    {"ms:QAttention",
     "ms:Attention",
     5,
     {{0, 3, 6}, {1, 4, 7, -1}, PLAIN(2), PLAIN(5), PLAIN(8)},
     NONE},
};

static const oxp_value *input_at(const oxp_node *node, int slot)
{
    return slot < 0 ? NULL : node_input(node, (size_t)slot);
}

static const oxp_node *only_reader(const oxp_value *value, const char *op_type)
{
    bool alone = value && !value->is_output && value->uses.count == 1;
    return alone && node_is(value->uses.items[0].node, op_type) ? value->uses.items[0].node : NULL;
}

static bool is_dynamic(const oxp_value *value)
{
    return value && node_is(value->producer, "DynamicQuantizeLinear");
}

/* The Mul that scales an integer product's sums, with the two scales in the order of its operands.
 */
static const oxp_node *scaling_of(const oxp_value **scales, const oxp_node *product)
{
    const oxp_node *cast = node_has_trait(product, TRAIT_INTEGER_PRODUCT)
                               ? only_reader(node_output(product, 0), "Cast")
                               : NULL;
    const oxp_node *mul = cast ? only_reader(node_output(cast, 0), "Mul") : NULL;
    const oxp_value *both =
        mul ? node_input(mul, node_input(mul, 0) == node_output(cast, 0)) : NULL;
    if (!both || !node_is(both->producer, "Mul") || !is_dynamic(node_input(product, 0)))
        return NULL;
    bool swapped =
        node_input(both->producer, 0) != node_output(node_input(product, 0)->producer, 1);
    scales[0] = node_input(both->producer, swapped);
    scales[1] = node_input(both->producer, !swapped);
    return scales[0] && scales[1] ? mul : NULL;
}

static oxp_status apply(oxp_value **out, builder *b, const char *operator_name, oxp_value *x,
                        oxp_value *y)
{
    oxp_node *node;
    OXP_TRY(builder_node(&node, b, operator_name, (oxp_value *[]){x, y}, y ? 2 : 1));
    node->attrs.count = 0;
    return builder_result(out, b, node, NULL);
}

/* Until the other model shows what it stands for, a range that starts at 0 is taken for a Relu. */
static oxp_status add_range(oxp_value **out, builder *b, oxp_value *reals, range_clip range,
                            const oxp_value *stands_for)
{
    quant_grid grid = range.grid;
    bool rectifies = grid.step && !range.inherited && grid.zero == (double)dtype_min(grid.type);
    oxp_value *inputs[3] = {reals};
    OXP_TRY(builder_number(&inputs[1], b, rectifies ? 0 : -INFINITY));
    OXP_TRY(builder_number(&inputs[2], b, INFINITY));
    OXP_TRY(builder_node(&range.node, b, "Clip", inputs, COUNT_OF(inputs)));
    OXP_TRY(builder_result(out, b, range.node, stands_for));
    if (!grid.step)
        return OXP_OK;
    arena *memory = &b->u->model->memory;
    range_clip *clip = arena_copy(memory, &range, sizeof range);
    OXP_TRY(clip ? VEC_PUSH(memory, &b->u->clips, clip) : error_memory());
    return pointer_put(memory, &b->u->clip_of, clip->node, clip);
}

/* A reader may take the integers for other numbers than their writer meant. */
static oxp_status reread(oxp_value **value, builder *b, quant_grid written, quant_grid read)
{
    oxp_value *number;
    if (read.step != written.step) {
        OXP_TRY(builder_number(&number, b, read.step / written.step));
        OXP_TRY(apply(value, b, "Mul", *value, number));
    }
    if (read.zero == written.zero)
        return OXP_OK;
    OXP_TRY(builder_number(&number, b, (written.zero - read.zero) * read.step));
    return apply(value, b, "Add", *value, number);
}

/* The parts of one operand. */
typedef struct coded_operand {
    const oxp_value *codes, *scale, *zero;
    const oxp_tensor *constants[3]; /* of those three, where they are constant */
    int64_t axis, block;
} coded_operand;

static oxp_status look_up(coded_operand *o, builder *b)
{
    OXP_TRY(builder_constant(&o->constants[0], b, o->codes));
    OXP_TRY(builder_constant(&o->constants[1], b, o->scale));
    return builder_constant(&o->constants[2], b, o->zero);
}

static oxp_status as_weight(oxp_value **out, builder *b, const coded_operand *o)
{
    weight_coding coding;
    oxp_tensor *reals;
    if (!tensor_holds_numbers(o->constants[0]) || (o->zero && !o->constants[2]) ||
        !coding_along(&coding, o->constants[0], o->constants[1], o->constants[2], o->axis,
                      o->block))
        return OXP_OK;
    OXP_TRY(coding_decode(&reals, &coding, o->constants[0]));
    return builder_weight(out, b, o->codes, reals, &coding);
}

static bool same_parameter(const oxp_value *a, const oxp_value *b)
{
    return a == b || (a && b && value_constant(a) && value_constant(b) &&
                      tensor_equal(value_constant(a), value_constant(b)));
}

/* Leaves *out NULL where the real numbers are not to be had. */
static oxp_status reals_of(oxp_value **out, builder *b, coded_operand *o)
{
    *out = NULL;
    OXP_TRY(look_up(o, b));
    if (o->constants[0])
        return as_weight(out, b, o);
    if (is_dynamic(o->codes)) {
        const oxp_node *by = o->codes->producer;
        bool own = o->codes == node_output(by, 0) && o->scale == node_output(by, 1) &&
                   o->zero == node_output(by, 2);
        return own ? builder_read(out, b, node_input(by, 0)) : OXP_OK;
    }
    const unrounded_value *held = &b->u->values[o->codes->id];
    const oxp_tensor *scale = o->constants[1], *zero = o->constants[2];
    if (held->grid.step && scale && scale->count == 1 && (!o->zero || (zero && zero->count == 1))) {
        *out = held->copy;
        if (!pointer_get(&b->u->clip_of, held->copy->producer))
            OXP_TRY(add_range(out, b, held->copy,
                              (range_clip){.grid = held->grid, .inherited = true}, NULL));
        return reread(
            out, b, held->grid,
            (quant_grid){tensor_double_at(scale, 0), zero ? tensor_double_at(zero, 0) : 0});
    }
    if (held->quantiser) {
        bool same = same_parameter(o->scale, node_input(held->quantiser, held->scale_slot)) &&
                    same_parameter(o->zero, node_input(held->quantiser, held->scale_slot + 1)) &&
                    node_int(held->quantiser, "axis", 1) == node_int(b->origin, "axis", 1);
        *out = same ? held->copy : NULL;
        return OXP_OK;
    }
    /* True integers, such as pixels. */
    oxp_value *inputs[3];
    oxp_node *node;
    if (node_has_trait(b->origin, TRAIT_DEQUANTISES) || !scale || scale->count != 1)
        return OXP_OK;
    OXP_TRY(builder_read(&inputs[0], b, o->codes));
    OXP_TRY(builder_read(&inputs[1], b, o->scale));
    OXP_TRY(builder_read(&inputs[2], b, o->zero));
    OXP_TRY(builder_node(&node, b, "DequantizeLinear", inputs, o->zero ? 3 : 2));
    node->attrs.count = 0;
    return builder_result(out, b, node, NULL);
}

static oxp_status bias_of(oxp_value **out, builder *b, const struct form *form,
                          const oxp_value *codes)
{
    coded_operand first = {.scale = input_at(b->origin, form->operands[0].scale)};
    coded_operand o = {codes, input_at(b->origin, form->operands[1].scale), .axis = -1};
    OXP_TRY(look_up(&first, b));
    OXP_TRY(look_up(&o, b));
    if (!first.constants[1] || !o.constants[1] || first.constants[1]->count != 1)
        return OXP_OK;
    oxp_tensor *scale;
    OXP_TRY(tensor_new(&scale, NULL, DT_FLOAT32, FORM_WIDE, o.constants[1]->rank,
                       o.constants[1]->dims));
    for (size_t i = 0; i < scale->count; i++)
        scale->f[i] =
            (float)(node_float(b->origin, "alpha", 1) * tensor_double_at(first.constants[1], 0) *
                    tensor_double_at(o.constants[1], i));
    o.constants[1] = scale;
    oxp_status status = as_weight(out, b, &o);
    tensor_unref(scale);
    return status;
}

static oxp_status read_operand(oxp_value **out, builder *b, const struct form *form, operand o,
                               const oxp_value *later)
{
    const oxp_node *node = b->origin;
    coded_operand coded = {input_at(node, o.at), o.scale == LATER ? later : input_at(node, o.scale),
                           input_at(node, o.zero), .axis = o.axis};
    *out = NULL;
    if (!coded.codes || o.scale == AS_IT_IS)
        return builder_read(out, b, coded.codes);
    if (o.scale == BIAS)
        return bias_of(out, b, form, coded.codes);
    if (node_has_trait(node, TRAIT_DEQUANTISES)) {
        coded.axis = node_int(node, "axis", 1);
        coded.block = node_int(node, "block_size", 0);
    }
    coded.axis = node_int(node, "transB", 0) ? 0 : coded.axis;
    return reals_of(out, b, &coded);
}

static oxp_status hold_reals(builder *b, oxp_value *reals, size_t scale_slot)
{
    const oxp_value *integers = node_output(b->origin, 0);
    int64_t named = node_int(b->origin, "output_dtype", 0);
    quant_grid grid =
        grid_at(b->origin, scale_slot, named ? dtype_from_number(named) : DT_UINT8, &b->constants);
    oxp_value *result;
    OXP_TRY(add_range(&result, b, reals, (range_clip){.grid = grid}, integers));
    b->u->values[integers->id] = (unrounded_value){result, b->origin, scale_slot, grid};
    return OXP_OK;
}

static oxp_status emit(builder *b, const struct form *form, oxp_value **inputs, size_t count,
                       const oxp_value *stands_for)
{
    const oxp_value *addend = form->addend ? input_at(b->origin, form->addend) : NULL;
    bool quantises = input_at(b->origin, form->scale) != NULL;
    oxp_value *result = inputs[0], *bias;
    oxp_node *node;
    if (form->plain) {
        OXP_TRY(builder_node(&node, b, form->plain, inputs, count));
        OXP_TRY(builder_result(&result, b, node, quantises || addend ? NULL : stands_for));
        for (size_t i = 1; i < b->origin->outputs.count && node_output(b->origin, i); i++)
            OXP_TRY(builder_result(&bias, b, node, node_output(b->origin, i)));
    }
    if (addend) {
        OXP_TRY(builder_read(&bias, b, addend));
        OXP_TRY(builder_node(&node, b, "Add", (oxp_value *[]){result, bias}, 2));
        OXP_TRY(builder_result(&result, b, node, stands_for));
    }
    return quantises ? hold_reals(b, result, (size_t)form->scale) : OXP_OK;
}

static oxp_status use_form(bool *done, builder *b, const struct form *form)
{
    const oxp_node *node = b->origin;
    const oxp_value *later[2] = {0};
    const oxp_node *scaling = scaling_of(later, node);
    if (node_int(node, "channels_last", 0) ||
        (node_has_trait(node, TRAIT_INTEGER_PRODUCT) && !scaling))
        return OXP_OK;
    size_t count = form->count ? form->count : (MAX(node->inputs.count, 2) - 2) / 3;
    oxp_value **inputs;
    OXP_TRY(ARENA_NEW(&inputs, &b->u->model->memory, count + 1));
    for (size_t i = 0; i < count; i++) {
        int at = (int)(2 + 3 * i);
        operand o = form->count ? form->operands[i] : (operand){at, at + 1, at + 2};
        OXP_TRY(read_operand(&inputs[i], b, form, o, later[i > 0]));
        if (!inputs[i] && (input_at(node, o.at) || i == 0))
            return OXP_OK;
    }
    while (count && !inputs[count - 1])
        count--;
    *done = count > 0;
    if (*done && node_has_trait(node, TRAIT_DEQUANTISES) && inputs[0]->initializer &&
        !node_output(node, 0)->is_output) {
        b->u->values[node_output(node, 0)->id].copy = inputs[0];
        return OXP_OK;
    }
    return *done ? emit(b, form, inputs, count, node_output(scaling ? scaling : node, 0)) : OXP_OK;
}

static bool passes_reals(const oxp_node *node)
{
    return node_has_trait(node, TRAIT_MOVES) ||
           node_among(node, "Resize GatherElements GatherND MaxPool GlobalMaxPool ReduceMax "
                            "ReduceMin TopK ArgMax ArgMin") ||
           node_has_trait(node, TRAIT_READS_SHAPE);
}

/* A table of integers whose rows are dequantised only after they were looked up. */
static oxp_status find_table(unrounded_value *out, builder *b)
{
    const oxp_node *reader = b->origin;
    for (size_t i = 0; i < FARTHEST_READER && node_has_trait(reader, TRAIT_MOVES); i++) {
        const oxp_value *moved = node_output(reader, 0);
        reader = moved && moved->uses.count ? moved->uses.items[0].node : NULL;
        if (!reader ||
            (!node_has_trait(reader, TRAIT_DEQUANTISES) && !node_has_trait(reader, TRAIT_QLINEAR)))
            continue;
        size_t slot = moved->uses.items[0].slot + 1;
        coded_operand o = {node_input(b->origin, 0), node_input(reader, slot),
                           node_input(reader, slot + 1)};
        OXP_TRY(look_up(&o, b));
        *out = (unrounded_value){NULL, reader, slot,
                                 grid_at(reader, slot, o.constants[0]->type, &b->constants)};
        return out->grid.step ? as_weight(&out->copy, b, &o) : OXP_OK;
    }
    return OXP_OK;
}

static oxp_status pass_reals_on(bool *done, builder *b)
{
    const oxp_node *node = b->origin;
    const oxp_value *input = node_input(node, 0);
    unrounded_value held = b->u->values[input->id];
    if (value_constant(input) && dtype_is_integer(value_constant(input)->type) &&
        !frame_own(b->fed, input) &&
        roles_have(&b->file->roles, node_output(node, 0), ROLE_DATA | ROLE_SIZED))
        OXP_TRY(find_table(&held, b));
    if (!held.copy || !held.quantiser ||
        !(held.grid.step || node_has_trait(node, TRAIT_READS_SHAPE)))
        return OXP_OK;
    oxp_node *copy;
    *done = true;
    OXP_TRY(builder_copy(&copy, b, held.copy));
    size_t results = node_has_trait(node, TRAIT_READS_SHAPE) || node_among(node, "ArgMax ArgMin")
                         ? 0
                     : node_is(node, "Split") ? node->outputs.count
                                              : 1;
    for (size_t i = 0; i < results; i++) {
        held.copy = node_output(copy, i);
        if (held.copy)
            b->u->values[node_output(node, i)->id] = held;
    }
    return OXP_OK;
}

/* What only serves the rounding is copied if some reader turns out to need it, and else never. */
static bool serves_rounding(const builder *b, const oxp_node *node)
{
    const oxp_value *input = node_input(node, 0), *scales[2];
    if (node_has_trait(node, TRAIT_QUANTISES) && !roles_computes(&b->file->roles, node))
        return !roles_have(&b->file->roles, node_output(node, 0), ROLE_SIZED);
    if (node_is(node, "Cast"))
        return input && input->producer && scaling_of(scales, input->producer);
    return node_is(node, "DynamicQuantizeLinear") ||
           (node_is(node, "Mul") && (is_dynamic(input) || is_dynamic(node_input(node, 1))));
}

oxp_status builder_plain_form(bool *done, builder *b)
{
    const oxp_node *node = b->origin;
    *done = b->u->values[node_output(node, 0)->id].copy || serves_rounding(b, node);
    if (*done || !node_input(node, 0))
        return OXP_OK;
    if (passes_reals(node))
        return pass_reals_on(done, b);
    bool quantised = false;
    for (size_t i = 0; i < COUNT_OF(forms) && !quantised; i++)
        if ((quantised = node_among(node, forms[i].operators)))
            OXP_TRY(use_form(done, b, &forms[i]));
    OXP_TRY(quantised ? OXP_OK : builder_packed_form(done, &quantised, b));
    if (*done || !quantised)
        return OXP_OK;
    oxp_node *copy;
    *done = true;
    OXP_TRY(builder_copy(&copy, b, NULL));
    /* Dequantising true integers rounds nothing. */
    return node_has_trait(node, TRAIT_DEQUANTISES)
               ? OXP_OK
               : pointer_put(&b->u->model->memory, &b->u->still_rounds, copy, copy);
}
