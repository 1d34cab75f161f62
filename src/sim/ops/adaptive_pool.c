/* AdaptiveAveragePool, which is in no standard but which vendors' compilers ask for. */
#include "model/adaptive.h"
#include "sim/op.h"
#include <math.h>

/* A mean over a box is a mean along each of its axes in turn. Elements lie [outer, size, inner]. */
static void average_axis(double *out, const double *in, size_t outer, int64_t size, int64_t parts,
                         size_t inner, bool absolute)
{
    for (size_t o = 0; o < outer; o++, in += (size_t)size * inner) {
        for (int64_t j = 0; j < parts; j++, out += inner) {
            adaptive_window w = adaptive_window_at(j, parts, size);
            for (size_t k = 0; k < inner; k++) {
                double sum = 0;
                for (int64_t i = w.start; i < w.end; i++)
                    sum += absolute ? fabs(in[(size_t)i * inner + k]) : in[(size_t)i * inner + k];
                out[k] = sum / (double)(w.end - w.start);
            }
        }
    }
}

static oxp_status average(double *out, op_call *call, const oxp_tensor *x, const oxp_tensor *y,
                          int first_axis, bool absolute)
{
    const double *in = x->f;
    for (int axis = x->rank - 1; axis >= first_axis; axis--) {
        size_t outer = shape_span(x, 0, axis), count;
        if (!checked_size(&count, outer, shape_span(y, axis, y->rank)))
            return error_memory();
        double *next = out;
        if (axis > first_axis)
            OXP_TRY(op_doubles(&next, call, count));
        average_axis(next, in, outer, x->dims[axis], y->dims[axis],
                     shape_span(y, axis + 1, y->rank), absolute);
        in = next;
    }
    return OXP_OK;
}

static oxp_status adaptive_average_pool(op_call *call)
{
    const oxp_tensor *x = op_input(call, 0);
    if (!dtype_is_float(x->type))
        return op_invalid("the input is %s, not a floating type", dtype_name(x->type));
    adaptive_sizes sizes;
    OXP_TRY(adaptive_sizes_of(&sizes, call->node, x->rank, op_input(call, 1)));
    int first_axis = x->rank - sizes.axes;
    int64_t dims[MAX_RANK];
    call->terms = 1;
    for (int axis = 0; axis < x->rank; axis++) {
        dims[axis] = axis < first_axis ? x->dims[axis] : sizes.parts[axis - first_axis];
        if (axis >= first_axis && !x->dims[axis])
            return op_invalid("the input %s is empty along an axis that is pooled", SHAPE_OF(x));
        if (axis >= first_axis)
            call->terms *= (size_t)MIN(x->dims[axis] / dims[axis] + 2, x->dims[axis]);
    }
    oxp_tensor *y;
    double *scale;
    OXP_TRY(op_output(&y, call, 0, x->type, x->rank, dims));
    OXP_TRY(op_scale(&scale, call, 0));
    if (!y->count)
        return OXP_OK;
    OXP_TRY(average(y->f, call, x, y, first_axis, false));
    return scale ? average(scale, call, x, y, first_axis, true) : OXP_OK;
}

const op_def adaptive_pool_ops[] = {
    {ADAPTIVE_POOL, adaptive_average_pool, .rounding = ROUNDING_SCALED, .required = 1},
    {0},
};
