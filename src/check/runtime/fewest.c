#include "check/runtime/fewest.h"

#include "check/runtime/declared.h"
#include "check/runtime/opaque.h"
#include <string.h>

enum {
    MOST_THINNED = 256, /* nodes that are tried one by one */
};

static oxp_status is_wrong(bool *out, const fault_search *h, oxp_node *const *nodes, size_t count)
{
    subgraph_run t;
    *out = false;
    oxp_status status = subgraph_run_open(&t, h, nodes, count);
    if (!status)
        status = subgraph_run_judge(out, &t);
    subgraph_run_free(&t);
    return status;
}

oxp_status fewest_find(const fault_search *h, node_list *nodes)
{
    bool wrong;
    for (size_t right = 0; right + 1 < nodes->count;) {
        size_t middle = (right + nodes->count) / 2;
        OXP_TRY(is_wrong(&wrong, h, nodes->items, middle));
        *(wrong ? &nodes->count : &right) = middle;
    }
    size_t first = 0;
    /* Where runs are costly it counts that a fault mostly begins just before it ends. */
    bool costly = runtime_is_costly(h->c);
    for (size_t right = nodes->count; first + 1 < right;) {
        size_t middle = (first + right) / 2, near = MAX(2 * (nodes->count - right), 2);
        if (costly && !first && near < nodes->count - middle)
            middle = nodes->count - near;
        OXP_TRY(is_wrong(&wrong, h, nodes->items + middle, nodes->count - middle));
        *(wrong ? &first : &right) = middle;
    }
    nodes->items += first;
    nodes->count -= first;
    for (size_t at = nodes->count; at-- > 0 && nodes->count > 1 && nodes->count <= MOST_THINNED;) {
        /* The two ends were just shown to be needed. */
        if (costly &&
            (at == 0 || at + 1 == nodes->count || nodes->count > 2 * (size_t)MOST_RUN_APART))
            continue;
        oxp_node *left_out = nodes->items[at];
        size_t after = (nodes->count - at - 1) * sizeof *nodes->items;
        memmove(&nodes->items[at], &nodes->items[at + 1], after);
        OXP_TRY(is_wrong(&wrong, h, nodes->items, nodes->count - 1));
        if (wrong) {
            nodes->count--;
        } else {
            memmove(&nodes->items[at + 1], &nodes->items[at], after);
            nodes->items[at] = left_out;
        }
    }
    return OXP_OK;
}

typedef struct descent {
    const fault_search *search;
    search_result inside;
} descent;

static oxp_status minimise_body(void *context, oxp_tensor **outputs, const oxp_graph *graph,
                                const frame *scope)
{
    descent *d = context;
    checker *c = d->search->c;
    search_reason reason = d->search->reason == SEARCH_FAILS ? SEARCH_FAILS : SEARCH_WRONG;
    return minimise_graph(&d->inside, c, d->inside.faults ? SEARCH_NOTHING : reason, graph, scope,
                          outputs);
}

/* Looks for the fault in the node's bodies, on the values that each trip receives. */
static oxp_status descend(bool *found, const fault_search *h, const oxp_node *node)
{
    descent d = {h};
    sim_hooks hooks = {.run_body = minimise_body, .context = &d};
    node_result result;
    OXP_TRY(sim_run_node(&result, h->c->referee.sim, node, h->values, &hooks));
    node_result_free(&result);
    *found = d.inside.faults > 0;
    return OXP_OK;
}

static oxp_status describe_run(finding **out, subgraph_run *t)
{
    checker *c = t->search->c;
    envelope *e = &t->envelope;
    if (t->wrong)
        return checker_fault(out, c, e, BLAME_OPTIMIZER, t->wrong, frame_own(&t->got, t->wrong),
                             envelope_find(e, t->wrong)->right, &t->judgement);
    OXP_TRY(checker_finding(out, c, &e->window, BLAME_OPTIMIZER, NULL));
    OXP_TRY(checker_append(c, *out, "%s", bare_message(t->failure, e->window.nodes[0])));
    OXP_TRY(finding_show(*out, c->found, &e->window, e->scope));
    for (size_t i = 0; i < e->values.count; i++)
        OXP_TRY(finding_expect(*out, c->found, e->values.items[i],
                               frame_get(e->scope, e->values.items[i]), NULL));
    return OXP_OK;
}

static oxp_status accuse_opaque(subgraph_run *t, finding *f, size_t nodes)
{
    checker *c = t->search->c;
    bool all_shown = !c->runtime->unproved && !c->runtime->hidden_nodes;
    if (nodes == 1)
        f->blame = BLAME_RUNTIME;
    else if (t->unoptimised.count || t->failure)
        OXP_TRY(checker_append(c, f, "each node is right alone"));
    else if (all_shown)
        OXP_TRY(checker_append(c, f, "each node is right when its result is an output"));
    else
        OXP_TRY(checker_append(c, f, "no fewer of these nodes were shown to be wrong"));
    return findings_add_culprit(c->found, f);
}

oxp_status fewest_report(subgraph_run *t, const node_list *nodes)
{
    checker *c = t->search->c;
    bool wrong, settled = false;
    t->is_final = true;
    OXP_TRY(subgraph_run_judge(&wrong, t));
    t->search->result->faults += wrong;
    if (wrong && nodes->count == 1 && node_has_body(nodes->items[0]))
        OXP_TRY(descend(&settled, t->search, nodes->items[0]));
    if (!wrong || settled)
        return OXP_OK;
    finding *f;
    OXP_TRY(describe_run(&f, t));
    f->shown->annotations = true;
    OXP_TRY(subgraph_run_saturates(&settled, t, f));
    if (!settled)
        OXP_TRY(declared_shape_blame(&settled, t, f));
    if (settled)
        return findings_add_culprit(c->found, f);
    if (runtime_is_opaque(c))
        return accuse_opaque(t, f, nodes->count);
    OXP_TRY(subgraph_run_find_workaround(t, f));
    if (!f->fix && nodes->count == 1)
        f->blame = BLAME_RUNTIME;
    else
        OXP_TRY(checker_append(
            c, f, nodes->count > 1 ? "each node is right alone" : "it is right unoptimised"));
    return findings_add_culprit(c->found, f);
}
