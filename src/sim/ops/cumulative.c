/* Running sums and products along an axis. */
#include "sim/support/leeway.h"
#include "sim/support/operands.h"
#include <math.h>

typedef struct running {
    bool exclusive, reverse;
} running;

static size_t position(const running *how, size_t step, size_t length)
{
    return how->reverse ? length - 1 - step : step;
}

/* Each partial sum is rounded in its turn, and these errors add up as a random walk does. */
static void running_sum(const void *context, double *y, double *scale, const double *x,
                        size_t length)
{
    const running *how = context;
    double sum = 0, sizes = 0, drift = 0;
    for (size_t step = 0; step < length; step++) {
        size_t i = position(how, step, length);
        double before = sum, term = x[i];
        sum += term;
        y[i] = how->exclusive ? before : sum;
        if (!scale)
            continue;
        double scale_before = sizes + drift;
        sizes += fabs(term);
        drift = hypot(drift, sum);
        scale[i] = how->exclusive ? scale_before : sizes + drift;
    }
}

static void running_product(const void *context, double *y, double *scale, const double *x,
                            size_t length)
{
    const running *how = context;
    double product = 1;
    for (size_t step = 0; step < length; step++) {
        size_t i = position(how, step, length);
        double before = product;
        product *= x[i];
        y[i] = how->exclusive ? before : product;
        if (scale)
            scale[i] = fabs(y[i]) * sqrt((double)step);
    }
}

static void running_log_sum_exp(const void *context, double *y, double *scale, const double *x,
                                size_t length)
{
    (void)context;
    double largest = -INFINITY, sum = 0; /* of exp(x - largest) */
    for (size_t i = 0; i < length; i++) {
        double next = max_or_nan(largest, x[i]);
        sum = isfinite(next) ? sum * exp(largest - next) + exp(x[i] - next) : 1;
        largest = next;
        y[i] = largest + log(sum);
        if (scale)
            scale[i] = (fabs(largest) + log(sum) + 1) * sqrt((double)i);
    }
}

static oxp_status accumulate_integers(op_call *call, lanes l, const running *how, bool product)
{
    const oxp_tensor *x = op_input(call, 0);
    oxp_tensor *y;
    OXP_TRY(op_output_over(&y, call, 0, x));
    for (size_t lane = 0; x->count && lane < l.count; lane++) {
        uint64_t total = product;
        size_t start = lane_start(l, lane);
        for (size_t step = 0; step < l.length; step++) {
            size_t at = start + position(how, step, l.length) * l.stride;
            uint64_t before = total, term = x->i[at];
            total = product ? total * term : total + term;
            y->i[at] = (int64_t)(how->exclusive ? before : total);
        }
    }
    return OXP_OK;
}

/* Once a running total has left the working type's range, a runtime cannot bring it back. */
static void allow_lost_totals(op_call *call, lanes l, const running *how, bool product)
{
    const oxp_tensor *x = op_input(call, 0);
    dtype working = working_type(x->type);
    double smallest = product ? dtype_smallest_normal(working) : 0;
    double largest = dtype_largest(working);
    for (size_t lane = 0; call->bounds && x->count && lane < l.count; lane++) {
        size_t start = lane_start(l, lane);
        double total = product;
        bool lost = false;
        for (size_t step = 0; step < l.length; step++) {
            size_t at = start + position(how, step, l.length) * l.stride;
            if (lost)
                allow_any(call, 0, at, 1, WHY_PARTIAL);
            total = product ? total * x->f[at] : total + x->f[at];
            lost |=
                isfinite(total) && total != 0 && (fabs(total) > largest || fabs(total) < smallest);
        }
    }
}

static oxp_status accumulate(op_call *call)
{
    const oxp_tensor *x = op_input(call, 0);
    int64_t given;
    int axis;
    OXP_TRY(op_scalar_int(&given, call, 1, 0));
    OXP_TRY(op_resolve_axis(&axis, given, x->rank));
    lanes l = lanes_along(x, axis);
    running how = {node_int(call->node, "exclusive", 0), node_int(call->node, "reverse", 0)};
    bool product = node_is(call->node, "CumProd");
    if (dtype_is_integer(x->type))
        return accumulate_integers(call, l, &how, product);
    allow_lost_totals(call, l, &how, product);
    return map_lanes(call, x, l, product ? running_product : running_sum, &how);
}

static oxp_status log_cumulative_sum_exp(op_call *call)
{
    const oxp_tensor *x = op_input(call, 0);
    int axis;
    OXP_TRY(op_axis(&axis, call, "axis", 0, x->rank));
    return map_lanes(call, x, lanes_along(x, axis), running_log_sum_exp, NULL);
}

const op_def cumulative_ops[] = {
    {"CumProd", accumulate, ROUNDING_SCALED, OP_IN_PLACE},
    {"CumSum", accumulate, ROUNDING_SCALED, OP_IN_PLACE},
    {"LogCumSumExp", log_cumulative_sum_exp, ROUNDING_SCALED, OP_IN_PLACE},
    {0},
};
