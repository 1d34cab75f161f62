/* The pooling operators that sum: averages and p-norms. */
#include "sim/support/linear.h"
#include "sim/support/sliding.h"

#include <math.h>
#include <string.h>

static oxp_status floating_input(const oxp_tensor **out, const op_call *call)
{
    *out = op_input(call, 0);
    if (!dtype_is_float((*out)->type))
        return op_invalid("it takes floating types, not %s", dtype_name((*out)->type));
    return OXP_OK;
}

static oxp_status average_pool(op_call *call)
{
    const oxp_tensor *x;
    OXP_TRY(floating_input(&x, call));
    return op_average_pool(&(sums){.slot = 0, .type = x->type}, call, x);
}

static oxp_status global_average_pool(op_call *call)
{
    const oxp_tensor *x;
    OXP_TRY(floating_input(&x, call));
    return op_global_average_pool(&(sums){.slot = 0, .type = x->type}, call, x);
}

typedef struct norm_job {
    const sliding *s;
    const double *x;
    double *y, *scale;
    double p;
} norm_job;

static void add_powers(void *context, sliding_run run)
{
    const norm_job *job = context;
    for (size_t i = 0; i < run.count; i++) {
        double size = fabs(job->x[run.input + i * run.input_step]);
        job->y[run.output + i * run.output_step] += job->p == 2 ? size * size : pow(size, job->p);
    }
}

static void norm_planes(void *context, size_t begin, size_t end, size_t worker)
{
    (void)worker;
    const norm_job *all = context;
    size_t count = all->s->output_count;
    for (size_t i = begin; i < end; i++) {
        norm_job one = {
            .x = all->x + i * all->s->input_count, .y = all->y + i * count, .p = all->p};
        memset(one.y, 0, count * sizeof *one.y);
        sliding_each_run(all->s, add_powers, &one);
        for (size_t o = 0; o < count; o++) {
            double norm = one.y[o] = all->p == 2 ? sqrt(one.y[o]) : pow(one.y[o], 1 / all->p);
            /* A rounded exponent 1/p costs the root the logarithm of its size. */
            if (all->scale)
                all->scale[i * count + o] =
                    all->p <= 2 || norm == 0 ? norm : norm * (1 + fabs(log(norm)));
        }
    }
}

static oxp_status pool_norms(op_call *call, const oxp_tensor *x, const sliding *s,
                             const int64_t *dims)
{
    /* In opset 1, p is a float. */
    double p = node_float(call->node, "p", (double)node_int(call->node, "p", 2));
    if (!(p > 0))
        return op_invalid("p is %g, but must be positive", p);
    sums y = {.slot = 0, .type = x->type};
    OXP_TRY(sums_make(&y, call, x->rank, dims));
    norm_job job = {s, x->f, y.values->f, y.scale, p};
    if (y.values->count)
        pool_for(call->pool, shape_span(x, 0, 2), sliding_grain(s), norm_planes, &job);
    call->terms = MIN(s->kernel_count, s->input_count);
    return OXP_OK;
}

static oxp_status lp_pool(op_call *call)
{
    const oxp_tensor *x;
    sliding s;
    int64_t dims[MAX_RANK];
    OXP_TRY(floating_input(&x, call));
    OXP_TRY(op_sliding(&s, call, x, NULL));
    sliding_output_dims(dims, &s, x->dims[0], x->dims[1]);
    return pool_norms(call, x, &s, dims);
}

static oxp_status global_lp_pool(op_call *call)
{
    const oxp_tensor *x;
    int64_t dims[MAX_RANK];
    OXP_TRY(floating_input(&x, call));
    OXP_TRY(op_global_dims(dims, x));
    sliding s = sliding_whole(x->count ? shape_span(x, 2, x->rank) : 0);
    return pool_norms(call, x, &s, dims);
}

const op_def mean_pool_ops[] = {
    {"AveragePool", average_pool, ROUNDING_SCALED, .on_device = OP_INPUT(0)},
    {"GlobalAveragePool", global_average_pool, ROUNDING_SCALED, .on_device = OP_INPUT(0)},
    {"LpPool", lp_pool, ROUNDING_SCALED},
    {"GlobalLpPool", global_lp_pool, ROUNDING_SCALED},
    {0},
};
