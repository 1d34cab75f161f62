/* The cells of RNN, GRU, LSTM and ONNX Runtime's DynamicQuantizeLSTM. */
#include "base/random.h"
#include "sim/support/linear.h"
#include "sim/support/netop.h"
#include "sim/support/quantization.h"
#include "sim/support/recurrence.h"

#include <math.h>
#include <string.h>

/* A state is at a tie if so many times its probes' spread would carry it to another step. */
#define TIE_SPREADS 16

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
    disturb(l, row, site, values, values, 1, g->scale != NULL);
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

/* `state` is what the recurrent product reads: l->h, or a rounding of it. */
static oxp_status lstm_step_from(layer *l, const double *state)
{
    enum {
        INPUT,
        OUTPUT,
        FORGET,
        CANDIDATE
    };
    bool coupled = node_int(l->call->node, "input_forget", 0);
    OXP_TRY(recur(l, state, 0, 4));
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

static oxp_status lstm_step(layer *l)
{
    return lstm_step_from(l, l->h);
}

static oxp_status run_cell(op_call *call, const cell_kind *kind)
{
    return run_layer(&(layer){call, kind, op_input(call, X), op_input(call, W), op_input(call, R)});
}

static oxp_status rnn(op_call *call)
{
    return run_cell(call, &(cell_kind){1, 1, {"Tanh"}, rnn_step});
}

static oxp_status gru(op_call *call)
{
    return run_cell(call, &(cell_kind){3, 2, {"Sigmoid", "Tanh"}, gru_step});
}

static oxp_status lstm(op_call *call)
{
    return run_cell(call, &(cell_kind){4, 3, {"Sigmoid", "Tanh", "Tanh"}, lstm_step});
}

/* DynamicQuantizeLSTM rounds X to uint8 once, and the state before each step. */

static double quantized_code(double value, dynamic_range range)
{
    return fmin(fmax(rint(as_float32(value / range.scale)), -range.zero), 255 - range.zero);
}

/* Of one copy of each sequence that has not ended. */
static dynamic_range state_range(const layer *l, size_t copy)
{
    double ends[2] = {0, 0};
    for (size_t row = copy; row < l->rows; row += l->copies) {
        for (size_t j = 0; row_time(l, row) != SIZE_MAX && j < l->hidden; j++) {
            ends[0] = fmin(ends[0], as_float32(l->h[row * l->hidden + j]));
            ends[1] = fmax(ends[1], as_float32(l->h[row * l->hidden + j]));
        }
    }
    return dynamic_range_of(ends, 2);
}

/* Whether a right kernel may round the state otherwise than we do. ONNX Runtime splits a batch
 * among its threads, and each part then has a range of its own. */
static bool codes_are_open(const layer *l, dynamic_range range)
{
    double step_spread = 0;
    for (size_t copy = 1; copy < l->copies; copy++)
        step_spread += fabs(state_range(l, copy).scale / range.scale - 1) / PROBES;
    for (size_t row = 0; row < l->rows; row += l->copies) {
        const double *h = l->h + row * l->hidden;
        for (size_t j = 0; j < l->hidden; j++) {
            double spread = probe_spread(l, h, j) + fabs(h[j]) * step_spread;
            double doubt = TIE_SPREADS * spread + TIE_WIDTH * fabs(h[j]);
            if ((l->batch > 1 && h[j] != 0) ||
                rint((h[j] - doubt) / range.scale) != rint((h[j] + doubt) / range.scale))
                return true;
        }
    }
    return false;
}

/* The probes take the true codes until those are open. From then on, each rounds at random. */
static void round_state(const layer *l, size_t copy, dynamic_range true_range)
{
    double step = state_range(l, copy).scale;
    rng noise = {rng_mix(rng_mix(l->step) + copy)};
    for (size_t row = copy; row < l->rows; row += l->copies) {
        const double *own = l->h + row * l->hidden, *truth = own - copy * l->hidden;
        double *rounded = l->work + row * l->hidden;
        for (size_t j = 0; j < l->hidden; j++)
            rounded[j] = copy && l->noisy ? own[j] + (rng_uniform(&noise) - 0.5) * step
                                          : quantized_code(as_float32(truth[j]), true_range) * step;
    }
}

static oxp_status quantized_lstm_step(layer *l)
{
    dynamic_range range = state_range(l, 0);
    l->noisy = l->noisy || (l->copies > 1 && codes_are_open(l, range));
    round_state(l, 0, range);
    for (size_t probe = l->copies - 1; probe > 0; probe--)
        round_state(l, probe, range);
    return lstm_step_from(l, l->work);
}

/* Steps past the longest sequence do not count for the range. */
static oxp_status quantized_input(const oxp_tensor **out, op_call *call)
{
    const oxp_tensor *x = op_input(call, X), *lengths = op_input(call, LENGTHS);
    OXP_TRY(CHECK_SHAPE(x, "X", -1, -1, -1));
    int64_t steps = lengths ? 0 : x->dims[0];
    for (size_t i = 0; lengths && i < lengths->count; i++)
        steps = MAX(steps, MIN(lengths->i[i], x->dims[0]));
    dynamic_range range = dynamic_range_of(x->f, (size_t)steps * shape_span(x, 1, 3));
    oxp_tensor *rounded;
    OXP_TRY(op_temporary(&rounded, call, x->type, x->rank, x->dims));
    for (size_t i = 0; i < x->count; i++)
        rounded->f[i] = quantized_code(x->f[i], range) * range.scale;
    *out = rounded;
    return OXP_OK;
}

/* From [directions, inputs, gates], with parameters for each direction or each of its columns, to
 * the weight of an LSTM. The zero points follow the scales in `slot`. */
static oxp_status dequantized_weight(const oxp_tensor **out, op_call *call, const oxp_tensor *codes,
                                     size_t slot)
{
    const oxp_tensor *scales = op_input(call, slot), *zeros = op_input(call, slot + 1);
    OXP_TRY(CHECK_SHAPE(codes, "a weight", -1, -1, -1));
    int64_t dims[] = {codes->dims[0], codes->dims[2], codes->dims[1]};
    OXP_TRY(check_shape(scales, "a weight's scale", scales->rank == 2 ? 2 : 1, dims));
    OXP_TRY(check_shape(zeros, "a weight's zero point", scales->rank, dims));
    oxp_tensor *w;
    OXP_TRY(op_temporary(&w, call, DT_FLOAT64, 3, dims));
    size_t gates = (size_t)dims[1], inputs = (size_t)dims[2];
    for (size_t i = 0; i < w->count; i++) {
        size_t row = i / inputs, direction = row / gates, at = scales->rank == 2 ? row : direction;
        int64_t code = codes->i[(direction * inputs + i % inputs) * gates + row % gates];
        w->f[i] = ((double)code - (double)zeros->i[at]) * scales->f[at];
    }
    *out = w;
    return OXP_OK;
}

static oxp_status dynamic_quantize_lstm(op_call *call)
{
    const char *attributes =
        "activation_alpha activation_beta activations clip direction hidden_size input_forget";
    OXP_TRY(check_signature(call, (signature){"FIIfifffFIFI", 3, attributes}));
    layer l = {call, &(cell_kind){4, 3, {"Sigmoid", "Tanh", "Tanh"}, quantized_lstm_step}};
    OXP_TRY(quantized_input(&l.x, call));
    OXP_TRY(dequantized_weight(&l.w, call, op_input(call, W), PEEPHOLES + 1));
    OXP_TRY(dequantized_weight(&l.r, call, op_input(call, R), PEEPHOLES + 3));
    return run_layer(&l);
}

const op_def recurrent_ops[] = {
    {"RNN", rnn, ROUNDING_SCALED, .unwidened = OP_INPUT(X) | OP_INPUT(W)},
    {"GRU", gru, ROUNDING_SCALED, .unwidened = OP_INPUT(X) | OP_INPUT(W)},
    {"LSTM", lstm, ROUNDING_SCALED, .unwidened = OP_INPUT(X) | OP_INPUT(W)},
    {"DynamicQuantizeLSTM", dynamic_quantize_lstm, ROUNDING_SCALED, .domain = DOMAIN_MICROSOFT},
    {0},
};
