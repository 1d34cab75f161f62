/* Fourier transforms, windows and the mel filter bank. */
#include "sim/support/fft.h"
#include "sim/support/lanes.h"

#include <math.h>

/* Many transforms of one length. A sample has one part, or a real and an imaginary one. */
typedef struct transform {
    fft_plan plan;
    const oxp_tensor *x;
    const double *window;
    size_t samples; /* read from x for each transform; zeros follow */
    size_t stride;  /* in samples, in x and y alike */
    size_t x_length;
    size_t frames, hop; /* transforms along one lane of x, and the samples between them */
    bool inverse;
    bool mirrored; /* x holds half of a spectrum */
    size_t bins;
    oxp_tensor *y;
    double *scale;
    phasor *buffers;
} transform;

static size_t parts_of(const oxp_tensor *t)
{
    return (size_t)t->dims[t->rank - 1];
}

static void load_frame(phasor *values, const transform *t, size_t index)
{
    size_t n = t->plan.length, parts = parts_of(t->x);
    size_t first = lane_start((lanes){0, t->x_length, t->stride}, index / t->frames) +
                   index % t->frames * t->hop;
    for (size_t k = 0; k < n; k++)
        values[k] = (phasor){0, 0};
    /* The inverse is the forward transform between two conjugations. */
    double sign = t->inverse ? -1 : 1;
    for (size_t k = 0; k < t->samples; k++) {
        const double *sample = t->x->f + (first + k * t->stride) * parts;
        double gain = t->window ? t->window[k] : 1;
        values[k] = (phasor){gain * sample[0], parts == 2 ? sign * gain * sample[1] : 0};
        if (t->mirrored && k > 0 && 2 * k < n)
            values[n - k] = (phasor){values[k].re, -values[k].im};
    }
}

static void transform_frames(void *context, size_t begin, size_t end, size_t worker)
{
    const transform *t = context;
    phasor *values = t->buffers + worker * t->plan.room;
    size_t parts = parts_of(t->y);
    double divisor = t->inverse ? (double)t->plan.length : 1;
    for (size_t index = begin; index < end; index++) {
        load_frame(values, t, index);
        double terms = 0;
        for (size_t k = 0; t->scale && k < t->plan.length; k++)
            terms += fabs(values[k].re) + fabs(values[k].im);
        fft_forward(&t->plan, values);

        size_t first = lane_start((lanes){0, t->bins, t->stride}, index);
        for (size_t k = 0; k < t->bins; k++) {
            size_t at = (first + k * t->stride) * parts;
            t->y->f[at] = values[k].re / divisor;
            if (parts == 2)
                t->y->f[at + 1] = (t->inverse ? -values[k].im : values[k].im) / divisor;
            for (size_t part = 0; t->scale && part < parts; part++)
                t->scale[at + part] = terms / divisor;
        }
    }
}

static oxp_status run_transform(op_call *call, transform *t, size_t length, int rank,
                                const int64_t *dims)
{
    OXP_TRY(op_output(&t->y, call, 0, t->x->type, rank, dims));
    OXP_TRY(op_scale(&t->scale, call, 0));
    if (t->y->count == 0)
        return OXP_OK;
    OXP_TRY(fft_plan_new(&t->plan, call, length));
    double *memory;
    OXP_TRY(op_doubles(&memory, call, 2 * t->plan.room * pool_size(call->pool)));
    t->buffers = (phasor *)memory;
    call->terms = length;
    pool_for(call->pool, t->y->count / parts_of(t->y) / t->bins, lane_grain(8 * t->plan.room),
             transform_frames, t);
    return OXP_OK;
}

static oxp_status require_signal(const oxp_tensor *x)
{
    if (x->rank < 2 || parts_of(x) < 1 || parts_of(x) > 2)
        return op_invalid("the signal has shape %s, but needs a last axis of 1 (real) or 2 "
                          "(complex) after the others",
                          SHAPE_OF(x));
    return OXP_OK;
}

static oxp_status length_input(int64_t *out, const op_call *call, size_t slot, int64_t fallback,
                               const char *name)
{
    OXP_TRY(op_scalar_int(out, call, slot, fallback));
    if (*out < 1 || *out > (int64_t)MAX_ELEMENTS)
        return op_invalid("%s is %lld, but must be positive and at most 2^40", name,
                          (long long)*out);
    return OXP_OK;
}

static oxp_status dft(op_call *call)
{
    const oxp_tensor *x = op_input(call, 0);
    OXP_TRY(require_signal(x));
    int64_t given_axis, length;
    OXP_TRY(op_scalar_int(&given_axis, call, 2,
                          call->opset < 20 ? node_int(call->node, "axis", 1) : -2));
    int axis;
    OXP_TRY(op_resolve_axis(&axis, given_axis, x->rank));
    if (axis == x->rank - 1)
        return op_invalid("the last axis holds the parts of a number, and cannot be transformed");

    bool inverse = node_int(call->node, "inverse", 0);
    bool onesided = node_int(call->node, "onesided", 0), mirrored = onesided && inverse;
    if (onesided && parts_of(x) != (inverse ? 2 : 1))
        return op_invalid("onesided needs a real signal, or a complex one for the inverse");
    int64_t size = x->dims[axis];
    OXP_TRY(length_input(&length, call, 1, mirrored ? 2 * (size - 1) : size, "dft_length"));

    int64_t dims[MAX_RANK];
    for (int k = 0; k < x->rank; k++)
        dims[k] = x->dims[k];
    dims[axis] = onesided && !inverse ? length / 2 + 1 : length;
    dims[x->rank - 1] = mirrored ? 1 : 2;
    transform t = {
        .x = x,
        .samples = (size_t)MIN(size, mirrored ? length / 2 + 1 : length),
        .stride = shape_span(x, axis + 1, x->rank - 1),
        .x_length = (size_t)size,
        .frames = 1,
        .inverse = inverse,
        .mirrored = mirrored,
        .bins = (size_t)dims[axis],
    };
    return run_transform(call, &t, (size_t)length, x->rank, dims);
}

static oxp_status stft(op_call *call)
{
    const oxp_tensor *x = op_input(call, 0), *taper = op_input(call, 2);
    /* PyTorch's exporters give a real signal without its last axis, and runtimes take it. */
    if (x->rank == 2) {
        oxp_tensor *real;
        OXP_TRY(tensor_reshaped(&real, x, 3, (int64_t[]){x->dims[0], x->dims[1], 1}));
        OXP_TRY(op_keep(call, real));
        x = real;
    }
    OXP_TRY(require_signal(x));
    if (x->rank != 3)
        return op_invalid("the signal has shape %s, but must have 3 axes", SHAPE_OF(x));
    int64_t hop, length, size = x->dims[1];
    OXP_TRY(length_input(&hop, call, 1, 0, "frame_step"));
    OXP_TRY(length_input(&length, call, 3, taper ? (int64_t)taper->count : size, "frame_length"));
    if (taper && (taper->rank != 1 || taper->dims[0] != length))
        return op_invalid("the window has shape %s, but a frame has %lld samples", SHAPE_OF(taper),
                          (long long)length);
    if (length > size)
        return op_invalid("a frame has %lld samples, but the signal only %lld", (long long)length,
                          (long long)size);

    int64_t bins = node_int(call->node, "onesided", 1) ? length / 2 + 1 : length;
    int64_t frames = (size - length) / hop + 1;
    transform t = {
        .x = x,
        .window = taper ? taper->f : NULL,
        .samples = (size_t)length,
        .stride = 1,
        .x_length = (size_t)size,
        .frames = (size_t)frames,
        .hop = (size_t)hop,
        .bins = (size_t)bins,
    };
    return run_transform(call, &t, (size_t)length, 4, (int64_t[]){x->dims[0], frames, bins, 2});
}

static oxp_status typed_output(oxp_tensor **out, op_call *call, int rank, const int64_t *dims)
{
    dtype type = dtype_from_number(node_int(call->node, "output_datatype", DT_FLOAT32));
    if (!dtype_is_float(type) && !dtype_is_integer(type))
        return op_invalid("output_datatype must be a type of real numbers");
    return op_output(out, call, 0, type, rank, dims);
}

static void put_number(oxp_tensor *y, size_t at, double value)
{
    if (dtype_is_float(y->type))
        y->f[at] = value;
    else
        y->i[at] = double_to_int(value);
}

static oxp_status cosine_window(op_call *call, double constant, double first, double second)
{
    int64_t size;
    OXP_TRY(op_scalar_int(&size, call, 0, 0));
    oxp_tensor *y;
    double *scale;
    OXP_TRY(typed_output(&y, call, 1, &size));
    OXP_TRY(op_scale(&scale, call, 0));
    double period = (double)(node_int(call->node, "periodic", 1) ? size : size - 1);
    for (size_t n = 0; n < y->count; n++) {
        double angle = 2 * M_PI * (double)n / period;
        double value = constant - first * cos(angle) + second * cos(2 * angle);
        put_number(y, n, value);
        if (scale)
            scale[n] = fabs(constant) + fabs(first) + fabs(second);
        else if (dtype_is_integer(y->type) && fabs(value - round(value)) < 1e-6)
            op_allow(call, (leeway){0, n, 1, trunc(value - 1e-6), trunc(value + 1e-6),
                                    "the window lies within rounding of an integer"});
    }
    if (period == 0 && size == 1)
        op_allow(call, (leeway){0, 0, 1, -INFINITY, INFINITY,
                                "a symmetric window of one sample divides zero by zero"});
    return OXP_OK;
}

static oxp_status hann_window(op_call *call)
{
    return cosine_window(call, 0.5, 0.5, 0);
}

static oxp_status hamming_window(op_call *call)
{
    if (call->opset < 29)
        return cosine_window(call, 25.0 / 46, 21.0 / 46, 0);
    return cosine_window(call, node_float(call->node, "alpha", 0.54F),
                         node_float(call->node, "beta", 0.46F), 0);
}

static oxp_status blackman_window(op_call *call)
{
    return cosine_window(call, 0.42, 0.5, 0.08);
}

typedef struct mel_corner {
    int64_t bin;
    bool tied; /* float32 might floor it to the next bin */
} mel_corner;

typedef struct mel_scale {
    double low, step; /* in units of log(1 + f / 700), of which a mel is a multiple */
    double bins_per_hertz;
} mel_scale;

static mel_corner mel_corner_at(const mel_scale *mel, int64_t index)
{
    double position = 700 * expm1(mel->low + (double)index * mel->step) * mel->bins_per_hertz;
    double doubt = 0x1p-21 * (position + 700 * mel->bins_per_hertz);
    return (mel_corner){double_to_int(floor(position)),
                        position > 0.5 && fabs(position - round(position)) < doubt};
}

static void put_triangle(op_call *call, oxp_tensor *y, int64_t band, const mel_scale *mel)
{
    mel_corner left = mel_corner_at(mel, band), peak = mel_corner_at(mel, band + 1),
               right = mel_corner_at(mel, band + 2);
    bool tied = left.tied || peak.tied || right.tied;
    for (int64_t bin = 0; bin < y->dims[0]; bin++) {
        double weight = bin == peak.bin;
        if (bin > left.bin && bin < peak.bin)
            weight = (double)(bin - left.bin) / (double)(peak.bin - left.bin);
        else if (bin > peak.bin && bin < right.bin)
            weight = (double)(right.bin - bin) / (double)(right.bin - peak.bin);
        size_t at = (size_t)(bin * y->dims[1] + band);
        put_number(y, at, weight);
        if (tied && bin >= left.bin - 1 && bin - 1 <= right.bin)
            op_allow(call, (leeway){0, at, 1, 0, 1, "a band's edge lies between two bins"});
    }
}

/* The specification gives only the mel formula; the corners are those of its test case. */
static oxp_status mel_weight_matrix(op_call *call)
{
    int64_t bands, length, rate;
    double low, high;
    OXP_TRY(length_input(&bands, call, 0, 0, "num_mel_bins"));
    OXP_TRY(length_input(&length, call, 1, 0, "dft_length"));
    OXP_TRY(length_input(&rate, call, 2, 0, "sample_rate"));
    OXP_TRY(op_scalar_double(&low, call, 3, 0));
    OXP_TRY(op_scalar_double(&high, call, 4, 0));
    if (!(low >= 0 && low <= high && isfinite(high)))
        return op_invalid("the edges %g and %g Hz must rise from zero or above", low, high);

    oxp_tensor *y;
    OXP_TRY(typed_output(&y, call, 2, (int64_t[]){length / 2 + 1, bands}));
    mel_scale mel = {log1p(low / 700), (log1p(high / 700) - log1p(low / 700)) / (double)(bands + 2),
                     (double)(length + 1) / (double)rate};
    for (int64_t band = 0; band < bands; band++)
        put_triangle(call, y, band, &mel);
    return OXP_OK;
}

const op_def signal_ops[] = {
    {"DFT", dft, ROUNDING_SCALED},
    {"STFT", stft, ROUNDING_SCALED},
    {"HannWindow", hann_window, ROUNDING_SCALED},
    {"HammingWindow", hamming_window, ROUNDING_SCALED},
    {"BlackmanWindow", blackman_window, ROUNDING_SCALED},
    {"MelWeightMatrix", mel_weight_matrix, ROUNDING_RESULT},
    {0},
};
