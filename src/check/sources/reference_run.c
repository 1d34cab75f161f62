/* One simulation of the other model, with every tensor kept and our random draws shared. */
#include "check/pairing/decompose.h"
#include "check/pairing/trips.h"
#include "check/sources/two_models.h"

typedef struct reference_run {
    checker *c;
    referee *other;
    frame *values;
    tensor_catalog *catalog;
    str_map our_operators; /* those that can be decomposed, to how many more of them it has */
    node_list our_draws;
    size_t draws;
    pointer_map trips; /* by a loop's body: itself once a trip is kept, and the run before that */
    size_t waiting;    /* bodies whose only trip so far was passed over */
    arena memory;
} reference_run;

static bool is_passed_over(const reference_run *run, const oxp_graph *graph)
{
    for (; run->waiting && graph->parent; graph = graph->parent->graph)
        if (pointer_get(&run->trips, graph) == run)
            return true;
    return false;
}

/* Of a loop one trip is kept, with its inputs: the first, or else the second. */
static oxp_status start_trip(reference_run *run, const oxp_graph *body, const frame *scope)
{
    const void *state = pointer_get(&run->trips, body);
    if (state == body || is_passed_over(run, body->parent->graph))
        return OXP_OK;
    if (!state && trip_starts_from_zeros(body, scope)) {
        run->waiting++;
        return pointer_put(&run->memory, &run->trips, body, run);
    }
    run->waiting -= state != NULL;
    for (size_t i = 0; i < body->inputs.count; i++) {
        const oxp_tensor *given = frame_get(scope, body->inputs.items[i]);
        OXP_TRY(given ? frame_put(run->values, body->inputs.items[i], given) : OXP_OK);
    }
    return pointer_put(&run->memory, &run->trips, body, body);
}

static oxp_status collect(void *context, const oxp_node *node, node_result *result)
{
    reference_run *run = context;
    for (size_t i = 0; i < result->count && !is_passed_over(run, node->graph); i++) {
        oxp_value *value = node_output(node, i);
        if (!value || value_constant(value) || pointer_get(&run->catalog->by_value, value))
            continue;
        catalog_entry *entry = NULL;
        if (roles_have(&run->other->roles, value, ROLE_DATA) || value->is_output) {
            OXP_TRY(catalog_add(&entry, run->catalog, value->name, result->outputs[i]));
            OXP_TRY(catalog_place(run->catalog, entry, (oxp_node *)node, value));
        }
        OXP_TRY(frame_put_stored(run->values, value, entry ? entry->tensor : result->outputs[i]));
    }
    return OXP_OK;
}

static oxp_status before_node(void *context, bool *done, oxp_tensor **outputs, const oxp_node *node,
                              const frame *scope)
{
    reference_run *run = context;
    const size_t *spare = map_get(&run->our_operators, node->op_type);
    if (node == node->graph->nodes.items[0] && node_among(node->graph->parent, "Loop Scan"))
        OXP_TRY(start_trip(run, node->graph, scope));
    if (spare && *spare && !pointer_get(&run->catalog->by_node, node) &&
        !is_passed_over(run, node->graph))
        OXP_TRY(decompose_into_catalog(run->catalog, run->other->sim, (oxp_node *)node, scope));
    return referee_stand_in(done, outputs, run->other, node, scope);
}

/* A shared draw hides what the node was asked to draw, so that is compared apart. An input that is
 * computed is left to the sweep. */
static oxp_status draws_alike(bool *out, reference_run *run, const oxp_node *ours,
                              const oxp_node *theirs)
{
    static const struct {
        const char *name;
        double usual;
    } moments[] = {{"mean", 0}, {"scale", 1}, {"low", 0}, {"high", 1}};
    *out = true;
    for (size_t i = 0; i < COUNT_OF(moments); i++)
        *out &= node_float(ours, moments[i].name, moments[i].usual) ==
                node_float(theirs, moments[i].name, moments[i].usual);
    for (size_t i = 0; node_among(ours, "Dropout Bernoulli Multinomial") && i < 2; i++) {
        const oxp_value *input = node_input(ours, i), *other = node_input(theirs, i);
        catalog_entry *entry = other ? pointer_get(&run->catalog->by_value, other) : NULL;
        const oxp_tensor *own = frame_get(&run->c->sample.inputs, input);
        if (input && !own && entry)
            OXP_TRY(catalog_tie(run->catalog, input, entry));
        else if (own && other)
            *out &= tensor_gap(own, frame_get(run->values, other)) < dtype_roundoff(DT_BFLOAT16);
    }
    return OXP_OK;
}

static oxp_status compare_draws(reference_run *run, const oxp_node *ours, oxp_node *theirs)
{
    checker *c = run->c;
    bool alike;
    OXP_TRY(draws_alike(&alike, run, ours, theirs));
    if (alike)
        return OXP_OK;
    finding *f;
    window alone = window_of_node(ours);
    OXP_TRY(checker_finding(&f, c, &alone, BLAME_MODEL, NULL));
    OXP_TRY(VEC_PUSH(&c->found->memory, &f->reference_nodes, theirs));
    OXP_TRY(checker_append(c, f,
                           "it draws from another distribution than the reference's node: an "
                           "attribute or an input differs"));
    return findings_add_culprit(c->found, f);
}

/* The reference's k-th random node gets the draw of ours. */
static oxp_status share_draw(reference_run *run, const oxp_node *node)
{
    const oxp_node *ours =
        run->draws < run->our_draws.count ? run->our_draws.items[run->draws++] : NULL;
    for (size_t i = 0; i < node->outputs.count; i++) {
        const oxp_tensor *drawn =
            ours ? frame_own(&run->c->referee.draws, node_output(ours, i)) : NULL;
        if (node->outputs.items[i] &&
            !(drawn && str_equal(ours->op_type, node->op_type) && !node_has_body(node)))
            return error_new(OXP_E_UNSUPPORTED,
                             "%s: %.*s draws random numbers that no node of %s can be "
                             "made to share, so the two cannot be compared",
                             run->other->roles.model->path, STR_ARG(node_label(node)),
                             run->c->model->path);
        if (node->outputs.items[i])
            OXP_TRY(frame_put(&run->other->draws, node->outputs.items[i], drawn));
    }
    return ours ? compare_draws(run, ours, (oxp_node *)node) : OXP_OK;
}

static oxp_status run_reference_node(reference_run *run, const oxp_node *node)
{
    sim_hooks hooks = {.stand_in = before_node, .after_node = collect, .context = run};
    node_result result;
    if (node_is_random(node))
        OXP_TRY(share_draw(run, node));
    oxp_status status = sim_run_node(&result, run->other->sim, node, run->values, &hooks);
    if (error_is(status, OXP_E_UNSUPPORTED) && run->other->runtime) {
        oxp_error_free(status);
        OXP_TRY(referee_hand_over(run->other, node));
        OXP_TRY(findings_note(run->c->found, NULL,
                              "the simulator cannot run the reference's %.*s, so "
                              "the runtime ran it",
                              STR_ARG(node->op_type)));
        status = sim_run_node(&result, run->other->sim, node, run->values, &hooks);
    }
    /* A loop of one trip has no better one. */
    if (!status && run->waiting) {
        node_result_free(&result);
        status = sim_run_node(&result, run->other->sim, node, run->values, &hooks);
    }
    run->waiting = 0;
    if (!status)
        status = collect(run, node, &result);
    node_result_free(&result);
    return status;
}

static oxp_status count_theirs(void *context, oxp_node *node)
{
    reference_run *run = context;
    size_t *count = map_get(&run->our_operators, node->op_type);
    if (!count && node_decomposes(node)) {
        OXP_TRY(ARENA_NEW(&count, &run->memory, 1));
        OXP_TRY(map_put(&run->memory, &run->our_operators, node->op_type, count));
    }
    if (count)
        ++*count;
    return OXP_OK;
}

static oxp_status discount_ours(void *context, oxp_node *node)
{
    reference_run *run = context;
    size_t *count = map_get(&run->our_operators, node->op_type);
    if (count && *count)
        --*count;
    return node_is_random(node) && !node->graph->parent
               ? VEC_PUSH(&run->memory, &run->our_draws, node)
               : OXP_OK;
}

static oxp_status simulate(reference_run *run)
{
    const oxp_graph *graph = run->other->roles.model->graph;
    OXP_TRY(graph_walk(graph, count_theirs, run));
    OXP_TRY(graph_walk(run->c->model->graph, discount_ours, run));
    if (run->our_draws.count && !run->c->referee.draws.count)
        OXP_TRY(checker_fix_draws(run->c));
    for (size_t i = 0; i < graph->inputs.count; i++) {
        oxp_value *input = graph->inputs.items[i];
        catalog_entry *entry;
        if (!frame_own(run->values, input))
            continue;
        OXP_TRY(catalog_add(&entry, run->catalog, input->name, frame_own(run->values, input)));
        OXP_TRY(catalog_place(run->catalog, entry, NULL, input));
    }
    for (size_t i = 0; i < graph->nodes.count; i++) {
        OXP_TRY(monitor_tick(run->c->options->watcher, "simulating the reference", i,
                             graph->nodes.count));
        OXP_TRY(run_reference_node(run, graph->nodes.items[i]));
    }
    return OXP_OK;
}

oxp_status reference_simulate(tensor_catalog *catalog, frame *values, referee *other, checker *c)
{
    reference_run run = {c, other, values, catalog};
    frame_clear(&other->draws);
    oxp_status status = simulate(&run);
    arena_free(&run.memory);
    return status;
}
