#include "sim/support/lanes.h"

#include "sim/support/operands.h"

#define GRAIN_ELEMENTS 8192

lanes lanes_along(const oxp_tensor *t, int axis)
{
    size_t stride = shape_span(t, axis + 1, t->rank);
    return (lanes){shape_span(t, 0, axis) * stride, t->dims[axis], stride};
}

lanes lanes_from(const oxp_tensor *t, int axis)
{
    return (lanes){shape_span(t, 0, axis), shape_span(t, axis, t->rank), 1};
}

size_t lane_grain(size_t length)
{
    return GRAIN_ELEMENTS / MAX(length, 1) + 1;
}

typedef struct lane_job {
    lanes l;
    row_function row;
    const void *context;
    const double *x;
    oxp_tensor *y;
    double *scale;
    double *spare; /* two rows a worker, for lanes that are not contiguous */
} lane_job;

static void map_spaced_lane(const lane_job *job, size_t start, size_t worker)
{
    size_t length = job->l.length, stride = job->l.stride;
    double *values = job->spare + 2 * worker * length;
    double *scale = job->scale ? values + length : NULL;
    for (size_t i = 0; i < length; i++)
        values[i] = job->x[start + i * stride];
    job->row(job->context, values, scale, values, length);
    dtype_round_all(job->y->type, values, length);
    for (size_t i = 0; i < length; i++)
        job->y->f[start + i * stride] = values[i];
    for (size_t i = 0; scale && i < length; i++)
        job->scale[start + i * stride] = scale[i];
}

static void map_lane_range(void *context, size_t begin, size_t end, size_t worker)
{
    const lane_job *job = context;
    for (size_t lane = begin; lane < end; lane++) {
        size_t start = lane_start(job->l, lane);
        if (job->spare) {
            map_spaced_lane(job, start, worker);
            continue;
        }
        double *y = job->y->f + start;
        job->row(job->context, y, job->scale ? job->scale + start : NULL, job->x + start,
                 job->l.length);
        dtype_round_all(job->y->type, y, job->l.length);
    }
}

oxp_status map_lanes(op_call *call, const oxp_tensor *x, lanes l, row_function row,
                     const void *context)
{
    if (!dtype_is_float(x->type))
        return op_invalid("the input is %s, but must be floating", dtype_name(x->type));
    lane_job job = {l, row, context, x->f};
    OXP_TRY(op_output_over(&job.y, call, 0, x));
    OXP_TRY(op_scale(&job.scale, call, 0));
    call->rounded = true;
    if (x->count == 0)
        return OXP_OK;
    if (l.stride > 1)
        OXP_TRY(op_doubles(&job.spare, call, 2 * pool_size(call->pool) * l.length));
    pool_for(call->pool, l.count, lane_grain(l.length), map_lane_range, &job);
    return OXP_OK;
}
