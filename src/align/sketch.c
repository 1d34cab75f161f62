#include "align/sketch.h"

#include "align/content.h"

#define CAPTURED SIZE_MAX /* in place of a slot */

typedef struct sketcher {
    sketch *out;
    arena *memory;
    const alignment *pairs;
    int side;
    const oxp_graph *graph;
    vertex **by_order;
    uint64_t *previous, *current; /* a hash for each vertex */
} sketcher;

/* Calls of functions that have no partner yet are all of one kind, since any may be renamed. */
static uint64_t kind_of(const alignment *pairs, int side, const oxp_node *node)
{
    const oxp_function *callee = pairs->callees[side][node->id];
    if (!callee)
        return hash_mix(str_hash(node->domain), str_hash(node->op_type));
    const oxp_function *partner = aligned_function(pairs, side, callee);
    if (!partner)
        return 0;
    return hash_mix(1, (uint64_t)((side == SIDE_A ? callee : partner) -
                                  pairs->models[SIDE_A]->functions.items));
}

static uint64_t attrs_of(const alignment *pairs, int side, const oxp_node *node)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < node->attrs.count; i++)
        if (!attr_is_default(node, pairs->callees[side][node->id], &node->attrs.items[i]))
            sum += attr_fingerprint(&node->attrs.items[i]);
    return sum;
}

uint64_t graph_fingerprint(const alignment *pairs, int side, const oxp_graph *graph)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const oxp_node *node = graph->nodes.items[i];
        if (!node_is_stored(node) && !pairs->callees[side][node->id])
            sum += hash_mix(kind_of(pairs, side, node), attrs_of(pairs, side, node));
    }
    return sum;
}

static void add_stored(vertex *v, const oxp_value *value, size_t slot)
{
    const oxp_tensor *t = value_constant(value);
    uint64_t size = hash_mix(0, slot);
    for (int axis = 0; axis < value->type.rank && !t; axis++)
        size = hash_mix(size, (uint64_t)value->type.dims[axis].size);
    for (int axis = 0; t && axis < t->rank; axis++)
        size = hash_mix(size, (uint64_t)t->dims[axis]);
    if (t && value_is_setting(value)) {
        size = hash_mix(size, tensor_fingerprint(t));
    } else if (t) {
        v->values += hash_mix(slot, tensor_fingerprint(t));
        v->has_weights |= t->count > 1;
    }
    v->sizes += size;
}

static oxp_status connect(sketcher *s, vertex *from, vertex *to, uint64_t ports)
{
    OXP_TRY(VEC_PUSH(s->memory, &from->edges[DOWN], (edge){to, ports}));
    return VEC_PUSH(s->memory, &to->edges[UP], (edge){from, ports});
}

static oxp_status add_read(sketcher *s, vertex *reader, const oxp_value *value, size_t slot)
{
    if (!value)
        return OXP_OK;
    /* A layer is known by its weight, also when that comes through DequantizeLinear. */
    const oxp_value *stored = stored_behind(value);
    if (stored && reader->node)
        add_stored(reader, stored, slot);
    if (stored == value)
        return OXP_OK;
    if (value->producer && value->graph == s->graph)
        return connect(s, s->by_order[value->producer->order], reader,
                       hash_mix(value->producer_slot, slot));
    const oxp_value *partner = s->pairs->values[s->side][value->id];
    size_t identity = !partner ? SIZE_MAX : s->side == SIDE_A ? value->id : partner->id;
    return connect(s, &s->out->source, reader, hash_mix(identity, slot));
}

static oxp_status describe(sketcher *s, vertex *v)
{
    const oxp_node *node = v->node;
    bool commutes = node_commutes(node);
    for (size_t i = 0; i < node->inputs.count; i++)
        OXP_TRY(add_read(s, v, node->inputs.items[i], commutes ? 0 : i));
    for (size_t i = 0; i < node->captures.count; i++)
        OXP_TRY(add_read(s, v, node->captures.items[i], CAPTURED));
    for (subgraph_cursor at = {0}; node_next_subgraph(&at, node);)
        v->values +=
            hash_mix(str_hash(at.attr->name), graph_fingerprint(s->pairs, s->side, at.graph));
    v->has_weights &= !node_only_carries(node);
    v->kind = kind_of(s->pairs, s->side, node);
    /* The loader has copied the function for each such call, so this costs no more than that. */
    if (!v->kind && node->body)
        v->values += graph_fingerprint(s->pairs, s->side, node->body);
    v->attrs = attrs_of(s->pairs, s->side, node);
    v->form = hash_mix(hash_mix(v->kind, v->attrs), v->sizes);
    return OXP_OK;
}

/* An output of the main graph is known by its name if both have it; any other by its position. */
static oxp_status add_outputs(sketcher *s, const oxp_graph *other)
{
    bool is_main = s->graph == s->graph->model->graph;
    for (size_t i = 0; i < s->graph->outputs.count; i++) {
        const oxp_value *value = s->graph->outputs.items[i];
        const oxp_value *namesake = is_main ? graph_find_value(other, value->name) : NULL;
        bool by_name = namesake && namesake->is_output;
        OXP_TRY(add_read(s, &s->out->sink, value, by_name ? str_hash(value->name) : i));
    }
    return OXP_OK;
}

static uint64_t hash_at(const sketcher *s, const uint64_t *hashes, const vertex *v)
{
    return v->node ? hashes[v - s->out->vertices] : 0;
}

static uint64_t sum_neighbours(const sketcher *s, const uint64_t *hashes, const vertex *v, int way)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < v->edges[way].count; i++) {
        const edge *e = &v->edges[way].items[i];
        sum += hash_mix(e->ports, hash_at(s, hashes, e->to));
    }
    return sum;
}

static void view_within(sketcher *s, int way, int view, int steps)
{
    vertex *all = s->out->vertices;
    for (size_t i = 0; i < s->out->count; i++)
        s->previous[i] = view == VIEW_ADJACENT ? all[i].kind : all[i].form;
    for (int step = 0; step < steps; step++) {
        for (size_t i = 0; i < s->out->count; i++)
            all[i].views[way][view] = sum_neighbours(s, s->previous, &all[i], way);
        for (size_t i = 0; i < s->out->count; i++)
            s->previous[i] = hash_mix(all[i].form, all[i].views[way][view]);
    }
}

/* In the order in which its neighbours that way come first. */
static size_t in_turn(const sketcher *s, int way, size_t turn)
{
    return way == UP ? turn : s->out->count - 1 - turn;
}

static void view_all_the_way(sketcher *s, int way, int view)
{
    for (size_t i = 0; i < s->out->count; i++)
        s->current[i] = 0;
    for (size_t turn = 0; turn < s->out->count; turn++) {
        size_t i = in_turn(s, way, turn);
        vertex *v = &s->out->vertices[i];
        v->views[way][view] = sum_neighbours(s, s->current, v, way);
        s->current[i] =
            hash_mix(v->form + (view == VIEW_EXACT ? v->values : 0), v->views[way][view]);
    }
}

/* A set of bits, so that a layer counts once however many paths lead to it: Sigmoid + Mul between
 * two convolutions then looks like Relu. */
static void view_layers(sketcher *s, int way, int view)
{
    for (size_t turn = 0; turn < s->out->count; turn++) {
        vertex *v = &s->out->vertices[in_turn(s, way, turn)];
        for (size_t i = 0; i < v->edges[way].count; i++) {
            const vertex *next = v->edges[way].items[i].to;
            uint64_t beyond = view == VIEW_LAYERS ? 0 : next->views[way][VIEW_LAYERS];
            uint64_t hash = hash_mix(next->form, beyond);
            uint64_t bits = UINT64_C(1) << (hash & 63) | UINT64_C(1) << (hash >> 6 & 63);
            v->views[way][view] |= next->has_weights || !next->node ? bits : next->views[way][view];
        }
    }
}

oxp_status sketch_graph(sketch *out, arena *memory, const alignment *pairs, int side,
                        graph_pair graphs)
{
    const oxp_graph *graph = graphs.of[side];
    sketcher s = {.out = out, .memory = memory, .pairs = pairs, .side = side, .graph = graph};
    *out = (sketch){0};
    OXP_TRY(ARENA_NEW(&out->vertices, memory, graph->nodes.count));
    OXP_TRY(ARENA_NEW(&s.by_order, memory, graph->nodes.count));
    for (size_t i = 0; i < graph->nodes.count; i++) {
        if (node_is_stored(graph->nodes.items[i]))
            continue;
        s.by_order[i] = &out->vertices[out->count++];
        s.by_order[i]->node = graph->nodes.items[i];
    }
    for (size_t i = 0; i < out->count; i++)
        OXP_TRY(describe(&s, &out->vertices[i]));
    return add_outputs(&s, graphs.of[!side]);
}

static bool reads_alike(const sketch *a, const vertex *x, const sketch *b, const vertex *y)
{
    if (x->edges[UP].count != y->edges[UP].count)
        return false;
    for (size_t i = 0; i < x->edges[UP].count; i++) {
        const edge *e = &x->edges[UP].items[i], *f = &y->edges[UP].items[i];
        if (e->ports != f->ports || !e->to->node != !f->to->node ||
            (e->to->node && e->to - a->vertices != f->to - b->vertices))
            return false;
    }
    return true;
}

bool nodes_are_namesakes(const oxp_node *a, const oxp_node *b)
{
    const oxp_value *x = node_output(a, 0), *y = node_output(b, 0);
    return a->name.size ? str_equal(a->name, b->name) : x && y && str_equal(x->name, y->name);
}

/* Twin branches might have changed places, unless the names or the weights say that they did not.
 */
bool sketch_pair_in_order(sketch *a, sketch *b)
{
    bool alike = a->count == b->count && reads_alike(a, &a->sink, b, &b->sink);
    bool same_names = true, same_values = true;
    for (size_t i = 0; i < a->count && alike; i++) {
        const vertex *x = &a->vertices[i], *y = &b->vertices[i];
        same_names &= nodes_are_namesakes(x->node, y->node);
        same_values &= x->values == y->values;
        alike = x->form == y->form && reads_alike(a, x, b, y) && (same_names || same_values);
    }
    for (size_t i = 0; i < a->count && alike; i++) {
        a->vertices[i].partner = &b->vertices[i];
        b->vertices[i].partner = &a->vertices[i];
    }
    return alike;
}

oxp_status sketch_views(sketch *out, arena *memory)
{
    sketcher s = {.out = out};
    OXP_TRY(ARENA_NEW(&s.previous, memory, out->count));
    OXP_TRY(ARENA_NEW(&s.current, memory, out->count));
    for (int way = 0; way < DIRECTIONS; way++) {
        view_within(&s, way, VIEW_ADJACENT, 1);
        view_within(&s, way, VIEW_NEAR, 3);
        view_all_the_way(&s, way, VIEW_FAR);
        view_all_the_way(&s, way, VIEW_EXACT);
        view_layers(&s, way, VIEW_LAYERS);
        view_layers(&s, way, VIEW_TWO_LAYERS);
    }
    return OXP_OK;
}
