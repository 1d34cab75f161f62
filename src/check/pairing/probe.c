#include "check/pairing/probe.h"

#include "check/pairing/probe_values.h"
#include "check/pairing/twins.h"
#include "check/pairing/unreached_edit.h"
#include <math.h>

/* Results this close need no limits of their own: it is what four float32 nodes may lose. */
#define PLAINLY_SAME (256 * 0x1p-24)
/* In the simulator's work. A region that costs less than the first gets every style three times,
 * one that costs more than the second only the three that cover the range, and the rows of a table
 * get the third, about two seconds. */
#define TINY_WORK 2e6
#define HEAVY_WORK 1e8
#define ROWS_WORK 4e10
enum {
    TINY_ROUNDS = 3,
    OTHER_MASKS = 4, /* draws: each setting of two conditions */
};

/* Two polynomials that agree on random numbers are the same polynomial. */
#define POLYNOMIAL                                                                       \
    "Conv ConvTranspose MatMul Gemm Einsum Add Sum Sub Mul Neg Concat Pad Cast Dropout " \
    "AveragePool GlobalAveragePool ReduceMean ReduceSum BatchNormalization ms:FusedMatMul"

typedef struct side_run {
    const referee *by;
    const window *nodes;
    oxp_value *result;
    frame scope;
    frame made;
    pointer_map *taken; /* the branches that ran */
    arena *memory;
} side_run;

typedef struct prober {
    probing *p;
    const sweep *s;
    side_run sides[2];
    interval *ranges; /* by port */
    pointer_map taken;
    size_t judged;
    arena memory;
} prober;

static oxp_status stand_in(void *context, bool *done, oxp_tensor **outputs, const oxp_node *node,
                           const frame *scope)
{
    return referee_stand_in(done, outputs, ((side_run *)context)->by, node, scope);
}

static oxp_status note_branch(void *context, const oxp_node *node, node_result *result)
{
    (void)result;
    const side_run *run = context;
    return node->graph->parent ? pointer_put(run->memory, run->taken, node->graph, node) : OXP_OK;
}

/* A region that refuses the probe is left without its result. */
static oxp_status run_side(side_run *run)
{
    arena memory = {0};
    value_list wanted = {0};
    sim_hooks hooks = {.stand_in = stand_in, .after_node = note_branch, .context = run};
    frame_clear(&run->made);
    oxp_status status = window_products(&wanted, &memory, run->nodes);
    if (!status)
        status = VEC_PUSH(&memory, &wanted, run->result);
    if (!status)
        status = sim_run_window(run->by->sim, run->nodes, &run->scope, wanted.items, wanted.count,
                                frame_sink(&run->made), &hooks);
    arena_free(&memory);
    if (!simulator_declined(status) && !runtime_failed(status))
        return status;
    oxp_error_free(status);
    frame_drop(&run->made, run->result);
    return OXP_OK;
}

static oxp_status put_like(frame *to, const oxp_value *value, const oxp_tensor *t,
                           const oxp_tensor *like)
{
    if (!tensor_holds_numbers(t) || !tensor_holds_numbers(like) || t->count != like->count)
        return frame_put(to, value, t);
    oxp_tensor *typed = like->type == t->type ? tensor_ref(t) : NULL, *shaped = NULL;
    oxp_status status = typed ? OXP_OK : tensor_convert(&typed, t, like->type);
    if (!status)
        status = tensor_reshaped(&shaped, typed, like->rank, like->dims);
    if (!status)
        status = frame_put(to, value, shaped);
    tensor_unref(typed);
    tensor_unref(shaped);
    return status;
}

static oxp_status feed_port(prober *b, const region_port *port, const oxp_tensor *drawn)
{
    for (size_t i = 0; i < port->ours.count; i++)
        OXP_TRY(put_like(&b->sides[OURS].scope, port->ours.items[i], drawn,
                         frame_get(&b->s->current, port->ours.items[i])));
    return frame_put(&b->sides[THEIRS].scope, port->pair->entry->value, drawn);
}

static oxp_status feed(prober *b, probe_recipe recipe)
{
    const region_pair *r = b->p->regions;
    uint64_t seed = recipe.seed;
    for (size_t i = 0; i < r->ports.count; i++) {
        const region_port *port = r->ports.items[i];
        /* A port gets the same draws in a wider region, which then shows the same difference. */
        recipe.seed = (uint64_t)port->pair->entry->order << 32 | seed;
        oxp_tensor *drawn;
        OXP_TRY(probe_draw(&drawn, port->pair->entry->tensor, b->ranges[i], &recipe));
        oxp_status status = feed_port(b, port, drawn);
        tensor_unref(drawn);
        OXP_TRY(status);
    }
    return OXP_OK;
}

/* Whether one side's limits allow the other's result. */
static oxp_status allows(bool *out, const prober *b, int side)
{
    const side_run *run = &b->sides[side], *other = &b->sides[!side];
    envelope e = {run->by, b->s->policy->model, *run->nodes, &run->scope};
    const oxp_tensor *own = frame_own(&run->made, run->result),
                     *theirs = frame_own(&other->made, other->result);
    oxp_tensor *shaped = NULL;
    oxp_status status = OXP_OK;
    if (tensor_holds_numbers(own) && tensor_holds_numbers(theirs) && own->count == theirs->count)
        status = tensor_reshaped(&shaped, theirs, own->rank, own->dims);
    if (!status)
        status = envelope_add_targets(&e, &run->result, 1);
    if (!status)
        status = envelope_simulate(&e);
    if (!status)
        status = envelope_accepts(out, &e, run->result, shaped ? shaped : theirs, NULL);
    const pairing_policy *policy = b->s->policy;
    if (!status && !*out && shaped && policy->allow_inexact)
        status = policy->allow_inexact(out, policy->context, &e, run->result, shaped,
                                       b->sides[OURS].result->producer, true);
    tensor_unref(shaped);
    envelope_free(&e);
    return status;
}

static void note_inner_differences(const prober *b)
{
    const window *ours = b->sides[OURS].nodes;
    for (size_t n = 0; n < ours->count; n++) {
        for (size_t i = 0; i < ours->nodes[n]->outputs.count; i++) {
            sweep_pair *pair = sweep_pair_of(b->s, ours->nodes[n]->outputs.items[i]);
            const oxp_tensor *own = pair ? frame_own(&b->sides[OURS].made, pair->value) : NULL;
            const oxp_tensor *theirs =
                own ? frame_own(&b->sides[THEIRS].made, pair->entry->value) : NULL;
            if (own && !(theirs && tensors_close(own, theirs, PLAINLY_SAME)))
                pair->differed = true;
        }
    }
}

/* Runs both sides on what they were fed. An overflow on one side alone is no other function. */
static oxp_status judge_probe(prober *b, probe_outcome if_different)
{
    OXP_TRY(monitor_tick(b->s->c->options->watcher, "probing the regions that differ", 0, 0));
    OXP_TRY(run_side(&b->sides[THEIRS]));
    const oxp_tensor *theirs = frame_own(&b->sides[THEIRS].made, b->sides[THEIRS].result);
    if (!theirs)
        return OXP_OK;
    OXP_TRY(run_side(&b->sides[OURS]));
    const oxp_tensor *ours = frame_own(&b->sides[OURS].made, b->sides[OURS].result);
    bool agree = ours && tensors_close(ours, theirs, PLAINLY_SAME);
    if (ours && !agree && tensor_is_finite(ours) != tensor_is_finite(theirs) &&
        if_different == PROBES_DIFFER)
        return OXP_OK;
    for (int side = OURS; ours && !agree && side <= THEIRS; side++)
        OXP_TRY(allows(&agree, b, side));
    b->judged++;
    if (agree) {
        note_inner_differences(b);
        return OXP_OK;
    }
    b->p->outcome = if_different;
    for (size_t i = 0; i < b->p->regions->ports.count; i++) {
        const value_list *read = &b->p->regions->ports.items[i]->ours;
        for (size_t k = 0; k < read->count; k++)
            OXP_TRY(frame_put(&b->p->failing, read->items[k],
                              frame_get(&b->sides[OURS].scope, read->items[k])));
    }
    return OXP_OK;
}

static oxp_status probe(prober *b, probe_recipe recipe)
{
    if (b->p->outcome != PROBES_AGREE)
        return OXP_OK;
    OXP_TRY(feed(b, recipe));
    return judge_probe(b, recipe.other_masks ? PROBES_DIFFER_BY_MASK : PROBES_DIFFER);
}

static bool all_nodes(const prober *b, bool (*holds)(const oxp_node *node))
{
    for (int side = OURS; side <= THEIRS; side++)
        for (size_t n = 0; n < b->sides[side].nodes->count; n++)
            if (roles_computes(&b->sides[side].by->roles, b->sides[side].nodes->nodes[n]) &&
                !holds(b->sides[side].nodes->nodes[n]))
                return false;
    return true;
}

static bool is_polynomial(const oxp_node *node)
{
    return (node_among(node, POLYNOMIAL) || node_has_trait(node, TRAIT_MOVES)) &&
           !node_is_discontinuous(node);
}

static bool only_reshapes(const oxp_node *node)
{
    return node_only_views(node) && !node_is(node, "Cast");
}

static oxp_status probe_range(prober *b)
{
    const simulator *sim = b->sides[OURS].by->sim;
    double before = sim_work(sim), threshold = probe_threshold(b->p->regions);
    OXP_TRY(probe(b, (probe_recipe){PROBE_ORDINARY}));
    double work = sim_work(sim) - before;
    size_t styles = all_nodes(b, is_polynomial) && b->judged ? 1
                    : work > HEAVY_WORK                      ? PROBE_LARGE + 1
                                                             : PROBE_STYLES;
    for (size_t i = 1; i < styles * (work < TINY_WORK ? TINY_ROUNDS : 1); i++)
        OXP_TRY(probe(b, (probe_recipe){(probe_style)(i % styles), i, .threshold = threshold}));
    return OXP_OK;
}

static oxp_status probe_tables(prober *b)
{
    const region_pair *r = b->p->regions;
    const simulator *sim = b->sides[OURS].by->sim;
    double end = sim_work(sim) + ROWS_WORK;
    for (size_t i = 0; i < r->ports.count; i++) {
        row_list rows = {0};
        interval range = b->ranges[i];
        size_t step = r->ports.items[i]->pair->entry->tensor->count;
        OXP_TRY(step ? probe_rows(&rows, &b->memory, r, range) : OXP_OK);
        for (size_t first = 0; first < rows.count && b->p->outcome == PROBES_AGREE; first += step) {
            oxp_tensor *drawn;
            const region_port *port = r->ports.items[i];
            OXP_TRY(probe_draw(&drawn, port->pair->entry->tensor, range,
                               &(probe_recipe){.rows = rows.items + first,
                                               .row_count = MIN(step, rows.count - first)}));
            oxp_status status = first ? OXP_OK : feed(b, (probe_recipe){PROBE_ORDINARY});
            if (!status)
                status = feed_port(b, port, drawn);
            tensor_unref(drawn);
            OXP_TRY(status);
            OXP_TRY(judge_probe(b, PROBES_DIFFER));
            if (b->p->outcome == PROBES_AGREE && sim_work(sim) > end)
                b->p->outcome = PROBES_FALL_SHORT;
        }
    }
    return OXP_OK;
}

static oxp_status probe_masks(prober *b)
{
    bool any = false;
    for (size_t i = 0; i < b->p->regions->ports.count; i++)
        any |= b->ranges[i].kind == INTERVAL_ENDS || b->ranges[i].kind == INTERVAL_UNKNOWN;
    for (size_t i = 0; any && i < OTHER_MASKS; i++)
        OXP_TRY(probe(b, (probe_recipe){PROBE_ORDINARY, i, true}));
    return OXP_OK;
}

static const oxp_node *only_if(const side_run *run)
{
    const oxp_node *found = NULL;
    for (size_t n = 0; n < run->nodes->count; n++) {
        if (!node_is(run->nodes->nodes[n], "If"))
            continue;
        if (found)
            return NULL;
        found = run->nodes->nodes[n];
    }
    return found;
}

/* A condition that comes from sizes is no port, so each side's is turned round by force. */
static oxp_status force_other_branch(prober *b)
{
    const oxp_value *conditions[2];
    for (int side = OURS; side <= THEIRS; side++) {
        const oxp_node *choice = only_if(&b->sides[side]);
        conditions[side] = choice ? node_input(choice, 0) : NULL;
        if (!roles_have(&b->sides[side].by->roles, conditions[side], ROLE_SIZED) ||
            window_produces(b->sides[side].nodes, conditions[side]) ||
            !b->s->policy->known->sizes_vary)
            return OXP_OK;
    }
    for (int side = OURS; side <= THEIRS; side++) {
        const oxp_tensor *seen = frame_get(&b->sides[side].scope, conditions[side]);
        oxp_tensor *other;
        OXP_TRY(tensor_new(&other, NULL, DT_BOOL, FORM_WIDE, seen->rank, seen->dims));
        other->i[0] = !tensor_int_at(seen, 0);
        oxp_status status = frame_put(&b->sides[side].scope, conditions[side], other);
        tensor_unref(other);
        OXP_TRY(status);
    }
    return probe_range(b);
}

typedef struct branch_search {
    const prober *b;
    const side_run *run;
    bool missed;
} branch_search;

static oxp_status find_missed_branch(void *context, oxp_node *node)
{
    branch_search *search = context;
    bool reached = !node->graph->parent || pointer_get(&search->b->taken, node->graph);
    if (!reached || !node_is(node, "If") ||
        !roles_have(&search->run->by->roles, node_input(node, 0), ROLE_DATA))
        return OXP_OK;
    for (subgraph_cursor at = {0}; node_next_subgraph(&at, node);)
        search->missed |= at.graph->nodes.count && !pointer_get(&search->b->taken, at.graph);
    return OXP_OK;
}

/* Whether data decides on a branch that no probe took. */
static bool misses_a_branch(const prober *b)
{
    branch_search search = {b};
    for (search.run = b->sides; search.run <= &b->sides[THEIRS]; search.run++) {
        for (size_t n = 0; n < search.run->nodes->count; n++) {
            oxp_node *node = search.run->nodes->nodes[n];
            const oxp_graph *body;
            oxp_error_free(find_missed_branch(&search, node));
            for (size_t at = 0; (body = node_body_at(node, at)); at++)
                oxp_error_free(graph_walk(body, find_missed_branch, &search));
        }
    }
    return search.missed;
}

static oxp_status probe_all(prober *b)
{
    const region_pair *r = b->p->regions;
    if (r->ports.count == 1 && all_nodes(b, only_reshapes))
        return OXP_OK;
    OXP_TRY(ARENA_NEW(&b->ranges, &b->memory, r->ports.count));
    for (size_t i = 0; i < r->ports.count; i++)
        OXP_TRY(interval_of(&b->ranges[i], b->p->ranges, r->ports.items[i]->pair->entry->value));
    OXP_TRY(probe_range(b));
    OXP_TRY(probe_tables(b));
    OXP_TRY(probe_masks(b));
    OXP_TRY(force_other_branch(b));
    if (b->p->outcome == PROBES_AGREE &&
        (!b->judged || misses_a_branch(b) || regions_hide_an_edit(r)))
        b->p->outcome = PROBES_FALL_SHORT;
    return OXP_OK;
}

static void prober_start(prober *b, probing *p, const region_pair *r)
{
    const sweep *s = r->s;
    *b = (prober){p,
                  s,
                  {{&s->c->referee, &r->nodes[OURS], r->result->value, {&s->current}},
                   {s->policy->other,
                    &r->nodes[THEIRS],
                    r->result->entry->value,
                    {s->policy->other_values}}}};
    for (int side = OURS; side <= THEIRS; side++) {
        b->sides[side].taken = &b->taken;
        b->sides[side].memory = &b->memory;
    }
}

static void prober_free(prober *b)
{
    for (int side = OURS; side <= THEIRS; side++) {
        frame_clear(&b->sides[side].scope);
        frame_clear(&b->sides[side].made);
    }
    arena_free(&b->memory);
}

oxp_status probe_regions(probing *p)
{
    prober b;
    prober_start(&b, p, p->regions);
    p->outcome = PROBES_AGREE;
    oxp_status status = probe_all(&b);
    prober_free(&b);
    return status;
}

oxp_status probe_sensitivity(bool *out, const region_pair *r, const sweep_pair *inside)
{
    prober b;
    node_list others = {0};
    prober_start(&b, NULL, r);
    oxp_status status = OXP_OK;
    for (size_t n = 0; !status && n < r->nodes[OURS].count; n++)
        if (r->nodes[OURS].nodes[n] != inside->value->producer)
            status = VEC_PUSH(&b.memory, &others, r->nodes[OURS].nodes[n]);
    /* Without its producer, the value is read from the sweep, which holds the other side's. */
    b.sides[OURS].nodes = &(window){r->s->graph, others.items, others.count};
    if (!status)
        status = run_side(&b.sides[OURS]);
    const oxp_tensor *got = frame_own(&b.sides[OURS].made, r->result->value);
    *out = !got || !tensors_close(got, r->result->entry->tensor, PLAINLY_SAME);
    prober_free(&b);
    return status;
}
