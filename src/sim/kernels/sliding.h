/* A window that slides over the spatial axes of a tensor. */
#ifndef OXP_SIM_KERNELS_SLIDING_H
#define OXP_SIM_KERNELS_SLIDING_H

#include "base/checked.h"

/* Tap `t` of the window at output position `o` reads input position
 * o * stride + t * dilation - pad_begin. Nothing here overflows for o < output and t < kernel. */
typedef struct sliding_axis {
    int64_t input, output;
    int64_t kernel, stride, dilation;
    int64_t pad_begin, pad_end; /* in ceil mode the last window may reach beyond pad_end */
} sliding_axis;

typedef struct sliding {
    int rank; /* the number of spatial axes */
    sliding_axis axes[MAX_RANK];
    size_t input_count, output_count, kernel_count; /* products over the axes */
} sliding;

/* One window that covers a flat plane. */
static inline sliding sliding_whole(size_t size)
{
    sliding_axis axis = {(int64_t)size, 1, (int64_t)size, 1, 1, 0, 0};
    return (sliding){1, {axis}, size, 1, size};
}

/* The integers in [begin, end); begin <= end. */
typedef struct span {
    int64_t begin, end;
} span;

/* Those i in [0, count) for which origin + i * step lies in [0, size). */
static inline span span_inside(int64_t origin, int64_t step, int64_t count, int64_t size)
{
    int64_t begin = origin >= 0 ? 0 : step == 1 ? -origin : (step - 1 - origin) / step;
    int64_t room = size - origin;
    int64_t end = room <= 0 ? 0 : step == 1 ? room : (room + step - 1) / step;
    end = MIN(end, count);
    return (span){MIN(begin, end), end};
}

static inline int64_t sliding_position(const sliding_axis *axis, int64_t output, int64_t tap)
{
    return output * axis->stride + tap * axis->dilation - axis->pad_begin;
}

/* The taps of one window that fall on the input. */
static inline span sliding_taps(const sliding_axis *axis, int64_t output)
{
    return span_inside(sliding_position(axis, output, 0), axis->dilation, axis->kernel,
                       axis->input);
}

/* The windows in which one tap falls on the input. */
static inline span sliding_outputs(const sliding_axis *axis, int64_t tap)
{
    return span_inside(sliding_position(axis, 0, tap), axis->stride, axis->output, axis->input);
}

/* The coordinates of a tap and of an output, from their row-major indices. */
static inline void sliding_tap_at(int64_t *at, const sliding *s, size_t index)
{
    for (int d = s->rank - 1; d >= 0; index /= (size_t)s->axes[d--].kernel)
        at[d] = (int64_t)(index % (size_t)s->axes[d].kernel);
}

static inline void sliding_output_at(int64_t *at, const sliding *s, size_t index)
{
    for (int d = s->rank - 1; d >= 0; index /= (size_t)s->axes[d--].output)
        at[d] = (int64_t)(index % (size_t)s->axes[d].output);
}

/* Moves to the start of the next line of outputs; a line runs along the last axis. */
static inline void sliding_next_line(int64_t *at, const sliding *s)
{
    at[s->rank - 1] = 0;
    for (int d = s->rank - 2; d >= 0 && ++at[d] == s->axes[d].output; d--)
        at[d] = 0;
}

/* For i below `count`: tap `tap + i * tap_step` of window `output + i * output_step` falls on
 * element `input + i * input_step`. All are row-major indices into one plane. */
typedef struct sliding_run {
    size_t count;
    size_t output, output_step;
    size_t tap, tap_step;
    size_t input, input_step;
} sliding_run;

/* Covers each pair of a window and a tap that falls on the input. A window's taps come in order. */
void sliding_each_run(const sliding *s, void (*visit)(void *context, sliding_run run),
                      void *context);

#endif
