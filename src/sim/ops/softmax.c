/* Softmax and its kin. Before opset 13 the axis and all after it count as one. */
#include "sim/support/leeway.h"
#include "sim/support/on_device.h"
#include "sim/support/operands.h"
#include "sim/support/rows.h"
#include <math.h>

static void softmax_lane(const void *context, double *y, double *scale, const double *x,
                         size_t length)
{
    (void)context;
    softmax_row(y, scale, x, length);
}

static void log_softmax_lane(const void *context, double *y, double *scale, const double *x,
                             size_t length)
{
    (void)context;
    log_softmax_row(y, scale, x, length);
}

static void hardmax_lane(const void *context, double *y, double *scale, const double *x,
                         size_t length)
{
    (void)context;
    size_t best = 0;
    for (size_t i = 1; i < length && !isnan(x[best]); i++)
        if (!(x[i] <= x[best]))
            best = i;
    for (size_t i = 0; i < length; i++)
        y[i] = i == best;
    if (scale)
        fill_elements(scale, NULL, sizeof *scale, length);
}

/* Runtimes differ on a lane whose maximum is not finite, such as one that is all masked. */
static void allow_undefined_lanes(op_call *call, const oxp_tensor *x, lanes l, bool at_infinity)
{
    for (size_t lane = 0; call->bounds && x->count && lane < l.count; lane++) {
        const double *values = x->f + lane_start(l, lane);
        double largest = -INFINITY;
        for (size_t i = 0; i < l.length; i++)
            largest = max_or_nan(values[i * l.stride], largest);
        if (isnan(largest))
            allow_lane(call, 0, l, lane, WHY_NAN);
        else if (isinf(largest) && at_infinity)
            allow_lane(call, 0, l, lane, WHY_INFINITY);
    }
}

static oxp_status softmax_on_device(op_call *call, const oxp_tensor *x, lanes l, formula f)
{
    double *largest, *sums;
    oxp_tensor *y;
    OXP_TRY(device_reduce_lanes(&largest, call, x->f, l, FORMULA_Identity, FORMULA_Max, NULL));
    OXP_TRY(device_reduce_lanes(&sums, call, x->f, l, FORMULA_shifted_exp, FORMULA_Add, largest));
    OXP_TRY(op_output_over(&y, call, 0, x));
    call->rounded = true;
    walk w = walk_of_lanes(l);
    return device_map(call, y->f, y->type, f, &w, (gpu_operand){x->f}, (gpu_operand){largest},
                      (gpu_operand){sums});
}

static oxp_status along_axis(op_call *call, row_function row)
{
    const oxp_tensor *x = op_input(call, 0);
    OXP_TRY(require_float(x, "the input"));
    int axis;
    /* Opset 1 takes an axis equal to the rank, as Flatten does. */
    bool past_end = call->opset < 11 && node_int(call->node, "axis", 1) == x->rank;
    OXP_TRY(op_axis(&axis, call, "axis", call->opset < 13 ? 1 : -1, x->rank + past_end));
    lanes l = call->opset < 13 ? lanes_from(x, axis) : lanes_along(x, axis);
    call->terms = l.length;
    if (call->on_device)
        return softmax_on_device(call, x, l,
                                 row == softmax_lane ? FORMULA_softmax : FORMULA_log_softmax);
    if (!call->audit)
        allow_undefined_lanes(call, x, l, row != hardmax_lane);
    return map_lanes(call, x, l, row, NULL);
}

static oxp_status softmax(op_call *call)
{
    return along_axis(call, softmax_lane);
}

static oxp_status log_softmax(op_call *call)
{
    return along_axis(call, log_softmax_lane);
}

static oxp_status hardmax(op_call *call)
{
    return along_axis(call, hardmax_lane);
}

const op_def softmax_ops[] = {
    {"Hardmax", hardmax, ROUNDING_EXACT, OP_IN_PLACE},
    {"LogSoftmax", log_softmax, ROUNDING_SCALED, OP_IN_PLACE | OP_AUDITS, .on_device = OP_INPUT(0)},
    {"Softmax", softmax, ROUNDING_SCALED, OP_IN_PLACE | OP_AUDITS, .on_device = OP_INPUT(0)},
    {0},
};
