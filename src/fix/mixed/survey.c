#include "fix/mixed/survey.h"

#include "base/vectorised.h"
#include "model/traits.h"
#include <math.h>

enum {
    PIECE = 1024,
    LARGEST_MASK = 1 << 22, /* elements; a causal mask of 2048 positions */
};

/* No trained weight is this large, and it is the smallest of the usual stand-ins for infinity. */
#define AS_GOOD_AS_INFINITE 1e9

const oxp_tensor *value_literal(const oxp_value *value)
{
    if (!node_among(value->producer, "ConstantOfShape"))
        return value_constant(value);
    const oxp_attr *fill = node_typed_attr(value->producer, "value", ATTR_TENSOR);
    return fill ? fill->tensors[0] : NULL;
}

static bool only_read_by(const oxp_value *value, const char *operators)
{
    for (size_t i = 0; i < value->uses.count; i++) {
        const value_use *use = &value->uses.items[i];
        const oxp_value *passed = node_output(use->node, 0);
        bool passes_on = use->slot == 0 && passed && node_among(use->node, "Cast CastLike");
        if (passes_on ? !only_read_by(passed, operators) : !node_among(use->node, operators))
            return false;
    }
    return !value->is_output;
}

bool value_is_epsilon(const oxp_value *value)
{
    const oxp_tensor *t = value_constant(value);
    return t && t->count == 1 && only_read_by(value, "Add Max Clip");
}

double dtype_tiniest(dtype type)
{
    return 2 * dtype_roundoff(type) * dtype_smallest_normal(type);
}

static bool is_mask(double x, dtype narrow)
{
    return isfinite(x) && fabs(x) > dtype_largest(narrow) && (x < 0 || x >= AS_GOOD_AS_INFINITE);
}

static unsigned clamps_of(const oxp_value *value, dtype narrow)
{
    const oxp_tensor *t = value_literal(value);
    if (!t || t->type != DT_FLOAT32 || !t->count || t->count > LARGEST_MASK || value->is_output)
        return CLAMP_NOTHING;
    double piece[PIECE], first = tensor_double_at(t, 0);
    if (first != 0 && dtype_round(narrow, first) == 0 && value_is_epsilon(value))
        return CLAMP_EPSILONS;
    /* A mask holds nothing but zeros, ones and its stand-in, so a weight is left at once. */
    unsigned found = CLAMP_NOTHING;
    for (size_t at = 0; at < t->count; at += PIECE) {
        size_t count = MIN(PIECE, t->count - at);
        tensor_read_doubles(piece, t, at, count);
        for (size_t i = 0; i < count; i++) {
            if (is_mask(piece[i], narrow))
                found = CLAMP_MASKS;
            else if (piece[i] != 0 && piece[i] != 1)
                return CLAMP_NOTHING;
        }
    }
    return found;
}

typedef struct clamp_search {
    dtype narrow;
    unsigned found;
} clamp_search;

static oxp_status find_clamps(void *context, oxp_node *node)
{
    clamp_search *search = context;
    for (size_t i = 0; i < node->inputs.count; i++)
        if (node->inputs.items[i])
            search->found |= clamps_of(node->inputs.items[i], search->narrow);
    return OXP_OK;
}

unsigned survey_possible_clamps(const oxp_model *model, dtype narrow)
{
    clamp_search search = {narrow};
    oxp_error_free(graph_walk(model->graph, find_clamps, &search));
    return search.found;
}

oxp_status survey_clamp(oxp_tensor **out, const survey *s, const oxp_value *value,
                        const oxp_tensor *tensor)
{
    if (!s->values[value->id].clamped) {
        *out = tensor_ref(tensor);
        return OXP_OK;
    }
    bool is_bound = only_read_by(value, "Clip Min Greater GreaterOrEqual Less LessOrEqual");
    double mask = s->narrow == DT_FLOAT16 && !is_bound ? HALF_MASK : dtype_largest(s->narrow);
    OXP_TRY(tensor_new(out, NULL, tensor->type, FORM_WIDE, tensor->rank, tensor->dims));
    double *x = (*out)->f;
    tensor_read_doubles(x, tensor, 0, tensor->count);
    for (size_t i = 0; i < tensor->count; i++) {
        if (is_mask(x[i], s->narrow))
            x[i] = copysign(mask, x[i]);
        else if (x[i] != 0 && dtype_round(s->narrow, x[i]) == 0)
            x[i] = copysign(dtype_tiniest(s->narrow), x[i]);
    }
    return OXP_OK;
}

static oxp_status clamp_inputs(void *context, oxp_node *node)
{
    survey *s = context;
    for (size_t i = 0; i < node->inputs.count; i++) {
        const oxp_value *value = node->inputs.items[i];
        if (!value || s->values[value->id].clamped || !(clamps_of(value, s->narrow) & s->clamps))
            continue;
        s->values[value->id].clamped = true;
        if (!value->initializer)
            continue;
        oxp_tensor *clamped;
        OXP_TRY(survey_clamp(&clamped, s, value, value->initializer));
        oxp_status status = frame_put(&s->weights, value, clamped);
        tensor_unref(clamped);
        OXP_TRY(status);
    }
    return OXP_OK;
}

oxp_status survey_begin(survey *s)
{
    OXP_TRY(ARENA_NEW(&s->values, &s->memory, s->model->value_count));
    OXP_TRY(ARENA_NEW(&s->ran, &s->memory, s->model->node_count));
    return s->clamps ? graph_walk(s->model->graph, clamp_inputs, s) : OXP_OK;
}

void survey_free(survey *s)
{
    frame_clear(&s->weights);
    arena_free(&s->memory);
}

dtype survey_type(const survey *s, const oxp_value *value)
{
    bool known = value && value->id < s->model->value_count && !s->values[value->id].is_container;
    return known ? s->values[value->id].type : DT_UNKNOWN;
}

enum {
    LANES = 8
};

typedef struct range_sums {
    double largest[LANES], squares[LANES], lost[LANES], flushed[LANES];
} range_sums;

/* Both hold a whole piece. What overflows has no rounding error to speak of. */
VECTORISED static void add_piece(range_sums *restrict sums, const double *x, const double *rounded,
                                 size_t count)
{
    for (size_t at = 0; at < count; at += LANES) {
        for (size_t k = 0; k < LANES; k++) {
            double size = fabs(x[at + k]), near = fabs(rounded[at + k]);
            size = size < INFINITY ? size : 0;
            double error = near < INFINITY ? near - size : 0;
            sums->largest[k] = size > sums->largest[k] ? size : sums->largest[k];
            sums->squares[k] += size * size;
            sums->lost[k] += error * error;
            sums->flushed[k] += near == 0 ? size : 0;
        }
    }
}

static void note_tensor(const survey *s, const oxp_value *value, const oxp_tensor *t)
{
    value_survey *seen = &s->values[value->id];
    seen->type = t->type;
    seen->is_container = t->kind != KIND_TENSOR;
    if (!s->narrow || t->type != DT_FLOAT32 || seen->is_container)
        return;
    range_sums sums = {0};
    double x[PIECE], rounded[PIECE], squares = 0, lost = 0;
    for (size_t at = 0; at < t->count; at += PIECE) {
        size_t count = MIN(PIECE, t->count - at);
        tensor_read_doubles(x, t, at, count);
        for (; count % LANES; count++)
            x[count] = 0;
        for (size_t i = 0; i < count; i++)
            rounded[i] = x[i];
        dtype_round_all(s->narrow, rounded, count);
        add_piece(&sums, x, rounded, count);
    }
    for (size_t k = 0; k < LANES; k++) {
        seen->largest = fmax(seen->largest, sums.largest[k]);
        seen->flushes |= sums.flushed[k] > 0;
        squares += sums.squares[k];
        lost += sums.lost[k];
    }
    if (squares > 0 && !s->unusual)
        seen->loss = fmax(seen->loss, sqrt(lost / squares));
}

typedef struct watch {
    survey *survey;
    const sim_hooks *inner;
} watch;

static oxp_status before_node(void *context, bool *done, oxp_tensor **outputs, const oxp_node *node,
                              const frame *scope)
{
    const watch *w = context;
    survey *s = w->survey;
    s->ran[node->id] = true;
    for (size_t i = 0; i < node->inputs.count; i++) {
        const oxp_value *value = node->inputs.items[i];
        const oxp_tensor *t = value && !value->producer ? frame_get(scope, value) : NULL;
        if (t && !(t == value->initializer && s->values[value->id].type))
            note_tensor(s, value, t);
    }
    return w->inner ? w->inner->stand_in(w->inner->context, done, outputs, node, scope) : OXP_OK;
}

static oxp_status after_node(void *context, const oxp_node *node, node_result *result)
{
    const watch *w = context;
    for (size_t i = 0; i < result->count; i++) {
        const oxp_value *value = node_output(node, i);
        if (!value || !result->outputs[i])
            continue;
        oxp_tensor *clamped;
        OXP_TRY(survey_clamp(&clamped, w->survey, value, result->outputs[i]));
        tensor_unref(result->outputs[i]);
        result->outputs[i] = clamped;
        note_tensor(w->survey, value, clamped);
    }
    return w->inner && w->inner->after_node ? w->inner->after_node(w->inner->context, node, result)
                                            : OXP_OK;
}

oxp_status survey_run(frame *outputs, survey *s, simulator *sim, const frame *inputs,
                      const sim_hooks *stand_in)
{
    watch w = {s, stand_in};
    sim_hooks hooks = {.stand_in = before_node, .after_node = after_node, .context = &w};
    const oxp_graph *graph = s->model->graph;
    window whole = window_of_graph(graph);
    s->weights.outer = inputs;
    oxp_status status = sim_run_window(sim, &whole, &s->weights, graph->outputs.items,
                                       graph->outputs.count, frame_sink(outputs), &hooks);
    s->weights.outer = NULL;
    return status;
}
