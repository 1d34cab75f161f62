#include "sim/support/recurrence.h"

#include "sim/support/linear.h"
#include "sim/support/netop.h"

#include <math.h>
#include <string.h>

/* Past this drift, relative to the state, the probes no longer tell where rounding may lead. */
#define LOST_DRIFT 1e-3
/* The same under quantisation noise: there, twelve times the drift would be the whole state. */
#define LOST_NOISY_DRIFT 0.08
/* Under quantisation noise, an element may be off by so many times its own spread plus the mean
 * spread of its state; six probes alone measure the first too roughly. */
#define NOISE_DEVIATIONS 6

/* How many of activation_alpha and activation_beta each function takes. */
static const struct {
    const char *name;
    int parameters;
} gate_functions[] = {
    {"Sigmoid", 0},         {"Tanh", 0},       {"Relu", 0},        {"Affine", 2}, {"LeakyRelu", 1},
    {"ThresholdedRelu", 1}, {"ScaledTanh", 2}, {"HardSigmoid", 2}, {"Elu", 1},    {"Softsign", 0},
    {"Softplus", 0},
};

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
    return drift > (l->noisy ? LOST_NOISY_DRIFT : LOST_DRIFT) * size;
}

double probe_spread(const layer *l, const double *truth, size_t j)
{
    double squares = 0;
    for (size_t copy = 1; copy < l->copies; copy++) {
        double drift = truth[copy * l->hidden + j] - truth[j];
        squares += isfinite(drift) ? drift * drift : 0;
    }
    return sqrt(squares / PROBES);
}

static void allow_noise(const layer *l, size_t slot, size_t at, const double *truth)
{
    double mean = 0;
    for (size_t j = 0; j < l->hidden; j++)
        mean += probe_spread(l, truth, j) / (double)l->hidden;
    for (size_t j = 0; j < l->hidden; j++) {
        double reach = NOISE_DEVIATIONS * (probe_spread(l, truth, j) + mean);
        l->scales[slot][at + j] = fabs(truth[j]);
        op_allow(l->call, (leeway){slot, at + j, 1, truth[j] - reach, truth[j] + reach,
                                   "the state is quantised anew at each step, so after a tie, or "
                                   "in a batch that threads share, it is right only to within "
                                   "that noise"});
    }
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
    if (l->scales[slot] && l->noisy)
        allow_noise(l, slot, at, truth);
    for (size_t j = 0; l->scales[slot] && !l->noisy && j < l->hidden; j++)
        l->scales[slot][at + j] = fabs(truth[j]) + probe_spread(l, truth, j) / PROBE_ROUNDOFF;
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
    const oxp_tensor *x = l->x, *bias = op_input(l->call, BIAS);
    size_t features = (size_t)x->dims[2], positions = l->steps * l->batch;
    const double *input_bias = bias ? bias->f + l->direction * 2 * l->width : NULL;
    l->recurrent_bias = bias ? input_bias + l->width : NULL;
    l->recurrence = l->r->f + l->direction * l->width * l->hidden;
    l->f = l->functions + l->direction * l->kind->functions;
    product p = {
        .batches = 1,
        .m = positions,
        .n = l->width,
        .k = features,
        .a = matrix_of_tensor(x, positions, features),
        .b = matrix_transposed(matrix_of_tensor(l->w, l->width, features)),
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
    l->noisy = false;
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
        if (name.size == known.size && str_has_suffix(name, known.data) &&
            activation_find(out, known))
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

static oxp_status require_shape(const oxp_tensor *t, const char *name, int rank,
                                const int64_t *dims)
{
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
    int64_t width = (int64_t)l->width, features = l->x->dims[2], state[3];
    state_shape(state, l);
    OXP_TRY(require_shape(l->w, "W", 3, (int64_t[]){directions, width, features}));
    OXP_TRY(require_shape(l->r, "R", 3, (int64_t[]){directions, width, hidden}));
    OXP_TRY(require_shape(op_input(l->call, BIAS), "B", 2, (int64_t[]){directions, 2 * width}));
    OXP_TRY(require_shape(op_input(l->call, LENGTHS), "sequence_lens", 1,
                          (int64_t[]){(int64_t)l->batch}));
    OXP_TRY(require_shape(op_input(l->call, INITIAL_H), "initial_h", 3, state));
    OXP_TRY(require_shape(op_input(l->call, INITIAL_C), "initial_c", 3, state));
    OXP_TRY(
        require_shape(op_input(l->call, PEEPHOLES), "P", 2, (int64_t[]){directions, 3 * hidden}));
    for (size_t entry = 0; l->lengths && entry < l->batch; entry++)
        if ((uint64_t)l->lengths[entry] > l->steps)
            return op_invalid("sequence_lens holds %lld, but X has %zu steps",
                              (long long)l->lengths[entry], l->steps);
    return OXP_OK;
}

static oxp_status read_layer(layer *l)
{
    const op_call *call = l->call;
    const oxp_tensor *x = l->x, *r = l->r;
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
    dtype type = l->x->type;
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

oxp_status run_layer(layer *l)
{
    OXP_TRY(read_layer(l));
    OXP_TRY(make_outputs(l));
    if (l->batch == 0 || l->hidden == 0)
        return OXP_OK;
    OXP_TRY(make_buffers(l));
    for (l->direction = 0; l->direction < l->directions; l->direction++)
        OXP_TRY(run_direction(l));
    /* Y always shows the early steps, where the bound is tight. */
    if (!l->outputs[0] && !l->any_state_judged)
        return op_unsupported("the recurrence amplifies rounding so much that its last state "
                              "cannot be judged; use a shorter sequence");
    return OXP_OK;
}
