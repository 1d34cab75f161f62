/* Means over sliding windows and over whole planes. */
#include "sim/support/sliding.h"

#include "base/vectorised.h"
#include "sim/kernels/vmath.h"
#include "sim/support/linear.h"
#include "sim/support/on_device.h"
#include "sim/support/running_sum.h"
#include <math.h>
#include <string.h>

typedef struct average_job {
    const sliding *s;
    const double *x;
    double *y, *scale;
    const double *divisors; /* one for each window of a plane */
    size_t plane;
} average_job;

VECTORISED static void add_run(void *context, sliding_run run)
{
    const average_job *job = context;
    const double *x = job->x + run.input;
    double *y = job->y + run.output;
    if (run.input_step == 1 && run.output_step == 1)
        for (size_t i = 0; i < run.count; i++)
            y[i] += x[i];
    else
        for (size_t i = 0; i < run.count; i++)
            y[i * run.output_step] += x[i * run.input_step];
    for (size_t i = 0; job->scale && i < run.count; i++)
        job->scale[run.output + i * run.output_step] += fabs(x[i * run.input_step]);
}

static void average_planes(void *context, size_t begin, size_t end, size_t worker)
{
    (void)worker;
    const average_job *all = context;
    size_t count = all->s->output_count;
    for (size_t i = begin; i < end; i++) {
        average_job one = {.x = all->x + i * all->s->input_count,
                           .y = all->y + i * count,
                           .scale = all->scale ? all->scale + i * count : NULL};
        memset(one.y, 0, count * sizeof *one.y);
        if (one.scale)
            memset(one.scale, 0, count * sizeof *one.scale);
        sliding_each_run(all->s, add_run, &one);
        for (size_t o = 0; o < count; o++) {
            one.y[o] /= MAX(all->divisors[o], 1);
            if (one.scale)
                one.scale[o] /= MAX(all->divisors[o], 1);
        }
    }
}

/* What a window in ceil mode overhangs is not padding, and never counts. */
static double window_size(const sliding *s, size_t output, bool with_padding)
{
    int64_t at[MAX_RANK];
    sliding_output_at(at, s, output);
    double size = 1;
    for (int d = 0; d < s->rank; d++) {
        sliding_axis axis = s->axes[d];
        if (with_padding) {
            axis.input += axis.pad_begin + axis.pad_end;
            axis.pad_begin = 0;
        }
        span taps = sliding_taps(&axis, at[d]);
        size *= (double)(taps.end - taps.begin);
    }
    return size;
}

static void allow_undefined(op_call *call, const sums *out, size_t index)
{
    if (out->slot != SUMS_TEMPORARY)
        op_allow(call, (leeway){out->slot, index, 1, -INFINITY, INFINITY,
                                "the specification defines no mean of a window without elements"});
}

oxp_status op_average_pool(sums *out, op_call *call, const oxp_tensor *x)
{
    sliding s;
    int64_t dims[MAX_RANK];
    OXP_TRY(op_sliding(&s, call, x, NULL));
    OXP_TRY(sums_make(out, call, sliding_output_dims(dims, &s, x->dims[0], x->dims[1]), dims));
    if (out->values->count == 0)
        return OXP_OK;

    bool with_padding = node_int(call->node, "count_include_pad", 0) != 0;
    if (call->on_device)
        return device_slide(
            call, out->values, x->f, &s,
            (slide_arguments){.kind = with_padding ? SLIDE_MEAN_WITH_PADDING : SLIDE_MEAN});
    double *divisors;
    OXP_TRY(op_doubles(&divisors, call, s.output_count));
    for (size_t o = 0; o < s.output_count; o++) {
        divisors[o] = window_size(&s, o, with_padding);
        for (size_t i = o; divisors[o] == 0 && i < out->values->count; i += s.output_count)
            allow_undefined(call, out, i);
    }
    average_job job = {&s, x->f, out->values->f, out->scale, divisors};
    pool_for(call->pool, shape_span(x, 0, 2), sliding_grain(&s), average_planes, &job);
    call->terms = MAX(call->terms, MIN(s.kernel_count, s.input_count));
    return OXP_OK;
}

static void average_whole_planes(void *context, size_t begin, size_t end, size_t worker)
{
    (void)worker;
    const average_job *job = context;
    for (size_t i = begin; i < end; i++) {
        const double *x = job->x + i * job->plane;
        job->y[i] = vmath_sum(x, job->plane) / (double)job->plane;
        if (!job->scale)
            continue;
        double size = 0;
        for (size_t j = 0; j < job->plane; j++)
            size += fabs(x[j]);
        job->scale[i] = size / (double)MAX(job->plane, 1);
    }
}

oxp_status op_global_average_pool(sums *out, op_call *call, const oxp_tensor *x)
{
    int64_t dims[MAX_RANK];
    OXP_TRY(op_global_dims(dims, x));
    OXP_TRY(sums_make(out, call, x->rank, dims));
    size_t planes = out->values->count;
    average_job job = {.x = x->f, .y = out->values->f, .scale = out->scale};
    job.plane = planes ? x->count / planes : 0;
    if (call->on_device) {
        double *totals;
        OXP_TRY(device_reduce_lanes(&totals, call, x->f, (lanes){planes, job.plane, 1},
                                    FORMULA_Identity, FORMULA_Add, NULL));
        return device_apply(call, job.y, DT_FLOAT64, FORMULA_Div, totals, planes, (double)job.plane,
                            0);
    }
    pool_for(call->pool, planes, 1 + 16384 / (1 + job.plane), average_whole_planes, &job);
    for (size_t i = 0; job.plane == 0 && i < planes; i++)
        allow_undefined(call, out, i);
    for (size_t i = 0;
         x->type == DT_FLOAT32 && node_is(call->node, "GlobalAveragePool") && i < planes; i++)
        allow_running_sum(call, i, x->f + i * job.plane, job.plane, (double)job.plane);
    call->terms = MAX(call->terms, job.plane);
    return OXP_OK;
}
