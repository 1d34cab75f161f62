#include "fix/mixed/sensitivity.h"

#include "model/traits.h"
#include <math.h>

enum {
    PIECE = 1024,
    LARGEST_LOOK = 1 << 16, /* elements of a tensor that are enough for its error */
};

/* Rounding to nearest leaves an error that is uniform within the roundoff at the foot of a binade,
 * and within half of it at the top. This is its mean square, in roundoffs. */
#define ROUNDING_VARIANCE 0.18

typedef struct input_effect {
    double caused; /* in the results, by rounding this input */
    double gain;   /* that, over the input's own error */
} input_effect;

typedef struct meter {
    survey *seen;
    simulator *sim;
    input_effect **effects; /* by node id and input */
    double *weight;         /* by value id: what its squared error is worth at the outputs */
    cost_list *out;
    arena *memory;
} meter;

bool node_only_moves(const oxp_node *node)
{
    return node_has_trait(node, TRAIT_MOVES) || node_among(node, "Cast Dropout");
}

bool node_chooses(const oxp_node *node)
{
    if (node_among(node, "ArgMax ArgMin TopK NonMaxSuppression Hardmax"))
        return true;
    if (!node_among(node, "Less LessOrEqual Greater GreaterOrEqual") || !node_output(node, 0))
        return false;
    const oxp_value *verdict = node_output(node, 0);
    for (size_t i = 0; i < verdict->uses.count; i++)
        if (node_among(verdict->uses.items[i].node, "NonZero Compress"))
            return true;
    return verdict->is_output;
}

/* The mean square of each element's error, relative to its own size or a typical one. A norm would
 * see nothing but the masks and the outliers. */
static double squared_error(const oxp_tensor *moved, const oxp_tensor *right)
{
    if (!right || right->kind != KIND_TENSOR || right->type != DT_FLOAT32 || !right->count)
        return 0;
    if (moved->count != right->count)
        return 1;
    double x[PIECE], y[PIECE], sizes = 0, usual = 0, sum = 0, looked = 0;
    size_t stride = MAX(right->count / LARGEST_LOOK, 1) * PIECE;
    for (size_t at = 0; at < right->count; at += stride) {
        size_t count = MIN(PIECE, right->count - at);
        tensor_read_doubles(x, right, at, count);
        for (size_t i = 0; i < count; i++) {
            sizes += fabs(x[i]) < HALF_MASK / 2 ? fabs(x[i]) : 0;
            usual += fabs(x[i]) < HALF_MASK / 2;
        }
    }
    double typical = usual > 0 ? sizes / usual : 0;
    for (size_t at = 0; at < right->count; at += stride) {
        size_t count = MIN(PIECE, right->count - at);
        tensor_read_doubles(x, right, at, count);
        tensor_read_doubles(y, moved, at, count);
        for (size_t i = 0; i < count; i++)
            if (x[i] != y[i] && isfinite(x[i]))
                sum += fmin((x[i] - y[i]) * (x[i] - y[i]) / (x[i] * x[i] + typical * typical), 1);
        looked += (double)count;
    }
    return sum / looked;
}

/* As if the type had no end: what does not fit is kept in float32 anyway. */
static oxp_status rounded_copy(oxp_tensor **out, const meter *m, const oxp_tensor *t)
{
    OXP_TRY(tensor_new(out, sim_cache(m->sim), t->type, FORM_STORED, t->rank, t->dims));
    double x[PIECE], y[PIECE];
    for (size_t at = 0; at < t->count; at += PIECE) {
        size_t count = MIN(PIECE, t->count - at);
        tensor_read_doubles(x, t, at, count);
        for (size_t i = 0; i < count; i++)
            y[i] = x[i];
        dtype_round_all(m->seen->narrow, y, count);
        for (size_t i = 0; i < count; i++)
            y[i] = fabs(y[i]) < INFINITY ? y[i] : x[i];
        dtype_narrow((*out)->data, t->type, y, at, count);
    }
    return OXP_OK;
}

static oxp_status measure_input(input_effect *out, const meter *m, const oxp_node *node,
                                const oxp_value *input, const frame *scope,
                                const node_result *right)
{
    const oxp_tensor *exact = frame_get(scope, input);
    oxp_tensor *rounded;
    OXP_TRY(rounded_copy(&rounded, m, exact));
    double own = squared_error(rounded, exact);
    frame changed = {.outer = scope};
    node_result moved = {0};
    oxp_status status = frame_put(&changed, input, rounded);
    if (!status && own > 0)
        status = sim_run_node(&moved, m->sim, node, &changed, NULL);
    if (error_is(status, OXP_E_INVALID)) { /* a rounded size or bound */
        oxp_error_free(status);
        status = OXP_OK;
        out->caused = 1;
    }
    for (size_t i = 0; !status && i < moved.count; i++)
        out->caused = fmax(out->caused, squared_error(moved.outputs[i], right->outputs[i]));
    out->gain = own > 0 ? out->caused / own : 1;
    node_result_free(&moved);
    frame_clear(&changed);
    tensor_unref(rounded);
    return status;
}

static bool repeats_input(const oxp_node *node, size_t slot)
{
    for (size_t i = 0; i < slot; i++)
        if (node->inputs.items[i] == node->inputs.items[slot])
            return true;
    return false;
}

static bool is_measured(const oxp_node *node)
{
    return !node_only_moves(node) && !node_has_body(node) && !node_chooses(node) &&
           !node_is_random(node) && !node_has_trait(node, TRAIT_READS_SHAPE);
}

static oxp_status measure_node(void *context, bool *done, oxp_tensor **outputs,
                               const oxp_node *node, const frame *scope)
{
    meter *m = context;
    if (m->effects[node->id] || !is_measured(node))
        return OXP_OK;
    OXP_TRY(ARENA_NEW(&m->effects[node->id], m->memory, node->inputs.count));
    node_result right;
    OXP_TRY(sim_run_node(&right, m->sim, node, scope, NULL));
    oxp_status status = OXP_OK;
    for (size_t i = 0; !status && i < node->inputs.count; i++)
        if (survey_type(m->seen, node->inputs.items[i]) == DT_FLOAT32 && !repeats_input(node, i))
            status = measure_input(&m->effects[node->id][i], m, node, node->inputs.items[i], scope,
                                   &right);
    for (size_t i = 0; !status && i < right.count; i++)
        outputs[i] = tensor_ref(right.outputs[i]);
    *done = !status;
    node_result_free(&right);
    return status;
}

static oxp_status add_end(const meter *m, const oxp_value *value, const oxp_node *reader,
                          double weight)
{
    if (!value)
        return OXP_OK;
    double roundoff = dtype_roundoff(m->seen->narrow);
    m->weight[value->id] += weight;
    if (survey_type(m->seen, value) != DT_FLOAT32)
        return OXP_OK;
    return VEC_PUSH(
        m->memory, m->out,
        (rounding_cost){value, reader, 0, weight * ROUNDING_VARIANCE * roundoff * roundoff});
}

static oxp_status trace_back(const meter *m, const oxp_graph *graph, double weight)
{
    for (size_t i = 0; i < graph->outputs.count; i++)
        OXP_TRY(add_end(m, graph->outputs.items[i], NULL, weight));
    for (size_t n = graph->nodes.count; n-- > 0;) {
        const oxp_node *node = graph->nodes.items[n];
        const input_effect *effects = m->effects[node->id];
        double results = 0;
        for (size_t i = 0; i < node->outputs.count; i++)
            results += node->outputs.items[i] ? m->weight[node->outputs.items[i]->id] : 0;
        const oxp_graph *body;
        for (size_t at = 0; (body = node_body_at(node, at)); at++)
            OXP_TRY(trace_back(m, body, results));
        for (size_t i = 0; i < node->inputs.count; i++) {
            const oxp_value *input = node->inputs.items[i];
            if (survey_type(m->seen, input) != DT_FLOAT32 ||
                node_has_trait(node, TRAIT_READS_SHAPE))
                continue;
            if (node_chooses(node))
                OXP_TRY(add_end(m, input, node, 1));
            m->weight[input->id] += results * (effects ? effects[i].gain : 1);
            if (effects)
                OXP_TRY(VEC_PUSH(m->memory, m->out,
                                 (rounding_cost){input, node, i, results * effects[i].caused}));
        }
    }
    return OXP_OK;
}

oxp_status sensitivity_measure(cost_list *out, arena *memory, survey *seen, simulator *sim,
                               const frame *inputs)
{
    meter m = {seen, sim, .out = out, .memory = memory};
    OXP_TRY(ARENA_NEW(&m.effects, memory, seen->model->node_count));
    OXP_TRY(ARENA_NEW(&m.weight, memory, seen->model->value_count));
    frame outputs = {0};
    oxp_status status = survey_run(&outputs, seen, sim, inputs,
                                   &(sim_hooks){.stand_in = measure_node, .context = &m});
    frame_clear(&outputs);
    return status ? status : trace_back(&m, seen->model->graph, 1);
}
