#include "sim/support/linear.h"

#include "sim/support/on_device.h"
#include "sim/support/sliding.h"
#include <inttypes.h>
#include <math.h>

/* ConvTranspose makes its patches a few channels at a time, in about so many doubles. */
#define PATCH_BUDGET ((size_t)1 << 20)
#define PATCH_BUDGET_ON_DEVICE ((size_t)1 << 25)

typedef struct convolution {
    sliding s;
    size_t images, groups;
    size_t inputs, outputs; /* channels in a group */
    const oxp_tensor *x;
    const double *bias;
} convolution;

static oxp_status read_groups(int64_t *out, const op_call *call, const oxp_tensor *x,
                              const oxp_tensor *w, dtype type)
{
    if (!dtype_is_float(type))
        return op_invalid("it takes floating types, not %s", dtype_name(type));
    if (x->rank < 3 || w->rank != x->rank)
        return op_invalid("the input is %s and the weight %s, but they need one rank of at least 3",
                          SHAPE_OF(x), SHAPE_OF(w));
    *out = node_int(call->node, "group", 1);
    if (*out < 1 || x->dims[1] % *out)
        return op_invalid("the input's %" PRId64 " channels cannot form %" PRId64 " groups",
                          x->dims[1], *out);
    return OXP_OK;
}

static oxp_status read_operands(convolution *c, op_call *call, const oxp_tensor *x,
                                const oxp_tensor *bias, int64_t groups, int64_t channels)
{
    if (bias && bias->rank != 1)
        return op_invalid("bias has the shape %s but must be a vector", SHAPE_OF(bias));
    if (bias && bias->dims[0] != channels)
        return op_invalid("bias has %zu values but the weight has %" PRId64 " output channels",
                          bias->count, channels);
    c->images = x->dims[0];
    c->groups = groups;
    c->inputs = x->dims[1] / groups;
    c->outputs = channels / groups;
    c->x = x;
    return op_as_doubles(&c->bias, call, bias);
}

static bool is_pointwise(const sliding *s)
{
    for (int d = 0; d < s->rank; d++) {
        const sliding_axis *axis = &s->axes[d];
        if (axis->kernel != 1 || axis->pad_begin != 0 || axis->input != axis->output ||
            (axis->stride != 1 && axis->output != 1))
            return false;
    }
    return true;
}

/* One product for each image and group: the group's filters times the patches of its channels. */
static oxp_status convolve(sums *out, op_call *call, const convolution *c, const oxp_tensor *w)
{
    /* cuBLAS would get thousands of products with one row each. */
    if (call->on_device && c->inputs == 1 && c->groups > 1)
        return device_slide(call, out->values, c->x->f, &c->s,
                            (slide_arguments){.kind = SLIDE_DEPTHWISE,
                                              .weights = w->f,
                                              .bias = c->bias,
                                              .channels = w->dims[0],
                                              .multiplier = (int64_t)c->outputs});
    product p = {
        .batches = c->images * c->groups,
        .m = c->outputs,
        .n = c->s.output_count,
        .k = c->inputs * c->s.kernel_count,
        .b = matrix_of_tensor(c->x, c->inputs, c->s.input_count),
        .row_bias = c->bias,
        .bias_groups = c->groups,
        .patches = is_pointwise(&c->s) ? NULL : &c->s,
    };
    p.a = matrix_of_tensor(w, p.m, p.k);
    if (c->groups == 1) {
        p.a.at.batch_stride = 0;
    } else if (c->images > 1) {
        size_t *starts;
        OXP_TRY(ARENA_NEW(&starts, call->scratch, p.batches));
        for (size_t i = 0; i < p.batches; i++)
            starts[i] = i % c->groups * p.a.at.batch_stride;
        p.a.at.starts = starts;
    }
    return sums_fill(out, call, p);
}

oxp_status op_conv(sums *out, op_call *call, const oxp_tensor *x, const oxp_tensor *w,
                   const oxp_tensor *bias)
{
    convolution c;
    int64_t groups, dims[MAX_RANK];
    OXP_TRY(read_groups(&groups, call, x, w, out->type));
    if (w->dims[1] != x->dims[1] / groups)
        return op_invalid("the input has %" PRId64
                          " channels, but the weight %s with group=%" PRId64
                          " does not take that many",
                          x->dims[1], SHAPE_OF(w), groups);
    if (w->dims[0] % groups)
        return op_invalid("the weight's %" PRId64 " output channels cannot form %" PRId64 " groups",
                          w->dims[0], groups);
    OXP_TRY(op_sliding(&c.s, call, x, w->dims + 2));
    OXP_TRY(read_operands(&c, call, x, bias, groups, w->dims[0]));
    OXP_TRY(sums_make(out, call, sliding_output_dims(dims, &c.s, x->dims[0], w->dims[0]), dims));
    return out->values->count ? convolve(out, call, &c, w) : OXP_OK;
}

/* Adds the patches of some consecutive channels onto their planes. */
typedef struct fold_job {
    const sliding *s;
    const double *patches, *bias;
    double *planes;
    bool absolute;
} fold_job;

static void fold_run(void *context, sliding_run run)
{
    const fold_job *job = context;
    const double *from = job->patches + run.tap * job->s->output_count + run.output;
    size_t step = run.tap_step * job->s->output_count + run.output_step;
    for (size_t i = 0; i < run.count; i++)
        job->planes[run.input + i * run.input_step] += from[i * step];
}

static void fold_channels(void *context, size_t begin, size_t end, size_t worker)
{
    (void)worker;
    const fold_job *all = context;
    const sliding *s = all->s;
    for (size_t i = begin; i < end; i++) {
        fold_job one = {.s = s,
                        .patches = all->patches + i * s->kernel_count * s->output_count,
                        .planes = all->planes + i * s->input_count};
        double bias = all->bias ? all->bias[i] : 0;
        for (size_t j = 0; j < s->input_count; j++)
            one.planes[j] = all->absolute ? fabs(bias) : bias;
        sliding_each_run(s, fold_run, &one);
    }
}

/* Makes `count` channels of one image from `first` on: whole groups, or part of one. */
static oxp_status spread_channels(sums *out, op_call *call, const convolution *c, product p,
                                  size_t image, size_t first, size_t count)
{
    size_t taps = c->s.kernel_count, group = first / c->outputs;
    p.batches = MAX(count / c->outputs, 1);
    p.m = MIN(count, c->outputs) * taps;
    p.a.at.first = group * p.a.at.batch_stride + first % c->outputs * taps;
    p.b.at.first = (image * c->groups + group) * p.b.at.batch_stride;
    p.c_at = layout_dense(p.m, p.n);
    OXP_TRY(op_product(call, &p));

    size_t at = (image * c->groups * c->outputs + first) * c->s.input_count;
    fold_job job = {&c->s, p.c, c->bias ? c->bias + first : NULL, out->values->f + at, false};
    if (call->on_device) {
        fold_arguments k = {(int64_t)(count * c->s.input_count), job.planes, job.patches, job.bias,
                            device_window(&c->s)};
        return device_launch(call->device, fold, &k);
    }
    pool_for(call->pool, count, sliding_grain(&c->s), fold_channels, &job);
    if (out->scale) {
        job = (fold_job){&c->s, p.magnitude, job.bias, out->scale + at, true};
        pool_for(call->pool, count, sliding_grain(&c->s), fold_channels, &job);
    }
    return OXP_OK;
}

/* The transposed filters times the input give patches, which are added up where they overlap. */
static oxp_status spread(sums *out, op_call *call, const convolution *c, const oxp_tensor *w)
{
    size_t channels = c->groups * c->outputs, taps = c->s.kernel_count, channel_size;
    if (c->outputs == 0 || out->values->count == 0)
        return OXP_OK;
    if (!checked_size(&channel_size, taps, MAX(c->s.output_count, 1)))
        return op_invalid("its output is too large");
    size_t budget = call->on_device ? PATCH_BUDGET_ON_DEVICE : PATCH_BUDGET;
    size_t most = MIN(MAX(budget / channel_size, 1), channels);
    product p = {
        .n = c->s.output_count,
        .k = c->inputs,
        .a = matrix_transposed(matrix_of_tensor(w, c->inputs, c->outputs * taps)),
        .b = matrix_of_tensor(c->x, c->inputs, c->s.output_count),
    };
    OXP_TRY(op_doubles(&p.c, call, most * channel_size));
    if (out->scale)
        OXP_TRY(op_doubles(&p.magnitude, call, most * channel_size));
    for (size_t image = 0; image < c->images; image++) {
        for (size_t first = 0, count; first < channels; first += count) {
            count = most >= c->outputs ? MIN(most - most % c->outputs, channels - first)
                                       : MIN(most, c->outputs - first % c->outputs);
            OXP_TRY(spread_channels(out, call, c, p, image, first, count));
        }
    }
    size_t terms = c->inputs;
    for (const sliding_axis *axis = c->s.axes; axis < c->s.axes + c->s.rank; axis++)
        terms *= MIN(axis->kernel, (axis->kernel - 1) * axis->dilation / axis->stride + 1);
    call->terms = MAX(call->terms, terms + (c->bias != NULL));
    return OXP_OK;
}

oxp_status op_conv_transpose(sums *out, op_call *call, const oxp_tensor *x, const oxp_tensor *w,
                             const oxp_tensor *bias)
{
    convolution c;
    int64_t groups, dims[MAX_RANK];
    OXP_TRY(read_groups(&groups, call, x, w, out->type));
    if (w->dims[0] != x->dims[1])
        return op_invalid("the input has %" PRId64 " channels, but the weight %s takes %" PRId64,
                          x->dims[1], SHAPE_OF(w), w->dims[0]);
    dims[0] = x->dims[0];
    if (!checked_mul(&dims[1], w->dims[1], groups))
        return op_invalid("its output is too large");
    OXP_TRY(op_sliding_transposed(&c.s, call, x, w->dims + 2));
    OXP_TRY(read_operands(&c, call, x, bias, groups, dims[1]));
    for (int d = 0; d < c.s.rank; d++)
        dims[d + 2] = c.s.axes[d].input;
    OXP_TRY(sums_make(out, call, x->rank, dims));
    return spread(out, call, &c, w);
}
