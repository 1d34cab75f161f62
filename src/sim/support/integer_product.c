#include "sim/support/integer_product.h"

#include "sim/support/broadcast.h"
#include "sim/support/netop.h"
#include "sim/support/pair_saturation.h"

#include <math.h>

typedef struct adjusting {
    double *y;
    const double *parameter;
    adjustment how;
} adjusting;

static void adjust_stretch(void *context, const stretch *s)
{
    const adjusting *job = context;
    double *y = job->y + s->at;
    const double *parameter = job->parameter + s->from[0];
    double sign = job->how == ADJUST_SUBTRACT ? -1 : 1;
    if (job->how == ADJUST_MULTIPLY)
        for (ptrdiff_t i = 0; i < s->count; i++)
            y[i] *= parameter[i * s->step[0]];
    else
        for (ptrdiff_t i = 0; i < s->count; i++)
            y[i] += sign * parameter[i * s->step[0]];
}

oxp_status adjust(oxp_tensor *y, op_call *call, adjustment how, const oxp_tensor *parameter,
                  int axis)
{
    if (!parameter)
        return OXP_OK;
    walk w;
    OXP_TRY(walk_over(&w, y->rank, y->dims));
    if (parameter->count != 1 && parameter->rank == 1 && axis >= 0 && axis < y->rank) {
        OXP_TRY(check_count(parameter, "a scale, zero point or bias", y->dims[axis]));
        w.strides[0][axis] = 1;
    } else if (parameter->count != 1) {
        OXP_TRY(walk_attach(&w, 0, parameter->rank, parameter->dims));
    }
    double *values;
    OXP_TRY(op_doubles(&values, call, parameter->count));
    tensor_read_doubles(values, parameter, 0, parameter->count);
    walk_each(call->pool, &w, adjust_stretch, &(adjusting){y->f, values, how});
    return OXP_OK;
}

oxp_status centred(const oxp_tensor **out, op_call *call, const oxp_tensor *x,
                   const oxp_tensor *zero, int axis)
{
    bool shifted = false;
    for (size_t i = 0; zero && !shifted && i < zero->count; i++)
        shifted = tensor_double_at(zero, i) != 0;
    *out = x;
    if (!shifted)
        return OXP_OK;
    oxp_tensor *difference;
    OXP_TRY(op_temporary(&difference, call, DT_FLOAT64, x->rank, x->dims));
    tensor_read_doubles(difference->f, x, 0, x->count);
    *out = difference;
    return adjust(difference, call, ADJUST_SUBTRACT, zero, axis);
}

oxp_status quantized_matmul(oxp_tensor **out, op_call *call, quantized a, quantized b,
                            const oxp_tensor *c, unsigned transpose)
{
    const oxp_tensor *left, *right;
    OXP_TRY(
        centred(&left, call, a.values, a.zero, a.values->rank - (transpose & TRANSPOSE_A ? 1 : 2)));
    OXP_TRY(centred(&right, call, b.values, b.zero,
                    b.values->rank - (transpose & TRANSPOSE_B ? 2 : 1)));

    op_call exact = *call;
    exact.bounds = false;
    sums y = {SUMS_TEMPORARY, DT_FLOAT64};
    OXP_TRY(op_matmul(&y, &exact, left, right, transpose));
    *out = y.values;
    OXP_TRY(saturate_matmul(y.values, call, a.values, b.values, transpose));
    int columns = y.values->rank - 1;
    OXP_TRY(adjust(y.values, call, ADJUST_ADD, c, columns));
    OXP_TRY(adjust(y.values, call, ADJUST_MULTIPLY, a.scale, columns - (right->rank > 1)));
    return adjust(y.values, call, ADJUST_MULTIPLY, b.scale, columns);
}

oxp_status finish_product(sums *out, op_call *call, const oxp_tensor *products, double alpha,
                          const oxp_tensor *bias)
{
    size_t columns = products->rank ? products->dims[products->rank - 1] : 1;
    OXP_TRY(check_count(bias, "the bias", columns));
    OXP_TRY(op_widen(&bias, call, bias));
    OXP_TRY(sums_make(out, call, products->rank, products->dims));
    for (size_t row = 0; row < products->count; row += columns) {
        for (size_t k = 0; k < columns; k++) {
            double term = alpha * products->f[row + k], addend = bias ? bias->f[k] : 0;
            out->values->f[row + k] = term + addend;
            if (out->scale)
                out->scale[row + k] = fabs(term) + fabs(addend);
        }
    }
    return OXP_OK;
}
