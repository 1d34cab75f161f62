#include "check/precision/cost.h"

#include "check/explain/picture.h"
#include "check/limits/similarity.h"
#include "check/precision/flat_slices.h"
#include "check/precision/losses.h"
#include "tensor/stats.h"
#include <math.h>
#include <stdlib.h>

/* What float32 networks drift by. A range with no room below 0 that moves the outputs by more is
 * another function. */
#define SLIGHTEST_LOSS 2e-5
/* Any calibrated range cuts off a few values of an input that was made up. That says more of the
 * input than of the range. */
#define FEW_OUTLIERS 0.02
/* Tiny probabilities round to 0 in any honest conversion, so among its like a slice counts only
 * when its values span a visible part of 0 to 1. */
#define VISIBLE_SPAN 0.0625
/* An effect costs half a run. In runs of the whole file: for the ranking, and for the layers that
 * may be culprits. A small model gets a tenth of a second, which serves all its layers. */
#define RANKING_RUNS 2
#define SUSPECTS_RUNS 16
#define LEAST_WORK 2e9
enum {
    FARTHEST_JOIN = 8 /* nodes from a Concat to the output that it fills */
};

static const oxp_tensor *truth_of(const loss_table *t, const layer_loss *layer)
{
    return frame_get(t->job->truth, layer->copy);
}

static const oxp_value *counterpart_of(const cost_job *job, const layer_loss *layer)
{
    return job->counterpart ? job->counterpart(job->context, layer->copy) : NULL;
}

static bool is_16_bit(const layer_loss *layer)
{
    return dtype_is_coarse(layer->type) && !layer->grid.step;
}

static bool loses_by_range(const layer_loss *layer)
{
    return layer->grid.step && !layer->by_operands;
}

/* How soon its effect is measured; 0 for a layer that shows no sign of a fault. */
static double suspicion(const loss_table *t, const layer_loss *layer)
{
    if (layer->rectifies)
        return 3;
    if (layer->is_victim || !(t->total > HARMLESS_LOSS) ||
        !(loses_by_range(layer) || is_16_bit(layer) || layer->overflows))
        return 0;
    if (layer->overflows)
        return 4;
    for (size_t i = 0; layer->underflows && i < layer->value->uses.count; i++) {
        const layer_loss *reader =
            pointer_get(&t->by_value, node_output(layer->value->uses.items[i].node, 0));
        if (reader && (reader->overflows || reader->own_error > NOTABLE_LOSS))
            return 5;
    }
    if (layer->own_error > NOTABLE_LOSS)
        return 2 + fmin(layer->own_error, 1);
    return t->total > NOTABLE_LOSS && (layer->gap > FLATTENED_GAP || layer->underflows)
               ? 0.5 + layer->gap
               : 0;
}

typedef struct queued {
    layer_loss *layer;
    double suspicion;
} queued;

static int by_urgency(const void *left, const void *right)
{
    const queued *a = left, *b = right;
    double x = a->suspicion ? a->suspicion : a->layer->own_error - 1,
           y = b->suspicion ? b->suspicion : b->layer->own_error - 1;
    if (!a->suspicion != !b->suspicion)
        return a->suspicion ? -1 : 1;
    return x != y ? (x < y) - (x > y)
                  : (a->layer->value->id > b->layer->value->id) -
                        (a->layer->value->id < b->layer->value->id);
}

/* The clock may cut the ranking short, but never what the verdict rests on. */
static oxp_status measure_effects(loss_table *t)
{
    checker *c = t->job->c;
    queued *queue;
    OXP_TRY(ARENA_NEW(&queue, &t->memory, t->layers.count));
    for (size_t i = 0; i < t->layers.count; i++)
        queue[i] = (queued){t->layers.items[i], suspicion(t, t->layers.items[i])};
    qsort(queue, t->layers.count, sizeof *queue, by_urgency);
    double before = sim_work(c->referee.sim), start = clock_seconds();
    for (size_t i = 0; i < t->layers.count; i++) {
        bool decides = queue[i].suspicion || t->total > RUINOUS_LOSS;
        double allowed = fmax(LEAST_WORK, (decides ? SUSPECTS_RUNS : RANKING_RUNS) * t->work);
        if (sim_work(c->referee.sim) - before > allowed ||
            (!decides && (!c->sample.shown ||
                          clock_seconds() - start >= c->options->search_seconds - c->search_spent)))
            break;
        OXP_TRY(monitor_tick(c->options->watcher, "ranking the layers", i, t->layers.count));
        OXP_TRY(queue[i].layer->is_victim ? OXP_OK : losses_measure_effect(t, queue[i].layer));
    }
    c->search_spent += clock_seconds() - start;
    return OXP_OK;
}

/* Draws the layer's own result against the true one, with the limits of its type. */
static oxp_status picture_loss(finding *f, const loss_table *t, const layer_loss *layer)
{
    checker *c = t->job->c;
    expectation expected = {truth_of(t, layer), arithmetic_of_simulation()};
    expected.model.step = layer->grid.step;
    expected.model.coarsest = is_16_bit(layer) ? layer->type : DT_UNKNOWN;
    judgement j;
    OXP_TRY(judge(&j, sim_pool(c->referee.sim), layer->own, &expected));
    oxp_status status = picture_fault(
        c->found, f, (picture_subject){layer->own, expected.value, expected, &j, layer->value});
    judgement_free(&j);
    return status;
}

/* The node that rounds, and with a quantiser the one whose result it rounds. */
static oxp_status start_finding(finding **out, const loss_table *t, const layer_loss *layer)
{
    const cost_job *job = t->job;
    checker *c = job->c;
    oxp_node *nodes[3] = {layer->value->producer};
    size_t count = 1;
    const oxp_value *source = node_input(nodes[0], 0);
    bool quantises = node_has_trait(nodes[0], TRAIT_QUANTISES);
    if (quantises && source->producer && source->graph == nodes[0]->graph)
        nodes[count++] = source->producer;
    window w = window_of_nodes(layer->value->graph, nodes, count);
    OXP_TRY(checker_finding(out, c, &w, BLAME_PRECISION, layer->value));
    OXP_TRY(picture_loss(*out, t, layer));
    (*out)->gravity = isnan(layer->effect) ? layer->own_error : layer->effect;
    for (size_t i = 0; i < count; i++)
        OXP_TRY(VEC_PUSH(&c->found->memory, &(*out)->remedy.keep_float, nodes[i]));
    const oxp_value *theirs = counterpart_of(job, layer);
    if (theirs && theirs->producer) {
        (*out)->reference_tensor = theirs->name;
        OXP_TRY(VEC_PUSH(&c->found->memory, &(*out)->reference_nodes, theirs->producer));
    }
    oxp_node *reader = layer->value->uses.count ? layer->value->uses.items[0].node : NULL;
    if (!layer->grid.step)
        return checker_isolate(c, *out, &w, layer->value, truth_of(t, layer));
    if (!reader || !node_has_trait(reader, TRAIT_DEQUANTISES) || reader->graph != w.graph)
        return OXP_OK;
    nodes[count++] = reader;
    w = window_of_nodes(w.graph, nodes, count);
    return checker_isolate(c, *out, &w, node_output(reader, 0), truth_of(t, layer));
}

/* A constant that the converter has clamped, or that has become 0. */
static oxp_status name_constants(const loss_table *t, finding *f, const layer_loss *layer)
{
    const oxp_node *node = layer->copy->producer;
    for (size_t i = 0; node && i < node->inputs.count; i++) {
        const rounded_weight *w = node->inputs.items[i]
                                      ? pointer_get(&t->job->u->weight_of, node->inputs.items[i])
                                      : NULL;
        if (!w || !w->values || w->values->count != 1)
            continue;
        double ours = tensor_double_at(w->values, 0), theirs = tensor_double_at(*w->place, 0);
        if (fabs(ours - theirs) > NOTABLE_LOSS * fabs(theirs))
            OXP_TRY(checker_append(t->job->c, f,
                                   "its constant \"%.*s\" is %.3g here and %.3g in the reference",
                                   STR_ARG(w->name), ours, theirs));
    }
    return OXP_OK;
}

/* Whether its loss comes from the ends of its range, and not from its step. */
static bool cuts_off(const loss_table *t, const layer_loss *layer)
{
    if (layer->clipped == 0)
        return false;
    tensor_stats truth = tensor_statistics(truth_of(t, layer));
    return layer->own_error * hypot(truth.mean, truth.std) > layer->grid.step / 2;
}

static oxp_status describe_range(const loss_table *t, finding *f, const layer_loss *layer)
{
    checker *c = t->job->c;
    quant_grid grid = layer->grid;
    tensor_stats truth = tensor_statistics(truth_of(t, layer));
    OXP_TRY(checker_append(c, f,
                           "its range is %.3g to %.3g in steps of %.3g, and the reference's values "
                           "run from %.3g to %.3g",
                           ((double)dtype_min(grid.type) - grid.zero) * grid.step,
                           ((double)dtype_max(grid.type) - grid.zero) * grid.step, grid.step,
                           truth.min, truth.max));
    bool cuts = cuts_off(t, layer);
    if (layer->rectifies)
        OXP_TRY(checker_append(
            c, f, "it has no room below 0, as if its zero point were lost or a Relu added"));
    f->fix = cuts ? "calibrate on inputs like these, or leave this tensor in float"
                  : "leave this tensor in float, or give the parts with small values a scale of "
                    "their own";
    return cuts ? checker_append(c, f, "that cuts off %.3g%% of them, and %.0f%% of their norm",
                                 100 * layer->clipped, 100 * layer->own_error)
                : checker_append(c, f, "so coarse a step moves a typical value by %.0f%%",
                                 fmin(200 * layer->gap, 100));
}

static oxp_status describe(finding **out, const loss_table *t, const layer_loss *layer)
{
    checker *c = t->job->c;
    const char *type = dtype_name(layer->type);
    OXP_TRY(start_finding(out, t, layer));
    finding *f = *out;
    f->fix = "keep this node, and those that bring its result back into range, in float32";
    tensor_stats truth = tensor_statistics(truth_of(t, layer));
    if (loses_by_range(layer)) {
        OXP_TRY(describe_range(t, f, layer));
    } else if (layer->overflows && fmax(-truth.min, truth.max) > dtype_largest(layer->type)) {
        f->cause = arena_printf(&c->found->memory, "an overflow: %s ends at %.5g", type,
                                dtype_largest(layer->type));
        OXP_TRY(f->cause ? checker_append(c, f, "the result reaches %.3g, and becomes inf",
                                          fmax(-truth.min, truth.max))
                         : error_memory());
    } else if (layer->overflows) {
        OXP_TRY(checker_append(c, f, "the first inf or NaN arises here, in %s", type));
    } else if (layer->underflows) {
        OXP_TRY(
            checker_append(c, f, "an underflow: results that are too small for %s become 0", type));
    } else {
        f->fix = "keep this node in float32";
        OXP_TRY(checker_append(c, f, "its rounding costs %.3g%% of its result's norm",
                               100 * layer->own_error));
    }
    OXP_TRY(name_constants(t, f, layer));
    if (isnan(layer->effect))
        return OXP_OK;
    return isinf(layer->effect)
               ? checker_append(c, f, "this alone puts inf or NaN in the outputs")
               : checker_append(c, f, "this alone moves the outputs by %.3g%% of their norm",
                                100 * layer->effect);
}

static oxp_status accuse(loss_table *t, layer_loss *layer)
{
    check_findings *found = t->job->c->found;
    for (size_t i = found->culprits.count; i-- > 0;)
        OXP_TRY(found->culprits.items[i]->first_inf
                    ? findings_withdraw(found, found->culprits.items[i])
                    : OXP_OK);
    finding *f;
    layer->is_guilty = true;
    OXP_TRY(describe(&f, t, layer));
    return findings_add_culprit(found, f);
}

/* Whether it reads a culprit's result, perhaps through nodes that lose nothing themselves. */
static bool follows_culprit(const loss_table *t, const oxp_node *node, int steps)
{
    for (size_t i = 0; node && steps && i < node->inputs.count; i++) {
        const oxp_value *input = node->inputs.items[i];
        const layer_loss *before = input ? pointer_get(&t->by_value, input) : NULL;
        if (before &&
            (before->is_guilty || (!before->own && follows_culprit(t, input->producer, steps - 1))))
            return true;
    }
    return false;
}

static bool is_culprit(const loss_table *t, const layer_loss *layer)
{
    /* Reading a true tensor through a bad range, or as 0, repeats that loss. */
    bool repeats = !layer->grid.step && follows_culprit(t, layer->value->producer, FARTHEST_JOIN);
    bool outliers =
        t->job->c->sample.generated && layer->clipped < FEW_OUTLIERS && cuts_off(t, layer);
    if (repeats || (outliers && !layer->rectifies) ||
        !(loses_by_range(layer) || is_16_bit(layer) || layer->overflows))
        return false;
    return layer->effect > NOTABLE_LOSS || (layer->rectifies && layer->effect > SLIGHTEST_LOSS) ||
           (layer->effect > HARMLESS_LOSS && (layer->own_error > NOTABLE_LOSS || layer->overflows));
}

static oxp_status fail_output(checker *c, const oxp_value *output, const char *why)
{
    OXP_TRY(why ? OXP_OK : error_memory());
    return pointer_put(&c->sample.memory, &c->sample.disagrees, output, why);
}

/* The elements of the smallest part, if a Concat has joined the tensor from several; else 0. */
static size_t smallest_part(const loss_table *t, const oxp_value *copy)
{
    const oxp_node *node = copy->producer;
    for (size_t i = 0;
         i < FARTHEST_JOIN && (node_has_trait(node, TRAIT_MOVES) || node_among(node, "Clip Cast"));
         i++)
        node = node_input(node, 0)->producer;
    size_t least = SIZE_MAX;
    for (size_t i = 0; node_is(node, "Concat") && i < node->inputs.count; i++) {
        const oxp_tensor *part = frame_get(t->job->truth, node->inputs.items[i]);
        least = part && part->count ? MIN(least, part->count) : least;
    }
    return least == SIZE_MAX ? 0 : least;
}

static oxp_status accuse_flattening(bool *accused, loss_table *t, oxp_value *output)
{
    checker *c = t->job->c;
    const layer_loss *last = pointer_get(&t->by_value, output);
    const oxp_tensor *ours = frame_own(&t->outputs, output);
    if (!last || !ours || !c->referee.roles.quantised)
        return OXP_OK;
    flat_slice flat;
    size_t part = smallest_part(t, last->copy);
    double span = part ? 0 : VISIBLE_SPAN;
    OXP_TRY(find_flat_slices(&flat, ours, truth_of(t, last), span));
    if (part && flat.elements < part)
        OXP_TRY(find_flat_slices(&flat, ours, truth_of(t, last), span = VISIBLE_SPAN));
    window behind = {0};
    if (flat.count)
        OXP_TRY(window_behind(&behind, &t->memory, output->graph, &output, 1, NULL, NULL));
    for (size_t i = 0; flat.count && i < t->layers.count; i++) {
        layer_loss *layer = t->layers.items[i];
        flat_slice here = {0};
        if (layer->grid.step && window_produces(&behind, layer->value))
            OXP_TRY(find_flat_slices(&here, layer->own, truth_of(t, layer), span));
        if (here.elements < flat.elements || (span == 0 && !smallest_part(t, layer->copy)))
            continue;
        finding *f;
        OXP_TRY(start_finding(&f, t, layer));
        OXP_TRY(checker_append(
            c, f,
            "one step of %.3g flattens %zu slice%s of the output \"%.*s\": at index %zu of axis %d "
            "every value is %g, where the reference's run from %.3g to %.3g",
            layer->grid.step, flat.count, flat.count == 1 ? "" : "s", STR_ARG(output->name),
            flat.first, flat.axis, flat.value, flat.low, flat.high));
        f->fix =
            "leave this tensor in float, or give the parts with small values a scale of their own";
        f->gravity = INFINITY;
        *accused = layer->is_guilty = true;
        OXP_TRY(fail_output(c, output, "quantisation has flattened a slice"));
        return findings_add_culprit(c->found, f);
    }
    return OXP_OK;
}

/* No layer is at fault by itself, so the one with the largest effect stands for them. */
static oxp_status accuse_together(loss_table *t)
{
    checker *c = t->job->c;
    layer_loss *worst = NULL;
    for (size_t i = 0; i < t->layers.count; i++)
        worst = t->layers.items[i]->effect > (worst ? worst->effect : NOTABLE_LOSS)
                    ? t->layers.items[i]
                    : worst;
    if (worst)
        OXP_TRY(accuse(t, worst));
    else
        findings_blame(c->found, BLAME_PRECISION);
    return findings_note(c->found, NULL,
                         "each layer is an honest conversion, but together they lose more than "
                         "half of an output's norm");
}

static oxp_status note_worst_range(const loss_table *t)
{
    const layer_loss *worst = NULL;
    for (size_t i = 0; i < t->layers.count; i++) {
        const layer_loss *layer = t->layers.items[i];
        worst =
            loses_by_range(layer) && layer->own_error > (worst ? worst->own_error : NOTABLE_LOSS)
                ? layer
                : worst;
    }
    finding *f;
    if (!worst)
        return OXP_OK;
    OXP_TRY(describe(&f, t, worst));
    return findings_add_note(t->job->c->found, f);
}

static oxp_status judge_losses(loss_table *t)
{
    checker *c = t->job->c;
    const value_list *outputs = &c->model->graph->outputs;
    bool accused = false;
    pointer_map flattened = {0};
    for (size_t i = 0; i < outputs->count && c->sample.purpose == SAMPLE_ORDINARY; i++) {
        bool flat = false;
        OXP_TRY(accuse_flattening(&flat, t, outputs->items[i]));
        OXP_TRY(flat ? pointer_put(&t->memory, &flattened, outputs->items[i], t) : OXP_OK);
    }
    for (size_t i = 0; i < t->layers.count; i++) {
        layer_loss *layer = t->layers.items[i];
        if (!layer->is_guilty && is_culprit(t, layer) &&
            (c->sample.purpose == SAMPLE_ORDINARY || isinf(layer->effect)))
            OXP_TRY(accuse(t, layer));
        accused |= layer->is_guilty;
    }
    if (!accused && !(t->total > RUINOUS_LOSS))
        return note_worst_range(t);
    for (size_t i = 0; i < outputs->count; i++) {
        const layer_loss *last = pointer_get(&t->by_value, outputs->items[i]);
        if (last && last->accumulated > HARMLESS_LOSS &&
            !pointer_get(&flattened, outputs->items[i]))
            OXP_TRY(
                fail_output(c, outputs->items[i],
                            isinf(last->accumulated)
                                ? "it holds inf or NaN, and the reference's does not"
                                : arena_printf(&c->found->memory,
                                               "the lower precision costs it %.0f%% of its norm",
                                               100 * last->accumulated)));
    }
    return accused ? OXP_OK : accuse_together(t);
}

static oxp_status report_layers(const loss_table *t)
{
    const cost_job *job = t->job;
    /* The sweep of the copy has listed most of these tensors already. */
    check_sample *sample = &job->c->sample;
    for (size_t i = 0; sample->shown && i < job->c->found->layers.count; i++) {
        layer_finding *layer = job->c->found->layers.items[i];
        OXP_TRY(pointer_put(&sample->memory, &sample->layer_of, layer->value, layer));
    }
    for (size_t i = 0; i < t->layers.count; i++) {
        const layer_loss *loss = t->layers.items[i];
        const oxp_value *theirs = counterpart_of(job, loss);
        layer_finding *layer;
        OXP_TRY(checker_layer(&layer, job->c, job->link, loss->value, &(judgement){0}));
        if (!layer)
            break;
        layer->lower_precision = true;
        layer->reference_tensor = theirs ? theirs->name : layer->reference_tensor;
        layer->own_error = loss->own_error;
        layer->effect = loss->effect;
        layer->clipped = loss->clipped;
        layer->reference_node = theirs ? findings_origin(job->c->found, theirs->producer) : NULL;
    }
    for (size_t i = 0; job->c->sample.shown && i < job->c->found->layers.count; i++) {
        layer_finding *layer = job->c->found->layers.items[i];
        const layer_loss *loss = pointer_get(&t->by_value, layer->value);
        layer->accumulated =
            loss && layer->link == job->link ? loss->accumulated : layer->accumulated;
    }
    return OXP_OK;
}

/* The first quantiser tells what inputs the file was calibrated for. If a generated one does not
 * fit it, no range after it can be judged. */
static const layer_loss *misfit_input(const loss_table *t)
{
    const checker *c = t->job->c;
    for (size_t i = 0; c->sample.generated && i < t->layers.count; i++) {
        const layer_loss *layer = t->layers.items[i];
        const oxp_value *source = node_input(layer->value->producer, 0);
        while (source &&
               (node_has_trait(source->producer, TRAIT_MOVES) || node_is(source->producer, "Cast")))
            source = node_input(source->producer, 0);
        if (layer->grid.step && source && source->is_input &&
            node_has_trait(layer->value->producer, TRAIT_QUANTISES) &&
            (layer->clipped > FEW_OUTLIERS || layer->own_error > NOTABLE_LOSS))
            return layer;
    }
    return NULL;
}

static oxp_status review(loss_table *t)
{
    const cost_job *job = t->job;
    OXP_TRY(losses_measure_whole(t));
    if (job->c->sample.purpose == SAMPLE_ZEROS && !isinf(t->total))
        return OXP_OK;
    OXP_TRY(losses_measure_layers(t));
    const layer_loss *misfit = misfit_input(t);
    if (misfit) {
        OXP_TRY(
            findings_note(job->c->found, misfit->value->producer,
                          "the generated input is unlike those that this range was calibrated on, "
                          "so what the rounding costs was not judged; give a real input with -i"));
    } else if (job->may_accuse) {
        OXP_TRY(measure_effects(t));
        OXP_TRY(judge_losses(t));
    }
    return report_layers(t);
}

oxp_status cost_review(const cost_job *job)
{
    loss_table t = {job};
    oxp_status status = review(&t);
    losses_free(&t);
    /* A node that cannot run is a finding of its own. */
    if (!simulator_declined(status))
        return status;
    oxp_error_free(status);
    return OXP_OK;
}
