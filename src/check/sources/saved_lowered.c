#include "check/sources/saved_lowered.h"

#include "check/limits/similarity.h"
#include "check/limits/storage.h"
#include "check/precision/cost.h"
#include "check/precision/inexact.h"
#include "check/precision/ranges.h"
#include "check/precision/restore.h"
#include "check/sharpness.h"
#include <math.h>

enum {
    USUAL_DRAWS = 12,
    MOST_DRAWS = 48 /* for an error near the limit, which 12 draws leave uncertain by a third */
};
/* The real rounding of the weights is one more draw like ours. An error within the first factor of
 * the draws so far needs no more of them. After the last, the limit is the second, and as many of
 * their standard deviations more: where few elements dominate, the draws vary. */
#define PLAINLY_ROUNDING 1.25
#define DRAW_FACTOR 1.5
#define DRAW_SIGMAS 3.0
/* Outputs that were saved from the same file elsewhere have rounded their activations otherwise:
 * two independent errors of one size lie 1.41 times that apart. */
#define COST_FACTOR 1.5
/* Nothing rounds less than float32 networks drift by. */
#define LEAST_ERROR 2e-5

/* An error's norm as a share of the output's, and its largest element. */
enum {
    NORM,
    LARGEST,
    MEASURES
};

typedef struct output_drift {
    draw_statistics by[MEASURES];
} output_drift;

void draw_statistics_add(draw_statistics *s, double error)
{
    s->count++;
    s->sum += error;
    s->squares += error * error;
}

double draw_statistics_limit(const draw_statistics *s)
{
    double count = (double)s->count, mean = s->sum / count,
           deviation = sqrt(fmax(s->squares / count - mean * mean, 0));
    if (!isfinite(mean))
        return 0;
    return s->count < USUAL_DRAWS ? PLAINLY_ROUNDING * mean
                                  : DRAW_FACTOR * mean + DRAW_SIGMAS * deviation;
}

static void measure(double *out, const oxp_tensor *t, const oxp_tensor *from)
{
    tensor_distance distance = tensor_distance_between(t, from);
    out[NORM] = isfinite(distance.max_abs) ? distance.relative_rms : INFINITY;
    out[LARGEST] = distance.max_abs;
}

/* A framework that rounded too is judged by its own arithmetic, and choices by their inputs. */
static bool applies(const checker *c, const row_layout *rows)
{
    const value_list *outputs = &c->model->graph->outputs;
    if (c->options->arithmetic || !model_is_lowered(&c->referee.roles))
        return false;
    for (size_t i = 0; i < outputs->count; i++) {
        const oxp_tensor *saved = frame_own(&c->sample.expected, outputs->items[i]),
                         *own = envelope_find(&c->sample.whole, outputs->items[i])->right;
        if (row_layout_has(rows, outputs->items[i]) && !dtype_is_coarse(saved->type))
            continue;
        if (saved && (!tensor_holds_numbers(saved) || !dtype_is_float(saved->type) ||
                      !same_structure(saved, own) || dtype_is_coarse(saved->type) ||
                      (storage_shows(saved) && storage_type(saved)) || storage_lattice(saved).step))
            return false;
    }
    return true;
}

static oxp_status feed_copy(saved_lowered *s)
{
    const value_list *inputs = &s->c->model->graph->inputs;
    for (size_t i = 0; i < inputs->count; i++) {
        const oxp_tensor *given = frame_own(&s->c->sample.inputs, inputs->items[i]);
        const oxp_value *copy = s->u->values[inputs->items[i]->id].copy;
        oxp_tensor *wide = NULL;
        if (!given || !copy)
            continue;
        if (tensor_holds_numbers(given) && dtype_is_coarse(given->type))
            OXP_TRY(tensor_convert(&wide, given, DT_FLOAT32));
        oxp_status status = frame_put(&s->truth, copy, wide ? wide : given);
        tensor_unref(wide);
        OXP_TRY(status);
    }
    return OXP_OK;
}

static oxp_status find_choice(void *context, oxp_node *node)
{
    saved_lowered *s = context;
    bool decides = node_decides(node, &s->truth) && roles_computes(&s->plain.roles, node);
    if (node_is_random(node) || (decides && !s->rows->outputs.count))
        s->drifts = NULL;
    return OXP_OK;
}

static oxp_status open_copy(saved_lowered *s)
{
    checker *c = s->c;
    OXP_TRY(unrounded_build(&s->u, c->found, &c->referee, &c->sample.inputs));
    c->found->origins[0] = &s->u->origins;
    OXP_TRY(weights_widen(s->u));
    OXP_TRY(ranges_guess(s->u));
    OXP_TRY(referee_init(&s->plain, s->u->model, c->referee.sim, c->referee.runtime));
    OXP_TRY(feed_copy(s));
    window whole = window_of_graph(s->u->model->graph);
    OXP_TRY(referee_simulate_all(&s->truth, &s->plain, &whole));
    OXP_TRY(ARENA_NEW(&s->drifts, &c->sample.memory, c->model->graph->outputs.count));
    return graph_walk(s->u->model->graph, find_choice, s);
}

oxp_status saved_lowered_open(saved_lowered *out, checker *c, const row_layout *rows)
{
    *out = (saved_lowered){c, rows};
    oxp_status status = applies(c, rows) ? open_copy(out) : OXP_OK;
    if (status || !out->drifts || out->u->still_rounds.count)
        out->u = NULL;
    if (!simulator_declined(status))
        return status;
    oxp_error_free(status);
    return OXP_OK;
}

oxp_status saved_lowered_draw(frame *results, saved_lowered *s, uint64_t seed)
{
    const oxp_graph *graph = s->u->model->graph;
    frame moved = {.outer = &s->truth};
    envelope none = {&s->plain};
    window whole = window_of_graph(graph);
    rng random = {seed};
    oxp_status status = monitor_tick(s->c->options->watcher, "rounding the weights anew", 0, 0);
    for (size_t i = 0; !status && i < s->u->weights.count; i++)
        if (s->u->weights.items[i]->value)
            status = weight_dither(&moved, s->u->weights.items[i], &random);
    if (!status)
        status =
            envelope_simulate_part(&none, &whole, &moved, &graph->outputs, frame_sink(results));
    envelope_free(&none);
    frame_clear(&moved);
    return status;
}

static oxp_status draw(saved_lowered *s)
{
    const value_list *outputs = &s->u->model->graph->outputs;
    frame results = {0};
    oxp_status status = saved_lowered_draw(&results, s, s->draws++);
    for (size_t i = 0; !status && i < outputs->count; i++) {
        double by[MEASURES];
        measure(by, frame_own(&results, outputs->items[i]),
                frame_get(&s->truth, outputs->items[i]));
        for (int m = 0; m < MEASURES; m++)
            draw_statistics_add(&s->drifts[i].by[m], by[m]);
    }
    frame_clear(&results);
    return status;
}

static bool is_near(const double *error, const double *limit)
{
    return error[NORM] <= DRAW_FACTOR * limit[NORM] &&
           error[LARGEST] <= DRAW_FACTOR * limit[LARGEST];
}

static bool within(const double *error, const double *limit)
{
    return error[NORM] <= LEAST_ERROR ||
           (error[NORM] <= limit[NORM] && error[LARGEST] <= limit[LARGEST]);
}

oxp_status saved_lowered_judge(const char **excess, saved_lowered *s, size_t at)
{
    checker *c = s->c;
    const oxp_value *output = c->model->graph->outputs.items[at];
    const oxp_tensor *saved = frame_own(&c->sample.expected, output),
                     *file = envelope_find(&c->sample.whole, output)->right,
                     *plain = frame_get(&s->truth, s->u->model->graph->outputs.items[at]);
    double cost[MEASURES], from_file[MEASURES], error[MEASURES], limit[MEASURES];
    measure(cost, file, plain);
    measure(from_file, file, saved);
    measure(error, plain, saved);
    s->apart = fmax(s->apart, from_file[NORM]);
    /* A file that its rounding ruins says nothing of what else may be wrong. */
    double factor = cost[NORM] < RUINOUS_LOSS ? COST_FACTOR : 0;
    for (int m = 0; m < MEASURES; m++)
        limit[m] = cost[m] = factor ? factor * cost[m] : 0;
    bool agrees =
        within(error, limit) || within(from_file, limit) || from_file[NORM] <= LEAST_ERROR;
    for (bool first = true;
         !agrees && (first || s->draws < (is_near(error, limit) ? MOST_DRAWS : USUAL_DRAWS));
         first = false) {
        OXP_TRY(first && s->draws ? OXP_OK : draw(s));
        for (int m = 0; m < MEASURES; m++)
            limit[m] = fmax(cost[m], draw_statistics_limit(&s->drifts[at].by[m]));
        agrees = within(error, limit);
    }
    *excess = NULL;
    if (!agrees) {
        *excess = arena_printf(
            &c->found->memory,
            "with the rounding of its activations taken out, an error of up to %.3g and "
            "%.3g%% of the norm is left, where rounding explains %.3g and %.3g%%",
            error[LARGEST], 100 * error[NORM], limit[LARGEST], 100 * limit[NORM]);
        return *excess ? OXP_OK : error_memory();
    }
    sharpness_limit(c, output, fmax(limit[NORM], error[NORM]));
    return limit[NORM] >= 1 && output->producer
               ? coverage_unchecked(
                     c->found, output->producer,
                     "the rounding of the weights could explain any value of \"%.*s\"; "
                     "compare layer by layer, with --against ORIGINAL.onnx",
                     STR_ARG(output->name))
               : OXP_OK;
}

oxp_status saved_lowered_cost(saved_lowered *s)
{
    return cost_review(&(cost_job){s->c, s->u, &s->plain, &s->truth, "reference",
                                   .may_accuse = s->apart > FILES_APART});
}

void saved_lowered_free(saved_lowered *s)
{
    frame_clear(&s->truth);
    referee_free(&s->plain);
}
