#include "sim/support/quantization.h"

#include "sim/support/netop.h"

#include <math.h>

static bool varies(const oxp_tensor *parameter)
{
    return parameter && parameter->count != 1;
}

static oxp_status check_blocks(const oxp_tensor *x, const oxp_tensor *parameter, int axis,
                               int64_t block_size)
{
    bool fits = parameter->rank == x->rank;
    for (int d = 0; fits && d < x->rank; d++) {
        int64_t size = d == axis ? block_size : 1;
        fits = parameter->dims[d] == x->dims[d] / size + (x->dims[d] % size != 0);
    }
    if (!fits)
        return op_invalid("scales of shape %s do not fit %s in blocks of %lld along axis %d",
                          SHAPE_OF(parameter), SHAPE_OF(x), (long long)block_size, axis);
    return OXP_OK;
}

oxp_status quantization_of(quantization *out, const oxp_tensor *x, const oxp_tensor *scale,
                           const oxp_tensor *zero, int64_t axis, int64_t block_size)
{
    *out = (quantization){scale, zero, .length = 1, .inner = MAX(x->count, 1), .block = 1};
    if (block_size < 0)
        return op_invalid("block_size is %lld", (long long)block_size);
    const oxp_tensor *parameter = varies(scale) ? scale : zero;
    if (!varies(parameter))
        return OXP_OK;
    if (varies(zero) && !shape_equal(parameter, zero))
        return op_invalid("the scale has shape %s but the zero point has %s", SHAPE_OF(parameter),
                          SHAPE_OF(zero));
    int along;
    OXP_TRY(op_resolve_axis(&along, x->rank == 1 && axis == 1 ? 0 : axis, x->rank));
    out->length = x->dims[along];
    out->inner = shape_span(x, along + 1, x->rank);
    out->block_stride = 1;
    if (block_size == 0) {
        if (parameter->rank != 1 || parameter->count != out->length)
            return op_invalid("a scale or zero point of shape %s does not fit axis %d of %s",
                              SHAPE_OF(parameter), along, SHAPE_OF(x));
        return OXP_OK;
    }
    OXP_TRY(check_blocks(x, parameter, along, block_size));
    out->block = block_size;
    out->inner_stride = 1;
    out->block_stride = out->inner;
    out->outer_stride = parameter->dims[along] * out->inner;
    return OXP_OK;
}

/* `count` parameters from `at`, or `count` copies of that one. */
static void read_run(double *out, const oxp_tensor *parameter, double fallback, size_t at,
                     size_t count, bool consecutive)
{
    if (consecutive && varies(parameter)) {
        tensor_read_doubles(out, parameter, at, count);
        return;
    }
    double value = parameter ? tensor_double_at(parameter, varies(parameter) ? at : 0) : fallback;
    for (size_t i = 0; i < count; i++)
        out[i] = value;
}

void quantization_read(double *scales, double *zeros, const quantization *q, size_t first,
                       size_t count)
{
    for (size_t done = 0, run; done < count; done += run) {
        size_t inner = (first + done) % q->inner;
        size_t row = (first + done) / q->inner;
        size_t position = row % q->length;
        size_t at = row / q->length * q->outer_stride + position / q->block * q->block_stride +
                    inner * q->inner_stride;
        bool consecutive = q->inner > 1 ? q->inner_stride != 0 : q->block == 1;
        if (q->inner > 1)
            run = q->inner - inner;
        else if (consecutive)
            run = q->length - position;
        else
            run = MIN(q->block - position % q->block, q->length - position);
        run = MIN(run, count - done);
        read_run(scales + done, q->scale, 1, at, run, consecutive);
        read_run(zeros + done, q->zero, 0, at, run, consecutive);
    }
}

typedef struct dequantizing {
    double *y;
    const oxp_tensor *x;
    const quantization *q;
} dequantizing;

static void dequantize_range(void *context, size_t begin, size_t end, size_t worker)
{
    (void)worker;
    const dequantizing *job = context;
    double scales[QUANTIZATION_CHUNK], zeros[QUANTIZATION_CHUNK];
    for (size_t first = begin; first < end; first += QUANTIZATION_CHUNK) {
        size_t count = MIN(QUANTIZATION_CHUNK, end - first);
        double *y = job->y + first;
        quantization_read(scales, zeros, job->q, first, count);
        tensor_read_doubles(y, job->x, first, count);
        for (size_t i = 0; i < count; i++)
            y[i] = (y[i] - zeros[i]) * scales[i];
    }
}

void dequantize_into(double *y, thread_pool *pool, const oxp_tensor *x, const quantization *q)
{
    pool_for(pool, x->count, 32 * QUANTIZATION_CHUNK, dequantize_range, &(dequantizing){y, x, q});
}

oxp_status dequantized(oxp_tensor **out, op_call *call, const oxp_tensor *x,
                       const oxp_tensor *scale, const oxp_tensor *zero, int64_t axis)
{
    quantization q;
    OXP_TRY(quantization_of(&q, x, scale, zero, axis, 0));
    OXP_TRY(op_temporary(out, call, DT_FLOAT64, x->rank, x->dims));
    dequantize_into((*out)->f, call->pool, x, &q);
    return OXP_OK;
}

dynamic_range dynamic_range_of(const double *values, size_t count)
{
    double least = 0, most = 0;
    for (size_t i = 0; i < count; i++) {
        least = values[i] < least ? values[i] : least;
        most = values[i] > most ? values[i] : most;
    }
    double span = as_float32(most - least);
    double scale = span > 0 ? as_float32(span / 255) : 1;
    double steps = fmin(fmax(as_float32(-least / scale), 0), 255);
    double zero = rint(steps), below = rint(steps * (1 - TIE_WIDTH));
    return (dynamic_range){scale, zero, below != zero ? below : rint(steps * (1 + TIE_WIDTH))};
}

oxp_status step_range_of(step_range *out, op_call *call, dtype type)
{
    bool floating = dtype_is_float(type);
    *out = (step_range){call, type, floating, node_int(call->node, "saturate", 1) != 0};
    if (!is_numeric(type) || type == DT_BOOL || dtype_bits(type) > (floating ? 8 : 32))
        return op_invalid("it cannot quantise to %s", dtype_name(type));
    out->most = floating ? dtype_largest(type) : (double)dtype_max(type);
    out->least = floating ? -out->most : (double)dtype_min(type);
    return OXP_OK;
}

static const char between_steps[] =
    "the value lies between two quantisation steps, to within rounding";

static double small_float(const step_range *range, double value)
{
    if (range->saturate && fabs(value) > range->most)
        return copysign(range->most, value);
    return dtype_round(range->type, value);
}

double round_to_small_float(const step_range *range, size_t index, double value, double doubt)
{
    op_call *call = range->call;
    dtype type = range->type;
    if (call->bounds) {
        double low = small_float(range, value - doubt), high = small_float(range, value + doubt);
        if (isinf(value) && (type == DT_FLOAT8E4M3FNUZ || type == DT_FLOAT8E5M2FNUZ))
            allow_any(call, 0, index, 1, "opsets differ on whether infinity saturates");
        else if (isnan(value) && dtype_bits(type) < 8)
            allow_any(call, 0, index, 1, "this type has no NaN");
        else if (low < high)
            op_allow(call, (leeway){0, index, 1, low, high, between_steps});
    }
    return small_float(range, value);
}

static double saturated_step(const step_range *range, double steps, double zero)
{
    /* As rint, which is a call where the CPU's own rounding cannot be assumed. */
    double value = (fabs(steps) < 0x1p51 ? steps + 0x1.8p52 - 0x1.8p52 : steps) + zero;
    return value > range->most ? range->most : value >= range->least ? value : range->least;
}

/* Turns most elements down without rounding them twice more. */
static bool may_be_tie(double steps, double doubt)
{
    double size = fabs(steps);
    return size >= 0x1p52 || fabs(size - (double)(int64_t)size - 0.5) <= 2 * doubt;
}

int64_t round_to_step(const step_range *range, size_t index, double steps, double doubt,
                      double zero)
{
    if (isnan(steps)) {
        op_allow(range->call, (leeway){0, index, 1, range->least, range->most,
                                       "the specification does not say how NaN is quantised"});
    } else if (range->call->bounds && isfinite(doubt) && may_be_tie(steps, doubt)) {
        double low = saturated_step(range, steps - doubt, zero);
        double high = saturated_step(range, steps + doubt, zero);
        if (low != high)
            op_allow(range->call, (leeway){0, index, 1, low, high, between_steps});
    }
    return (int64_t)saturated_step(range, steps, zero);
}

typedef struct requantizing {
    const double *real;
    oxp_tensor *y;
    step_range range;
    double scale, zero;
    double relative, absolute; /* doubt, the second in steps */
} requantizing;

static void requantize_range(void *context, size_t begin, size_t end, size_t worker)
{
    (void)worker;
    const requantizing *job = context;
    for (size_t i = begin; i < end; i++) {
        double steps = job->real[i] / job->scale;
        double doubt = job->relative * fabs(steps) + job->absolute;
        if (job->range.floating)
            job->y->f[i] = round_to_small_float(&job->range, i, steps + job->zero, doubt);
        else
            job->y->i[i] = round_to_step(&job->range, i, steps, doubt, job->zero);
    }
}

oxp_status requantize(op_call *call, const oxp_tensor *real, double magnitude,
                      const oxp_tensor *scale, const oxp_tensor *zero, dtype type)
{
    OXP_TRY(check_count(scale, "the output's scale", 1));
    OXP_TRY(check_count(zero, "the output's zero point", 1));
    requantizing job = {real->f, .scale = tensor_double_at(scale, 0),
                        .zero = zero ? tensor_double_at(zero, 0) : 0};
    OXP_TRY(step_range_of(&job.range, call, zero ? zero->type : type));
    OXP_TRY(op_output(&job.y, call, 0, job.range.type, real->rank, real->dims));
    /* Runtimes fold the scales into one factor, and some add the zero point before they round. */
    job.relative = TIE_WIDTH + 2 * dtype_roundoff(scale->type);
    job.absolute = TIE_WIDTH * (fabs(magnitude / job.scale) + fabs(job.zero));
    pool_for(call->pool, real->count, 8192, requantize_range, &job);
    return OXP_OK;
}

oxp_status move_channels(const oxp_tensor **t, op_call *call, bool to_front)
{
    int rank = (*t)->rank;
    if (!node_int(call->node, "channels_last", 0) || rank < 3)
        return OXP_OK;
    int perm[MAX_RANK] = {0};
    for (int d = 1; d < rank; d++)
        perm[d] = to_front ? (d == 1 ? rank - 1 : d - 1) : (d == rank - 1 ? 1 : d + 1);
    return transposed(t, call, *t, perm);
}

oxp_status code_width(unsigned *out, int64_t bits)
{
    *out = bits == 2 ? 2 : bits == 4 ? 4 : 8;
    if (*out != bits)
        return op_unsupported("codes of %lld bits are not implemented", (long long)bits);
    return OXP_OK;
}

oxp_status stored_bytes(const uint8_t **out, op_call *call, const oxp_tensor *t)
{
    *out = NULL;
    if (!t || t->type != DT_UINT8)
        return OXP_OK;
    oxp_tensor *stored;
    OXP_TRY(tensor_to_form(&stored, call->cache, t, FORM_STORED));
    *out = stored->data;
    return op_keep(call, stored);
}
