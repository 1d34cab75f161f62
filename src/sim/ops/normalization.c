/* Normalisations. support/rows.c explains their scale. */
#include "sim/support/leeway.h"
#include "sim/support/on_device.h"
#include "sim/support/operands.h"
#include "sim/support/rows.h"
#include "sim/support/views.h"
#include <inttypes.h>
#include <math.h>

typedef struct norm_job {
    op_call *call;
    const double *x;
    oxp_tensor *y;
    double *scale;
    size_t length; /* of a row, which shares its moments */
    double epsilon;
    bool centred, only_centres;
    const double *gain, *bias;
    size_t gain_step, bias_step; /* by row: 0 when all rows share them */
    size_t plane, channels;      /* or by channel, each a plane of so many elements */
    row_moments *moments;        /* one a row, kept or given; may be NULL */
    double stash_weight;         /* what the precision of the first stage multiplies a scale by */
    double narrow_weight;        /* of the normalised value, which is cast before gain and bias */
} norm_job;

static oxp_status start_job(norm_job *job, op_call *call, dtype type)
{
    const oxp_tensor *x = op_input(call, 0);
    OXP_TRY(require_float(x, "the input"));
    *job = (norm_job){call, x->f, .epsilon = node_float(call->node, "epsilon", 1e-5F),
                      .centred = true, .stash_weight = 1};
    if (node_attr(call->node, "stash_type")) {
        dtype stash = dtype_from_number(node_int(call->node, "stash_type", DT_FLOAT32));
        if (!dtype_is_float(stash))
            return op_invalid("stash_type must be a floating type");
        job->stash_weight =
            dtype_roundoff(working_type(stash)) / dtype_roundoff(working_type(type));
        job->stash_weight = MAX(job->stash_weight, 1) * (1 + narrow_rounding_weight(stash));
        job->narrow_weight = narrow_rounding_weight(type);
    }
    if (type == x->type)
        OXP_TRY(op_output_over(&job->y, call, 0, x));
    else
        OXP_TRY(op_output(&job->y, call, 0, type, x->rank, x->dims));
    call->rounded = call->output_count == 1;
    return op_scale(&job->scale, call, 0);
}

static bool moments_leave_range(const norm_job *job, const row_moments *m, size_t terms)
{
    return squares_leave_range(job->y->type, (m->variance + job->epsilon) * (double)terms, terms);
}

static row_moments measure_row(const norm_job *job, size_t row)
{
    const double *x = job->x + row * job->length;
    row_moments m = job->centred ? centred_moments(x, job->length, job->epsilon)
                                 : rms_moments(x, job->length, job->epsilon);
    if (moments_leave_range(job, &m, job->length))
        allow_any(job->call, 0, row * job->length, job->length, WHY_SQUARES);
    if (job->moments)
        job->moments[row] = m;
    return m;
}

/* Adds to the scale what the specification's own casts lose, and rounds. */
static void finish_span(const norm_job *job, size_t at, size_t count, const double *bias,
                        size_t bias_step)
{
    double *y = job->y->f + at;
    for (size_t i = 0; job->scale && i < count; i++)
        job->scale[at + i] = job->scale[at + i] * job->stash_weight +
                             job->narrow_weight * fabs(y[i] - (bias ? bias[i * bias_step] : 0));
    dtype_round_all(job->y->type, y, count);
}

static void normalize_layers(void *context, size_t begin, size_t end, size_t worker)
{
    (void)worker;
    const norm_job *job = context;
    for (size_t row = begin; row < end; row++) {
        size_t at = row * job->length;
        const double *bias = job->bias ? job->bias + row * job->bias_step : NULL;
        normalize_row(job->y->f + at, job->scale ? job->scale + at : NULL, job->x + at, job->length,
                      measure_row(job, row), job->gain + row * job->gain_step, bias);
        finish_span(job, at, job->length, bias, 1);
    }
}

static oxp_status standardise_on_device(const norm_job *job)
{
    op_call *call = job->call;
    lanes rows = {job->y->count / job->length, job->length, 1};
    double *means = NULL, *factors, length = (double)job->length;
    if (job->centred) {
        OXP_TRY(
            device_reduce_lanes(&means, call, job->x, rows, FORMULA_Identity, FORMULA_Add, NULL));
        OXP_TRY(device_apply(call, means, DT_FLOAT64, FORMULA_Div, means, rows.count, length, 0));
    }
    OXP_TRY(device_reduce_lanes(&factors, call, job->x, rows, FORMULA_squared_distance, FORMULA_Add,
                                means));
    OXP_TRY(device_apply(call, factors, DT_FLOAT64, FORMULA_inverse_std, factors, rows.count,
                         length, job->epsilon));
    walk w = walk_of_lanes(rows);
    return device_map(call, job->y->f, DT_FLOAT64, FORMULA_standardise, &w, (gpu_operand){job->x},
                      (gpu_operand){means}, (gpu_operand){factors});
}

/* `w` walks the output, the gain and the bias. */
static oxp_status rescale_on_device(const norm_job *job, const walk *w)
{
    return device_map(job->call, job->y->f, job->y->type,
                      job->bias ? FORMULA_multiply_add : FORMULA_Mul, w, (gpu_operand){job->y->f},
                      (gpu_operand){job->gain}, (gpu_operand){job->bias});
}

static oxp_status normalize_layers_on_device(const norm_job *job)
{
    int64_t length = (int64_t)job->length;
    walk w = {2,
              {(int64_t)job->y->count / length, length},
              job->y->count,
              .strides = {{length, 1}, {(int64_t)job->gain_step, 1}, {(int64_t)job->bias_step, 1}}};
    OXP_TRY(standardise_on_device(job));
    return rescale_on_device(job, &w);
}

/* Operand 0 is dense, and the others have a number for each channel. */
static walk walk_of_channels(const norm_job *job)
{
    int64_t channels = (int64_t)job->channels, plane = (int64_t)job->plane;
    return (walk){3,
                  {job->y->dims[0], channels, plane},
                  job->y->count,
                  .strides = {{channels * plane, plane, 1}, {0, 1, 0}, {0, 1, 0}}};
}

static bool gives_no_moments(const op_call *call)
{
    return call->output_count == 1 && !node_int(call->node, "training_mode", 0);
}

static oxp_status layer_parameter(const double **out, size_t *step, op_call *call, size_t slot,
                                  int axis)
{
    const oxp_tensor *x = op_input(call, 0), *t = op_input(call, slot);
    if (!t)
        return OXP_OK;
    OXP_TRY(require_float(t, slot == 1 ? "the scale" : "the bias"));
    return broadcast_to_rows(out, step, call, t, x, axis);
}

static void allow_for_moment(const norm_job *job, size_t slot, size_t row, const row_moments *m)
{
    dtype type = job->y->type;
    if (!isfinite(m->mean)) {
        allow_any(job->call, slot, row, 1, "the row has no finite mean");
    } else if (moments_leave_range(job, m, job->length)) {
        allow_any(job->call, slot, row, 1, WHY_SQUARES);
    } else if (type != working_type(type)) {
        double value = slot == 1 ? m->mean : m->inverse_std;
        double step = 2 * dtype_roundoff(type) * MAX(fabs(value), dtype_smallest_normal(type));
        op_allow(job->call, (leeway){slot, row, 1, value - step, value + step,
                                     "the statistic was rounded to the input's type"});
    }
}

static oxp_status output_layer_moments(const norm_job *job, int axis)
{
    op_call *call = job->call;
    int64_t dims[MAX_RANK] = {0};
    for (int k = 0; k < job->y->rank; k++)
        dims[k] = k < axis ? job->y->dims[k] : 1;
    dtype stash = dtype_from_number(node_int(call->node, "stash_type", DT_FLOAT32));
    for (size_t slot = 1; slot < MIN(call->output_count, 3); slot++) {
        oxp_tensor *t;
        double *scale;
        OXP_TRY(op_output(&t, call, slot, stash, job->y->rank, dims));
        OXP_TRY(op_scale(&scale, call, slot));
        for (size_t row = 0; row < t->count; row++) {
            row_moments m = job->length ? job->moments[row] : (row_moments){NAN, NAN, NAN, NAN};
            t->f[row] = slot == 1 ? m.mean : m.inverse_std;
            if (scale)
                scale[row] =
                    slot == 1 ? m.mean_scale : m.inverse_std * (1 + m.mean_scale * m.inverse_std);
            allow_for_moment(job, slot, row, &m);
        }
    }
    return OXP_OK;
}

static oxp_status normalize_from_axis(op_call *call, bool centred)
{
    const oxp_tensor *x = op_input(call, 0), *gain = op_input(call, 1);
    int axis;
    OXP_TRY(op_axis(&axis, call, "axis", -1, x->rank));
    OXP_TRY(require_float(gain, "the scale"));
    norm_job job;
    OXP_TRY(start_job(&job, call, centred ? x->type : gain->type));
    OXP_TRY(layer_parameter(&job.gain, &job.gain_step, call, 1, axis));
    OXP_TRY(layer_parameter(&job.bias, &job.bias_step, call, 2, axis));
    lanes rows = lanes_from(x, axis);
    job.centred = centred;
    job.length = call->terms = rows.length;
    if (call->on_device)
        return normalize_layers_on_device(&job);
    if (call->output_count > 1)
        OXP_TRY(ARENA_NEW(&job.moments, call->scratch, rows.length ? rows.count : 0));
    if (x->count)
        pool_for(call->pool, rows.count, lane_grain(rows.length), normalize_layers, &job);
    return job.moments ? output_layer_moments(&job, axis) : OXP_OK;
}

static oxp_status layer_normalization(op_call *call)
{
    return normalize_from_axis(call, true);
}

static oxp_status rms_normalization(op_call *call)
{
    return normalize_from_axis(call, false);
}

static oxp_status channel_parameter(const double **out, const op_call *call, size_t slot,
                                    size_t channels)
{
    static const char *const names[] = {"", "the scale", "the bias", "the mean", "the variance"};
    const oxp_tensor *t = op_input(call, slot);
    *out = t->f;
    OXP_TRY(require_float(t, names[slot]));
    if (t->count != channels)
        return op_invalid("%s has %zu values, but there are %zu channels", names[slot], t->count,
                          channels);
    return OXP_OK;
}

static oxp_status start_channel_job(norm_job *job, op_call *call, size_t channels)
{
    const oxp_tensor *x = op_input(call, 0);
    OXP_TRY(start_job(job, call, x->type));
    job->channels = channels;
    job->plane = x->count ? x->count / x->dims[0] / channels : 0;
    OXP_TRY(channel_parameter(&job->gain, call, 1, channels));
    return channel_parameter(&job->bias, call, 2, channels);
}

static void normalize_channel(const norm_job *job, size_t plane, row_moments m)
{
    size_t at = plane * job->plane, channel = plane % job->channels;
    normalize_plane(job->y->f + at, job->scale ? job->scale + at : NULL, job->x + at, job->plane, m,
                    job->gain[channel], job->bias[channel]);
    finish_span(job, at, job->plane, job->bias + channel, 0);
}

static void normalize_groups(void *context, size_t begin, size_t end, size_t worker)
{
    (void)worker;
    const norm_job *job = context;
    size_t planes = job->length / job->plane;
    for (size_t row = begin; row < end; row++) {
        row_moments m = measure_row(job, row);
        for (size_t k = 0; k < planes; k++)
            normalize_channel(job, row * planes + k, m);
    }
}

static oxp_status normalize_by_group(op_call *call, int64_t groups, size_t parameters)
{
    const oxp_tensor *x = op_input(call, 0);
    norm_job job;
    OXP_TRY(start_channel_job(&job, call, parameters));
    if (x->count == 0)
        return OXP_OK;
    size_t rows = x->dims[0] * groups;
    job.length = call->terms = x->count / rows;
    if (call->on_device) {
        walk w = walk_of_channels(&job);
        OXP_TRY(standardise_on_device(&job));
        return rescale_on_device(&job, &w);
    }
    pool_for(call->pool, rows, lane_grain(job.length), normalize_groups, &job);
    return OXP_OK;
}

static oxp_status instance_normalization(op_call *call)
{
    const oxp_tensor *x = op_input(call, 0);
    OXP_TRY(require_rank(x, 2, "the input"));
    return normalize_by_group(call, x->dims[1], x->dims[1]);
}

static oxp_status group_normalization(op_call *call)
{
    const oxp_tensor *x = op_input(call, 0);
    OXP_TRY(require_rank(x, 2, "the input"));
    int64_t groups = node_int(call->node, "num_groups", 0);
    if (groups < 1 || x->dims[1] % groups)
        return op_invalid("num_groups is %" PRId64 ", which does not divide %" PRId64 " channels",
                          groups, x->dims[1]);
    /* Before opset 21, scale and bias have one value for each group. */
    return normalize_by_group(call, groups, call->opset < 21 ? groups : x->dims[1]);
}

/* The moments of input 0 over `axes`, one for each position along the others. */
static oxp_status moments_over_axes(row_moments **out, op_call *call, axis_set axes, double epsilon)
{
    row_view rows;
    OXP_TRY(rows_over_axes(&rows, call, op_input(call, 0), axes));
    *out = arena_alloc(call->scratch, rows.count, sizeof **out);
    if (!*out)
        return error_memory();
    for (size_t row = 0; row < rows.count; row++)
        (*out)[row] =
            centred_moments((const double *)rows.data + row * rows.length, rows.length, epsilon);
    call->terms = rows.length;
    return OXP_OK;
}

static void normalize_batch(void *context, size_t begin, size_t end, size_t worker)
{
    (void)worker;
    const norm_job *job = context;
    for (size_t plane = begin; plane < end; plane++) {
        const row_moments *m = &job->moments[plane % job->channels];
        normalize_channel(job, plane, *m);
        if (job->length && moments_leave_range(job, m, job->length))
            allow_any(job->call, 0, plane * job->plane, job->plane, WHY_SQUARES);
    }
}

/* Outputs 1 and 2 are the running mean and variance; 3 and 4, before opset 14, the batch's own. */
static oxp_status output_batch_moments(const norm_job *job, size_t slot)
{
    op_call *call = job->call;
    bool is_mean = slot % 2;
    const oxp_tensor *before = op_input(call, is_mean ? 3 : 4);
    double momentum = slot < 3 ? node_float(call->node, "momentum", 0.9F) : 0;
    oxp_tensor *t;
    double *scale;
    OXP_TRY(op_output_like(&t, call, slot, before));
    OXP_TRY(op_scale(&scale, call, slot));
    for (size_t c = 0; c < t->count; c++) {
        row_moments m = job->moments[c];
        t->f[c] = before->f[c] * momentum + (is_mean ? m.mean : m.variance) * (1 - momentum);
        if (scale)
            scale[c] = fabs(before->f[c] * momentum) +
                       m.mean_scale * (is_mean ? 1 : sqrt(m.variance)) * fabs(1 - momentum);
        if (slot == 4)
            allow_any(call, slot, c, 1, "runtimes save the variance in forms of their own");
        else if (!is_mean && moments_leave_range(job, &m, job->length))
            allow_any(call, slot, c, 1, WHY_SQUARES);
    }
    return OXP_OK;
}

static oxp_status normalize_batch_on_device(const norm_job *job, const double *mean,
                                            const double *variance)
{
    op_call *call = job->call;
    walk w = walk_of_channels(job);
    double *factors;
    OXP_TRY(op_doubles(&factors, call, job->channels));
    OXP_TRY(device_apply(call, factors, DT_FLOAT64, FORMULA_inverse_std, variance, job->channels, 1,
                         job->epsilon));
    OXP_TRY(device_map(call, job->y->f, DT_FLOAT64, FORMULA_standardise, &w, (gpu_operand){job->x},
                       (gpu_operand){mean}, (gpu_operand){factors}));
    return rescale_on_device(job, &w);
}

static oxp_status batch_normalization(op_call *call)
{
    const oxp_tensor *x = op_input(call, 0);
    OXP_TRY(require_rank(x, 1, "the input"));
    /* Without `spatial`, which opset 9 dropped, each position is a channel of its own. */
    int after_channels = node_int(call->node, "spatial", 1) ? MIN(2, x->rank) : x->rank;
    norm_job job;
    OXP_TRY(start_channel_job(&job, call, shape_span(x, 1, after_channels)));
    const double *mean, *variance;
    OXP_TRY(channel_parameter(&mean, call, 3, job.channels));
    OXP_TRY(channel_parameter(&variance, call, 4, job.channels));
    if (call->on_device)
        return normalize_batch_on_device(&job, mean, variance);

    bool wants_moments = op_wants(call, 1) || op_wants(call, 2);
    bool training = call->opset < 14 ? wants_moments : node_int(call->node, "training_mode", 0);
    if (training) {
        axis_set axes = (all_axes(x->rank) & ~all_axes(after_channels)) | 1;
        OXP_TRY(moments_over_axes(&job.moments, call, axes, job.epsilon));
        job.length = call->terms;
        for (size_t slot = 1; slot < MIN(call->output_count, 5); slot++)
            OXP_TRY(output_batch_moments(&job, slot));
    } else if (wants_moments) {
        return op_invalid("the running mean and variance are outputs only with training_mode=1");
    } else {
        /* A scale of |mean| lets the runtime fold all of this into x * a + b. */
        OXP_TRY(ARENA_NEW(&job.moments, call->scratch, job.channels));
        for (size_t c = 0; c < job.channels; c++)
            job.moments[c] = (row_moments){mean[c], variance[c],
                                           1 / sqrt(variance[c] + job.epsilon), fabs(mean[c])};
    }
    if (job.plane)
        pool_for(call->pool, x->count / job.plane, lane_grain(job.plane), normalize_batch, &job);
    return OXP_OK;
}

/* Before opset 29 the operator's text has no epsilon, though its function adds one. */
static void allow_without_epsilon(const norm_job *job, size_t at, double std)
{
    double share = job->epsilon / std, y = job->y->f[at];
    if (!job->scale || job->call->opset >= 29 || !(share > dtype_roundoff(job->y->type)))
        return;
    double reach = std > 0 ? 2 * share * job->scale[at] : INFINITY;
    op_allow(job->call, (leeway){0, at, 1, y - reach, y + reach,
                                 "before opset 29 it is open whether epsilon is added"});
}

static void standardize_stretch(void *context, const stretch *s)
{
    const norm_job *job = context;
    for (ptrdiff_t i = 0; i < s->count; i++) {
        size_t at = s->at + i;
        row_moments m = job->moments[s->from[0] + i * s->step[0]];
        m.inverse_std = job->only_centres ? 1 : 1 / (sqrt(m.variance) + job->epsilon);
        normalize_plane(job->y->f + at, job->scale ? job->scale + at : NULL, job->x + at, 1, m, 1,
                        0);
        if (job->only_centres)
            continue;
        allow_without_epsilon(job, at, sqrt(m.variance));
        if (m.variance > 1 && moments_leave_range(job, &m, job->length))
            allow_any(job->call, 0, at, 1, WHY_SQUARES);
    }
    dtype_round_all(job->y->type, job->y->f + s->at, s->count);
}

static oxp_status mean_variance_normalization(op_call *call)
{
    const oxp_tensor *x = op_input(call, 0);
    norm_job job;
    OXP_TRY(start_job(&job, call, x->type));
    job.epsilon = node_float(call->node, "epsilon", 1e-9F);
    int_list listed;
    OXP_TRY(op_int_list(&listed, call, SIZE_MAX, "axes"));
    static const int64_t all_but_channels[] = {0, 2, 3};
    /* These two attributes are from before opset 9. */
    job.only_centres = !node_int(call->node, "normalize_variance", 1);
    if (!listed.given && !node_int(call->node, "across_channels", 0))
        listed = (int_list){all_but_channels, COUNT_OF(all_but_channels), true};
    axis_set axes;
    OXP_TRY(axis_set_of(&axes, listed, x->rank));
    axes = axes ? axes : all_axes(x->rank);
    if (x->count == 0)
        return OXP_OK;
    OXP_TRY(moments_over_axes(&job.moments, call, axes, 0));
    job.length = call->terms;

    int64_t kept[MAX_RANK] = {0};
    for (int axis = 0; axis < x->rank; axis++)
        kept[axis] = axis_in(axes, axis) ? 1 : x->dims[axis];
    walk w;
    OXP_TRY(walk_over(&w, x->rank, x->dims));
    OXP_TRY(walk_attach(&w, 0, x->rank, kept));
    walk_each(call->pool, &w, standardize_stretch, &job);
    return OXP_OK;
}

static void lp_lane(const void *context, double *y, double *scale, const double *x, size_t length)
{
    bool euclidean = *(const int64_t *)context == 2;
    double norm = euclidean ? sqrt(row_sum_squares(x, length, 0)) : row_sum_abs(x, length);
    for (size_t i = 0; i < length; i++)
        y[i] = norm == 0 ? 0 : x[i] / norm;
    for (size_t i = 0; scale && i < length; i++)
        scale[i] = fabs(y[i]);
}

static oxp_status lp_normalization(op_call *call)
{
    const oxp_tensor *x = op_input(call, 0);
    OXP_TRY(require_float(x, "the input"));
    int64_t p = node_int(call->node, "p", 2);
    if (p != 1 && p != 2)
        return op_invalid("p is %" PRId64 ", but must be 1 or 2", p);
    int axis;
    OXP_TRY(op_axis(&axis, call, "axis", -1, x->rank));
    lanes l = lanes_along(x, axis);
    call->terms = l.length;
    for (size_t lane = 0; call->bounds && p == 2 && x->count && lane < l.count; lane++) {
        const double *values = x->f + lane_start(l, lane);
        double sum = 0;
        for (size_t i = 0; i < l.length; i++)
            sum += values[i * l.stride] * values[i * l.stride];
        if (squares_leave_range(x->type, sum, l.length))
            allow_lane(call, 0, l, lane, WHY_SQUARES);
    }
    return map_lanes(call, x, l, lp_lane, &p);
}

typedef struct response_job {
    op_call *call;
    const oxp_tensor *x;
    double *y, *scale;
    size_t plane;
    int64_t size;
    double alpha, beta, bias;
} response_job;

static void normalize_responses(void *context, size_t begin, size_t end, size_t worker)
{
    (void)worker;
    const response_job *job = context;
    int64_t channels = job->x->dims[1];
    ptrdiff_t plane = (ptrdiff_t)job->plane;
    for (size_t at = begin; at < end; at++) {
        const double *x = job->x->f + at;
        int64_t channel = (int64_t)(at / job->plane % channels);
        int64_t last = MIN(job->size / 2, channels - 1 - channel);
        double sum = 0;
        for (int64_t k = -MIN((job->size - 1) / 2, channel); k <= last; k++)
            sum += x[k * plane] * x[k * plane];
        double base = job->bias + job->alpha / (double)job->size * sum;
        job->y[at] = *x / pow(base, job->beta);
        if (job->scale)
            job->scale[at] = fabs(job->y[at]) * (1 + fabs(job->beta) * (1 + fabs(log(base))));
        if (sum > 1 && squares_leave_range(job->x->type, sum, 1))
            allow_any(job->call, 0, at, 1, WHY_SQUARES);
    }
}

static oxp_status local_response_normalization(op_call *call)
{
    const oxp_tensor *x = op_input(call, 0);
    OXP_TRY(require_float(x, "the input"));
    OXP_TRY(require_rank(x, 2, "the input"));
    response_job job = {call,
                        x,
                        .plane = shape_span(x, 2, x->rank),
                        .size = node_int(call->node, "size", 0),
                        .alpha = node_float(call->node, "alpha", 1e-4F),
                        .beta = node_float(call->node, "beta", 0.75),
                        .bias = node_float(call->node, "bias", 1)};
    if (job.size < 1)
        return op_invalid("size is %" PRId64 ", but must be positive", job.size);
    oxp_tensor *y;
    OXP_TRY(op_output_like(&y, call, 0, x));
    OXP_TRY(op_scale(&job.scale, call, 0));
    job.y = y->f;
    call->terms = MIN(job.size, x->dims[1]);
    pool_for(call->pool, x->count, lane_grain(call->terms), normalize_responses, &job);
    return OXP_OK;
}

const op_def normalization_ops[] = {
    {"BatchNormalization", batch_normalization, ROUNDING_SCALED, OP_IN_PLACE,
     .on_device = OP_ALL_INPUTS, .suits_device = gives_no_moments},
    {"GroupNormalization", group_normalization, ROUNDING_SCALED, OP_IN_PLACE,
     .on_device = OP_ALL_INPUTS, .suits_device = gives_no_moments},
    {"InstanceNormalization", instance_normalization, ROUNDING_SCALED, OP_IN_PLACE,
     .on_device = OP_ALL_INPUTS, .suits_device = gives_no_moments},
    {"LRN", local_response_normalization, ROUNDING_SCALED},
    {"LayerNormalization", layer_normalization, ROUNDING_SCALED, OP_IN_PLACE,
     .on_device = OP_ALL_INPUTS, .suits_device = gives_no_moments},
    {"LpNormalization", lp_normalization, ROUNDING_SCALED, OP_IN_PLACE},
    {"MeanVarianceNormalization", mean_variance_normalization, ROUNDING_SCALED, OP_IN_PLACE},
    {"RMSNormalization", rms_normalization, ROUNDING_SCALED, OP_IN_PLACE,
     .on_device = OP_ALL_INPUTS, .suits_device = gives_no_moments},
    {0},
};
