/* Running some nodes optimised, as a model of their own, and judging them. */
#include "check/runtime/minimise.h"

#include "check/runtime/opaque.h"
#include <string.h>

typedef struct chosen {
    const value_roles *roles;
    window nodes;
    bool whole_units;
} chosen;

static bool has_fixed_grid(const value_roles *roles, const oxp_node *node, op_trait trait)
{
    bool fixed = node_has_trait(node, trait);
    for (size_t i = 1; fixed && i < node->inputs.count; i++)
        fixed = !node->inputs.items[i] || !roles_have(roles, node->inputs.items[i], ROLE_DATA);
    return fixed;
}

/* Runtimes choose their kernels by the pair of a quantiser and the node that undoes it. */
static bool is_in_pair(const value_roles *roles, const oxp_value *value)
{
    const oxp_node *node = value->producer;
    return has_fixed_grid(roles, node, TRAIT_DEQUANTISES) ||
           (has_fixed_grid(roles, node, TRAIT_QUANTISES) && value->uses.count &&
            node_has_trait(value->uses.items[0].node, TRAIT_DEQUANTISES));
}

static bool stays_outside(void *context, const oxp_value *value)
{
    const chosen *c = context;
    return roles_have(c->roles, value, ROLE_DATA) && !window_produces(&c->nodes, value) &&
           !(c->whole_units && is_in_pair(c->roles, value));
}

static oxp_node *only_reader(const oxp_node *node)
{
    const oxp_value *value = node ? node_output(node, 0) : NULL;
    bool one = value && !value->is_output && value->uses.count == 1 &&
               value->uses.items[0].node->graph == node->graph;
    return one ? value->uses.items[0].node : NULL;
}

static oxp_status add_once(node_list *nodes, pointer_map *added, arena *memory, oxp_node *node)
{
    if (!node || pointer_get(added, node))
        return OXP_OK;
    OXP_TRY(pointer_put(memory, added, node, node));
    return VEC_PUSH(memory, nodes, node);
}

/* An operator between quantisers is fused with them. Cut off from any of them it would get another
 * kernel, with other faults than the deployed session has. Those before it come by stays_outside.
 */
static oxp_status complete_units(chosen *core, arena *memory)
{
    node_list nodes = {0};
    pointer_map added = {0};
    for (size_t n = 0; n < core->nodes.count; n++) {
        oxp_node *node = core->nodes.nodes[n];
        OXP_TRY(add_once(&nodes, &added, memory, node));
        bool dequantised = false;
        for (size_t i = 0; i < node->inputs.count; i++)
            dequantised |= node_input(node, i) &&
                           node_has_trait(node_input(node, i)->producer, TRAIT_DEQUANTISES);
        oxp_node *next = only_reader(node), *clamp = NULL;
        if (node_among(next, "Relu Clip") && next->inputs.items[0] == node_output(node, 0)) {
            clamp = next;
            next = only_reader(clamp);
        }
        if (!dequantised || !has_fixed_grid(core->roles, next, TRAIT_QUANTISES))
            continue;
        OXP_TRY(add_once(&nodes, &added, memory, clamp));
        OXP_TRY(add_once(&nodes, &added, memory, next));
        if (has_fixed_grid(core->roles, only_reader(next), TRAIT_DEQUANTISES))
            OXP_TRY(add_once(&nodes, &added, memory, only_reader(next)));
    }
    core->nodes = window_of_nodes(core->nodes.graph, nodes.items, nodes.count);
    return OXP_OK;
}

oxp_status subgraph_run_open(subgraph_run *out, const fault_search *h, oxp_node *const *nodes,
                             size_t count)
{
    checker *c = h->c;
    *out = (subgraph_run){.search = h, .envelope = {&c->referee, c->rounding, {0}, h->values}};
    envelope *e = &out->envelope;
    chosen core = {&c->referee.roles,
                   {h->graph, nodes, count},
                   c->referee.roles.quantised && !h->without_quantisers};
    value_list made = {0}, leaving = {0};
    if (core.whole_units)
        OXP_TRY(complete_units(&core, &e->memory));
    OXP_TRY(window_products(&made, &e->memory, &core.nodes));
    OXP_TRY(window_behind(&e->window, &e->memory, h->graph, made.items, made.count, stays_outside,
                          &core));
    OXP_TRY(window_outputs(&leaving, &e->memory, &e->window));
    for (size_t i = 0; i < leaving.count; i++)
        if (window_produces(&core.nodes, leaving.items[i]))
            OXP_TRY(envelope_add_targets(e, &leaving.items[i], 1));
    out->request = (engine_request){
        .window = e->window,
        .wanted = e->values.items,
        .wanted_count = e->values.count,
        .optimised = true,
        .annotations = true,
        .fixed_shapes = true,
        .best_effort = runtime_is_opaque(c),
    };
    return OXP_OK;
}

static void forget_run(subgraph_run *t)
{
    frame_clear(&t->got);
    judgement_free(&t->judgement);
    oxp_error_free(t->failure);
    t->failure = NULL;
    t->wrong = NULL;
}

void subgraph_run_free(subgraph_run *t)
{
    forget_run(t);
    frame_clear(&t->unoptimised);
    envelope_free(&t->envelope);
}

static oxp_status prepare_judging(subgraph_run *t)
{
    checker *c = t->search->c;
    const window *w = &t->envelope.window;
    t->simulated = true;
    OXP_TRY(envelope_simulate(&t->envelope));
    if (t->baseline == BASELINE_REFUSED)
        return OXP_OK;
    bool deviates = false;
    for (size_t i = 0; i < w->count; i++)
        deviates |= pointer_get(&c->runtime->deviates, w->nodes[i]) != NULL;
    t->baseline = deviates ? BASELINE_TRUSTED : BASELINE_NONE;
    if (deviates && runtime_is_opaque(c))
        return t->is_final ? OXP_OK : opaque_show(&t->unoptimised, c, w, t->search->values);
    return deviates ? run_exposed(&t->unoptimised, c->referee.runtime, w, t->search->values)
                    : OXP_OK;
}

static oxp_status find_wrong(subgraph_run *t)
{
    t->wrong = NULL;
    for (size_t i = 0; !t->wrong && i < t->envelope.values.count; i++) {
        oxp_value *value = t->envelope.values.items[i];
        if (t->request.best_effort && !frame_own(&t->got, value))
            continue;
        judgement_free(&t->judgement);
        OXP_TRY(envelope_judge(&t->judgement, &t->envelope, value, frame_own(&t->got, value),
                               frame_own(&t->unoptimised, value)));
        if (!judgement_passes(&t->judgement))
            t->wrong = value;
    }
    return OXP_OK;
}

/* Judges again beside the unoptimised nodes. Those with bodies would bring their fault along. */
static oxp_status judge_beside(subgraph_run *t, run_baseline baseline)
{
    const window *w = &t->envelope.window;
    size_t step = baseline == BASELINE_TOGETHER ? w->count : 1;
    t->baseline = baseline;
    frame_clear(&t->unoptimised);
    t->unoptimised.outer = t->search->values;
    for (size_t i = 0; i < w->count; i++)
        if (node_has_body(w->nodes[i]))
            return find_wrong(t);
    oxp_status status = OXP_OK;
    for (size_t i = 0; !status && i < w->count; i += step)
        status = run_exposed(&t->unoptimised, t->search->c->referee.runtime,
                             &(window){w->graph, w->nodes + i, step}, &t->unoptimised);
    if (status && !runtime_failed(status))
        return status;
    if (status)
        frame_clear(&t->unoptimised);
    oxp_error_free(status);
    return find_wrong(t);
}

/* Each node apart costs a run, and one node alone is no different from what was just run. */
static oxp_status judge_beside_opaque(subgraph_run *t)
{
    window working;
    OXP_TRY(roles_working_nodes(&working, &t->envelope.memory, &t->search->c->referee.roles,
                                &t->envelope.window));
    size_t most = runtime_is_costly(t->search->c) ? MOST_COSTLY_RUN_APART : MOST_RUN_APART;
    return t->is_final && working.count > 1 && working.count <= most
               ? judge_beside(t, BASELINE_TRUSTED)
               : OXP_OK;
}

oxp_status subgraph_run_judge(bool *is_wrong, subgraph_run *t)
{
    checker *c = t->search->c;
    *is_wrong = false;
    forget_run(t);
    if (!t->request.wanted_count ||
        (runtime_is_costly(c) && ++c->runtime->search_runs > MOST_COSTLY_RUNS && !t->is_final))
        return OXP_OK;
    OXP_TRY(monitor_tick(c->options->watcher, "narrowing the optimiser's fault", 0, 0));
    oxp_status status =
        engine_run(c->referee.runtime, &t->request, t->search->values, frame_sink(&t->got));
    if (runtime_failed(status)) {
        /* A cut can be refused for reasons of its own, such as a stale shape on its input. */
        t->failure = status;
        *is_wrong =
            !error_is(status, OXP_E_RUNTIME) || error_is(c->runtime->failure, OXP_E_RUNTIME);
        return OXP_OK;
    }
    if (status || t->search->reason == SEARCH_FAILS)
        return status;
    if (!t->simulated)
        OXP_TRY(prepare_judging(t));
    OXP_TRY(find_wrong(t));
    if (runtime_is_opaque(c)) {
        OXP_TRY(t->wrong ? judge_beside_opaque(t) : OXP_OK);
        *is_wrong = t->wrong != NULL;
        return OXP_OK;
    }
    /* An error within one node's bound can grow past every limit in the next, as when Sigmoid gives
     * 0 to Log. What the nodes also give unoptimised is not the optimiser's doing. But the runtime
     * rewrites some neighbours at every level, so only nodes that ran apart can clear it. */
    if (t->wrong && t->baseline == BASELINE_NONE)
        OXP_TRY(judge_beside(t, BASELINE_TOGETHER));
    if (!t->wrong && t->baseline == BASELINE_TOGETHER)
        OXP_TRY(judge_beside(t, BASELINE_TRUSTED));
    *is_wrong = t->wrong != NULL;
    return OXP_OK;
}
