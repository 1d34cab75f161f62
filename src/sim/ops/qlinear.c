/* ONNX Runtime's QLinear operators. Each dequantises, computes, and quantises again. */
#include "sim/kernels/vmath.h"
#include "sim/support/broadcast.h"
#include "sim/support/integer_product.h"
#include "sim/support/netop.h"
#include "sim/support/quantization.h"
#include "sim/support/rows.h"
#include "sim/support/sliding.h"

#include <math.h>
#include <string.h>

/* The real values of the operand in `slot`, whose scale and zero point follow it. */
static oxp_status real_input(oxp_tensor **out, op_call *call, size_t slot)
{
    const oxp_tensor *x = op_input(call, slot), *scale = op_input(call, slot + 1);
    OXP_TRY(check_count(scale, "a scale", 1));
    OXP_TRY(check_count(op_input(call, slot + 2), "a zero point", 1));
    return dequantized(out, call, x, scale, op_input(call, slot + 2), 0);
}

/* Integer kernels sum the codes first and take the zero points off after, so their terms are as
 * large as the operand's whole range. */
static double range_at(const op_call *call, size_t slot)
{
    return 255 * fabs(tensor_double_at(op_input(call, slot + 1), 0));
}

/* The output's scale and zero point are in `slot` and the next. */
static oxp_status quantized_output(op_call *call, const oxp_tensor *real, double magnitude,
                                   size_t slot)
{
    return requantize(call, real, magnitude, op_input(call, slot), op_input(call, slot + 1),
                      op_input(call, 0)->type);
}

/* The first operand, broadcast to the shape that it has in common with the others. */
static oxp_status broadcast_copy(oxp_tensor **out, op_call *call, const oxp_tensor *const *operands,
                                 int count)
{
    walk w;
    OXP_TRY(walk_broadcast(&w, operands, count));
    OXP_TRY(op_temporary(out, call, DT_FLOAT64, w.rank, w.dims));
    walk_copy(call->pool, &w, (*out)->f, operands[0]->f, sizeof(double));
    return OXP_OK;
}

static oxp_status qlinear_binary(op_call *call, adjustment how)
{
    OXP_TRY(check_signature(call, (signature){"IFiIFiFi", 1, ""}));
    oxp_tensor *a, *b, *y;
    OXP_TRY(real_input(&a, call, 0));
    OXP_TRY(real_input(&b, call, 3));
    OXP_TRY(broadcast_copy(&y, call, (const oxp_tensor *[]){a, b}, 2));
    OXP_TRY(adjust(y, call, how, b, -1));
    double magnitude = how == ADJUST_ADD ? range_at(call, 0) + range_at(call, 3) : 0;
    return quantized_output(call, y, magnitude, 6);
}

static oxp_status qlinear_add(op_call *call)
{
    return qlinear_binary(call, ADJUST_ADD);
}

static oxp_status qlinear_mul(op_call *call)
{
    return qlinear_binary(call, ADJUST_MULTIPLY);
}

static oxp_status qlinear_sigmoid(op_call *call)
{
    OXP_TRY(check_signature(call, (signature){"IFiFi", 1, ""}));
    oxp_tensor *x;
    OXP_TRY(real_input(&x, call, 0));
    vmath_sigmoid(x->f, x->f, x->count);
    return quantized_output(call, x, 1, 3);
}

static oxp_status qlinear_leaky_relu(op_call *call)
{
    OXP_TRY(check_signature(call, (signature){"IFiFi", 1, "alpha"}));
    oxp_tensor *x;
    OXP_TRY(real_input(&x, call, 0));
    double alpha = node_float(call->node, "alpha", as_float32(0.01));
    for (size_t i = 0; i < x->count; i++)
        x->f[i] *= x->f[i] < 0 ? alpha : 1;
    return quantized_output(call, x, 0, 3);
}

static oxp_status qlinear_pool(op_call *call, const char *attributes,
                               oxp_status (*pool)(sums *, op_call *, const oxp_tensor *))
{
    OXP_TRY(check_signature(call, (signature){"IFiFi", 1, attributes}));
    oxp_tensor *x;
    OXP_TRY(real_input(&x, call, 0));
    const oxp_tensor *real = x;
    OXP_TRY(move_channels(&real, call, true));
    sums y = {SUMS_TEMPORARY, DT_FLOAT64};
    OXP_TRY(pool(&y, call, real));
    real = y.values;
    OXP_TRY(move_channels(&real, call, false));
    return quantized_output(call, real, range_at(call, 0), 3);
}

static oxp_status qlinear_average_pool(op_call *call)
{
    return qlinear_pool(call,
                        "auto_pad ceil_mode channels_last count_include_pad kernel_shape pads "
                        "strides",
                        op_average_pool);
}

static oxp_status qlinear_global_average_pool(op_call *call)
{
    return qlinear_pool(call, "channels_last", op_global_average_pool);
}

static oxp_status qlinear_softmax(op_call *call)
{
    OXP_TRY(check_signature(call, (signature){"IFiFi", 1, "axis opset"}));
    oxp_tensor *x;
    OXP_TRY(real_input(&x, call, 0));
    int axis;
    OXP_TRY(op_axis(&axis, call, "axis", -1, x->rank));
    size_t inner = node_int(call->node, "opset", 13) < 13 ? 1 : shape_span(x, axis + 1, x->rank);
    size_t slab = shape_span(x, axis, x->rank), length = x->count ? slab / inner : 0;
    double *row;
    OXP_TRY(op_doubles(&row, call, length));
    for (size_t lane = 0; length && lane < x->count / length; lane++) {
        double *first = x->f + lane / inner * slab + lane % inner;
        for (size_t k = 0; k < length; k++)
            row[k] = first[k * inner];
        softmax_row(row, NULL, row, length);
        for (size_t k = 0; k < length; k++)
            first[k * inner] = row[k];
    }
    /* The exponents come from a table, and are in error in proportion to the input's range. */
    return quantized_output(call, x, 1 + range_at(call, 0), 3);
}

static oxp_status qlinear_where(op_call *call)
{
    OXP_TRY(check_signature(call, (signature){"IIFIIFIFI", 1, ""}));
    oxp_tensor *a, *b, *y;
    OXP_TRY(real_input(&a, call, 1));
    OXP_TRY(real_input(&b, call, 4));
    const oxp_tensor *condition = op_input(call, 0), *otherwise;
    OXP_TRY(broadcast_copy(&y, call, (const oxp_tensor *[]){a, b, condition}, 3));
    OXP_TRY(broadcast_to(&condition, call, condition, y->rank, y->dims));
    OXP_TRY(broadcast_to(&otherwise, call, b, y->rank, y->dims));
    for (size_t i = 0; i < y->count; i++)
        if (!condition->i[i])
            y->f[i] = otherwise->f[i];
    return quantized_output(call, y, 0, 7);
}

static oxp_status joined_shape(int64_t *dims, oxp_tensor *const *pieces, size_t count, int axis)
{
    int rank = pieces[0]->rank;
    memcpy(dims, pieces[0]->dims, rank * sizeof *dims);
    dims[axis] = -1;
    int64_t length = 0;
    for (size_t k = 0; k < count; k++) {
        OXP_TRY(check_shape(pieces[k], "an input", rank, dims));
        if (!checked_add(&length, length, pieces[k]->dims[axis]))
            return error_memory();
    }
    dims[axis] = length;
    return OXP_OK;
}

static oxp_status qlinear_concat(op_call *call)
{
    size_t count = call->input_count / 3;
    if (count == 0 || call->input_count % 3 != 2)
        return op_invalid("it needs a scale and a zero point, then three inputs for each tensor");
    char *letters;
    oxp_tensor **pieces, *y;
    OXP_TRY(ARENA_NEW(&letters, call->scratch, call->input_count + 1));
    OXP_TRY(ARENA_NEW(&pieces, call->scratch, count));
    for (size_t slot = 0; slot < call->input_count; slot++)
        letters[slot] = slot % 3 == 0 ? 'F' : 'I';
    OXP_TRY(check_signature(call, (signature){letters, 1, "axis"}));
    for (size_t k = 0; k < count; k++)
        OXP_TRY(real_input(&pieces[k], call, 2 + 3 * k));

    int axis, rank = pieces[0]->rank;
    int64_t dims[MAX_RANK];
    OXP_TRY(op_axis(&axis, call, "axis", 0, rank));
    OXP_TRY(joined_shape(dims, pieces, count, axis));
    OXP_TRY(op_temporary(&y, call, DT_FLOAT64, rank, dims));
    for (size_t at = 0, outer = 0; at < y->count; outer++) {
        for (size_t k = 0; k < count; k++) {
            size_t length = shape_span(pieces[k], axis, rank);
            if (length > 0)
                memcpy(y->f + at, pieces[k]->f + outer * length, length * sizeof(double));
            at += length;
        }
    }
    return quantized_output(call, y, 0, 0);
}

#define QLINEAR(name, function)                                    \
    {                                                              \
        name, function, ROUNDING_EXACT, .domain = DOMAIN_MICROSOFT \
    }

const op_def qlinear_ops[] = {
    QLINEAR("QLinearAdd", qlinear_add),
    QLINEAR("QLinearMul", qlinear_mul),
    QLINEAR("QLinearSigmoid", qlinear_sigmoid),
    QLINEAR("QLinearLeakyRelu", qlinear_leaky_relu),
    QLINEAR("QLinearAveragePool", qlinear_average_pool),
    QLINEAR("QLinearGlobalAveragePool", qlinear_global_average_pool),
    QLINEAR("QLinearSoftmax", qlinear_softmax),
    QLINEAR("QLinearWhere", qlinear_where),
    QLINEAR("QLinearConcat", qlinear_concat),
    {0},
};
