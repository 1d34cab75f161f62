#include "sim/support/experts.h"

#include "sim/support/fusion.h"
#include "sim/support/netop.h"
#include "sim/support/panels.h"
#include "sim/support/rows.h"

#include <math.h>
#include <string.h>

/* A kernel's own rounding to int8 is accepted up to so many standard deviations, as MatMulNBits's
 * is. One result in 500 million lies beyond. */
#define INT8_DEVIATIONS 6

static const char *const layer_names[EXPERT_LAYERS] = {"fc1", "fc2", "fc3"};

oxp_status mixture_start(mixture *out, const op_call *call)
{
    const oxp_tensor *x = op_input(call, 0), *logits = op_input(call, 1);
    if (x->rank < 2 || x->rank > 3 || x->dims[x->rank - 1] == 0)
        return op_invalid("the input is %s, but must be tokens of some width", SHAPE_OF(x));
    *out = (mixture){shape_span(x, 0, x->rank - 1), (size_t)x->dims[x->rank - 1]};
    OXP_TRY(CHECK_SHAPE(logits, "router_probs", (int64_t)out->tokens, -1));
    out->experts = (size_t)logits->dims[1];
    return out->experts ? OXP_OK : op_invalid("router_probs lists no expert");
}

oxp_status mixture_size_layers(mixture *m, const size_t counts[EXPERT_LAYERS])
{
    size_t widths[EXPERT_LAYERS];
    for (size_t i = 0; i < EXPERT_LAYERS; i++) {
        size_t width = widths[i] = counts[i] / m->experts / m->hidden;
        if (width * m->experts * m->hidden != counts[i] || (!width && m->layers[i].weight))
            return op_invalid("%s has %zu weights, which do not fit %zu experts of the width %zu",
                              layer_names[i], counts[i], m->experts, m->hidden);
        m->layers[i].outputs = i == LAYER_DOWN ? m->hidden : width;
        m->layers[i].inputs = i == LAYER_DOWN ? width : m->hidden;
        OXP_TRY(check_count(m->layers[i].bias, "a bias", m->experts * m->layers[i].outputs));
    }
    if (widths[LAYER_VALUE] && widths[LAYER_VALUE] != widths[LAYER_DOWN])
        return op_invalid("fc3 gives %zu values, but fc2 takes %zu", widths[LAYER_VALUE],
                          widths[LAYER_DOWN]);
    return OXP_OK;
}

/* The activation. */

typedef struct gating {
    unary f;
    bool gated;
    size_t stride, offset; /* in a row that holds both: from gate to gate, and on to its value */
    double limit, beta;
    bool limit_after;
} gating;

static oxp_status read_gating(gating *out, const op_call *call, const mixture *m)
{
    static const char *const names[] = {"relu", "gelu", "silu", "identity", "swiglu", "geglu"};
    static const char *const functions[] = {"Relu", "GeluTanh", "Swish", "", "Swish", "GeluTanh"};
    const oxp_node *node = call->node;
    str name = node_string(node, "activation_type", "relu");
    size_t kind = 0, inner = m->layers[LAYER_DOWN].inputs;
    while (kind < COUNT_OF(names) && !str_is(name, names[kind]))
        kind++;
    if (kind == COUNT_OF(names))
        return op_unsupported("the activation %.*s is not implemented", STR_ARG(name));
    bool swiglu = str_is(name, "swiglu"), apart = m->layers[LAYER_VALUE].weight != NULL;
    bool fused = !apart && (swiglu || str_is(name, "geglu"));
    /* Files from before swiglu_fusion was an attribute interleave the two. */
    bool interleaved = fused && node_int(node, "swiglu_fusion", 0) != 2;
    *out = (gating){.gated = apart || fused, .limit = INFINITY, .stride = interleaved ? 2 : 1};
    out->offset = interleaved ? 1 : fused ? inner : 0;
    OXP_TRY(named_activation(&out->f, str_of(functions[kind])));
    if (swiglu) {
        out->f.alpha = node_float(node, "activation_alpha", 1);
        out->beta = node_float(node, "activation_beta", 0);
        out->limit = node_float(node, "swiglu_limit", INFINITY);
        out->limit_after = node_int(node, "swiglu_limit_after_activation", 0) != 0;
    }
    if (m->layers[LAYER_UP].outputs != (fused ? 2 : 1) * inner)
        return op_invalid("fc1 gives %zu values, which does not fit fc2's %zu under %.*s",
                          m->layers[LAYER_UP].outputs, inner, STR_ARG(name));
    return OXP_OK;
}

/* The routing. */

typedef struct route {
    size_t token;
    inexact share;
} route;

typedef VEC(route) route_list;

/* Puts the k + 1 largest first, so that a tie for the last place shows. */
static void rank_experts(size_t *order, const double *logits, size_t count, size_t k)
{
    for (size_t e = 0; e < count; e++)
        order[e] = e;
    for (size_t place = 0; place < MIN(k + 1, count); place++) {
        for (size_t other = place + 1; other < count; other++) {
            size_t held = order[place];
            if (logits[order[other]] > logits[held]) {
                order[place] = order[other];
                order[other] = held;
            }
        }
    }
}

/* Runtimes rank the softmax's float32 results, in which close logits merge. */
static bool last_place_is_tied(const double *logits, const size_t *order, size_t count, size_t k)
{
    if (k == count)
        return false;
    double last = logits[order[k - 1]], gap = last - logits[order[k]];
    return !(gap > TIE_WIDTH * (1 + logits[order[0]] - last));
}

/* A list for each expert. */
static oxp_status route_tokens(route_list **out, op_call *call, const mixture *m)
{
    int64_t k = node_int(call->node, "k", 1);
    if (k < 1 || (size_t)k > m->experts)
        return op_invalid("k is %lld, but there are %zu experts", (long long)k, m->experts);
    bool normalised = node_int(call->node, "normalize_routing_weights", 0) != 0;
    size_t *order;
    double *shares, *scales;
    OXP_TRY(ARENA_NEW(out, call->scratch, m->experts));
    OXP_TRY(ARENA_NEW(&order, call->scratch, m->experts));
    OXP_TRY(op_doubles(&shares, call, m->experts));
    OXP_TRY(op_doubles(&scales, call, m->experts));
    for (size_t token = 0; token < m->tokens; token++) {
        const double *logits = op_input(call, 1)->f + token * m->experts;
        rank_experts(order, logits, m->experts, (size_t)k);
        if (last_place_is_tied(logits, order, m->experts, (size_t)k))
            allow_any(call, 0, token * m->hidden, m->hidden, "two experts tie for a token");
        softmax_row(shares, scales, logits, m->experts);
        for (size_t e = 0; m->shares && e < m->experts; e++) {
            shares[e] = m->shares->f[token * m->experts + e];
            scales[e] = fabs(shares[e]);
        }
        inexact total = {0};
        for (int64_t place = 0; place < k; place++)
            total = inexact_add(total, (inexact){shares[order[place]], scales[order[place]]});
        for (int64_t place = 0; place < k; place++) {
            size_t e = order[place];
            inexact share = {shares[e], scales[e]};
            share = normalised && total.value != 0 ? inexact_divide(share, total) : share;
            OXP_TRY(VEC_PUSH(call->scratch, &(*out)[e], (route){token, share}));
        }
    }
    return OXP_OK;
}

/* One expert at a time. The buffers have rows for the busiest, and each expert fills the first. */

typedef struct expert_run {
    op_call *call;
    const mixture *m;
    gating gate;
    size_t expert, rows;
    sums input, hidden, results[EXPERT_LAYERS];
    double *variances, *room;
} expert_run;

typedef struct layer_in_use {
    const expert_layer *layer;
    size_t first_row;
} layer_in_use;

static void read_expert_row(double *row, const void *context, size_t index)
{
    const layer_in_use *use = context;
    use->layer->read_row(row, use->layer, use->first_row + index);
}

static void find_variances(const expert_run *r, const expert_layer *layer, const sums *from)
{
    size_t width = layer->inputs, run = layer->int8_block ? layer->int8_block : width;
    const double *a = from->values->f;
    for (size_t first = 0, end; first < r->rows * width; first = end) {
        end = first + MIN(run, width - first % width);
        double step = 0;
        for (size_t i = first; layer->int8_block && i < end; i++)
            step = fmax(step, fabs(a[i]) / 127);
        double coarse = INT8_DEVIATIONS * step / sqrt(12) / BOUND_WIDTH;
        for (size_t i = first; i < end; i++)
            r->variances[i] = from->scale[i] * from->scale[i] + coarse * coarse;
    }
}

static oxp_status project(const expert_run *r, size_t which, const sums *from)
{
    const expert_layer *layer = &r->m->layers[which];
    layer_in_use use = {layer, r->expert * layer->outputs};
    bool inexact_input = from->scale && (layer->int8_block || from != &r->input);
    if (inexact_input)
        find_variances(r, layer, from);
    panel_product p = {
        .m = r->rows,
        .a = from->values->f,
        .a_variances = inexact_input ? r->variances : NULL,
        .weight = {layer->outputs, layer->inputs, read_expert_row, &use},
        .bias = layer->bias ? layer->bias->f + use.first_row : NULL,
        .y = r->results[which].values->f,
        .scale = r->results[which].scale,
        .room = r->room,
    };
    return multiply_in_panels(r->call, &p);
}

/* Multiplies each activated gate by its value. */
static void apply_gates(const expert_run *r)
{
    const gating *g = &r->gate;
    size_t inner = r->m->layers[LAYER_DOWN].inputs;
    size_t source = r->m->layers[LAYER_VALUE].weight ? LAYER_VALUE : LAYER_UP;
    const sums *values = &r->results[source];
    double stored = narrow_rounding_weight(r->hidden.type), *hidden = r->hidden.values->f;
    for (size_t i = 0; i < r->rows * inner; i++) {
        size_t at = i / inner * r->m->layers[source].outputs + i % inner * g->stride + g->offset;
        double raw = values->values->f[at];
        double value = (fabs(raw) > g->limit ? copysign(g->limit, raw) : raw) + g->beta;
        double gate = g->limit_after && hidden[i] > g->limit ? g->limit : hidden[i];
        hidden[i] = gate * value;
        if (r->hidden.scale)
            r->hidden.scale[i] = r->hidden.scale[i] * fabs(value) +
                                 fabs(gate) * (values->scale[at] + stored * fabs(raw));
    }
}

static void activate_hidden(const expert_run *r)
{
    const gating *g = &r->gate;
    const sums *up = &r->results[LAYER_UP];
    size_t inner = r->m->layers[LAYER_DOWN].inputs, count = r->rows * inner;
    double *hidden = r->hidden.values->f, *scale = r->hidden.scale;
    for (size_t i = 0; i < count; i++) {
        size_t at = i / inner * r->m->layers[LAYER_UP].outputs + i % inner * g->stride;
        hidden[i] = !g->limit_after && up->values->f[at] > g->limit ? g->limit : up->values->f[at];
        if (scale)
            scale[i] = up->scale[at];
    }
    sums_activate_first(&r->hidden, r->call, &g->f, count);
    if (g->gated)
        apply_gates(r);
    for (size_t i = 0; scale && i < count; i++)
        scale[i] += narrow_rounding_weight(r->hidden.type) * fabs(hidden[i]);
}

static oxp_status run_expert(expert_run *r, const route_list *routes, const sums *y)
{
    size_t width = r->m->hidden;
    r->rows = routes->count;
    for (size_t row = 0; row < r->rows; row++)
        memcpy(r->input.values->f + row * width,
               op_input(r->call, 0)->f + routes->items[row].token * width, width * sizeof(double));
    OXP_TRY(project(r, LAYER_UP, &r->input));
    if (r->m->layers[LAYER_VALUE].weight)
        OXP_TRY(project(r, LAYER_VALUE, &r->input));
    activate_hidden(r);
    OXP_TRY(project(r, LAYER_DOWN, &r->hidden));

    const sums *down = &r->results[LAYER_DOWN];
    double stored = narrow_rounding_weight(y->type);
    for (size_t i = 0; i < r->rows * width; i++) {
        route to = routes->items[i / width];
        size_t at = to.token * width + i % width;
        double value = down->values->f[i];
        y->values->f[at] += to.share.value * value;
        if (y->scale)
            y->scale[at] += fabs(to.share.value) * (down->scale[i] + stored * fabs(value)) +
                            to.share.scale * fabs(value);
    }
    return OXP_OK;
}

static oxp_status make_zeros(sums *out, op_call *call, size_t slot, int rank, const int64_t *dims)
{
    *out = (sums){slot, op_input(call, 0)->type};
    OXP_TRY(sums_make(out, call, rank, dims));
    for (size_t i = 0; i < out->values->count; i++) {
        out->values->f[i] = 0;
        if (out->scale)
            out->scale[i] = 0;
    }
    return OXP_OK;
}

static oxp_status make_rows(sums *out, op_call *call, size_t rows, size_t width)
{
    return make_zeros(out, call, SUMS_TEMPORARY, 2, (int64_t[]){(int64_t)rows, (int64_t)width});
}

static oxp_status make_buffers(expert_run *r, const route_list *routes)
{
    const mixture *m = r->m;
    size_t rows = 0, room = 0;
    for (size_t e = 0; e < m->experts; e++)
        rows = MAX(rows, routes[e].count);
    OXP_TRY(make_rows(&r->input, r->call, rows, m->hidden));
    OXP_TRY(make_rows(&r->hidden, r->call, rows, m->layers[LAYER_DOWN].inputs));
    for (size_t i = 0; i < EXPERT_LAYERS && m->layers[i].weight; i++) {
        OXP_TRY(make_rows(&r->results[i], r->call, rows, m->layers[i].outputs));
        room =
            MAX(room, panel_room(rows, &(packed_rows){m->layers[i].outputs, m->layers[i].inputs}));
    }
    OXP_TRY(
        op_doubles(&r->variances, r->call, MAX(r->input.values->count, r->hidden.values->count)));
    return op_doubles(&r->room, r->call, room);
}

oxp_status mixture_run(op_call *call, const mixture *m)
{
    if (node_int(call->node, "use_sparse_mixer", 0))
        return op_unsupported("use_sparse_mixer is not implemented");
    const oxp_tensor *x = op_input(call, 0);
    expert_run r = {call, m};
    route_list *routes;
    sums y;
    OXP_TRY(read_gating(&r.gate, call, m));
    OXP_TRY(make_zeros(&y, call, 0, x->rank, x->dims));
    OXP_TRY(route_tokens(&routes, call, m));
    OXP_TRY(make_buffers(&r, routes));
    for (r.expert = 0; r.expert < m->experts; r.expert++) {
        OXP_TRY(op_tick(call));
        OXP_TRY(run_expert(&r, &routes[r.expert], &y));
    }
    return OXP_OK;
}
