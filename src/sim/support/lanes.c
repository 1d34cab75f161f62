#include "sim/support/lanes.h"

#include "sim/support/operands.h"
#include "sim/support/piece_audit.h"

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
    const oxp_tensor *x;
    oxp_tensor *y;
    double *scale;
    double *spare; /* two rows a worker, for lanes that are not contiguous or are audited */
    piece_audit *audit;
} lane_job;

static void map_spaced_lane(const lane_job *job, size_t start, size_t worker)
{
    size_t length = job->l.length, stride = job->l.stride;
    double *values = job->spare + 2 * worker * length;
    double *scale = job->scale ? values + length : NULL;
    for (size_t i = 0; i < length; i++)
        values[i] = job->x->f[start + i * stride];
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
        job->row(job->context, y, job->scale ? job->scale + start : NULL, job->x->f + start,
                 job->l.length);
        dtype_round_all(job->y->type, y, job->l.length);
    }
}

static void audit_lane_range(void *context, size_t begin, size_t end, size_t worker)
{
    const lane_job *job = context;
    size_t length = job->l.length;
    double *y = job->spare + 2 * worker * length, *scale = y + length;
    for (size_t lane = begin; lane < end && !piece_audit_has_given_up(job->audit); lane++) {
        job->row(job->context, y, scale, tensor_doubles_at(y, job->x, lane * length, length),
                 length);
        dtype_round_all(job->y->type, y, length);
        piece_audit_take(job->audit, lane * length, y, scale, length);
    }
}

oxp_status map_lanes(op_call *call, const oxp_tensor *x, lanes l, row_function row,
                     const void *context)
{
    if (!dtype_is_float(x->type))
        return op_invalid("the input is %s, but must be floating", dtype_name(x->type));
    lane_job job = {l, row, context, x};
    OXP_TRY(op_output_over(&job.y, call, 0, x));
    OXP_TRY(op_scale(&job.scale, call, 0));
    call->rounded = true;
    OXP_TRY(piece_audit_start(&job.audit, call, job.y));
    if (job.audit && l.stride > 1)
        piece_audit_give_up(job.audit);
    if (x->count == 0)
        return OXP_OK;
    if (l.stride > 1 || job.audit)
        OXP_TRY(op_doubles(&job.spare, call, 2 * pool_size(call->pool) * l.length));
    pool_for(call->pool, l.count, lane_grain(l.length),
             job.audit ? audit_lane_range : map_lane_range, &job);
    return OXP_OK;
}
