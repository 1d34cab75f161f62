#include "check/pairing/region_pair.h"

enum {
    MOST_CROSSINGS = 32,
    DEEPEST_SIZES = 32, /* nodes from a Shape to what reads the sizes */
    NEAREST_PARENT = 6, /* nodes between two ports, for one to count as computed from the other */
};

typedef struct region_walk {
    region_pair *r;
    const pointer_map *firm;
    int side;
    window data;         /* once it is known */
    pointer_map follows; /* sizes, to whether they follow from the region's own results */
} region_walk;

static const value_roles *roles_of(const sweep *s, int side)
{
    return side == OURS ? &s->c->referee.roles : &s->policy->other->roles;
}

static const sweep_pair *port_at(const region_walk *w, const oxp_value *value)
{
    const sweep_pair *pair = w->side == OURS ? sweep_pair_of(w->r->s, value) : NULL;
    if (w->side == OURS && !(pair && pair->is_firm))
        return NULL;
    const sweep_pair *first = pointer_get(w->firm, pair ? pair->entry->value : value);
    return first && !pointer_get(&w->r->crossed, first) ? first : NULL;
}

/* The number of boxes that pass a threshold changes with the data, and so must be computed anew. */
static bool follows_data(region_walk *w, const oxp_value *value, int depth)
{
    static const bool answers[] = {false, true};
    const value_roles *roles = roles_of(w->r->s, w->side);
    if (!roles_have(roles, value, ROLE_SIZED))
        return window_produces(&w->data, value);
    const bool *known = pointer_get(&w->follows, value);
    if (known || !w->data.count || depth > DEEPEST_SIZES ||
        value->producer->order < w->data.nodes[0]->order)
        return known && *known;
    bool follows = false;
    for (size_t i = 0; i < node_read_count(value->producer) && !follows; i++)
        follows = follows_data(w, node_read(value->producer, i), depth + 1);
    /* It only saves time. */
    oxp_error_free(pointer_put(&w->r->memory, &w->follows, value, &answers[follows]));
    return follows;
}

static bool stops_data(void *context, const oxp_value *value)
{
    const region_walk *w = context;
    return !roles_have(roles_of(w->r->s, w->side), value, ROLE_DATA) || port_at(w, value);
}

static bool stops_all(void *context, const oxp_value *value)
{
    return !follows_data(context, value, 0);
}

static oxp_status add_port(region_walk *w, oxp_value *value)
{
    region_pair *r = w->r;
    const sweep_pair *pair = port_at(w, value);
    region_port *port = NULL;
    for (size_t i = 0; pair && i < r->ports.count; i++)
        port = r->ports.items[i]->pair == pair ? r->ports.items[i] : port;
    if (pair && !port) {
        OXP_TRY(ARENA_NEW(&port, &r->memory, 1));
        port->pair = pair;
        OXP_TRY(VEC_PUSH(&r->memory, &r->ports, port));
    }
    if (!port)
        return OXP_OK;
    port->read[w->side] = true;
    return w->side == OURS ? VEC_PUSH(&r->memory, &port->ours, value) : OXP_OK;
}

static oxp_status walk_side(region_pair *r, const pointer_map *firm, int side)
{
    region_walk w = {r, firm, side};
    oxp_value *result = side == OURS ? r->result->value : r->result->entry->value;
    r->nodes[side] = (window){result->graph};
    if (port_at(&w, result))
        return add_port(&w, result);
    window data;
    value_list inputs = {0};
    OXP_TRY(window_behind(&data, &r->memory, result->graph, &result, 1, stops_data, &w));
    OXP_TRY(window_inputs(&inputs, &r->memory, &data));
    for (size_t i = 0; i < inputs.count; i++)
        OXP_TRY(add_port(&w, inputs.items[i]));
    w.data = data;
    return window_behind(&r->nodes[side], &r->memory, result->graph, &result, 1, stops_all, &w);
}

static bool descends(const oxp_value *value, const oxp_value *parent, const value_roles *roles,
                     int steps)
{
    for (size_t i = 0; steps && value->producer && i < node_read_count(value->producer); i++) {
        const oxp_value *input = node_read(value->producer, i);
        if (input == parent ||
            (roles_have(roles, input, ROLE_DATA) && descends(input, parent, roles, steps - 1)))
            return true;
    }
    return false;
}

/* The latest port that the regions must go past; or NULL. */
static const sweep_pair *port_to_cross(const region_pair *r, bool past_dependent)
{
    const sweep_pair *latest = NULL;
    for (size_t i = 0; i < r->ports.count; i++) {
        const sweep_pair *pair = r->ports.items[i]->pair;
        bool crosses = !r->ports.items[i]->read[OURS] || !r->ports.items[i]->read[THEIRS];
        for (size_t k = 0; past_dependent && !crosses && k < r->ports.count; k++)
            crosses = descends(pair->value, r->ports.items[k]->pair->value, roles_of(r->s, OURS),
                               NEAREST_PARENT);
        if (crosses && pair->value->producer && pair->entry->value->producer &&
            (!latest || pair->entry->order > latest->entry->order))
            latest = pair;
    }
    return latest;
}

oxp_status region_pair_find(region_pair *out, const sweep *s, const pointer_map *firm,
                            const sweep_pair *result, bool past_dependent)
{
    *out = (region_pair){s, result};
    for (;;) {
        out->ports.count = 0;
        OXP_TRY(walk_side(out, firm, OURS));
        OXP_TRY(walk_side(out, firm, THEIRS));
        const sweep_pair *next =
            out->crossed.count < MOST_CROSSINGS ? port_to_cross(out, past_dependent) : NULL;
        if (!next)
            return OXP_OK;
        OXP_TRY(pointer_put(&out->memory, &out->crossed, next, next));
    }
}
