/* The file against another model, both on the simulator and both with their rounding taken out. */
#include "check/pairing/account.h"
#include "check/pairing/replacement.h"
#include "check/pairing/twins.h"
#include "check/precision/cost.h"
#include "check/precision/ranges.h"
#include "check/samples.h"
#include "check/sources/two_models.h"
#include <math.h>

static const char LINK[] = "reference";

/* One sweep of one side against the other. */
typedef struct reference_link {
    reference_state *state;
    int side;      /* the one that is swept */
    checker *file; /* of that side's file */
    checker *c;    /* of what is compared in its place: the same, or `copy` */
    checker copy;
    comparison_record *known;
    frame values; /* of the other side's main graph */
    tensor_catalog catalog;
    pointer_map input_entries;
    size_t earlier_culprits;
    arena memory;
} reference_link;

static compared_model *swept(const reference_link *link)
{
    return &link->state->sides[link->side];
}

static compared_model *other(const reference_link *link)
{
    return &link->state->sides[!link->side];
}

static oxp_status link_inputs(reference_link *link)
{
    const value_list *inputs = &swept(link)->file->graph->inputs;
    for (size_t i = 0; i < inputs->count; i++) {
        oxp_value *theirs = pointer_get(&link->state->ports.inputs, inputs->items[i]);
        catalog_entry *entry =
            theirs ? pointer_get(&link->catalog.by_value, compared_input(other(link), theirs))
                   : NULL;
        OXP_TRY(entry ? pointer_put(&link->memory, &link->input_entries,
                                    compared_input(swept(link), inputs->items[i]), entry)
                      : OXP_OK);
    }
    return OXP_OK;
}

static oxp_status tie_outputs(reference_link *link)
{
    checker *c = link->c;
    const value_list *ours = &swept(link)->file->graph->outputs,
                     *theirs = &other(link)->file->graph->outputs;
    pointer_map stands_for = {0};
    size_t lost = 0;
    for (size_t i = 0; i < theirs->count; i++) {
        lost += !pointer_get(&link->state->ports.outputs, theirs->items[i]);
        OXP_TRY(pointer_put(&link->memory, &stands_for, theirs->items[i],
                            compared(other(link))->graph->outputs.items[i]));
    }
    for (size_t i = 0; i < ours->count; i++) {
        const oxp_value *partner = pointer_get(&link->state->ports.outputs, ours->items[i]);
        oxp_value *output = c->model->graph->outputs.items[i],
                  *result = partner ? pointer_get(&stands_for, partner) : NULL;
        catalog_entry *entry = result ? pointer_get(&link->catalog.by_value, result) : NULL;
        if (result && !entry)
            OXP_TRY(catalog_add(&entry, &link->catalog, result->name,
                                frame_get(&link->values, result)));
        if (entry) {
            OXP_TRY(catalog_tie(&link->catalog, output, entry));
            OXP_TRY(frame_put(&c->sample.expected, output, entry->tensor));
        }
    }
    return lost ? findings_note(c->found, NULL,
                                "%zu of the reference's outputs are not in the model", lost)
                : OXP_OK;
}

/* Under --interface loose, an output's entry takes our shape. */
static oxp_status fit_output(void *context, catalog_entry *entry, const oxp_tensor *own)
{
    reference_link *link = context;
    const value_list *outputs = &link->c->model->graph->outputs;
    for (size_t i = 0; !same_structure(own, entry->tensor) && i < outputs->count; i++) {
        if (pointer_get(&link->catalog.ties, outputs->items[i]) != entry)
            continue;
        oxp_tensor *fitted;
        OXP_TRY(interface_fit(&fitted, link->file, link->file->model->graph->outputs.items[i], own,
                              entry->tensor));
        tensor_unref(entry->tensor);
        entry->tensor = fitted;
        return frame_put(&link->c->sample.expected, outputs->items[i], fitted);
    }
    return OXP_OK;
}

static oxp_status resolve_range(void *context, const oxp_node *node, const oxp_value *theirs)
{
    const reference_link *link = context;
    return ranges_resolve(swept(link)->unrounded, node, theirs, &link->values,
                          other(link)->unrounded);
}

static oxp_status rounds_to(bool *out, void *context, const oxp_value *ours,
                            const oxp_value *theirs)
{
    const reference_link *link = context;
    const oxp_tensor *own = value_constant(ours), *given = frame_get(&link->values, theirs);
    *out = false;
    return own ? inexact_rounds_to(out, &link->state->inexact, ours, own, theirs, given) : OXP_OK;
}

static oxp_status allow_inexact(bool *out, void *context, const envelope *e, oxp_value *value,
                                const oxp_tensor *given, const oxp_node *ours, bool probing)
{
    return inexact_allows(out, &((const reference_link *)context)->state->inexact, e, value, given,
                          ours, probing);
}

/* An output that the reference lacks may still be one of its inner tensors. */
static oxp_status settle_extra_outputs(reference_link *link, sweep_pair *const *pairs, size_t count)
{
    checker *c = link->c;
    for (size_t i = 0; i < count; i++)
        if (pairs[i]->value->is_output && !frame_own(&c->sample.expected, pairs[i]->value) &&
            same_structure(pairs[i]->entry->tensor, pairs[i]->adopted))
            OXP_TRY(frame_put(&c->sample.expected, pairs[i]->value, pairs[i]->entry->tensor));
    const value_list *outputs = &c->model->graph->outputs;
    for (size_t i = 0; i < outputs->count; i++)
        if (!frame_own(&c->sample.expected, outputs->items[i]) && outputs->items[i]->producer)
            OXP_TRY(coverage_unchecked(c->found, outputs->items[i]->producer,
                                       "the reference has nothing like its output \"%.*s\"",
                                       STR_ARG(outputs->items[i]->name)));
    return OXP_OK;
}

/* With culprits found, whether each output is wrong for them. */
static oxp_status judge_outputs(reference_link *link, arithmetic model)
{
    checker *c = link->c;
    const value_list *outputs = &c->model->graph->outputs;
    OXP_TRY(checker_simulate(c));
    envelope e = {&c->referee, model, c->sample.whole.window, &c->sample.inputs};
    oxp_status status = envelope_add_targets(&e, outputs->items, outputs->count);
    if (!status && c->sample.simulated)
        status = envelope_simulate(&e);
    for (size_t i = 0; !status && c->sample.simulated && i < outputs->count; i++) {
        const oxp_value *output = outputs->items[i],
                        *port = link->file->model->graph->outputs.items[i];
        const oxp_tensor *theirs = frame_own(&c->sample.expected, output),
                         *own = envelope_find(&e, output)->right;
        judgement j = {0};
        if (theirs)
            status = envelope_judge(&j, &e, output, theirs, NULL);
        if (!status && !judgement_passes(&j))
            status = checker_disagrees(c, output, own, theirs, &j);
        judgement_free(&j);
        if (!status && theirs)
            status = frame_put(&link->file->sample.unrounded[OURS], port, own);
        if (!status && theirs)
            status = frame_put(&link->file->sample.unrounded[THEIRS], port, theirs);
    }
    envelope_free(&e);
    return status;
}

static const oxp_value *counterpart(const void *context, const oxp_value *copy)
{
    return twins_counterpart(context, copy);
}

/* The reference's outputs as its file gives them, for the report. Tells how far ours lie from them.
 */
static oxp_status expect_as_it_is(double *apart, reference_link *link)
{
    checker *file = link->file;
    const oxp_graph *graph = other(link)->file->graph;
    frame inputs = {0};
    envelope run = {other(link)->file_referee, .window = window_of_graph(graph), .scope = &inputs};
    oxp_status status = two_models_feed(&inputs, link->state, THEIRS, &file->sample.inputs, true);
    if (!status)
        status = envelope_add_targets(&run, graph->outputs.items, graph->outputs.count);
    if (!status)
        status = envelope_simulate(&run);
    for (size_t i = 0; !status && i < graph->outputs.count; i++) {
        const oxp_value *output = pointer_get(&link->state->ports.outputs, graph->outputs.items[i]);
        const oxp_tensor *theirs = envelope_find(&run, graph->outputs.items[i])->right;
        if (!output)
            continue;
        status = frame_put(&file->sample.expected, output, theirs);
        *apart =
            fmax(*apart,
                 tensor_distance_between(envelope_find(&file->sample.whole, output)->right, theirs)
                     .relative_rms);
    }
    envelope_free(&run);
    frame_clear(&inputs);
    if (!simulator_declined(status))
        return status;
    oxp_error_free(status);
    return OXP_OK;
}

static oxp_status measure_cost(reference_link *link, sweep *s)
{
    checker *file = link->file;
    sample_purpose purpose = file->sample.purpose;
    if (purpose != SAMPLE_ORDINARY && purpose != SAMPLE_ZEROS)
        return OXP_OK;
    double apart = INFINITY;
    if (link->side == OURS && other(link)->unrounded) {
        apart = 0;
        OXP_TRY(checker_simulate(file));
        OXP_TRY(file->sample.simulated ? expect_as_it_is(&apart, link) : OXP_OK);
    }
    if (!swept(link)->unrounded || link->c->sample.stopped || file->sample.stopped)
        return OXP_OK;
    return cost_review(
        &(cost_job){file, swept(link)->unrounded, &link->c->referee, &s->current, LINK, counterpart,
                    s, !s->faults && apart > FILES_APART && !link->state->inexact.tuned});
}

/* Only the first sample's sizes tell which Slices have yet to cut anything. */
static oxp_status list_cuts(reference_link *link, const sweep *s)
{
    reference_state *state = link->state;
    const oxp_model *models[] = {link->c->model, compared(other(link))};
    const frame *values[] = {&s->current, &link->values};
    for (int side = OURS; side <= THEIRS; side++) {
        variation_list *cuts = &state->cuts[side];
        OXP_TRY(variations_of_cuts(cuts, &state->known.memory, models[side], values[side]));
        for (size_t i = 0; i < cuts->count; i++)
            cuts->items[i].holder = findings_origin(link->c->found, cuts->items[i].holder);
    }
    return OXP_OK;
}

static oxp_status review(void *context, sweep *s)
{
    reference_link *link = context;
    checker *c = link->c;
    OXP_TRY(link->side == OURS && !link->known->accounted ? list_cuts(link, s) : OXP_OK);
    for (size_t i = link->earlier_culprits; i < c->found->culprits.count; i++)
        replacement_complete(c->found->culprits.items[i], s);
    OXP_TRY(link->side == OURS ? sweep_account(s) : OXP_OK);
    OXP_TRY(settle_extra_outputs(link, s->pairs.items, s->pairs.count));
    for (size_t i = link->earlier_culprits; i < c->found->culprits.count; i++)
        OXP_TRY(inexact_remark(&link->state->inexact, c->found->culprits.items[i]));
    if (s->faults)
        OXP_TRY(judge_outputs(link, s->policy->model));
    OXP_TRY(measure_cost(link, s));
    if (swept(link)->unrounded || !c->sample.shown)
        return OXP_OK;
    OXP_TRY(checker_simulate(c));
    return c->sample.simulated ? sweep_accumulate(c, s->pairs.items, s->pairs.count) : OXP_OK;
}

static oxp_status sweep_side(reference_link *link, const frame *given)
{
    reference_state *state = link->state;
    checker *c = link->c;
    referee *theirs = compared_referee(other(link));
    double before = sim_work(theirs->sim);
    OXP_TRY(two_models_feed(&link->values, state, !link->side, given, false));
    OXP_TRY(reference_simulate(&link->catalog, &link->values, theirs, c));
    state->work = state->work ? state->work : sim_work(theirs->sim) - before;
    OXP_TRY(link_inputs(link));
    OXP_TRY(tie_outputs(link));
    state->inexact.c = c;
    link->earlier_culprits = c->found->culprits.count;
    bool copies = swept(link)->unrounded || other(link)->unrounded;
    pairing_policy policy = {c,
                             &link->catalog,
                             arithmetic_of_simulation(),
                             LINK,
                             BLAME_MODEL,
                             .other = theirs,
                             .other_values = &link->values,
                             .known = link->known,
                             .input_entries = &link->input_entries,
                             .domains = &other(link)->domains,
                             .inexact_gap = inexact_gap(&state->inexact),
                             .prepare = copies ? resolve_range : NULL,
                             .rounds_to = copies ? rounds_to : NULL,
                             .allow_inexact = copies ? allow_inexact : NULL,
                             .review = review,
                             .adapt = fit_output,
                             .context = link};
    return sweep_model(&(size_t){0}, &policy);
}

static oxp_status open_copy(reference_link *link, const frame *given)
{
    const check_sample *sample = &link->file->sample;
    const oxp_graph *graph = compared(swept(link))->graph;
    checker *c = link->c = &link->copy;
    *c = *link->file;
    c->model = graph->model;
    c->referee = swept(link)->copy_referee;
    c->sample = (check_sample){sample->purpose, sample->witness, .number = sample->number,
                               .generated = sample->generated, .shown = sample->shown};
    c->sample.whole =
        (envelope){&c->referee, c->rounding, window_of_graph(graph), &c->sample.inputs};
    OXP_TRY(two_models_feed(&c->sample.inputs, link->state, link->side, given, false));
    return envelope_add_targets(&c->sample.whole, graph->outputs.items, graph->outputs.count);
}

static oxp_status take_outputs_back(reference_link *link)
{
    check_sample *sample = &link->file->sample, *copy = &link->copy.sample;
    const value_list *outputs = &link->file->model->graph->outputs;
    for (size_t i = 0; i < outputs->count; i++) {
        const oxp_value *output = link->copy.model->graph->outputs.items[i];
        if (frame_own(&copy->expected, output) && !frame_own(&sample->expected, outputs->items[i]))
            OXP_TRY(frame_put(&sample->expected, outputs->items[i],
                              frame_own(&copy->expected, output)));
        if (pointer_get(&copy->disagrees, output))
            OXP_TRY(pointer_put(&sample->memory, &sample->disagrees, outputs->items[i],
                                pointer_get(&copy->disagrees, output)));
    }
    /* What only serves the rounding was judged by what it costs. */
    const unrounded_model *u = swept(link)->unrounded;
    for (size_t id = 0; !copy->stopped && id < u->file->node_count; id++) {
        const oxp_node *node = link->file->found->coverage[id].node;
        if (node && !u->copied[id] && !node->graph->parent)
            coverage_checked(link->file->found, node);
    }
    if (!sample->stopped)
        sample->stopped = findings_origin(link->file->found, copy->stopped);
    return OXP_OK;
}

/* `given` holds our file's inputs. */
static oxp_status compare(checker *file, reference_state *state, int side, comparison_record *known,
                          const frame *given)
{
    reference_link link = {state, side, file, file, .known = known};
    oxp_status status = swept(&link)->unrounded ? open_copy(&link, given) : OXP_OK;
    if (!status)
        status = sweep_side(&link, given);
    if (link.c != file) {
        status = status ? status : take_outputs_back(&link);
        sample_free(&link.copy.sample);
        frame_clear(&link.copy.referee.draws);
        swept(&link)->copy_referee = link.copy.referee;
        file->search_spent = fmax(file->search_spent, link.copy.search_spent);
        file->search_work = link.copy.search_work;
    }
    catalog_release(&link.catalog);
    frame_clear(&link.values);
    arena_free(&link.memory);
    return status;
}

/* What the reference's rounding ruins is a difference between the files all the same. */
static oxp_status take_over_losses(checker *c, const check_findings *theirs)
{
    for (size_t i = 0; i < theirs->culprits.count; i++) {
        const finding *loss = theirs->culprits.items[i];
        if (loss->blame != BLAME_PRECISION)
            continue;
        finding *f;
        OXP_TRY(checker_finding(
            &f, c,
            &(window){c->model->graph, loss->reference_nodes.items, loss->reference_nodes.count},
            BLAME_PRECISION, NULL));
        for (size_t n = 0; n < loss->nodes.count; n++)
            OXP_TRY(VEC_PUSH(&c->found->memory, &f->reference_nodes, loss->nodes.items[n]));
        OXP_TRY(checker_append(c, f,
                               "the reference's lower precision spoils its result there: check "
                               "that file against this one"));
        OXP_TRY(findings_add_culprit(c->found, f));
    }
    return OXP_OK;
}

/* A lowered reference is swept against ours first, which tells what its ranges stand for. */
static oxp_status compare_in_reverse(checker *c)
{
    reference_state *state = c->reference;
    const oxp_graph *graph = state->sides[THEIRS].file->graph;
    check_findings found;
    comparison_record known = {0};
    check_options options = *c->options;
    options.search_seconds = 0;
    options.keep_evidence = false;
    options.interface = INTERFACE_LOOSE;
    checker theirs = {graph->model,   &options,    &found,
                      state->referee, c->rounding, .sample = {.generated = c->sample.generated}};
    theirs.sample.whole =
        (envelope){&theirs.referee, c->rounding, window_of_graph(graph), &theirs.sample.inputs};
    oxp_status status = findings_init(&found, graph->model);
    found.origins[OURS] = c->found->origins[OURS];
    found.origins[THEIRS] = c->found->origins[THEIRS];
    if (!status)
        status = two_models_feed(&theirs.sample.inputs, state, THEIRS, &c->sample.inputs, true);
    if (!status)
        status = compare(&theirs, state, THEIRS, &known, &c->sample.inputs);
    if (!status && !state->sides[OURS].unrounded)
        status = take_over_losses(c, &found);
    sample_free(&theirs.sample);
    state->referee = theirs.referee;
    findings_free(&found);
    arena_free(&known.memory);
    if (!simulator_declined(status))
        return status;
    oxp_error_free(status);
    return OXP_OK;
}

oxp_status link_reference(checker *c)
{
    if (!c->reference) {
        OXP_TRY(two_models_open(c));
        const unrounded_model *ours = c->reference->sides[OURS].unrounded,
                              *theirs = c->reference->sides[THEIRS].unrounded;
        OXP_TRY(theirs && (!ours || (theirs->clips.count && !ours->clips.count))
                    ? compare_in_reverse(c)
                    : OXP_OK);
    }
    return compare(c, c->reference, OURS, &c->reference->known, &c->sample.inputs);
}
