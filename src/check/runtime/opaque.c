#include "check/runtime/opaque_run.h"

/* How many nodes back a fused kernel may have begun. Layer normalisation, spelled out, is eight
 * nodes deep, and most fusions are two or three. */
#define FUSION_DEPTH 8

typedef struct opaque_part {
    checker *c;
    window part;
    frame *seen;
    frame shown;
    pointer_map
        hidden; /* values in `seen` that are the simulator's, and may not be the runtime's */
    pointer_map covered; /* nodes that were judged in a region */
    node_list suspects;
    replay_result *result;
    arena memory;
} opaque_part;

static bool reads_any(const oxp_node *node, const pointer_map *values)
{
    bool any = false;
    for (size_t i = 0; !any && i < node_read_count(node); i++)
        any = node_read(node, i) && pointer_get(values, node_read(node, i));
    return any;
}

static bool is_shown(const opaque_part *p, const oxp_node *node)
{
    bool any = false;
    for (size_t i = 0; i < node->outputs.count; i++)
        any |= node_output(node, i) && frame_own(&p->shown, node_output(node, i));
    return any;
}

/* A region: the nodes behind a tensor, back to tensors that the runtime showed. */

typedef struct region {
    const opaque_part *p;
    pointer_map inside; /* shown values that it goes past */
} region;

static bool ends_region(void *context, const oxp_value *value)
{
    const region *r = context;
    return !window_produces(&r->p->part, value) ||
           (frame_own(&r->p->shown, value) && !pointer_get(&r->inside, value));
}

static oxp_status widen(region *r, envelope *e)
{
    value_list inputs = {0};
    OXP_TRY(window_inputs(&inputs, &e->memory, &e->window));
    for (size_t i = 0; i < inputs.count; i++) {
        const oxp_node *producer = inputs.items[i]->producer;
        if (producer && !findings_accuse(r->p->c->found, producer) && !node_is_random(producer))
            OXP_TRY(pointer_put(&e->memory, &r->inside, inputs.items[i], producer));
    }
    return OXP_OK;
}

static oxp_status open_region(envelope *e, opaque_part *p, oxp_value *value, int depth)
{
    *e = (envelope){&p->c->referee, p->c->rounding, {0}, p->seen};
    region r = {p};
    for (int level = 0; level <= depth; level++) {
        if (level > 0)
            OXP_TRY(widen(&r, e));
        OXP_TRY(window_behind(&e->window, &e->memory, p->part.graph, &value, 1, ends_region, &r));
    }
    OXP_TRY(envelope_add_targets(e, &value, 1));
    return envelope_simulate(e);
}

/* Nothing can be tried apart, so the region is all that can be named. */
static oxp_status accuse_region(opaque_part *p, envelope *e, oxp_value *value, const judgement *j)
{
    finding *f;
    p->result->faults++;
    for (size_t n = 0; n < e->window.count; n++)
        OXP_TRY(pointer_put(&p->c->referee.memory, &p->c->runtime->deviates, e->window.nodes[n],
                            e->window.nodes[n]));
    OXP_TRY(checker_fault(&f, p->c, e, BLAME_RUNTIME, value, frame_own(p->seen, value),
                          envelope_find(e, value)->right, j));
    if (f->nodes.count > 1)
        OXP_TRY(checker_append(p->c, f, "the runtime showed no tensor between these nodes"));
    return findings_add_culprit(p->c->found, f);
}

static oxp_status suspect_region(checker *c, const window *w)
{
    runtime_state *state = c->runtime;
    window kept = *w;
    kept.nodes = arena_copy(&c->sample.memory, w->nodes, w->count * sizeof *w->nodes);
    state->unproved = true;
    return kept.nodes ? VEC_PUSH(&c->sample.memory, &state->suspect_regions, kept) : error_memory();
}

static oxp_status pass_region(opaque_part *p, const envelope *e, const oxp_value *value,
                              const judgement *j)
{
    layer_finding *layer;
    if (envelope_is_void(e, value))
        return coverage_unchecked(p->c->found, value->producer,
                                  "the runtime hid the tensors before it, and rounding in so many "
                                  "nodes could explain any result");
    return checker_layer(&layer, p->c, "runtime", value, j);
}

/* Judges a shown tensor by the nodes behind it. Without `passes`, that settles them. */
static oxp_status judge_region(bool *passes, opaque_part *p, oxp_value *value, int depth)
{
    checker *c = p->c;
    envelope e;
    judgement j = {0};
    oxp_status status = open_region(&e, p, value, depth);
    if (!status)
        status = envelope_judge(&j, &e, value, frame_own(p->seen, value), NULL);
    bool right = !status && judgement_passes(&j);
    if (simulator_declined(status)) {
        /* A wrong tensor before the region has left it inputs that do not fit. */
        oxp_error_free(status);
        status = suspect_region(c, &e.window);
    } else if (passes) {
        *passes = right && !envelope_is_void(&e, value);
        status = *passes ? pass_region(p, &e, value, &j) : status;
    } else if (!status) {
        status = right                                             ? pass_region(p, &e, value, &j)
                 : engine_can(c->referee.runtime).whole_model_only ? accuse_region(p, &e, value, &j)
                                                                   : suspect_region(c, &e.window);
    }
    for (size_t n = 0; !status && n < e.window.count; n++) {
        coverage_checked(c->found, e.window.nodes[n]);
        status = pointer_put(&p->memory, &p->covered, e.window.nodes[n], e.window.nodes[n]);
    }
    judgement_free(&j);
    envelope_free(&e);
    return status;
}

/* Suspects */

static oxp_status replay_as(node_trial trial, opaque_part *p, const oxp_node *node, frame *got)
{
    p->c->runtime->trial = trial;
    oxp_status status = replay_node(p->result, p->c, node, got);
    p->c->runtime->trial = TRIAL_CONFIRMS;
    return status;
}

/* The least region in which its rounding is honest tells that a fusion computed it. */
static oxp_status explain_by_fusion(bool *out, opaque_part *p, const oxp_node *node)
{
    *out = true;
    for (size_t i = 0; *out && i < node->outputs.count; i++) {
        oxp_value *value = node_output(node, i);
        *out = !value || !frame_own(&p->shown, value);
        for (int depth = 1; !*out && depth <= FUSION_DEPTH; depth *= 2)
            OXP_TRY(judge_region(out, p, value, depth));
    }
    return OXP_OK;
}

static oxp_status suspect_company(opaque_part *p, const oxp_node *node)
{
    for (size_t i = 0; i < node->outputs.count; i++)
        if (node_output(node, i) && frame_own(&p->shown, node_output(node, i)))
            OXP_TRY(judge_region(NULL, p, node_output(node, i), FUSION_DEPTH));
    return OXP_OK;
}

/* `alone` has its outputs from a run with no neighbour, or lacks them. */
static oxp_status settle_suspect(opaque_part *p, const oxp_node *node, frame *alone)
{
    bool ran = false, fused;
    for (size_t i = 0; i < node->outputs.count; i++)
        ran |= node_output(node, i) && frame_own(alone, node_output(node, i));
    size_t faults = p->result->faults;
    if (ran)
        OXP_TRY(replay_as(TRIAL_ACCUSES, p, node, alone));
    if (p->result->faults > faults)
        return OXP_OK;
    OXP_TRY(explain_by_fusion(&fused, p, node));
    if (fused)
        return OXP_OK;
    return ran ? suspect_company(p, node) : replay_as(TRIAL_ACCUSES, p, node, p->seen);
}

static oxp_status run_apart(frame *alone, opaque_part *p, const window *w)
{
    if (engine_can(p->c->referee.runtime).whole_model_only)
        return OXP_OK;
    oxp_status status = opaque_run_closed(alone, p->c, w, p->seen);
    if (!runtime_failed(status))
        return status;
    oxp_error_free(status);
    return OXP_OK;
}

/* Nodes that do not read each other cannot be fused, so where runs are costly one serves them all.
 * Leaves the other suspects for the next. */
static oxp_status settle_some_suspects(opaque_part *p)
{
    node_list now = {0}, later = {0};
    pointer_map made = {0};
    for (size_t n = 0; n < p->suspects.count; n++) {
        oxp_node *node = p->suspects.items[n];
        bool waits = reads_any(node, &made);
        OXP_TRY(VEC_PUSH(&p->memory, waits ? &later : &now, node));
        for (size_t i = 0; !waits && i < node->outputs.count; i++)
            if (node_output(node, i))
                OXP_TRY(pointer_put(&p->memory, &made, node_output(node, i), node));
        if (!runtime_is_costly(p->c)) {
            later = (node_list){p->suspects.items + 1, p->suspects.count - 1};
            break;
        }
    }
    p->suspects = later;
    frame alone = {.outer = p->seen};
    oxp_status status = run_apart(&alone, p, &(window){p->part.graph, now.items, now.count});
    for (size_t n = 0; !status && n < now.count; n++)
        status = settle_suspect(p, now.items[n], &alone);
    frame_clear(&alone);
    return status;
}

/* Node by node */

/* Gives `seen` the simulator's results for the outputs that it lacks, or with `all` for each. */
static oxp_status simulate_outputs(opaque_part *p, const oxp_node *node, bool all)
{
    node_result right;
    OXP_TRY(referee_run(&right, &p->c->referee, node, p->seen));
    bool exact = !roles_computes(&p->c->referee.roles, node) ||
                 (node_among(node, "Identity Dropout") && !reads_any(node, &p->hidden));
    oxp_status status = OXP_OK;
    for (size_t i = 0; !status && i < right.count; i++) {
        const oxp_value *value = node_output(node, i);
        if (!value || (!all && frame_own(&p->shown, value)))
            continue;
        status = frame_put(p->seen, value, right.outputs[i]);
        if (!status && !exact && !all)
            status = pointer_put(&p->memory, &p->hidden, value, value);
    }
    node_result_free(&right);
    if (exact)
        coverage_checked(p->c->found, node);
    return status;
}

static oxp_status leave_to_outputs(checker *c, const oxp_node *node)
{
    c->runtime->unproved = true;
    return VEC_PUSH(&c->sample.memory, &c->runtime->out_of_sight, (oxp_node *)node);
}

static oxp_status fill_in(opaque_part *p, const oxp_node *node)
{
    bool lacks = false;
    for (size_t i = 0; i < node->outputs.count; i++) {
        const oxp_value *value = node_output(node, i);
        lacks |= value && !frame_own(&p->shown, value) && !value_constant(value) &&
                 (value->uses.count || value->is_output);
    }
    oxp_status status = lacks ? simulate_outputs(p, node, false) : OXP_OK;
    return status ? checker_declined(p->c, node, p->seen, status, false) : OXP_OK;
}

static oxp_status judge_shown(opaque_part *p, oxp_node *node, bool is_alone)
{
    runtime_state *state = p->c->runtime;
    if (reads_any(node, &p->hidden) && sim_supports(node)) {
        for (size_t i = 0; i < node->outputs.count; i++)
            if (node_output(node, i) && frame_own(&p->shown, node_output(node, i)))
                OXP_TRY(judge_region(NULL, p, node_output(node, i), 0));
        return OXP_OK;
    }
    state->suspected = state->misshapen = false;
    OXP_TRY(replay_as(is_alone ? TRIAL_ACCUSES : TRIAL_SUSPECTS, p, node, p->seen));
    return state->suspected ? VEC_PUSH(&p->memory, &p->suspects, node) : OXP_OK;
}

/* The nodes after a result of the wrong shape may not even be valid, so the part ends there. */
static oxp_status judge_nodes(opaque_part *p)
{
    checker *c = p->c;
    size_t working = 0, done = 0;
    for (size_t n = 0; n < p->part.count; n++)
        working +=
            is_shown(p, p->part.nodes[n]) || roles_computes(&c->referee.roles, p->part.nodes[n]);
    c->runtime->misshapen = false;
    while (done < p->part.count && !p->result->cut && !c->runtime->misshapen &&
           !c->sample.stopped) {
        oxp_node *node = p->part.nodes[done++];
        for (size_t i = 0; i < node->outputs.count; i++)
            if (node_output(node, i) && frame_own(&p->shown, node_output(node, i)))
                OXP_TRY(frame_put(p->seen, node_output(node, i),
                                  frame_own(&p->shown, node_output(node, i))));
        if (is_shown(p, node))
            OXP_TRY(judge_shown(p, node, working == 1));
        else if (node_output(node, 0) && value_constant(node_output(node, 0)))
            coverage_checked(c->found, node);
        OXP_TRY(fill_in(p, node));
        OXP_TRY(monitor_tick(c->options->watcher, "replaying nodes", node->order,
                             p->part.graph->nodes.count));
    }
    p->part.count = done;
    bool misshapen = c->runtime->misshapen;
    while (p->suspects.count)
        OXP_TRY(settle_some_suspects(p));
    return misshapen ? simulate_outputs(p, p->part.nodes[done - 1], true) : OXP_OK;
}

static oxp_status count_hidden(opaque_part *p)
{
    for (size_t n = 0; n < p->part.count; n++) {
        const oxp_node *node = p->part.nodes[n];
        bool hidden = false, unjudged = false;
        for (size_t i = 0; i < node->outputs.count; i++) {
            const oxp_value *value = node_output(node, i);
            hidden |= value && pointer_get(&p->hidden, value) && !value_is_alias(value, &p->part);
            unjudged |= value && pointer_get(&p->hidden, value) && value_leaves(value, &p->part);
        }
        p->c->runtime->hidden_nodes += hidden;
        if (unjudged || (hidden && !pointer_get(&p->covered, node)))
            OXP_TRY(leave_to_outputs(p->c, node));
    }
    return OXP_OK;
}

/* Takes `failure`. A node that ran as deployed is not at fault for failing when it is cut out. */
static oxp_status settle_failure(opaque_part *p, oxp_status failure)
{
    checker *c = p->c;
    const oxp_node *node = p->part.nodes[0];
    if (!c->sample.candidate.count || !sim_supports(node))
        return replay_failed_node(p->result, c, node, p->seen, failure);
    oxp_error_free(failure);
    OXP_TRY(fill_in(p, node));
    return count_hidden(p);
}

static oxp_status replay(opaque_part *p)
{
    oxp_status failure;
    oxp_status status = opaque_run_first(&p->shown, &failure, p->c, &p->part, p->seen);
    if (status) {
        oxp_error_free(failure);
        return status;
    }
    if (failure)
        return settle_failure(p, failure);
    OXP_TRY(judge_nodes(p));
    return count_hidden(p);
}

oxp_status opaque_replay(replay_result *out, checker *c, window *part, frame *seen)
{
    opaque_part p = {c, *part, seen, .result = out};
    oxp_status status = replay(&p);
    *part = p.part;
    frame_clear(&p.shown);
    arena_free(&p.memory);
    return status;
}

/* After the deployed run */

typedef struct outputs_summary {
    bool deployed_right, exposed_right, any_void;
} outputs_summary;

static oxp_status sum_up_outputs(outputs_summary *out, checker *c, const frame *exposed)
{
    const value_list *outputs = &c->model->graph->outputs;
    *out = (outputs_summary){true, true};
    for (size_t i = 0; i < outputs->count; i++) {
        const oxp_value *output = outputs->items[i];
        const oxp_tensor *deployed = frame_own(&c->sample.candidate, output);
        bool right;
        OXP_TRY(envelope_accepts(&right, &c->sample.whole, output, deployed, NULL));
        out->deployed_right &= right;
        if (!tensor_equal(deployed, frame_own(exposed, output)))
            OXP_TRY(envelope_accepts(&right, &c->sample.whole, output, frame_own(exposed, output),
                                     NULL));
        out->exposed_right &= right;
        out->any_void |= envelope_is_void(&c->sample.whole, output);
    }
    return OXP_OK;
}

static oxp_status pardon_artefacts(checker *c, size_t first_culprit)
{
    check_findings *found = c->found;
    for (size_t i = found->culprits.count; i-- > first_culprit;) {
        finding *f = found->culprits.items[i];
        if (f->blame != BLAME_RUNTIME && f->blame != BLAME_OPTIMIZER)
            continue;
        OXP_TRY(checker_append(c, f,
                               "but that needs inner tensors to be outputs: as deployed, the "
                               "runtime computes the model otherwise, and right"));
        OXP_TRY(findings_pardon(found, f));
    }
    return OXP_OK;
}

oxp_status opaque_conclude(checker *c, const frame *exposed, size_t first_culprit)
{
    runtime_state *state = c->runtime;
    outputs_summary outputs = {0};
    if (state->out_of_sight.count || c->found->culprits.count > first_culprit)
        OXP_TRY(sum_up_outputs(&outputs, c, exposed));
    if (outputs.deployed_right && !outputs.exposed_right && !outputs.any_void)
        OXP_TRY(pardon_artefacts(c, first_culprit));
    for (size_t i = 0; i < state->out_of_sight.count; i++) {
        coverage_checked(c->found, state->out_of_sight.items[i]);
        if (outputs.any_void)
            OXP_TRY(coverage_unchecked(c->found, state->out_of_sight.items[i],
                                       "the runtime did not show its result, and rounding could "
                                       "explain any value of an output"));
    }
    if (!state->hidden_nodes || c->sample.number > 0)
        return OXP_OK;
    return findings_note(c->found, NULL,
                         "out of sight: %s did not show the results of %zu of the %zu nodes, so "
                         "they were judged together with the nodes after them",
                         engine_name(c->referee.runtime), state->hidden_nodes,
                         c->model->graph->nodes.count);
}
