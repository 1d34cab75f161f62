#include "check/precision/losses.h"

#include "check/limits/similarity.h"
#include "check/sharpness.h"
#include <math.h>

enum {
    PIECE = 512,
    /* Past one flip in so many, a comparison's inputs are wrong, and not merely near its threshold.
     */
    DECISIONS_A_FLIP = 4,
};
/* Below this, an error is that of float32 itself. */
#define FLOAT32_ERROR 1e-5
#define CHOOSERS "ArgMax ArgMin TopK NonMaxSuppression Hardmax"

/* The true tensor, if the file's holds real numbers or integers on one grid. */
static const oxp_tensor *truth_of(const loss_table *t, const oxp_value *value,
                                  const oxp_tensor *own)
{
    const unrounded_value *known =
        value && !value->graph->parent ? &t->job->u->values[value->id] : NULL;
    const oxp_tensor *truth =
        known && known->copy && roles_have(&t->job->c->referee.roles, value, ROLE_DATA)
            ? frame_get(t->job->truth, known->copy)
            : NULL;
    bool reals = truth && (known->quantiser ? known->grid.step > 0 : dtype_is_float(own->type));
    return reals && tensor_holds_numbers(own) && tensor_holds_numbers(truth) &&
                   own->count == truth->count
               ? truth
               : NULL;
}

static oxp_status reals_of(oxp_tensor **out, const loss_table *t, const oxp_value *value,
                           const oxp_tensor *own)
{
    quant_grid grid = t->job->u->values[value->id].grid;
    if (grid.step)
        return grid_to_reals(out, grid, own);
    *out = tensor_ref(own);
    return OXP_OK;
}

/* The nearest that the file's type comes to the true tensor. Tells whether that was out of range.
 */
static oxp_status as_stored(oxp_tensor **out, bool *beyond, const oxp_tensor *truth,
                            quant_grid grid, dtype type)
{
    *beyond = false;
    if (grid.step)
        return grid_to_integers(out, grid, truth);
    if (type == truth->type) {
        *out = tensor_ref(truth);
        return OXP_OK;
    }
    OXP_TRY(tensor_new(out, NULL, type, FORM_WIDE, truth->rank, truth->dims));
    double *values = (*out)->f, largest = dtype_largest(type);
    tensor_read_doubles(values, truth, 0, truth->count);
    for (size_t i = 0; i < truth->count; i++) {
        if (fabs(values[i]) > largest && isfinite(values[i])) {
            values[i] = copysign(largest, values[i]);
            *beyond = true;
        }
    }
    dtype_round_all(type, values, truth->count);
    return OXP_OK;
}

/* Goes on with the true choice, and with the true draw. `truth` has them by the values of `node`.
 */
static oxp_status carry_choices(const loss_table *t, const oxp_node *node, node_result *result,
                                bool of_copy)
{
    const cost_job *job = t->job;
    bool random = node_is_random(node);
    if (node->graph->parent || node_has_body(node) || !(random || node_is_discontinuous(node)))
        return OXP_OK;
    for (size_t i = 0; i < result->count; i++) {
        const oxp_value *value = node_output(node, i);
        if (!value || (!of_copy && job->u->values[value->id].quantiser))
            continue;
        const oxp_tensor *own = result->outputs[i],
                         *truth = frame_get(job->truth,
                                            of_copy ? value : job->u->values[value->id].copy);
        if (!tensor_holds_numbers(truth) || !tensor_holds_numbers(own) ||
            (!random && dtype_is_float(own->type) &&
             !node_among(node, "Hardmax Floor Ceil Round Sign")))
            continue;
        size_t flipped =
            own->count == truth->count ? tensor_distance_between(own, truth).differing : 1;
        if (!flipped ||
            !(random || node_among(node, CHOOSERS) || flipped * DECISIONS_A_FLIP <= own->count))
            continue;
        if (!of_copy && !random && job->c->sample.shown)
            OXP_TRY(sharpness_count_flips(
                job->c->found, &(flip_count){node, flipped, MAX(own->count, truth->count)}));
        oxp_tensor *chosen;
        OXP_TRY(tensor_convert(&chosen, truth, own->type));
        tensor_unref(result->outputs[i]);
        result->outputs[i] = chosen;
    }
    return OXP_OK;
}

typedef struct loss_run {
    loss_table *t;
    const referee *by;
    pointer_map beyond; /* values whose true tensor does not fit their type */
    double worst;
} loss_run;

static oxp_status stand_in(void *context, bool *done, oxp_tensor **outputs, const oxp_node *node,
                           const frame *scope)
{
    return referee_stand_in(done, outputs, ((loss_run *)context)->by, node, scope);
}

static oxp_status layer_of(layer_loss **out, loss_table *t, oxp_value *value, dtype type)
{
    if ((*out = pointer_get(&t->by_value, value)))
        return OXP_OK;
    const unrounded_value *known = &t->job->u->values[value->id];
    OXP_TRY(ARENA_NEW(out, &t->memory, 1));
    **out = (layer_loss){value, known->copy, known->grid, type, .accumulated = NAN, .effect = NAN};
    return pointer_put(&t->memory, &t->by_value, value, *out);
}

static bool is_end(const oxp_value *value)
{
    bool end = value->is_output;
    for (size_t i = 0; i < value->uses.count; i++)
        end |= node_among(value->uses.items[i].node, CHOOSERS) &&
               value->uses.items[i].slot <= node_is(value->uses.items[i].node, "NonMaxSuppression");
    return end;
}

static oxp_status after_whole_node(void *context, const oxp_node *node, node_result *result)
{
    loss_table *t = ((loss_run *)context)->t;
    OXP_TRY(carry_choices(t, node, result, false));
    for (size_t i = 0; i < result->count; i++) {
        oxp_value *value = node_output(node, i);
        const oxp_tensor *truth = truth_of(t, value, result->outputs[i]);
        layer_loss *layer;
        oxp_tensor *reals;
        if (!truth)
            continue;
        OXP_TRY(layer_of(&layer, t, value, result->outputs[i]->type));
        OXP_TRY(reals_of(&reals, t, value, result->outputs[i]));
        bool end = is_end(value);
        layer->accumulated = end ? tensor_distance_between(reals, truth).relative_rms
                                 : estimate_relative_rms(reals, truth);
        if (end && !tensor_is_finite(reals) && tensor_is_finite(truth))
            layer->accumulated = INFINITY;
        oxp_status status = value->is_output ? frame_put(&t->outputs, value, reals) : OXP_OK;
        tensor_unref(reals);
        OXP_TRY(status);
        t->total = end ? fmax(t->total, layer->accumulated) : t->total;
        OXP_TRY(end ? VEC_PUSH(&t->memory, &t->ends, layer->copy) : OXP_OK);
    }
    return OXP_OK;
}

static oxp_status run_file(loss_run *run,
                           oxp_status (*after_node)(void *, const oxp_node *, node_result *))
{
    checker *c = run->t->job->c;
    sim_hooks hooks = {.stand_in = stand_in, .after_node = after_node, .context = run};
    window whole = window_of_graph(c->model->graph);
    OXP_TRY(monitor_tick(c->options->watcher, "measuring the losses", 0, 0));
    return sim_run_window(c->referee.sim, &whole, &c->sample.inputs, NULL, 0, (tensor_sink){0},
                          &hooks);
}

oxp_status losses_measure_whole(loss_table *t)
{
    const referee *by = &t->job->c->referee;
    double before = sim_work(by->sim);
    OXP_TRY(run_file(&(loss_run){t, by}, after_whole_node));
    t->work = sim_work(by->sim) - before;
    return OXP_OK;
}

static void look_closely(layer_loss *layer, const oxp_tensor *own, const oxp_tensor *truth)
{
    double step = layer->grid.step, low = -INFINITY, high = INFINITY;
    if (step) {
        low = ((double)dtype_min(layer->grid.type) - layer->grid.zero - 0.5) * step;
        high = ((double)dtype_max(layer->grid.type) - layer->grid.zero + 0.5) * step;
    }
    size_t clipped = 0;
    double squares = 0, negative_squares = 0;
    for (size_t first = 0; first < own->count; first += PIECE) {
        double x[PIECE], y[PIECE];
        size_t count = MIN(own->count - first, PIECE);
        tensor_read_doubles(x, own, first, count);
        tensor_read_doubles(y, truth, first, count);
        for (size_t i = 0; i < count; i++) {
            clipped += y[i] < low || y[i] > high;
            squares += y[i] * y[i];
            negative_squares += y[i] < low ? y[i] * y[i] : 0;
            layer->overflows |= !isfinite(x[i]) && isfinite(y[i]);
            layer->underflows |=
                !step && x[i] == 0 && y[i] != 0 && fabs(y[i]) < dtype_smallest_normal(layer->type);
        }
    }
    layer->clipped = (double)clipped / (double)MAX(own->count, 1);
    layer->rectifies = low > -step && negative_squares > NOTABLE_LOSS * NOTABLE_LOSS * squares;
    layer->gap = step ? tensor_gap(own, truth) : 0;
}

/* Whether it rounds anything, and does not only hand on what was rounded before. */
static bool rounds(const loss_table *t, const oxp_node *node, const node_result *result,
                   size_t slot)
{
    if (node_has_trait(node, TRAIT_DEQUANTISES))
        return !t->job->u->values[node_input(node, 0)->id].grid.step;
    if (node_among(node, "Cast CastLike"))
        return dtype_is_coarse(result->outputs[slot]->type);
    return result->rounding != ROUNDING_EXACT || node_has_body(node) ||
           t->job->u->values[node_output(node, slot)->id].quantiser == node ||
           node_has_trait(node, TRAIT_QUANTISES) || node_among(node, "Clip Where Max Min Pad");
}

/* Without its steps, so that a Relu further on takes the whole loss back. */
static oxp_status rectify(oxp_tensor **out, const oxp_tensor *truth)
{
    OXP_TRY(tensor_new(out, NULL, truth->type, FORM_WIDE, truth->rank, truth->dims));
    tensor_read_doubles((*out)->f, truth, 0, truth->count);
    for (size_t i = 0; i < truth->count; i++)
        (*out)->f[i] = fmax((*out)->f[i], 0);
    return OXP_OK;
}

/* Rounds the true result to the layer's grid, to tell that loss from its operands'. */
static oxp_status find_source_of_loss(layer_loss *layer, const oxp_tensor *truth)
{
    oxp_tensor *integers, *reals;
    OXP_TRY(grid_to_integers(&integers, layer->grid, truth));
    oxp_status status = grid_to_reals(&reals, layer->grid, integers);
    tensor_unref(integers);
    OXP_TRY(status);
    layer->gap = tensor_gap(reals, truth);
    layer->by_operands =
        layer->gap <= FLATTENED_GAP &&
        estimate_relative_rms(reals, truth) < fmin(layer->own_error / 2, NOTABLE_LOSS);
    tensor_unref(reals);
    return OXP_OK;
}

static oxp_status record_loss(loss_run *run, const oxp_node *node, oxp_value *value,
                              const oxp_tensor *own, const oxp_tensor *truth)
{
    loss_table *t = run->t;
    layer_loss *layer;
    oxp_tensor *reals;
    OXP_TRY(layer_of(&layer, t, value, own->type));
    OXP_TRY(reals_of(&reals, t, value, own));
    layer->own_error = estimate_relative_rms(reals, truth);
    look_closely(layer, reals, truth);
    for (size_t i = 0; i < node_read_count(node); i++)
        layer->is_victim |= node_read(node, i) && pointer_get(&run->beyond, node_read(node, i));
    bool loses = layer->own_error > FLOAT32_ERROR || layer->overflows ||
                 (layer->underflows && dtype_is_coarse(own->type));
    oxp_status status = !loses             ? OXP_OK
                        : layer->rectifies ? rectify(&layer->own, truth)
                                           : tensor_to_form(&layer->own, NULL, reals, FORM_STORED);
    tensor_unref(reals);
    OXP_TRY(status);
    if (layer->grid.step && layer->own_error > HARMLESS_LOSS &&
        !node_has_trait(node, TRAIT_QUANTISES))
        status = find_source_of_loss(layer, truth);
    if (!status && loses)
        status = VEC_PUSH(&t->memory, &t->layers, layer);
    if (status)
        tensor_unref(layer->own);
    return status;
}

/* Each node goes on from the true tensors, so each shows its own loss. */
static oxp_status after_lone_node(void *context, const oxp_node *node, node_result *result)
{
    loss_run *run = context;
    for (size_t i = 0; !node->graph->parent && i < result->count; i++) {
        oxp_value *value = node_output(node, i);
        const oxp_tensor *truth = truth_of(run->t, value, result->outputs[i]);
        const unrounded_value *known = value ? &run->t->job->u->values[value->id] : NULL;
        oxp_tensor *next = NULL;
        bool beyond = false;
        if (truth && rounds(run->t, node, result, i) && !node_is_random(node))
            OXP_TRY(record_loss(run, node, value, result->outputs[i], truth));
        if (truth)
            OXP_TRY(as_stored(&next, &beyond, truth, known->grid, result->outputs[i]->type));
        else if (known && known->copy && !known->quantiser && node_is_discontinuous(node))
            next = tensor_ref(frame_get(run->t->job->truth, known->copy));
        if (next && next->type == result->outputs[i]->type) {
            tensor_unref(result->outputs[i]);
            result->outputs[i] = next;
        } else {
            tensor_unref(next);
        }
        OXP_TRY(beyond ? pointer_put(&run->t->memory, &run->beyond, value, value) : OXP_OK);
    }
    return OXP_OK;
}

oxp_status losses_measure_layers(loss_table *t)
{
    return run_file(&(loss_run){t, &t->job->c->referee}, after_lone_node);
}

static oxp_status after_copied_node(void *context, const oxp_node *node, node_result *result)
{
    return carry_choices(((loss_run *)context)->t, node, result, true);
}

static oxp_status weigh_end(void *context, const oxp_value *value, const oxp_tensor *tensor)
{
    loss_run *run = context;
    const oxp_tensor *truth = frame_get(run->t->job->truth, value);
    bool spoiled =
        tensor->count != truth->count || (!tensor_is_finite(tensor) && tensor_is_finite(truth));
    run->worst = fmax(run->worst, spoiled ? INFINITY : estimate_relative_rms(tensor, truth));
    return OXP_OK;
}

static oxp_status list_affected(node_list *out, arena *memory, const oxp_value *from)
{
    const node_list *all = &from->graph->nodes;
    pointer_map affected = {0};
    OXP_TRY(pointer_put(memory, &affected, from, from));
    for (size_t n = from->producer ? from->producer->order + 1 : 0; n < all->count; n++) {
        oxp_node *node = all->items[n];
        bool reads = false;
        for (size_t i = 0; i < node_read_count(node) && !node_has_trait(node, TRAIT_READS_SHAPE);
             i++)
            reads |= node_read(node, i) && pointer_get(&affected, node_read(node, i));
        for (size_t i = 0; reads && i < node->outputs.count; i++)
            OXP_TRY(node->outputs.items[i]
                        ? pointer_put(memory, &affected, node->outputs.items[i], node)
                        : OXP_OK);
        OXP_TRY(reads ? VEC_PUSH(memory, out, node) : OXP_OK);
    }
    return OXP_OK;
}

oxp_status losses_measure_effect(loss_table *t, layer_loss *layer)
{
    const cost_job *job = t->job;
    const oxp_tensor *truth = frame_get(job->truth, layer->copy);
    loss_run run = {t, job->plain};
    sim_hooks hooks = {.stand_in = stand_in, .after_node = after_copied_node, .context = &run};
    frame scope = {.outer = job->truth};
    arena memory = {0};
    node_list after = {0};
    oxp_tensor *own = NULL;
    oxp_status status = tensor_convert(&own, layer->own, truth->type);
    if (!status)
        status = frame_put(&scope, layer->copy, own);
    if (!status)
        status = list_affected(&after, &memory, layer->copy);
    if (!status)
        status = sim_run_window(
            job->plain->sim, &(window){layer->copy->graph, after.items, after.count}, &scope,
            t->ends.items, t->ends.count, (tensor_sink){weigh_end, &run}, &hooks);
    layer->effect = status ? INFINITY : run.worst;
    tensor_unref(own);
    frame_clear(&scope);
    arena_free(&memory);
    if (!simulator_declined(status))
        return status;
    oxp_error_free(status);
    return OXP_OK;
}

void losses_free(loss_table *t)
{
    for (size_t i = 0; i < t->layers.count; i++)
        tensor_unref(t->layers.items[i]->own);
    frame_clear(&t->outputs);
    arena_free(&t->memory);
}
