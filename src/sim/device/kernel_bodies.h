/* How each kernel makes result `i`. NVRTC compiles this file for the GPU, and the C compiler for
 * the tests' stand-in, which defines AT to look at each address first. */
#ifndef OXP_SIM_DEVICE_KERNEL_BODIES_H
#define OXP_SIM_DEVICE_KERNEL_BODIES_H

#include "sim/device/kernels.h"

#ifdef __CUDACC_RTC__
#define AT(type, array, index) (((type *)(array))[index])
#define BODY static __forceinline__
#else
#define BODY static inline
#endif
#define DOUBLE_AT(array, index) AT(double, array, index)

BODY double round_to(gpu_type type, double x)
{
    return type == GPU_FLOAT32    ? (float)x
           : type == GPU_FLOAT16  ? round_half(x)
           : type == GPU_BFLOAT16 ? round_brain(x)
           : type == GPU_BOOL     ? x != 0
                                  : x;
}

BODY void widen_element(const widen_arguments *k, int64_t i)
{
    DOUBLE_AT(k->wide, i) = k->type == GPU_FLOAT32    ? AT(float, k->stored, i)
                            : k->type == GPU_FLOAT16  ? decode_half(AT(uint16_t, k->stored, i))
                            : k->type == GPU_BFLOAT16 ? decode_brain(AT(uint16_t, k->stored, i))
                            : k->type == GPU_BOOL     ? AT(char, k->stored, i) != 0
                                                      : DOUBLE_AT(k->stored, i);
}

BODY void narrow_element(const narrow_arguments *k, int64_t i)
{
    double x = DOUBLE_AT(k->wide, i);
    if (k->type == GPU_FLOAT32)
        AT(float, k->stored, i) = (float)x;
    else if (k->type == GPU_FLOAT16)
        AT(uint16_t, k->stored, i) = encode_half((float)x);
    else if (k->type == GPU_BFLOAT16)
        AT(uint16_t, k->stored, i) = encode_brain((float)x);
    else if (k->type == GPU_BOOL)
        AT(char, k->stored, i) = (char)(x != 0);
    else
        DOUBLE_AT(k->stored, i) = x;
}

BODY void set_element(const set_arguments *k, int64_t i)
{
    DOUBLE_AT(k->y, i) = k->values[i];
}

#define FORMULA_CASE(name, expression) \
    case FORMULA_##name:               \
        return formula_##name(a, b, c);

BODY double evaluate(formula f, double a, double b, double c)
{
    switch (f) {
        FORMULAS(FORMULA_CASE)
    default:
        return a;
    }
}

BODY double operand_at(const gpu_operand *operand, int64_t index)
{
    return operand->array ? DOUBLE_AT(operand->array, index) : operand->number;
}

BODY void map_element(const map_arguments *k, int64_t i)
{
    int64_t a = 0, b = 0, c = 0;
    for (int64_t axis = k->rank - 1, rest = i; axis >= 0; axis--) {
        int64_t above = axis > 0 ? rest / k->dims[axis] : 0, at = rest - above * k->dims[axis];
        a += at * k->strides[0][axis];
        b += at * k->strides[1][axis];
        c += at * k->strides[2][axis];
        rest = above;
    }
    double y = evaluate(k->f, operand_at(&k->operands[0], a), operand_at(&k->operands[1], b),
                        operand_at(&k->operands[2], c));
    DOUBLE_AT(k->y, k->row ? i / k->row * k->row_stride + i % k->row : i) = round_to(k->type, y);
}

BODY void reduce_element(const reduce_arguments *k, int64_t i)
{
    int64_t within = i % k->inner, part = i / k->inner % k->parts, outer = i / k->inner / k->parts;
    double centre = k->centres ? DOUBLE_AT(k->centres, outer * k->inner + within) : 0, y = 0;
    for (int64_t at = part; at < k->length; at += k->parts) {
        double x = DOUBLE_AT(k->x, (outer * k->length + at) * k->inner + within);
        double term = k->term == FORMULA_Abs                ? fabs(x)
                      : k->term == FORMULA_squared_distance ? formula_squared_distance(x, centre, 0)
                      : k->term == FORMULA_shifted_exp      ? formula_shifted_exp(x, centre, 0)
                                                            : x;
        y = k->join == FORMULA_Add   ? y + term
            : at == part             ? term
            : k->join == FORMULA_Max ? formula_Max(term, y, 0)
                                     : formula_Min(term, y, 0);
    }
    DOUBLE_AT(k->y, i) = y;
}

BODY void gather_element(const gather_arguments *k, int64_t i)
{
    int64_t line = i / k->inner, index = (int64_t)DOUBLE_AT(k->indices, line % k->picked);
    int64_t from = line / k->picked * k->length + (index < 0 ? index + k->length : index);
    DOUBLE_AT(k->y, i) = DOUBLE_AT(k->x, from * k->inner + i % k->inner);
}

BODY void pad_element(const pad_arguments *k, int64_t i)
{
    int64_t from = 0;
    for (int64_t d = k->rank - 1, rest = i, stride = 1; d >= 0 && from >= 0; d--) {
        int64_t at =
            pad_source(k->mode, k->axes[d].kept, k->axes[d].before, rest % k->axes[d].output);
        from = at < 0 ? -1 : from + at * stride;
        stride *= k->axes[d].input;
        rest /= k->axes[d].output;
    }
    DOUBLE_AT(k->y, i) = from < 0 ? k->constant : DOUBLE_AT(k->x, from);
}

enum {
    IN_PADDING = -1,
    PAST_PADDING = -2, /* where a window in ceil mode overhangs */
};

/* The element of a plane on which a tap of a window falls. */
BODY int64_t tapped(const gpu_window *w, int64_t output, int64_t tap)
{
    int64_t index = 0, outside = 0;
    for (int64_t d = w->rank - 1, stride = 1; d >= 0; d--) {
        int64_t at = output % w->axes[d].output * w->axes[d].stride +
                     tap % w->axes[d].kernel * w->axes[d].dilation - w->axes[d].pad_begin;
        if (at >= w->axes[d].input + w->axes[d].pad_end && at >= w->axes[d].input)
            return PAST_PADDING;
        if (at < 0 || at >= w->axes[d].input)
            outside = 1;
        else
            index += at * stride;
        stride *= w->axes[d].input;
        output /= w->axes[d].output;
        tap /= w->axes[d].kernel;
    }
    return outside ? (int64_t)IN_PADDING : index;
}

BODY void unfold_element(const unfold_arguments *k, int64_t i)
{
    const gpu_window *w = &k->window;
    int64_t line = i / k->columns, image = line / k->rows, row = line % k->rows;
    int64_t at = tapped(w, k->first_column + i % k->columns, row % w->taps);
    double x =
        at < 0 ? 0 : DOUBLE_AT(k->x, image * k->image_stride + row / w->taps * w->inputs + at);
    DOUBLE_AT(k->y, i) = k->absolute ? fabs(x) : x;
}

/* The window in which a tap falls on an element of a plane, or -1. */
BODY int64_t window_tapping(const gpu_window *w, int64_t input, int64_t tap)
{
    int64_t index = 0;
    for (int64_t d = w->rank - 1, stride = 1; d >= 0; d--) {
        int64_t start = input % w->axes[d].input + w->axes[d].pad_begin -
                        tap % w->axes[d].kernel * w->axes[d].dilation;
        if (start < 0 || start % w->axes[d].stride ||
            start / w->axes[d].stride >= w->axes[d].output)
            return -1;
        index += start / w->axes[d].stride * stride;
        stride *= w->axes[d].output;
        input /= w->axes[d].input;
        tap /= w->axes[d].kernel;
    }
    return index;
}

BODY void fold_element(const fold_arguments *k, int64_t i)
{
    const gpu_window *w = &k->window;
    int64_t plane = i / w->inputs;
    double y = k->bias ? DOUBLE_AT(k->bias, plane) : 0;
    for (int64_t tap = 0; tap < w->taps; tap++) {
        int64_t output = window_tapping(w, i % w->inputs, tap);
        if (output >= 0)
            y += DOUBLE_AT(k->patches, (plane * w->taps + tap) * w->outputs + output);
    }
    DOUBLE_AT(k->y, i) = y;
}

BODY void slide_element(const slide_arguments *k, int64_t i)
{
    const gpu_window *w = &k->window;
    int64_t plane = i / w->outputs, output = i % w->outputs, channel = plane % k->channels;
    int64_t first = plane / k->multiplier * w->inputs, counted = 0;
    double y = k->kind == SLIDE_MAXIMUM ? -INFINITY : k->bias ? DOUBLE_AT(k->bias, channel) : 0;
    for (int64_t tap = 0; tap < w->taps; tap++) {
        int64_t at = tapped(w, output, tap);
        double x = at < 0 ? 0 : DOUBLE_AT(k->x, first + at);
        counted += at >= 0 || (at == IN_PADDING && k->kind == SLIDE_MEAN_WITH_PADDING);
        if (k->kind == SLIDE_DEPTHWISE)
            y += DOUBLE_AT(k->weights, channel * w->taps + tap) * x;
        else if (at >= 0)
            y = k->kind == SLIDE_MAXIMUM ? formula_Max(x, y, 0) : y + x;
    }
    if (counted > 0 && (k->kind == SLIDE_MEAN || k->kind == SLIDE_MEAN_WITH_PADDING))
        y /= (double)counted;
    DOUBLE_AT(k->y, i) = round_to(k->type, y);
}

#ifdef __CUDACC_RTC__
#define GPU_ENTRY(name)                                             \
    extern "C" __global__ void oxp_##name(const name##_arguments k) \
    {                                                               \
        int64_t i = (int64_t)blockIdx.x * blockDim.x + threadIdx.x; \
        if (i < k.count)                                            \
            name##_element(&k, i);                                  \
    }
GPU_KERNELS(GPU_ENTRY)
#endif

#endif
