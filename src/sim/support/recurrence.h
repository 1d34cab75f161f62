/* Running a recurrent layer through its steps. The cells are in ops/recurrent.c.
 *
 * A worst-case bound on the error carried through the steps grows exponentially, and soon accepts
 * anything. So the scale is measured: beside each sequence run a few probes, copies in which every
 * sum and activation is disturbed by as much as float32 may lose there. Their spread follows the
 * network's own dynamics. Half of them draw fresh noise at each step; the others keep theirs, as an
 * approximated sigmoid keeps its bias. */
#ifndef OXP_SIM_SUPPORT_RECURRENCE_H
#define OXP_SIM_SUPPORT_RECURRENCE_H

#include "sim/support/activation.h"

#define PROBES 6
#define PROBE_ROUNDOFF 0x1p-24

/* The inputs. */
enum {
    X,
    W,
    R,
    BIAS,
    LENGTHS,
    INITIAL_H,
    INITIAL_C,
    PEEPHOLES
};

typedef struct layer layer;

typedef struct cell_kind {
    size_t gates;
    size_t functions;
    const char *defaults[3];
    oxp_status (*step)(layer *);
} cell_kind;

/* A row is one copy of one sequence: copy 0 is the true one, and the others are its probes. */
struct layer {
    op_call *call;
    const cell_kind *kind;
    const oxp_tensor *x, *w, *r; /* `r` is wide */
    size_t steps, batch, hidden, directions, copies, rows, width;
    bool batch_first, reversed;
    double clip;
    double storage; /* what keeping the state in a 16-bit type adds, relative to it */
    unary functions[6];
    const int64_t *lengths;

    size_t direction, step;
    const unary *f; /* this direction's functions */
    const double *recurrence, *recurrent_bias;
    double *fed, *fed_size;   /* X W' + Wb, and the absolute terms of it, for every step */
    double *sums, *sums_size; /* H R' + Rb likewise, for each row */
    double *h, *c, *work;
    bool *lost; /* for each entry: chaos has taken over */
    bool noisy; /* the probes carry quantisation noise, no longer only rounding */
    bool any_state_judged;
    double *outputs[3], *scales[3];
};

/* The step of its own sequence that a row is at, or SIZE_MAX once that has ended. */
static inline size_t row_time(const layer *l, size_t row)
{
    size_t length = l->lengths ? (size_t)l->lengths[row / l->copies] : l->steps;
    if (l->step >= length)
        return SIZE_MAX;
    return l->reversed || l->direction == 1 ? length - 1 - l->step : l->step;
}

/* The root mean square of the probes' distances from element `j` of an entry's true state. */
double probe_spread(const layer *l, const double *truth, size_t j);

/* Makes the outputs. The caller sets the fields up to `r`. */
OXP_CHECKED oxp_status run_layer(layer *l);

#endif
