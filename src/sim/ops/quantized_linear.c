/* Matrix products and convolutions of quantised operands. */
#include "sim/support/integer_product.h"
#include "sim/support/netop.h"
#include "sim/support/pair_saturation.h"
#include "sim/support/quantization.h"

#include <math.h>

/* An operand with its scale and zero point in the two slots after it. */
static quantized triple_at(const op_call *call, size_t slot)
{
    return (quantized){op_input(call, slot), op_input(call, slot + 1), op_input(call, slot + 2)};
}

static oxp_status output_int32(op_call *call, const oxp_tensor *totals)
{
    oxp_tensor *y;
    OXP_TRY(op_output(&y, call, 0, DT_INT32, totals->rank, totals->dims));
    for (size_t i = 0; i < y->count; i++)
        y->i[i] = double_to_int(totals->f[i]);
    return OXP_OK;
}

static oxp_status matmul_integer(op_call *call)
{
    OXP_TRY(check_signature(call, (signature){"IIii", 1}));
    quantized a = {op_input(call, 0), .zero = op_input(call, 2)};
    quantized b = {op_input(call, 1), .zero = op_input(call, 3)};
    oxp_tensor *totals;
    OXP_TRY(quantized_matmul(&totals, call, a, b, NULL, 0));
    return output_int32(call, totals);
}

static oxp_status qlinear_matmul(op_call *call)
{
    OXP_TRY(check_signature(call, (signature){"NFNNFNFN", 1}));
    oxp_tensor *real;
    OXP_TRY(quantized_matmul(&real, call, triple_at(call, 0), triple_at(call, 3), NULL, 0));
    return requantize(call, real, 0, op_input(call, 6), op_input(call, 7), DT_UINT8);
}

static oxp_status qgemm(op_call *call)
{
    OXP_TRY(check_signature(call, (signature){"IFiIFiifi", 1, "alpha transA transB"}));
    OXP_TRY(CHECK_SHAPE(op_input(call, 0), "A", -1, -1));
    OXP_TRY(CHECK_SHAPE(op_input(call, 3), "B", -1, -1));
    oxp_tensor *real;
    OXP_TRY(quantized_matmul(&real, call, triple_at(call, 0), triple_at(call, 3), op_input(call, 6),
                             transposes_of(call)));
    const oxp_tensor *y_scale = op_input(call, 7);
    sums y = {y_scale ? SUMS_TEMPORARY : 0, DT_FLOAT32};
    OXP_TRY(finish_product(&y, call, real, node_float(call->node, "alpha", 1), NULL));
    if (!y_scale)
        return OXP_OK;
    return requantize(call, y.values, 0, y_scale, op_input(call, 8), op_input(call, 0)->type);
}

static oxp_status matmul_integer_to_float(op_call *call)
{
    OXP_TRY(check_signature(call, (signature){"IIFFiif", 1, ""}));
    quantized a = {op_input(call, 0), op_input(call, 2), op_input(call, 4)};
    quantized b = {op_input(call, 1), op_input(call, 3), op_input(call, 5)};
    oxp_tensor *real;
    OXP_TRY(quantized_matmul(&real, call, a, b, NULL, 0));
    return finish_product(&(sums){0, a.scale->type}, call, real, 1, op_input(call, 6));
}

/* An element of A that may round either way moves its row of the result by a row of B. */
static oxp_status allow_flipped_steps(op_call *call, const sums *y, const oxp_tensor *flips,
                                      quantized b)
{
    const oxp_tensor *right;
    OXP_TRY(centred(&right, call, b.values, b.zero, b.values->rank - 1));
    sums moved = {SUMS_TEMPORARY, DT_FLOAT64};
    OXP_TRY(op_matmul(&moved, call, flips, right, 0));
    for (size_t i = 0; i < moved.values->count; i++)
        moved.values->f[i] = moved.scale[i];
    OXP_TRY(adjust(moved.values, call, ADJUST_MULTIPLY, b.scale, moved.values->rank - 1));
    for (size_t i = 0; i < moved.values->count; i++) {
        if (moved.values->f[i] == 0)
            continue;
        double value = y->values->f[i];
        double reach = 1.001 * fabs(moved.values->f[i]) + BOUND_WIDTH * y->scale[i];
        op_allow(call,
                 (leeway){0, i, 1, value - reach, value + reach,
                          "an input lies between two quantisation steps, to within rounding"});
    }
    return OXP_OK;
}

static oxp_status dynamic_quantize_matmul(op_call *call)
{
    OXP_TRY(check_signature(call, (signature){"FIFif", 1, ""}));
    const oxp_tensor *x = op_input(call, 0);
    dynamic_range range = dynamic_range_of(x->f, x->count);
    oxp_tensor *steps, *flips, *scale, *zero, *real;
    OXP_TRY(op_temporary(&steps, call, DT_FLOAT64, x->rank, x->dims));
    OXP_TRY(op_temporary(&flips, call, DT_FLOAT64, x->rank, x->dims));
    OXP_TRY(op_temporary(&scale, call, DT_FLOAT32, 0, NULL));
    OXP_TRY(op_temporary(&zero, call, DT_FLOAT32, 0, NULL));
    scale->f[0] = range.scale;
    zero->f[0] = range.zero;
    bool tied = false;
    for (size_t i = 0; i < x->count; i++) {
        double quotient = as_float32(x->f[i] / range.scale);
        steps->f[i] = fmin(fmax(rint(quotient) + range.zero, 0), 255);
        bool flip = rint(quotient * (1 - TIE_WIDTH)) != rint(quotient * (1 + TIE_WIDTH));
        flips->f[i] = flip ? range.scale : 0;
        tied |= flip;
    }
    quantized b = triple_at(call, 1);
    sums y = {0, x->type};
    OXP_TRY(quantized_matmul(&real, call, (quantized){steps, scale, zero}, b, NULL, 0));
    OXP_TRY(finish_product(&y, call, real, 1, op_input(call, 4)));
    return tied && y.scale ? allow_flipped_steps(call, &y, flips, b) : OXP_OK;
}

static oxp_status quantized_conv(oxp_tensor **out, op_call *call, quantized x, quantized w,
                                 const oxp_tensor *bias)
{
    OXP_TRY(check_count(x.scale, "the input's scale", 1));
    OXP_TRY(check_count(x.zero, "the input's zero point", 1));
    const oxp_tensor *input, *weight;
    OXP_TRY(centred(&input, call, x.values, x.zero, 0));
    OXP_TRY(centred(&weight, call, w.values, w.zero, 0));

    op_call exact = *call;
    exact.bounds = false;
    sums y = {SUMS_TEMPORARY, DT_FLOAT64};
    OXP_TRY(op_conv(&y, &exact, input, weight, bias));
    *out = y.values;
    OXP_TRY(saturate_conv(y.values, call, x, w.values));
    OXP_TRY(adjust(y.values, call, ADJUST_MULTIPLY, x.scale, 0));
    return adjust(y.values, call, ADJUST_MULTIPLY, w.scale, 1);
}

static oxp_status conv_integer(op_call *call)
{
    OXP_TRY(check_signature(call, (signature){"IIii", 1}));
    quantized x = {op_input(call, 0), .zero = op_input(call, 2)};
    quantized w = {op_input(call, 1), .zero = op_input(call, 3)};
    oxp_tensor *totals;
    OXP_TRY(quantized_conv(&totals, call, x, w, NULL));
    return output_int32(call, totals);
}

static oxp_status qlinear_conv(op_call *call)
{
    const char *attributes = "auto_pad channels_last dilations group kernel_shape pads strides";
    OXP_TRY(check_signature(call, (signature){"IFIIFIFIi", 1, attributes}));
    quantized x = triple_at(call, 0);
    OXP_TRY(move_channels(&x.values, call, true));
    oxp_tensor *totals;
    OXP_TRY(quantized_conv(&totals, call, x, triple_at(call, 3), op_input(call, 8)));
    const oxp_tensor *real = totals;
    OXP_TRY(move_channels(&real, call, false));
    return requantize(call, real, 0, op_input(call, 6), op_input(call, 7), DT_UINT8);
}

const op_def quantized_linear_ops[] = {
    {"MatMulInteger", matmul_integer, .unwidened = OP_ALL_INPUTS},
    {"ConvInteger", conv_integer, .unwidened = OP_ALL_INPUTS},
    {"QLinearMatMul", qlinear_matmul, ROUNDING_EXACT, .unwidened = OP_ALL_INPUTS},
    {"QLinearConv", qlinear_conv, ROUNDING_EXACT, .unwidened = OP_ALL_INPUTS},
    {"QLinearConv", qlinear_conv, ROUNDING_EXACT, .unwidened = OP_ALL_INPUTS,
     .domain = DOMAIN_MICROSOFT},
    {"QGemm", qgemm, ROUNDING_SCALED, .unwidened = OP_ALL_INPUTS, .domain = DOMAIN_MICROSOFT},
    {"MatMulIntegerToFloat", matmul_integer_to_float, ROUNDING_SCALED, .unwidened = OP_ALL_INPUTS,
     .domain = DOMAIN_MICROSOFT},
    {"DynamicQuantizeMatMul", dynamic_quantize_matmul, ROUNDING_SCALED, .unwidened = OP_INPUT(1),
     .domain = DOMAIN_MICROSOFT},
    {0},
};
