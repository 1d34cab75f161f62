/* RNN, GRU and LSTM.
 *
 * A worst-case bound on the error carried through the steps grows exponentially, and soon accepts
 * anything. So the scale is measured: beside each sequence run a few probes, copies in which every
 * sum and activation is disturbed by as much as float32 may lose there. Their spread follows the
 * network's own dynamics. Half of them draw fresh noise at each step; the others keep theirs, as an
 * approximated sigmoid keeps its bias. */
#include "base/random.h"
#include "sim/support/activation.h"
#include "sim/support/leeway.h"
#include "sim/support/linear.h"

#include <string.h>

#define PROBES 6
#define PROBE_ROUNDOFF 0x1p-24
/* Past this drift, relative to the state, the probes no longer tell where rounding may lead. */
#define LOST_DRIFT 1e-3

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

/* How many of activation_alpha and activation_beta each function takes. */
static const struct {
    const char *name;
    int parameters;
} gate_functions[] = {
    {"Sigmoid", 0},         {"Tanh", 0},       {"Relu", 0},        {"Affine", 2}, {"LeakyRelu", 1},
    {"ThresholdedRelu", 1}, {"ScaledTanh", 2}, {"HardSigmoid", 2}, {"Elu", 1},    {"Softsign", 0},
    {"Softplus", 0},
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
    bool any_state_judged;
    double *outputs[3], *scales[3];
};

UNARY_LOOP(affine, beta + alpha * x)
UNARY_LOOP(scaled_tanh, tanh(beta *x) * alpha)

/* The step of its own sequence that a row is at, or SIZE_MAX once that has ended. */
static size_t row_time(const layer *l, size_t row)
{
    size_t length = l->lengths ? (size_t)l->lengths[row / l->copies] : l->steps;
    if (l->step >= length)
        return SIZE_MAX;
    return l->reversed || l->direction == 1 ? length - 1 - l->step : l->step;
}

/* Adds to a probe's values up to a roundoff of `floor + gain * |sizes|`. `site` tells apart the
 * places in a cell where this is done. */
static void disturb(const layer *l, size_t row, unsigned site, double *values, const double *sizes,
                    double gain, double floor)
{
    size_t copy = row % l->copies;
    if (copy == 0)
        return;
    rng noise = {rng_mix(row * 32 + site) + (copy % 2 ? rng_mix(l->step + 1) : 0)};
    for (size_t j = 0; j < l->hidden; j++) {
        double size = floor + gain * fabs(sizes[j]), draw = 2 * rng_uniform(&noise) - 1;
        if (isfinite(size))
            values[j] += PROBE_ROUNDOFF * size * draw;
    }
}

static void activate(const layer *l, size_t row, unsigned site, const unary *g, double *values)
{
    activation_apply(g, values, values, l->hidden);
    /* Those with a scale of their own saturate, and are good only to an absolute error. */
    disturb(l, row, site, values, values, 1, g->scale || g->apply == scaled_tanh);
}

static size_t sums_at(const layer *l, size_t row, size_t index)
{
    return row * l->width + index * l->hidden;
}

/* Finishes gate `index` of a row in place: adds the input's part, clips and activates. */
static double *open_gate(const layer *l, size_t row, size_t index, const unary *g)
{
    size_t entry = row / l->copies, time = row_time(l, row);
    size_t position = l->batch_first ? entry * l->steps + time : time * l->batch + entry;
    size_t from = sums_at(l, position, index), at = sums_at(l, row, index);
    double *values = l->sums + at;
    for (size_t j = 0; j < l->hidden; j++)
        values[j] += l->fed[from + j];
    if (l->copies > 1) {
        for (size_t j = 0; j < l->hidden; j++)
            l->sums_size[at + j] += l->fed_size[from + j];
        disturb(l, row, (unsigned)index, values, l->sums_size + at, 1, 0);
    }
    for (size_t j = 0; j < l->hidden; j++)
        if (fabs(values[j]) > l->clip)
            values[j] = copysign(l->clip, values[j]);
    activate(l, row, 4 + (unsigned)index, g, values);
    return values;
}

/* The recurrent part of `count` gates from `first` on, for all rows of `state`. */
static oxp_status recur(const layer *l, const double *state, size_t first, size_t count)
{
    size_t columns = count * l->hidden, offset = first * l->hidden;
    product p = {
        .batches = 1,
        .m = l->rows,
        .n = columns,
        .k = l->hidden,
        .a = matrix_of_doubles(state, l->rows, l->hidden),
        .b = matrix_transposed(
            matrix_of_doubles(l->recurrence + offset * l->hidden, columns, l->hidden)),
        .c = l->sums + offset,
        .magnitude = l->copies > 1 ? l->sums_size + offset : NULL,
        .c_at = layout_dense(l->rows, l->width),
        .column_bias = l->recurrent_bias ? l->recurrent_bias + offset : NULL,
    };
    return op_product(l->call, &p);
}

static void store_state(const layer *l, size_t row, unsigned site, double *state)
{
    disturb(l, row, site, state, state, 1 + l->storage, 0);
}

static oxp_status rnn_step(layer *l)
{
    OXP_TRY(recur(l, l->h, 0, 1));
    for (size_t row = 0; row < l->rows; row++) {
        if (row_time(l, row) == SIZE_MAX)
            continue;
        double *h = l->h + row * l->hidden;
        memcpy(h, open_gate(l, row, 0, &l->f[0]), l->hidden * sizeof *h);
        store_state(l, row, 8, h);
    }
    return OXP_OK;
}

static oxp_status gru_step(layer *l)
{
    enum {
        UPDATE,
        RESET,
        CANDIDATE
    };
    bool linear_first = node_int(l->call->node, "linear_before_reset", 0);
    OXP_TRY(recur(l, l->h, UPDATE, linear_first ? 3 : 2));
    for (size_t row = 0; row < l->rows; row++) {
        if (row_time(l, row) == SIZE_MAX)
            continue;
        const double *reset = open_gate(l, row, RESET, &l->f[0]);
        size_t at = sums_at(l, row, CANDIDATE), state = row * l->hidden;
        for (size_t j = 0; j < l->hidden; j++) {
            l->work[state + j] = reset[j] * l->h[state + j];
            if (linear_first)
                l->sums[at + j] *= reset[j];
            if (linear_first && l->copies > 1)
                l->sums_size[at + j] *= fabs(reset[j]);
        }
    }
    if (!linear_first)
        OXP_TRY(recur(l, l->work, CANDIDATE, 1));
    for (size_t row = 0; row < l->rows; row++) {
        if (row_time(l, row) == SIZE_MAX)
            continue;
        const double *update = open_gate(l, row, UPDATE, &l->f[0]);
        const double *candidate = open_gate(l, row, CANDIDATE, &l->f[1]);
        double *h = l->h + row * l->hidden;
        for (size_t j = 0; j < l->hidden; j++)
            h[j] = (1 - update[j]) * candidate[j] + update[j] * h[j];
        store_state(l, row, 8, h);
    }
    return OXP_OK;
}

static double *open_peeping_gate(const layer *l, size_t row, size_t index)
{
    const oxp_tensor *peepholes = op_input(l->call, PEEPHOLES);
    size_t at = sums_at(l, row, index), from = (l->direction * 3 + index) * l->hidden;
    for (size_t j = 0; peepholes && j < l->hidden; j++) {
        double term = peepholes->f[from + j] * l->c[row * l->hidden + j];
        l->sums[at + j] += term;
        if (l->copies > 1)
            l->sums_size[at + j] += fabs(term);
    }
    return open_gate(l, row, index, &l->f[0]);
}

static oxp_status lstm_step(layer *l)
{
    enum {
        INPUT,
        OUTPUT,
        FORGET,
        CANDIDATE
    };
    bool coupled = node_int(l->call->node, "input_forget", 0);
    OXP_TRY(recur(l, l->h, 0, 4));
    for (size_t row = 0; row < l->rows; row++) {
        if (row_time(l, row) == SIZE_MAX)
            continue;
        const double *input = open_peeping_gate(l, row, INPUT);
        const double *forget = open_peeping_gate(l, row, FORGET);
        const double *candidate = open_gate(l, row, CANDIDATE, &l->f[1]);
        double *c = l->c + row * l->hidden, *h = l->h + row * l->hidden;
        for (size_t j = 0; j < l->hidden; j++)
            c[j] = (coupled ? 1 - input[j] : forget[j]) * c[j] + input[j] * candidate[j];
        store_state(l, row, 9, c);

        const double *output = open_peeping_gate(l, row, OUTPUT);
        memcpy(h, c, l->hidden * sizeof *h);
        activate(l, row, 10, &l->f[2], h);
        for (size_t j = 0; j < l->hidden; j++)
            h[j] *= output[j];
        store_state(l, row, 8, h);
    }
    return OXP_OK;
}

static bool has_drifted(const layer *l, size_t entry)
{
    const double *truth = l->h + entry * l->copies * l->hidden;
    double drift = 0, size = 0;
    for (size_t copy = 1; copy < l->copies; copy++) {
        for (size_t j = 0; j < l->hidden; j++) {
            drift += fabs(truth[copy * l->hidden + j] - truth[j]);
            size += fabs(truth[j]) + 1e-2;
        }
    }
    return drift > LOST_DRIFT * size;
}

/* Copies an entry's true state to an output, with the spread of its probes as the scale. */
static void emit(const layer *l, size_t slot, size_t at, const double *state, size_t entry)
{
    const double *truth = state + entry * l->copies * l->hidden;
    if (l->outputs[slot])
        memcpy(l->outputs[slot] + at, truth, l->hidden * sizeof *truth);
    if (l->outputs[slot] && l->lost[entry]) {
        allow_any(
            l->call, slot, at, l->hidden,
            "the recurrence amplifies rounding so much that its later steps cannot be judged");
        return;
    }
    for (size_t j = 0; l->scales[slot] && j < l->hidden; j++) {
        double squares = 0;
        for (size_t copy = 1; copy < l->copies; copy++) {
            double drift = truth[copy * l->hidden + j] - truth[j];
            squares += isfinite(drift) ? drift * drift : 0;
        }
        l->scales[slot][at + j] = fabs(truth[j]) + sqrt(squares / PROBES) / PROBE_ROUNDOFF;
    }
}

static size_t state_at(const layer *l, size_t entry)
{
    return l->hidden * (l->batch_first ? entry * l->directions + l->direction
                                       : l->direction * l->batch + entry);
}

static void load_state(const layer *l, double *state, const oxp_tensor *initial)
{
    memset(state, 0, l->rows * l->hidden * sizeof *state);
    for (size_t row = 0; initial && row < l->rows; row++)
        memcpy(state + row * l->hidden, initial->f + state_at(l, row / l->copies),
               l->hidden * sizeof *state);
}

static oxp_status feed_inputs(layer *l)
{
    const oxp_tensor *x = op_input(l->call, X), *bias = op_input(l->call, BIAS);
    size_t features = (size_t)x->dims[2], positions = l->steps * l->batch;
    const double *input_bias = bias ? bias->f + l->direction * 2 * l->width : NULL;
    l->recurrent_bias = bias ? input_bias + l->width : NULL;
    l->recurrence = op_input(l->call, R)->f + l->direction * l->width * l->hidden;
    l->f = l->functions + l->direction * l->kind->functions;
    product p = {
        .batches = 1,
        .m = positions,
        .n = l->width,
        .k = features,
        .a = matrix_of_tensor(x, positions, features),
        .b = matrix_transposed(matrix_of_tensor(op_input(l->call, W), l->width, features)),
        .c = l->fed,
        .magnitude = l->fed_size,
        .c_at = layout_dense(positions, l->width),
        .column_bias = input_bias,
    };
    p.b.at.first = l->direction * l->width * features;
    return op_product(l->call, &p);
}

static void emit_final_states(const layer *l, size_t entry)
{
    size_t at = state_at(l, entry);
    emit(l, 1, at, l->h, entry);
    emit(l, 2, at, l->c, entry);
    if (l->lengths ? l->lengths[entry] > 0 : l->steps > 0)
        return;
    for (size_t slot = 1; slot < 3; slot++)
        for (size_t j = 0; l->outputs[slot] && j < l->hidden; j++)
            op_allow(l->call, (leeway){slot, at + j, 1, 0, 0,
                                       "a sequence of no steps may end with a state of zeros"});
}

static oxp_status run_direction(layer *l)
{
    OXP_TRY(feed_inputs(l));
    load_state(l, l->h, op_input(l->call, INITIAL_H));
    load_state(l, l->c, op_input(l->call, INITIAL_C));
    for (l->step = 0; l->step < l->steps; l->step++) {
        OXP_TRY(op_tick(l->call));
        OXP_TRY(l->kind->step(l));
        for (size_t entry = 0; entry < l->batch; entry++) {
            size_t time = row_time(l, entry * l->copies);
            if (time == SIZE_MAX)
                continue;
            size_t at = l->batch_first ? (entry * l->steps + time) * l->directions + l->direction
                                       : (time * l->directions + l->direction) * l->batch + entry;
            l->lost[entry] = l->lost[entry] || has_drifted(l, entry);
            emit(l, 0, at * l->hidden, l->h, entry);
        }
    }
    for (size_t entry = 0; entry < l->batch; entry++) {
        emit_final_states(l, entry);
        l->any_state_judged = l->any_state_judged || !l->lost[entry];
        l->lost[entry] = false;
    }
    return OXP_OK;
}

/* Gives the number of its parameters, or -1. Runtimes ignore the name's case. */
static int gate_named(unary *out, str name)
{
    for (size_t n = 0; n < COUNT_OF(gate_functions); n++) {
        str known = str_of(gate_functions[n].name);
        if (name.size != known.size || !str_has_suffix(name, known.data))
            continue;
        if (!activation_find(out, known))
            *out = str_is(known, "Affine") ? (unary){affine, .alpha = 1}
                                           : (unary){scaled_tanh, .alpha = 1, .beta = 1};
        return gate_functions[n].parameters;
    }
    return -1;
}

static oxp_status read_functions(layer *l)
{
    const oxp_node *node = l->call->node;
    const oxp_attr *names = node_typed_attr(node, "activations", ATTR_STRINGS);
    const oxp_attr *alphas = node_typed_attr(node, "activation_alpha", ATTR_FLOATS);
    const oxp_attr *betas = node_typed_attr(node, "activation_beta", ATTR_FLOATS);
    size_t needed = l->directions * l->kind->functions, next_alpha = 0, next_beta = 0;
    bool named = names && names->count;
    if (named && names->count < needed)
        return op_invalid("activations has %zu names, but needs %zu", names->count, needed);
    for (size_t n = 0; n < needed; n++) {
        str name = named ? names->strings[n] : str_of(l->kind->defaults[n % l->kind->functions]);
        int parameters = gate_named(&l->functions[n], name);
        if (parameters < 0)
            return op_invalid("\"%.*s\" is not an activation", STR_ARG(name));
        if (parameters > 0 && alphas && next_alpha < alphas->count)
            l->functions[n].alpha = alphas->floats[next_alpha++];
        if (parameters > 1 && betas && next_beta < betas->count)
            l->functions[n].beta = betas->floats[next_beta++];
    }
    return OXP_OK;
}

static oxp_status require_shape(const layer *l, size_t slot, const char *name, int rank,
                                const int64_t *dims)
{
    const oxp_tensor *t = op_input(l->call, slot);
    if (t && (t->rank != rank || memcmp(t->dims, dims, (size_t)rank * sizeof *dims) != 0))
        return op_invalid("%s has shape %s, but must have %s", name, SHAPE_OF(t),
                          shape_text(rank, dims).text);
    return OXP_OK;
}

static void state_shape(int64_t *dims, const layer *l)
{
    dims[l->batch_first] = (int64_t)l->directions;
    dims[!l->batch_first] = (int64_t)l->batch;
    dims[2] = (int64_t)l->hidden;
}

static oxp_status check_shapes(const layer *l)
{
    int64_t directions = (int64_t)l->directions, hidden = (int64_t)l->hidden;
    int64_t width = (int64_t)l->width, features = op_input(l->call, X)->dims[2], state[3];
    state_shape(state, l);
    OXP_TRY(require_shape(l, W, "W", 3, (int64_t[]){directions, width, features}));
    OXP_TRY(require_shape(l, R, "R", 3, (int64_t[]){directions, width, hidden}));
    OXP_TRY(require_shape(l, BIAS, "B", 2, (int64_t[]){directions, 2 * width}));
    OXP_TRY(require_shape(l, LENGTHS, "sequence_lens", 1, (int64_t[]){(int64_t)l->batch}));
    OXP_TRY(require_shape(l, INITIAL_H, "initial_h", 3, state));
    OXP_TRY(require_shape(l, INITIAL_C, "initial_c", 3, state));
    OXP_TRY(require_shape(l, PEEPHOLES, "P", 2, (int64_t[]){directions, 3 * hidden}));
    for (size_t entry = 0; l->lengths && entry < l->batch; entry++)
        if ((uint64_t)l->lengths[entry] > l->steps)
            return op_invalid("sequence_lens holds %lld, but X has %zu steps",
                              (long long)l->lengths[entry], l->steps);
    return OXP_OK;
}

static oxp_status read_layer(layer *l)
{
    const op_call *call = l->call;
    const oxp_tensor *x = op_input(call, X), *r = op_input(call, R);
    if (x->rank != 3 || r->rank != 3)
        return op_invalid("X and R must have 3 axes, but are %s and %s", SHAPE_OF(x), SHAPE_OF(r));
    int64_t hidden = node_int(call->node, "hidden_size", r->dims[2]);
    if (hidden != r->dims[2])
        return op_invalid("hidden_size is %lld, but R is %s", (long long)hidden, SHAPE_OF(r));
    str direction = node_string(call->node, "direction", "forward");
    l->reversed = str_is(direction, "reverse");
    l->directions = str_is(direction, "bidirectional") ? 2 : 1;
    if (!l->reversed && l->directions == 1 && !str_is(direction, "forward"))
        return op_invalid("direction must be forward, reverse or bidirectional");

    l->batch_first = node_int(call->node, "layout", 0);
    l->steps = (size_t)x->dims[l->batch_first];
    l->batch = (size_t)x->dims[!l->batch_first];
    l->hidden = (size_t)hidden;
    l->width = l->kind->gates * l->hidden;
    l->copies = call->bounds ? 1 + PROBES : 1;
    l->rows = l->batch * l->copies;
    l->clip = node_float(call->node, "clip", INFINITY);
    /* An eighth, because the check's own factor is meant for sums, and this is one rounding. */
    l->storage = dtype_bits(x->type) == 16 ? dtype_roundoff(x->type) / PROBE_ROUNDOFF / 8 : 0;
    l->lengths = op_input(call, LENGTHS) ? op_input(call, LENGTHS)->i : NULL;
    OXP_TRY(check_shapes(l));
    return read_functions(l);
}

static oxp_status make_outputs(layer *l)
{
    dtype type = op_input(l->call, X)->type;
    for (size_t slot = 0; slot < 3; slot++) {
        if (!op_wants(l->call, slot))
            continue;
        int64_t dims[4] = {(int64_t)l->steps};
        state_shape(slot == 0 ? dims + 1 : dims, l);
        if (slot == 0 && l->batch_first) {
            dims[0] = (int64_t)l->batch;
            dims[1] = (int64_t)l->steps;
        }
        oxp_tensor *y;
        OXP_TRY(op_output(&y, l->call, slot, type, slot == 0 ? 4 : 3, dims));
        OXP_TRY(op_scale(&l->scales[slot], l->call, slot));
        l->outputs[slot] = y->f;
        for (size_t n = 0; n < y->count; n++) {
            y->f[n] = 0;
            if (l->scales[slot])
                l->scales[slot][n] = 0;
        }
    }
    return OXP_OK;
}

static oxp_status make_matrix(double **out, op_call *call, size_t outer, size_t rows,
                              size_t columns)
{
    oxp_tensor *t;
    OXP_TRY(op_temporary(&t, call, DT_FLOAT64, 3,
                         (int64_t[]){(int64_t)outer, (int64_t)rows, (int64_t)columns}));
    *out = t->f;
    return OXP_OK;
}

static oxp_status make_buffers(layer *l)
{
    OXP_TRY(make_matrix(&l->fed, l->call, l->steps, l->batch, l->width));
    OXP_TRY(make_matrix(&l->sums, l->call, l->batch, l->copies, l->width));
    OXP_TRY(make_matrix(&l->h, l->call, l->batch, l->copies, l->hidden));
    OXP_TRY(make_matrix(&l->c, l->call, l->batch, l->copies, l->hidden));
    OXP_TRY(make_matrix(&l->work, l->call, l->batch, l->copies, l->hidden));
    load_state(l, l->work, NULL);
    OXP_TRY(ARENA_NEW(&l->lost, l->call->scratch, l->batch));
    if (l->copies == 1)
        return OXP_OK;
    OXP_TRY(make_matrix(&l->fed_size, l->call, l->steps, l->batch, l->width));
    return make_matrix(&l->sums_size, l->call, l->batch, l->copies, l->width);
}

static oxp_status run_layer(op_call *call, const cell_kind *kind)
{
    layer l = {.call = call, .kind = kind};
    OXP_TRY(read_layer(&l));
    OXP_TRY(make_outputs(&l));
    if (l.batch == 0 || l.hidden == 0)
        return OXP_OK;
    OXP_TRY(make_buffers(&l));
    for (l.direction = 0; l.direction < l.directions; l.direction++)
        OXP_TRY(run_direction(&l));
    /* Y always shows the early steps, where the bound is tight. */
    if (!l.outputs[0] && !l.any_state_judged)
        return op_unsupported("the recurrence amplifies rounding so much that its last state "
                              "cannot be judged; use a shorter sequence");
    return OXP_OK;
}

static oxp_status rnn(op_call *call)
{
    return run_layer(call, &(cell_kind){1, 1, {"Tanh"}, rnn_step});
}

static oxp_status gru(op_call *call)
{
    return run_layer(call, &(cell_kind){3, 2, {"Sigmoid", "Tanh"}, gru_step});
}

static oxp_status lstm(op_call *call)
{
    return run_layer(call, &(cell_kind){4, 3, {"Sigmoid", "Tanh", "Tanh"}, lstm_step});
}

const op_def recurrent_ops[] = {
    {"RNN", rnn, ROUNDING_SCALED, .unwidened = OP_INPUT(X) | OP_INPUT(W)},
    {"GRU", gru, ROUNDING_SCALED, .unwidened = OP_INPUT(X) | OP_INPUT(W)},
    {"LSTM", lstm, ROUNDING_SCALED, .unwidened = OP_INPUT(X) | OP_INPUT(W)},
    {0},
};
