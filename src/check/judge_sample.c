#include "check/judge_sample.h"

#include "check/explain/retype.h"
#include "check/limits/similarity.h"
#include "check/outputs.h"
#include "check/overflow.h"
#include "check/padding.h"
#include "check/runtime/batch_mixing.h"
#include "check/runtime/runtime.h"
#include "check/samples.h"
#include "check/sharpness.h"
#include "check/sources/sources.h"
#include "check/tolerance.h"
#include <stdlib.h>

/* Tells how many faults the runtime's link has blamed on precision. */
static oxp_status run_links(size_t *imprecise, checker *c)
{
    const check_options *options = c->options;
    check_sample *sample = &c->sample;
    const oxp_graph *graph = c->model->graph;
    frame_clear(&c->referee.draws);
    sample->whole = (envelope){&c->referee, c->rounding, window_of_graph(graph), &sample->inputs};
    OXP_TRY(envelope_add_targets(&sample->whole, graph->outputs.items, graph->outputs.count));
    if (options->recording)
        OXP_TRY(link_recording(c));
    else if (options->runtime && !sample->skips_runtime)
        OXP_TRY(link_runtime(c));
    *imprecise = c->found->blamed[BLAME_PRECISION];
    if (options->reference && !sample->skips_reference)
        return link_reference(c);
    return options->saved ? link_framework(c) : OXP_OK;
}

static oxp_status leave_rest_unchecked(checker *c)
{
    const node_list *nodes = &c->model->graph->nodes;
    str label = node_label(c->sample.stopped);
    for (size_t i = 0; i < nodes->count; i++)
        if (c->found->coverage[nodes->items[i]->id].state < NODE_CHECKED)
            OXP_TRY(coverage_unchecked(c->found, nodes->items[i],
                                       "the check stopped at %.*s, which nothing could run",
                                       STR_ARG(label)));
    return OXP_OK;
}

typedef struct rehearsal {
    check_findings *found;
    size_t faults;
    bool may_be_padding;
    const char *refusal; /* or NULL */
} rehearsal;

static bool overflowed(const checker *c)
{
    const value_list *outputs = &c->model->graph->outputs;
    for (size_t i = 0; i < outputs->count; i++)
        for (size_t side = 0; side < COUNT_OF(c->sample.unrounded); side++)
            if (!tensor_is_finite(frame_own(&c->sample.unrounded[side], outputs->items[i])))
                return true;
    return false;
}

static oxp_status run_rehearsal(rehearsal *out, checker *c)
{
    size_t imprecise = 0;
    OXP_TRY(run_links(&imprecise, c));
    out->faults =
        c->sample.purpose == SAMPLE_STRESS && overflowed(c) ? 0 : c->found->faults - imprecise;
    out->may_be_padding = out->faults && padding_confines(c);
    return OXP_OK;
}

static void release_findings(void *found)
{
    findings_free(found);
    free(found);
}

/* The links on the present sample's inputs, or on those without their padding. */
static oxp_status rehearse(rehearsal *out, checker *c, bool unpadded)
{
    check_findings *found = c->found;
    const check_options *asked = c->options;
    check_options options = *asked;
    options.search_seconds = 0;
    options.keep_evidence = false;
    check_sample real = c->sample;
    deployment before = c->deployment;
    check_sample sample = {real.purpose ? real.purpose : SAMPLE_OTHER,
                           real.witness ? real.witness : &(witness_finding){0},
                           real.skips_runtime,
                           real.skips_reference,
                           .number = real.number,
                           .generated = real.generated};
    *out = (rehearsal){calloc(1, sizeof *found)};
    /* The runtime's state may keep texts of these findings. */
    OXP_TRY(out->found ? findings_hold(found, release_findings, out->found) : error_memory());
    OXP_TRY(findings_init(out->found, c->model));
    out->found->origins[0] = found->origins[0];
    out->found->origins[1] = found->origins[1];
    oxp_status status = unpadded
                            ? padding_remove(&sample.inputs, c)
                            : frame_copy(&sample.inputs, &real.inputs, &c->model->graph->inputs);

    c->found = out->found;
    c->options = &options;
    c->sample = sample;
    c->deployment.refusal = NULL;
    status = status ? status : run_rehearsal(out, c);
    sample_free(&c->sample);
    oxp_error_free(c->deployment.refusal);
    c->found = found;
    c->options = asked;
    c->sample = real;
    c->deployment = before;

    if (!status || error_is(status, OXP_E_MEMORY) || error_is(status, OXP_E_CANCELLED))
        return status;
    out->faults = 0;
    out->refusal = arena_printf(&found->memory, "%s", oxp_error_message(status));
    oxp_error_free(status);
    return out->refusal ? OXP_OK : error_memory();
}

/* Whether the faults go when the padding does. */
static oxp_status is_padding_alone(bool *out, checker *c)
{
    rehearsal unpadded;
    OXP_TRY(rehearse(&unpadded, c, true));
    *out = !unpadded.faults && !unpadded.refusal;
    return OXP_OK;
}

#define ONLY_PADDING "this differs only at padded positions, or in a row that is all padding"

static oxp_status pardon_padding(checker *c, size_t first)
{
    check_findings *found = c->found;
    bool placed = found->culprits.count - first >= found->sample_faults;
    if (!found->sample_faults || !placed || tolerance_given(&c->options->tolerance) ||
        !padding_confines(c))
        return OXP_OK;
    OXP_TRY(is_padding_alone(&c->sample.is_padding, c));
    while (c->sample.is_padding && found->culprits.count > first) {
        OXP_TRY(checker_append(c, found->culprits.items[first], ONLY_PADDING));
        OXP_TRY(findings_pardon(found, found->culprits.items[first]));
        c->sample.disagrees = (pointer_map){0};
    }
    return OXP_OK;
}

static oxp_status judge_for_real(checker *c)
{
    check_findings *found = c->found;
    check_sample *sample = &c->sample;
    size_t imprecise, earlier = found->culprits.count;
    sample->shown = found->failed_samples.count == 0;
    if (sample->shown)
        findings_forget_sample(found);
    OXP_TRY(run_links(&imprecise, c));
    OXP_TRY(checker_simulate(c));
    OXP_TRY(retype_casts(c));
    OXP_TRY(sample->witness ? OXP_OK : pardon_padding(c, earlier));
    OXP_TRY(sample->witness ? OXP_OK : overflow_review(c));
    OXP_TRY(sample->number ? OXP_OK : batch_mixing_note(c));
    OXP_TRY(outputs_report(c));
    sharpness_explain_outputs(c);
    if (sample->stopped && !sample->witness)
        OXP_TRY(leave_rest_unchecked(c));
    sample->failed =
        tolerance_given(&c->options->tolerance) ? sample->outside_tolerance : found->sample_faults;
    found->sample_faults = 0;
    return sample->failed
               ? findings_sample_failed(found, sample->number, c->model->graph, &sample->inputs)
               : OXP_OK;
}

/* Whether the rehearsal has accused a node that no sample has. */
static bool shows_more(const checker *c, const check_findings *rehearsed)
{
    for (size_t i = 0; i < rehearsed->culprits.count; i++) {
        const node_list *nodes = &rehearsed->culprits.items[i]->nodes;
        bool known = false;
        for (size_t n = 0; n < nodes->count; n++)
            known |= findings_accuse(c->found, nodes->items[n]);
        if (!known)
            return true;
    }
    return !c->found->faults;
}

static oxp_status judge_witness(checker *c)
{
    check_findings *found = c->found;
    witness_finding *witness = c->sample.witness;
    rehearsal first;
    OXP_TRY(VEC_PUSH(&found->memory, &found->witnesses, witness));
    OXP_TRY(findings_shapes(&witness->shapes, found, c->model->graph, &c->sample.inputs));
    OXP_TRY(rehearse(&first, c, false));
    witness->skipped = first.faults ? NULL : first.refusal ? first.refusal : witness->skipped;
    for (size_t id = 0; !first.refusal && id < c->model->node_count; id++)
        if (first.found->coverage[id].state == NODE_CHECKED &&
            found->coverage[id].state == NODE_NOT_EXECUTED)
            coverage_checked(found, found->coverage[id].node);
    if (first.may_be_padding)
        OXP_TRY(is_padding_alone(&c->sample.is_padding, c));
    for (size_t i = 0; c->sample.is_padding && i < first.found->culprits.count; i++) {
        const node_list *nodes = &first.found->culprits.items[i]->nodes;
        OXP_TRY(findings_note(found, nodes->count ? nodes->items[0] : NULL,
                              "with %s, " ONLY_PADDING, witness->why));
    }
    if (!first.faults || c->sample.is_padding || !shows_more(c, first.found))
        return OXP_OK;

    size_t earlier = found->culprits.count;
    OXP_TRY(judge_for_real(c));
    for (size_t i = earlier; i < found->culprits.count; i++)
        for (size_t n = 0; n < found->culprits.items[i]->nodes.count; n++)
            OXP_TRY(VEC_PUSH(&found->memory, &witness->reached,
                             found->culprits.items[i]->nodes.items[n]));
    return frame_copy(&witness->inputs, &c->sample.inputs, &c->model->graph->inputs);
}

oxp_status sample_judge(checker *c)
{
    if (c->sample.witness)
        return judge_witness(c);
    OXP_TRY(judge_for_real(c));
    c->found->samples++;
    return OXP_OK;
}
