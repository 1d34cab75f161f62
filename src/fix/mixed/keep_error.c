/* Where all fits and the error is still too large: spare the roundings that cost most. The estimate
 * puts the nodes in order, and simulations of the mixed model find how many of them are needed. */
#include "fix/mixed/keep.h"

#include "fix/mixed/sensitivity.h"
#include <math.h>
#include <stdlib.h>

enum {
    ROUND_GROWTH = 16, /* each round of choosing adds this part of the nodes so far */
    CLOSE_ENOUGH = 16, /* the search ends within this part of the count */
    MOST_PRUNED = 64,
};

/* For dropping nodes one at a time, in multiply-adds: about a second. */
#define PRUNING_WORK 2e10

/* A rounding is spared when all of these nodes are in float32. */
typedef struct sparing {
    node_list nodes;
    double variance, worth;
} sparing;

typedef struct error_planner {
    const keep_job *job;
    kept_node *kept;
    VEC(sparing) open;
    node_list order;
    VEC(double) left; /* the estimated variance with the first so many of `order` kept */
    size_t trials;
    arena memory;
} error_planner;

static oxp_status involve(error_planner *p, sparing *s, const oxp_node *node)
{
    bool narrow = node && p->job->may_narrow[node->id] && !p->kept[node->id].why;
    return narrow ? VEC_PUSH(&p->memory, &s->nodes, (oxp_node *)node) : OXP_OK;
}

static oxp_status add_sparing(error_planner *p, const rounding_cost *cost)
{
    sparing s = {.variance = isfinite(cost->variance) ? cost->variance : 1};
    OXP_TRY(involve(p, &s, cost->reader));
    for (const oxp_value *value = cost->value; value && value->producer;) {
        OXP_TRY(involve(p, &s, value->producer));
        value = node_only_moves(value->producer) ? node_input(value->producer, 0) : NULL;
    }
    return s.nodes.count ? VEC_PUSH(&p->memory, &p->open, s) : OXP_OK;
}

static int by_worth(const void *a, const void *b)
{
    const sparing *x = a, *y = b;
    if (x->worth != y->worth)
        return x->worth < y->worth ? 1 : -1;
    return (x->nodes.items[0]->id > y->nodes.items[0]->id) -
           (x->nodes.items[0]->id < y->nodes.items[0]->id);
}

/* Drops what is spared already, and sorts the rest by what each further node would save. */
static double rate_sparings(error_planner *p, double *share)
{
    size_t count = 0;
    double left = 0;
    for (size_t id = 0; id < p->job->seen->model->node_count; id++)
        share[id] = 0;
    for (sparing *s = p->open.items; s && s < p->open.items + p->open.count; s++) {
        size_t missing = 0;
        for (size_t i = 0; i < s->nodes.count; i++)
            if (!p->kept[s->nodes.items[i]->id].why)
                s->nodes.items[missing++] = s->nodes.items[i];
        if (!(s->nodes.count = missing))
            continue;
        share[s->nodes.items[0]->id] += missing == 1 ? s->variance : 0;
        left += s->variance;
        p->open.items[count++] = *s;
    }
    p->open.count = count;
    for (sparing *s = p->open.items; s && s < p->open.items + count; s++) {
        double saved = s->nodes.count > 1 ? s->variance : 0;
        for (size_t i = 0; i < s->nodes.count; i++)
            saved += share[s->nodes.items[i]->id];
        s->worth = saved / (double)s->nodes.count;
    }
    if (count)
        qsort(p->open.items, count, sizeof *p->open.items, by_worth);
    return left;
}

static oxp_status append_node(error_planner *p, oxp_node *node, double left)
{
    if (!node || !p->job->may_narrow[node->id] || p->kept[node->id].why)
        return OXP_OK;
    p->kept[node->id].why = KEEP_ERROR;
    OXP_TRY(VEC_PUSH(&p->memory, &p->left, left));
    return VEC_PUSH(&p->memory, &p->order, node);
}

static oxp_status order_nodes(error_planner *p)
{
    const keep_job *job = p->job;
    cost_list costs = {0};
    double *share;
    OXP_TRY(ARENA_NEW(&share, &p->memory, job->seen->model->node_count));
    OXP_TRY(monitor_tick(job->watcher, "weighing the roundings", 0, 0));
    OXP_TRY(sensitivity_measure(&costs, &p->memory, job->seen, job->trials->sim,
                                &job->trials->samples.items[0]->inputs));
    for (size_t i = 0; i < costs.count; i++)
        OXP_TRY(add_sparing(p, &costs.items[i]));
    for (double left = rate_sparings(p, share); p->open.count; left = rate_sparings(p, share)) {
        size_t enough = p->order.count + 1 + p->order.count / ROUND_GROWTH;
        for (size_t at = 0; at < p->open.count && p->order.count < enough; at++)
            for (size_t i = 0; i < p->open.items[at].nodes.count; i++)
                OXP_TRY(append_node(p, p->open.items[at].nodes.items[i], left));
    }
    for (size_t id = 0; id < job->seen->model->node_count; id++)
        OXP_TRY(append_node(p, job->trials->nodes[id], 0));
    return VEC_PUSH(&p->memory, &p->left, 0);
}

static oxp_status measure(double *error, error_planner *p)
{
    OXP_TRY(monitor_tick(p->job->watcher, "simulating the mixed model", p->trials++, 0));
    oxp_editor *e = NULL;
    oxp_status status = p->job->build(&e, p->job->context, p->kept);
    if (!status)
        status = trials_simulate(error, p->job->trials, e->model);
    editor_free(e);
    return status;
}

static void keep_first(const error_planner *p, size_t count)
{
    for (size_t i = 0; i < p->order.count; i++)
        p->kept[p->order.items[i]->id].why = i < count ? KEEP_ERROR : KEEP_NOT;
}

typedef struct probe {
    size_t count;
    double error;
} probe;

/* Where the estimate, scaled to the two measured ends, meets the limit. It stays away from the
 * ends, so a poor estimate costs little more than bisection. */
static size_t next_count(const error_planner *p, probe low, probe high, bool bracketed)
{
    const double *left = p->left.items;
    double limit = p->job->max_error, floor = high.error * high.error;
    double part = (limit * limit - floor) / (low.error * low.error - floor);
    double wanted = left[high.count] + part * (left[low.count] - left[high.count]);
    size_t count = low.count + 1, span = high.count - low.count;
    while (isfinite(low.error) && count < high.count && left[count] > wanted)
        count++;
    if (!bracketed)
        return MIN(MAX(count, low.count + 1 + low.count / (isfinite(low.error) ? 4 : 1)),
                   high.count);
    return MIN(MAX(count, low.count + MAX(span / 4, 1)), high.count - MAX(span / 4, 1));
}

static oxp_status prune(double *error, error_planner *p, size_t count)
{
    const simulator *sim = p->job->trials->sim;
    double end = sim_work(sim) + PRUNING_WORK;
    for (size_t i = count; count <= MOST_PRUNED && i-- > 0 && sim_work(sim) < end;) {
        kept_node *kept = &p->kept[p->order.items[i]->id];
        double without;
        kept->why = KEEP_NOT;
        OXP_TRY(measure(&without, p));
        if (without <= p->job->max_error)
            *error = without;
        else
            kept->why = KEEP_ERROR;
    }
    return OXP_OK;
}

static oxp_status search(double *error, error_planner *p)
{
    OXP_TRY(measure(error, p));
    if (*error <= p->job->max_error)
        return OXP_OK;
    OXP_TRY(order_nodes(p));
    probe low = {0, *error}, high = {p->order.count, 0};
    bool bracketed = false;
    while (bracketed ? high.count - low.count > MAX(high.count / CLOSE_ENOUGH, 1)
                     : low.count < high.count) {
        probe next = {next_count(p, low, high, bracketed)};
        keep_first(p, next.count);
        OXP_TRY(measure(&next.error, p));
        bracketed |= next.error <= p->job->max_error;
        *(next.error <= p->job->max_error ? &high : &low) = next;
    }
    keep_first(p, high.count);
    *error = bracketed ? high.error : low.error;
    return bracketed ? prune(error, p, high.count) : OXP_OK;
}

oxp_status keep_for_error(double *error, kept_node *kept, const keep_job *job)
{
    error_planner p = {job, kept};
    oxp_status status = search(error, &p);
    arena_free(&p.memory);
    return status;
}
