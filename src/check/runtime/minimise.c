#include "check/runtime/minimise.h"

#include "check/explain/saturation.h"
#include "check/runtime/fewest.h"
#include "check/runtime/opaque.h"
#include "check/runtime/windows.h"

enum {
    MOST_ROUNDS = 16,   /* searches of one graph for yet another fault */
    SLIDING_NODES = 24, /* the least in a window that slides over a graph */
    OVERLAP_NODES = 16, /* more than any fusion spans, but that of a whole attention block */
    /* In lower precision the limits of a deeper region hide more than they show. */
    DEEPEST_REGION = 96,
    COSTLY_WINDOWS = 4,  /* the most that slide over a graph where each run is costly */
    MOST_HANGING = 1024, /* nodes; more may keep a sound optimiser busy for seconds */
    WINDOW_BYTES = 256 << 20,
    RESERVED_BYTES = 160 << 20, /* for the runtime itself, and what the allocators keep */
};

static bool is_guilty_kernel(const checker *c, const oxp_node *node)
{
    const finding *f = pointer_get(&c->found->culprit_of, node);
    return f && (f->blame == BLAME_RUNTIME || f->invalid);
}

bool search_tries(const fault_search *h, const oxp_node *node)
{
    bool works = roles_computes(&h->c->referee.roles, node) ||
                 (node_output(node, 0) && node_output(node, 0)->is_output);
    return works && !node_is_random(node);
}

typedef struct graph_search {
    fault_search search;
    frame values;
    frame survivors;
    pointer_map settled;
    pointer_map tried_alone; /* products that may saturate */
    size_t ties;
    pointer_map slid_over; /* nodes of deep regions */
    const window *within;  /* unless NULL, `values` holds only the tensors that it needs */
    bool stands_for_whole; /* no deployed run judges what its windows cannot */
    size_t doubts;         /* regions of the optimised graph that were not shown to be right */
    bool loose;            /* the last nodes that were tried passed, but under a loose limit */
    arena memory;
} graph_search;

/* Tells a hang from nodes that are only too many, or too large, for the time. */
static oxp_status really_hangs(bool *out, const subgraph_run *t)
{
    const referee *r = &t->search->c->referee;
    *out = false;
    if (t->envelope.window.count > MOST_HANGING)
        return OXP_OK;
    frame results = {0};
    double started = clock_seconds();
    oxp_status status = run_exposed(&results, r->runtime, &t->envelope.window, t->search->values);
    frame_clear(&results);
    *out = !status && timeout_is_hang(r, clock_seconds() - started);
    if (!runtime_failed(status))
        return status;
    oxp_error_free(status);
    return OXP_OK;
}

static oxp_status try_together(bool *wrong, graph_search *g, const node_list *nodes)
{
    subgraph_run t;
    oxp_status status = subgraph_run_open(&t, &g->search, nodes->items, nodes->count);
    if (!status)
        status = subgraph_run_judge(wrong, &t);
    if (!status && error_is(t.failure, OXP_E_TIMEOUT))
        status = really_hangs(wrong, &t);
    bool unjudged = g->stands_for_whole && t.failure && !*wrong;
    g->search.c->deployment.outputs_in_doubt |= unjudged;
    g->loose = false;
    for (size_t i = 0; !status && !t.failure && !*wrong && i < t.envelope.values.count; i++)
        g->loose |= envelope_looseness(&t.envelope, t.envelope.values.items[i]) > LOOSE_LIMIT;
    for (size_t i = 0; unjudged && !status && i < nodes->count; i++)
        status = coverage_unchecked(g->search.c->found, nodes->items[i],
                                    "it was judged alone, but not optimised: %s",
                                    bare_message(t.failure, nodes->items[i]));
    subgraph_run_free(&t);
    return status;
}

static oxp_status report_nodes(graph_search *g, const node_list *nodes)
{
    subgraph_run t;
    oxp_status status = subgraph_run_open(&t, &g->search, nodes->items, nodes->count);
    if (!status)
        status = fewest_report(&t, nodes);
    subgraph_run_free(&t);
    return status;
}

/* Where one fused product saturates, most do, and trying each is quicker than finding each. */
static oxp_status try_each_product(graph_search *g, const window *w)
{
    const check_findings *found = g->search.c->found;
    if (!found->culprits.count ||
        !finding_is_saturation(found->culprits.items[found->culprits.count - 1]))
        return OXP_OK;
    for (size_t i = 0; i < w->count; i++) {
        oxp_node *node = w->nodes[i];
        if (!node_may_saturate(node) || findings_accuse(found, node) ||
            pointer_get(&g->tried_alone, node))
            continue;
        OXP_TRY(pointer_put(&g->memory, &g->tried_alone, node, node));
        OXP_TRY(report_nodes(g, &(node_list){&node, 1, 1}));
    }
    return OXP_OK;
}

/* If the working nodes of `w` that are no culprits yet are wrong together, reports the fewest that
 * are. Tells whether they were. */
static oxp_status search(bool *found, graph_search *g, const window *w)
{
    const fault_search *h = &g->search;
    node_list nodes = {0};
    for (size_t i = 0; i < w->count; i++) {
        oxp_node *node = w->nodes[i];
        if (search_tries(h, node) && !pointer_get(&g->settled, node) &&
            !is_guilty_kernel(h->c, node))
            OXP_TRY(VEC_PUSH(&g->memory, &nodes, node));
    }
    *found = false;
    if (nodes.count)
        OXP_TRY(try_together(found, g, &nodes));
    if (!*found)
        return OXP_OK;
    OXP_TRY(fewest_find(h, &nodes));
    for (size_t i = 0; i < nodes.count; i++)
        OXP_TRY(pointer_put(&g->memory, &g->settled, nodes.items[i], nodes.items[i]));
    OXP_TRY(report_nodes(g, &nodes));
    window whole = window_of_graph(h->graph);
    return try_each_product(g, g->within ? g->within : &whole);
}

static oxp_status search_all(bool *any, graph_search *g, const window *w)
{
    bool found = true;
    *any = false;
    for (int round = 0; found && round < MOST_ROUNDS; round++) {
        OXP_TRY(search(&found, g, w));
        *any |= found;
    }
    return OXP_OK;
}

static oxp_status search_sliding(graph_search *g, const window *w)
{
    size_t step = SLIDING_NODES;
    if (runtime_is_costly(g->search.c))
        step = MAX(step, w->count / COSTLY_WINDOWS + 1);
    for (size_t first = 0; first < w->count; first += step) {
        window part = {w->graph, w->nodes + first, MIN(step + OVERLAP_NODES, w->count - first)};
        bool any;
        OXP_TRY(search_all(&any, g, &part));
    }
    return OXP_OK;
}

/* The region, with all the nodes between its ends and a few beyond them. */
static window surroundings(const window *region)
{
    const node_list *all = &region->graph->nodes;
    size_t first = region->nodes[0]->order, end = region->nodes[region->count - 1]->order + 1;
    first -= MIN(first, OVERLAP_NODES);
    end = MIN(end + OVERLAP_NODES, all->count);
    return (window){region->graph, all->items + first, end - first};
}

static oxp_status note_tie(graph_search *g, const envelope *e, const oxp_value *value)
{
    enum {
        MOST_TIES = 3
    };
    checker *c = g->search.c;
    const oxp_tensor *got = frame_own(&g->survivors, value),
                     *right = envelope_find(e, value)->right;
    if (!dtype_is_integer(got->type) || e->window.count < 2 || tensor_equal(got, right) ||
        g->ties++ > MOST_TIES)
        return OXP_OK;
    if (g->ties > MOST_TIES)
        return findings_note(c->found, NULL,
                             "more fused nodes break ties otherwise, as harmlessly");
    finding *f;
    tensor_distance distance = tensor_distance_between(got, right);
    OXP_TRY(checker_finding(&f, c, &e->window, BLAME_OPTIMIZER, value));
    OXP_TRY(checker_append(c, f,
                           "fused, they break rounding ties otherwise: %zu of %zu elements "
                           "move by up to %g, which is harmless",
                           distance.differing, got->count, distance.max_abs));
    return findings_add_note(c->found, f);
}

static oxp_status settle_region(graph_search *g, envelope *e, oxp_value *value)
{
    checker *c = g->search.c;
    bool right, any = false;
    OXP_TRY(envelope_accepts(&right, e, value, frame_own(&g->survivors, value), NULL));
    if (right && !envelope_is_void(e, value))
        return note_tie(g, e, value);
    g->doubts += right || roles_have(&c->referee.roles, value, ROLE_DATA);
    if (right)
        return search_sliding(g, &e->window);
    OXP_TRY(search_all(&any, g, &e->window));
    for (size_t i = 0; i < e->window.count; i++)
        any |= pointer_get(&c->runtime->deviates, e->window.nodes[i]) ||
               pointer_get(&g->settled, e->window.nodes[i]) ||
               is_guilty_kernel(c, e->window.nodes[i]);
    window wider = g->within ? *g->within : surroundings(&e->window);
    if (!any)
        OXP_TRY(search_all(&any, g, &wider));
    /* Passes respell sizes, as by a 0 for "the same" in a Reshape. */
    any |= !roles_have(&c->referee.roles, value, ROLE_DATA);
    return any ? OXP_OK
               : findings_note(
                     c->found, value->producer,
                     "in the optimised graph its output's name holds other values, though "
                     "the nodes around it are right when optimised apart");
}

static oxp_status keep_survivor(void *context, const oxp_value *value, const oxp_tensor *tensor)
{
    graph_search *g = context;
    const oxp_tensor *right = frame_own(&g->values, value);
    /* A pass may give an old name to a tensor of another layout or type. */
    bool alike = right && same_structure(tensor, right) && tensor->type == right->type;
    return alike || value->is_output ? frame_put(&g->survivors, value, tensor) : OXP_OK;
}

/* Regions that share a residual stream overlap, so each node is taken only once. */
static oxp_status slide_over(graph_search *g, const window *deep)
{
    size_t first = 0;
    while (first < deep->count && pointer_get(&g->slid_over, deep->nodes[first]))
        first++;
    node_list fresh = {0};
    for (size_t i = first - MIN(first, OVERLAP_NODES); first < deep->count && i < deep->count;
         i++) {
        if (i < first || !pointer_get(&g->slid_over, deep->nodes[i]))
            OXP_TRY(VEC_PUSH(&g->memory, &fresh, deep->nodes[i]));
        OXP_TRY(pointer_put(&g->memory, &g->slid_over, deep->nodes[i], g));
    }
    g->doubts++;
    return search_sliding(g, &(window){deep->graph, fresh.items, fresh.count});
}

static bool has_survived(void *context, const oxp_value *value)
{
    return frame_get(context, value) != NULL;
}

static oxp_status judge_region(graph_search *g, envelope *e, oxp_value *value)
{
    checker *c = g->search.c;
    OXP_TRY(window_behind(&e->window, &e->memory, value->graph, &value, 1, has_survived,
                          &g->survivors));
    if (e->window.count > DEEPEST_REGION && g->search.reason == SEARCH_DOUBTFUL &&
        (c->sample.whole.coarse || c->referee.roles.quantised) && !runtime_is_costly(c))
        return slide_over(g, &e->window);
    OXP_TRY(envelope_add_targets(e, &value, 1));
    OXP_TRY(envelope_simulate(e));
    return settle_region(g, e, value);
}

/* Replays the original nodes between the survivors. */
static oxp_status judge_survivors(graph_search *g, const window *whole)
{
    checker *c = g->search.c;
    value_list made = {0};
    oxp_status status = window_products(&made, &g->memory, whole);
    for (size_t i = 0; !status && i < made.count; i++) {
        if (!frame_own(&g->survivors, made.items[i]) || value_constant(made.items[i]))
            continue;
        OXP_TRY(
            monitor_tick(c->options->watcher, "looking inside the optimised run", i, made.count));
        envelope e = {&c->referee, c->rounding, {0}, &g->survivors};
        status = judge_region(g, &e, made.items[i]);
        if (simulator_declined(status)) {
            /* A fault before this region has left it inputs that do not fit. */
            oxp_error_free(status);
            status = OXP_OK;
            g->doubts++;
        }
        envelope_free(&e);
    }
    return status;
}

/* Whether the run that was right region by region is the deployed one. */
static bool vouches(const graph_search *g)
{
    const checker *c = g->search.c;
    const value_list *outputs = &g->search.graph->outputs;
    bool same = !g->doubts && !c->runtime->suspect_bodies.count;
    for (size_t i = 0; same && i < outputs->count; i++) {
        const oxp_tensor *inside = frame_own(&g->survivors, outputs->items[i]);
        same = inside && tensor_equal(inside, frame_own(&c->sample.candidate, outputs->items[i]));
    }
    return same;
}

/* Where the optimised graph cannot be had, a run that shows what goes into each comparison and what
 * comes out still tells a tie from a fault, provided that showing them changed no output. */
static oxp_status look_at_steps(graph_search *g, engine_request request)
{
    const value_roles *roles = &g->search.c->referee.roles;
    const value_list *outputs = &g->search.graph->outputs;
    value_list made = {0}, wanted = {0};
    OXP_TRY(window_products(&made, &g->memory, &request.window));
    for (size_t i = 0; i < outputs->count; i++)
        OXP_TRY(VEC_PUSH(&g->memory, &wanted, outputs->items[i]));
    for (size_t i = 0; i < made.count; i++) {
        oxp_value *value = made.items[i];
        bool at_step = node_is_discontinuous(value->producer);
        for (size_t u = 0; u < value->uses.count; u++)
            at_step |= node_is_discontinuous(node_within(value->uses.items[u].node, value->graph));
        if (at_step && !value->is_output && roles_have(roles, value, ROLE_DATA))
            OXP_TRY(VEC_PUSH(&g->memory, &wanted, value));
    }
    request.wanted = wanted.items;
    request.wanted_count = wanted.count;
    if (wanted.count == outputs->count) {
        g->doubts++;
        return OXP_OK;
    }
    oxp_status status = engine_run(g->search.c->referee.runtime, &request, &g->survivors,
                                   (tensor_sink){keep_survivor, g});
    if (!status && vouches(g))
        return judge_survivors(g, &request.window);
    g->doubts++;
    if (!runtime_failed(status))
        return status;
    oxp_error_free(status);
    return OXP_OK;
}

/* Judges the regions between the tensors that survive in the optimised graph. */
static oxp_status look_inside(graph_search *g, engine_request request)
{
    checker *c = g->search.c;
    engine_request inside = request;
    inside.look_inside = true;
    bool shows = engine_can(c->referee.runtime).shows_optimised;
    oxp_status status = shows ? engine_run(c->referee.runtime, &inside, &g->survivors,
                                           (tensor_sink){keep_survivor, g})
                              : OXP_OK;
    if (shows && !runtime_failed(status) && (status || !c->referee.draws.count))
        return status ? status : judge_survivors(g, &request.window);
    oxp_error_free(status);
    frame_clear(&g->survivors);
    if (g->search.reason == SEARCH_WRONG && !g->within && !c->referee.draws.count)
        OXP_TRY(look_at_steps(g, request));
    else
        g->doubts++;
    /* Bisecting the whole takes fewer runs, and a culprit is an answer already. */
    if (runtime_is_costly(c) && (g->search.reason == SEARCH_WRONG || c->found->faults))
        return OXP_OK;
    return g->doubts ? search_sliding(g, &request.window) : OXP_OK;
}

static oxp_status search_graph(graph_search *g)
{
    checker *c = g->search.c;
    const oxp_graph *graph = g->search.graph;
    window whole = window_of_graph(graph);
    OXP_TRY(referee_simulate_all(&g->values, &c->referee, &whole));
    if (g->search.reason == SEARCH_NOTHING)
        return OXP_OK;
    bool any;
    for (size_t i = 0; i < whole.count; i++) {
        window alone = window_of_node(whole.nodes[i]);
        if (pointer_get(&c->runtime->suspect_bodies, whole.nodes[i]))
            OXP_TRY(search_all(&any, g, &alone));
    }
    const region_list *regions = &c->runtime->suspect_regions;
    for (size_t i = 0; !graph->parent && i < regions->count; i++)
        OXP_TRY(search_all(&any, g, &regions->items[i]));
    if (g->search.reason != SEARCH_FAILS && !graph->parent) {
        OXP_TRY(look_inside(g, engine_request_deployed(c->model)));
        g->search.result->vouched = vouches(g);
    }
    return g->search.reason == SEARCH_DOUBTFUL || g->search.result->vouched
               ? OXP_OK
               : search_all(&any, g, &whole);
}

static void graph_search_start(graph_search *g, search_result *result, checker *c,
                               search_reason reason, const oxp_graph *graph, const frame *scope)
{
    *g = (graph_search){.search = {c, reason, graph, &g->values, result},
                        .values = {.outer = scope},
                        .survivors = {.outer = scope}};
}

static void graph_search_free(graph_search *g)
{
    frame_clear(&g->values);
    frame_clear(&g->survivors);
    arena_free(&g->memory);
}

oxp_status minimise_graph(search_result *out, checker *c, search_reason reason,
                          const oxp_graph *graph, const frame *scope, oxp_tensor **outputs)
{
    graph_search g;
    graph_search_start(&g, out, c, reason, graph, scope);
    oxp_status status = search_graph(&g);
    for (size_t i = 0; !status && outputs && i < graph->outputs.count; i++)
        outputs[i] = tensor_ref(frame_get(&g.values, graph->outputs.items[i]));
    graph_search_free(&g);
    return status;
}

oxp_status minimise_model(search_result *out, checker *c, search_reason reason)
{
    *out = (search_result){0};
    return minimise_graph(out, c, reason, c->model->graph, &c->sample.inputs, NULL);
}

static oxp_status look_inside_window(graph_search *g)
{
    subgraph_run t;
    value_list inputs = {0};
    oxp_status status = subgraph_run_open(&t, &g->search, g->within->nodes, g->within->count);
    if (!status)
        status = window_inputs(&inputs, &t.envelope.memory, &t.envelope.window);
    for (size_t i = 0; !status && i < inputs.count; i++)
        status = frame_put(&g->survivors, inputs.items[i], frame_get(&g->values, inputs.items[i]));
    if (!status)
        status = look_inside(g, t.request);
    frame_clear(&g->survivors);
    subgraph_run_free(&t);
    return status;
}

static oxp_status search_windows(graph_search *g, const footprint *sizes)
{
    checker *c = g->search.c;
    size_t limit = c->options->max_memory;
    search_window_list windows = {0};
    size_t usable = MAX(limit - MIN(limit, RESERVED_BYTES), limit / 4);
    OXP_TRY(
        windows_plan(&windows, &g->memory, &g->search, sizes, limit ? usable / 4 : WINDOW_BYTES));
    g->search.result->windows = windows.count;
    for (size_t i = 0; i < windows.count; i++) {
        const search_window *at = &windows.items[i];
        bool any;
        OXP_TRY(monitor_tick(c->options->watcher, "optimising window by window", i, windows.count));
        OXP_TRY(referee_simulate_all(&g->values, &c->referee, &at->fresh));
        g->within = &at->tried;
        g->loose = false;
        OXP_TRY(search_all(&any, g, g->within));
        if (g->search.reason != SEARCH_FAILS && (g->loose || c->referee.roles.quantised))
            OXP_TRY(look_inside_window(g));
        for (size_t v = 0; v < at->spent.count; v++)
            frame_drop(&g->values, at->spent.items[v]);
    }
    return OXP_OK;
}

oxp_status minimise_in_windows(search_result *out, checker *c, search_reason reason,
                               const footprint *sizes)
{
    graph_search g;
    *out = (search_result){0};
    graph_search_start(&g, out, c, reason, c->model->graph, &c->sample.inputs);
    g.stands_for_whole = reason != SEARCH_FAILS && !c->sample.candidate.count;
    oxp_status status = search_windows(&g, sizes);
    graph_search_free(&g);
    return status;
}
