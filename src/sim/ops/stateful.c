/* The layers of linear-attention models, which carry a state from one call to the next. */
#include "sim/support/heads.h"
#include "sim/support/linear.h"
#include "sim/support/netop.h"

#include <math.h>
#include <string.h>

/* LinearAttention */

typedef struct recurrence {
    heads q, k, v;
    const oxp_tensor *decay, *beta;
    double factor;
    int64_t readers;     /* heads of the output for each head of the state */
    double *y, *y_scale; /* [batch, heads, length, size] */
    sums state, states;  /* `states` has no values when it is not wanted */
} recurrence;

/* One head of one entry of the batch, at one token. */
typedef struct step {
    size_t batch, head, token;
    double *state, *scale;
} step;

/* Of the `of` heads that are walked, several may share one of `h`. */
static const double *vector_at(const heads *h, const step *s, size_t head, size_t of)
{
    size_t own = head / (of / h->count);
    return h->values + ((s->batch * h->count + own) * h->length + s->token) * h->size;
}

static void decay_state(const recurrence *r, const step *s)
{
    size_t width = r->decay->dims[2], each = width / r->v.count, columns = r->v.size;
    const double *logs = r->decay->f + (s->batch * r->v.length + s->token) * width + s->head * each;
    for (size_t i = 0; i < (size_t)r->k.size; i++) {
        double gate = exp(logs[each > 1 ? i : 0]);
        for (size_t at = i * columns; at < (i + 1) * columns; at++) {
            s->state[at] *= gate;
            if (s->scale)
                s->scale[at] *= gate;
        }
    }
}

/* The delta rule shrinks old errors, though its absolute terms grow without end. So each step is
 * charged its own terms, and steps, being independent, add as squares. */
static void update_state(const recurrence *r, const step *s)
{
    const double *k = vector_at(&r->k, s, s->head, r->v.count);
    const double *v = vector_at(&r->v, s, s->head, r->v.count);
    size_t rows = r->k.size, columns = r->v.size, rates = r->beta ? r->beta->dims[2] : 0;
    size_t token = s->batch * r->v.length + s->token;
    double beta = r->beta ? r->beta->f[token * rates + (rates > 1 ? s->head : 0)] : 1;
    for (size_t j = 0; j < columns; j++) {
        double update = v[j], terms = fabs(update);
        for (size_t i = 0; r->beta && i < rows; i++) {
            double term = s->state[i * columns + j] * k[i];
            update -= term;
            terms += fabs(term);
        }
        for (size_t i = 0, at = j; i < rows; i++, at += columns) {
            if (s->scale)
                s->scale[at] = hypot(s->scale[at], fabs(s->state[at]) + fabs(k[i] * beta) * terms);
            s->state[at] += k[i] * beta * update;
        }
    }
}

static void read_state(const recurrence *r, const step *s, size_t reader)
{
    size_t count = r->v.count * r->readers, head = s->head * r->readers + reader;
    size_t columns = r->v.size, to = ((s->batch * count + head) * r->v.length + s->token) * columns;
    const double *q = vector_at(&r->q, s, head, count);
    for (size_t i = 0; i < (size_t)r->k.size; i++) {
        for (size_t j = 0; j < columns; j++) {
            r->y[to + j] += r->factor * q[i] * s->state[i * columns + j];
            if (s->scale)
                r->y_scale[to + j] += fabs(r->factor * q[i]) * s->scale[i * columns + j];
        }
    }
}

static void recur(void *context, size_t begin, size_t end, size_t worker)
{
    (void)worker;
    const recurrence *r = context;
    size_t size = r->k.size * r->v.size, count = r->v.count;
    for (size_t index = begin; index < end; index++) {
        step s = {index / count, index % count, 0, r->state.values->f + index * size,
                  r->state.scale ? r->state.scale + index * size : NULL};
        for (; s.token < (size_t)r->v.length; s.token++) {
            if (r->decay)
                decay_state(r, &s);
            update_state(r, &s);
            for (int64_t reader = 0; reader < r->readers; reader++)
                read_state(r, &s, reader);
            size_t at = ((s.batch * r->v.length + s.token) * count + s.head) * size;
            if (r->states.values)
                memcpy(r->states.values->f + at, s.state, size * sizeof(double));
            if (r->states.scale && s.scale)
                memcpy(r->states.scale + at, s.scale, size * sizeof(double));
        }
    }
}

static oxp_status read_recurrence_heads(recurrence *r, op_call *call)
{
    int64_t q_count, k_count, v_count = node_int(call->node, "v_num_heads", 0);
    OXP_TRY(positive_attribute(&q_count, call, "q_num_heads", 0));
    OXP_TRY(positive_attribute(&k_count, call, "kv_num_heads", 0));
    if (q_count % k_count || v_count < 0 || (v_count && (q_count != k_count || v_count % k_count)))
        return op_invalid("q_num_heads, kv_num_heads and v_num_heads do not fit each other");
    r->readers = q_count / k_count;
    OXP_TRY(heads_split(&r->q, call, op_input(call, 0), q_count, "query"));
    OXP_TRY(CHECK_SHAPE(op_input(call, 1), "key", r->q.batch, r->q.length, k_count * r->q.size));
    OXP_TRY(CHECK_SHAPE(op_input(call, 2), "value", r->q.batch, r->q.length, -1));
    OXP_TRY(heads_split(&r->k, call, op_input(call, 1), k_count, "key"));
    OXP_TRY(heads_split(&r->v, call, op_input(call, 2), v_count ? v_count : k_count, "value"));
    if (r->k.size == 0 || r->v.size == 0)
        return op_invalid("the heads of key and value may not be empty");
    return OXP_OK;
}

static oxp_status read_gates(recurrence *r, const op_call *call)
{
    static const char *const rules[] = {"gated_delta", "gated", "delta", "linear", NULL};
    int rule;
    OXP_TRY(attribute_choice(&rule, call, "update_rule", rules));
    r->decay = op_input(call, 4);
    r->beta = op_input(call, 5);
    if (rule != 2 * !r->decay + !r->beta)
        return op_invalid("update_rule is %s, but the inputs are those of %s", rules[rule],
                          rules[2 * !r->decay + !r->beta]);
    OXP_TRY(CHECK_SHAPE(r->decay, "decay", r->q.batch, r->q.length, -1));
    OXP_TRY(CHECK_SHAPE(r->beta, "beta", r->q.batch, r->q.length, -1));
    int64_t count = r->v.count, width = r->decay ? r->decay->dims[2] : count, elements;
    if (width != count && (!checked_mul(&elements, count, r->k.size) || width != elements))
        return op_invalid("decay needs a value for each head, or for each element of a key");
    if (r->beta && r->beta->dims[2] != 1 && r->beta->dims[2] != count)
        return op_invalid("beta needs one value, or one for each head");
    return OXP_OK;
}

static oxp_status linear_attention(op_call *call)
{
    OXP_TRY(check_signature(call, (signature){"FFFfff", 3}));
    const oxp_tensor *past = op_input(call, 3);
    dtype type = op_input(call, 0)->type;
    recurrence r = {.state = {1, past ? past->type : type}};
    OXP_TRY(read_recurrence_heads(&r, call));
    OXP_TRY(read_gates(&r, call));
    r.factor = node_float(call->node, "scale", 0);
    r.factor = r.factor != 0 ? r.factor : 1 / sqrt((double)r.k.size);

    int64_t dims[] = {r.v.batch, r.v.count, r.k.size, r.v.size};
    OXP_TRY(check_shape(past, "past_state", 4, dims));
    OXP_TRY(sums_make(&r.state, call, 4, dims));
    for (size_t i = 0; i < r.state.values->count; i++) {
        r.state.values->f[i] = past ? past->f[i] : 0;
        if (r.state.scale)
            r.state.scale[i] = 0;
    }
    r.states = (sums){2, r.state.type};
    if (op_wants(call, 2))
        OXP_TRY(sums_make(&r.states, call, 5,
                          (int64_t[]){dims[0], r.v.length, dims[1], dims[2], dims[3]}));

    heads y = {r.v.batch, r.v.count * r.readers, r.v.length, r.v.size};
    size_t count;
    OXP_TRY(shape_count(&count, 4, (int64_t[]){y.batch, y.count, y.length, y.size}));
    OXP_TRY(zeroed_doubles(&r.y, call, count));
    if (r.state.scale)
        OXP_TRY(zeroed_doubles(&r.y_scale, call, count));
    pool_for(call->pool, r.v.batch * r.v.count, 1, recur, &r);
    y.values = r.y;
    y.scale = r.y_scale;
    return heads_output(call, 0, type, 3, &y);
}

/* CausalConvWithState */

typedef struct causal_conv {
    const oxp_tensor *x, *w, *bias, *past;
    size_t length, history, dilation;
    bool silu;
    sums y, state;
} causal_conv;

/* Position `t` of the history followed by the input. */
static double sample_at(const causal_conv *c, size_t lane, size_t t)
{
    if (t >= c->history)
        return c->x->f[lane * c->length + t - c->history];
    return c->past ? c->past->f[lane * c->history + t] : 0;
}

static void convolve_lanes(void *context, size_t begin, size_t end, size_t worker)
{
    (void)worker;
    const causal_conv *c = context;
    size_t taps = c->w->dims[2];
    double stored = narrow_rounding_weight(c->x->type);
    for (size_t i = begin; i < end; i++) {
        size_t lane = i / c->length, channel = lane % c->x->dims[1];
        double sum = c->bias ? c->bias->f[channel] : 0, terms = fabs(sum);
        for (size_t j = 0; j < taps; j++) {
            double term =
                c->w->f[channel * taps + j] * sample_at(c, lane, i % c->length + j * c->dilation);
            sum += term;
            terms += fabs(term);
        }
        c->y.values->f[i] = c->silu ? sum / (1 + exp(-sum)) : sum;
        if (c->y.scale)
            c->y.scale[i] = terms + (c->silu ? stored * fabs(sum) : 0);
    }
}

static oxp_status causal_conv_with_state(op_call *call)
{
    static const char *const activations[] = {"none", "silu", "swish", NULL};
    OXP_TRY(check_signature(call, (signature){"FFff", 2}));
    causal_conv c = {op_input(call, 0), op_input(call, 1), op_input(call, 2), op_input(call, 3)};
    OXP_TRY(CHECK_SHAPE(c.x, "the input", -1, -1, -1));
    OXP_TRY(CHECK_SHAPE(c.w, "the weight", c.x->dims[1], 1, -1));
    OXP_TRY(CHECK_SHAPE(c.bias, "the bias", c.x->dims[1]));
    int activation;
    OXP_TRY(attribute_choice(&activation, call, "activation", activations));
    int64_t dilation = node_int(call->node, "dilation", 1), history;
    if (c.w->dims[2] < 1 || dilation < 1 || !checked_mul(&history, c.w->dims[2] - 1, dilation))
        return op_invalid("a kernel of %lld cannot have the dilation %lld", (long long)c.w->dims[2],
                          (long long)dilation);
    int64_t state_dims[] = {c.x->dims[0], c.x->dims[1], history};
    OXP_TRY(check_shape(c.past, "past_state", 3, state_dims));

    c.length = c.x->dims[2];
    c.history = history;
    c.dilation = dilation;
    c.silu = activation != 0;
    c.y = (sums){0, c.x->type};
    c.state = (sums){1, c.x->type};
    OXP_TRY(sums_make(&c.y, call, 3, c.x->dims));
    OXP_TRY(sums_make(&c.state, call, 3, state_dims));
    pool_for(call->pool, c.x->count, 2048, convolve_lanes, &c);
    for (size_t i = 0; c.history > 0 && i < c.state.values->count; i++) {
        c.state.values->f[i] = sample_at(&c, i / c.history, c.length + i % c.history);
        if (c.state.scale)
            c.state.scale[i] = 0;
    }
    return OXP_OK;
}

const op_def stateful_ops[] = {
    {"LinearAttention", linear_attention, ROUNDING_SCALED},
    {"CausalConvWithState", causal_conv_with_state, ROUNDING_SCALED},
    {0},
};
