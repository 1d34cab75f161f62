#include "sim/kernels/sliding.h"

typedef struct run_walk {
    const sliding *s;
    void (*visit)(void *context, sliding_run run);
    void *context;
    int64_t at[MAX_RANK]; /* the line of outputs */
    size_t first_output;
} run_walk;

/* Runs go along the line of outputs or along a window, whichever is longer. */
static void walk_line(const run_walk *w, size_t first_input, size_t first_tap)
{
    const sliding_axis *axis = &w->s->axes[w->s->rank - 1];
    bool along_outputs = axis->output >= axis->kernel;
    for (int64_t i = 0; i < MIN(axis->output, axis->kernel); i++) {
        span inside = along_outputs ? sliding_outputs(axis, i) : sliding_taps(axis, i);
        if (inside.begin == inside.end)
            continue;
        int64_t output = along_outputs ? inside.begin : i, tap = along_outputs ? i : inside.begin;
        w->visit(w->context, (sliding_run){
                                 .count = inside.end - inside.begin,
                                 .output = w->first_output + output,
                                 .output_step = along_outputs,
                                 .tap = first_tap + tap,
                                 .tap_step = !along_outputs,
                                 .input = first_input + sliding_position(axis, output, tap),
                                 .input_step = along_outputs ? axis->stride : axis->dilation,
                             });
    }
}

static void walk_axis(const run_walk *w, int d, size_t input, size_t tap)
{
    const sliding_axis *axis = &w->s->axes[d];
    input *= (size_t)axis->input;
    tap *= (size_t)axis->kernel;
    if (d == w->s->rank - 1) {
        walk_line(w, input, tap);
        return;
    }
    span taps = sliding_taps(axis, w->at[d]);
    for (int64_t t = taps.begin; t < taps.end; t++)
        walk_axis(w, d + 1, input + sliding_position(axis, w->at[d], t), tap + t);
}

void sliding_each_run(const sliding *s, void (*visit)(void *context, sliding_run run),
                      void *context)
{
    run_walk w = {s, visit, context};
    if (s->input_count == 0)
        return;
    for (; w.first_output < s->output_count; w.first_output += s->axes[s->rank - 1].output) {
        walk_axis(&w, 0, 0, 0);
        sliding_next_line(w.at, s);
    }
}
