#include "check/runtime/windows.h"

enum {
    FRESH_NODES = 48,
    EARLIER_NODES = 48, /* enough for a whole attention block */
};

typedef struct planner {
    const fault_search *search;
    search_window_list *windows;
    size_t half;     /* of the room: for the fresh nodes, and for the earlier ones */
    size_t *cost;    /* bytes, by a node's order */
    size_t *last_in; /* the same: one past the number of the last window that took it */
    arena *memory;
} planner;

/* A node brings along those that compute its constants, such as a dequantised weight. */
static void find_costs(planner *p, const footprint *sizes)
{
    const node_list *all = &p->search->graph->nodes;
    for (size_t n = 0; n < all->count; n++) {
        const oxp_node *node = all->items[n];
        p->cost[n] = node_weight_bytes(node) + 2 * sizes->made[n];
        for (size_t i = 0; i < node_read_count(node); i++) {
            const oxp_value *value = node_read(node, i);
            if (value && value->producer && !search_tries(p->search, value->producer))
                p->cost[n] += MIN(p->cost[value->producer->order], p->half);
        }
    }
}

static oxp_status add_pair(planner *p, oxp_node *producer, oxp_node *reader)
{
    oxp_node **pair;
    OXP_TRY(ARENA_NEW(&pair, p->memory, 2));
    pair[0] = producer;
    pair[1] = reader;
    search_window alone = {.fresh = {p->search->graph}, .tried = {p->search->graph, pair, 2}};
    return VEC_PUSH(p->memory, p->windows, alone);
}

/* Follows the edges back, nearest first, since neighbours may lie far apart in the graph's order.
 * A direct producer that does not fit gets a window with its reader alone. */
static oxp_status add_earlier(planner *p, node_list *nodes, size_t mark)
{
    size_t fresh = nodes->count, bytes = 0;
    for (size_t at = 0; at < nodes->count; at++) {
        oxp_node *reader = nodes->items[at];
        for (size_t i = 0; i < node_read_count(reader); i++) {
            oxp_node *producer = node_read(reader, i) ? node_read(reader, i)->producer : NULL;
            if (!producer || p->last_in[producer->order] == mark ||
                !search_tries(p->search, producer))
                continue;
            size_t cost = p->cost[producer->order];
            bool fits = bytes + cost <= p->half;
            if (at < fresh && !fits) {
                OXP_TRY(add_pair(p, producer, reader));
            } else if (fits && (at < fresh || nodes->count < fresh + EARLIER_NODES)) {
                bytes += cost;
                p->last_in[producer->order] = mark;
                OXP_TRY(VEC_PUSH(p->memory, nodes, producer));
            }
        }
    }
    return OXP_OK;
}

/* Moves `next` past the fresh nodes. A node that is larger than the room takes small ones along. */
static oxp_status add_window(planner *p, size_t *next)
{
    const oxp_graph *graph = p->search->graph;
    size_t number = p->windows->count, bytes = 0;
    window fresh = {graph, graph->nodes.items + *next, 0};
    node_list nodes = {0};
    for (; *next < graph->nodes.count && nodes.count < FRESH_NODES; ++*next, fresh.count++) {
        oxp_node *node = graph->nodes.items[*next];
        if (!search_tries(p->search, node))
            continue;
        bytes += MIN(p->cost[*next], p->half / 4 * 3);
        if (nodes.count && bytes > p->half)
            break;
        p->last_in[*next] = number + 1;
        OXP_TRY(VEC_PUSH(p->memory, &nodes, node));
    }
    OXP_TRY(VEC_PUSH(p->memory, p->windows, (search_window){.fresh = fresh}));
    OXP_TRY(add_earlier(p, &nodes, number + 1));
    p->windows->items[number].tried = window_of_nodes(graph, nodes.items, nodes.count);
    return OXP_OK;
}

/* Gives `to` those values of `w` that no later window has claimed. */
static oxp_status claim_values(search_window *to, pointer_map *claimed, arena *memory,
                               const window *w)
{
    for (size_t n = 0; n < w->count; n++) {
        const oxp_node *node = w->nodes[n];
        size_t reads = node_read_count(node);
        for (size_t i = 0; i < reads + node->outputs.count; i++) {
            oxp_value *value = i < reads ? node_read(node, i) : node_output(node, i - reads);
            if (!value || pointer_get(claimed, value))
                continue;
            OXP_TRY(pointer_put(memory, claimed, value, value));
            OXP_TRY(VEC_PUSH(memory, &to->spent, value));
        }
    }
    return OXP_OK;
}

static oxp_status find_spent(const planner *p)
{
    pointer_map claimed = {0};
    for (size_t i = p->windows->count; i-- > 0;) {
        search_window *at = &p->windows->items[i];
        OXP_TRY(claim_values(at, &claimed, p->memory, &at->fresh));
        subgraph_run t;
        oxp_status status = subgraph_run_open(&t, p->search, at->tried.nodes, at->tried.count);
        if (!status)
            status = claim_values(at, &claimed, p->memory, &t.envelope.window);
        subgraph_run_free(&t);
        OXP_TRY(status);
    }
    return OXP_OK;
}

oxp_status windows_plan(search_window_list *out, arena *memory, const fault_search *h,
                        const footprint *sizes, size_t room)
{
    size_t count = h->graph->nodes.count;
    planner p = {.search = h, .windows = out, .half = room / 2, .memory = memory};
    OXP_TRY(ARENA_NEW(&p.cost, memory, count));
    OXP_TRY(ARENA_NEW(&p.last_in, memory, count));
    find_costs(&p, sizes);
    for (size_t next = 0; next < count;)
        OXP_TRY(add_window(&p, &next));
    return find_spent(&p);
}
