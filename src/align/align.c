#include "align/align.h"

#include "align/content.h"
#include "align/sketch.h"
#include "base/wire.h"
#include <string.h>

enum {
    DISTINCTIVE_COUNT = 16 /* values, from which equal weights are no coincidence */
};

typedef struct aligner {
    alignment *pairs;
    arena *memory;
    const monitor *watcher;
    str_map functions[SIDES];
    buffer key;
    size_t graphs_done;
} aligner;

static size_t function_index(const alignment *pairs, int side, const oxp_function *function)
{
    return (size_t)(function - pairs->models[side]->functions.items);
}

const oxp_function *aligned_function(const alignment *pairs, int side, const oxp_function *function)
{
    return pairs->functions[side][function_index(pairs, side, function)];
}

static bool are_free(const alignment *pairs, const oxp_value *a, const oxp_value *b)
{
    return a && b && !pairs->values[SIDE_A][a->id] && !pairs->values[SIDE_B][b->id];
}

static void pair_values(alignment *pairs, const oxp_value *a, const oxp_value *b)
{
    if (are_free(pairs, a, b)) {
        pairs->values[SIDE_A][a->id] = b;
        pairs->values[SIDE_B][b->id] = a;
    }
}

static oxp_status pair_functions(aligner *al, const oxp_function *a, const oxp_function *b)
{
    alignment *pairs = al->pairs;
    if (!a || !b || aligned_function(pairs, SIDE_A, a) || aligned_function(pairs, SIDE_B, b))
        return OXP_OK;
    pairs->functions[SIDE_A][function_index(pairs, SIDE_A, a)] = b;
    pairs->functions[SIDE_B][function_index(pairs, SIDE_B, b)] = a;
    return VEC_PUSH(al->memory, &pairs->graphs, (graph_pair){{a->graph, b->graph}});
}

/* Valid until the next call. */
static str function_key(aligner *al, str domain, str name, str overload)
{
    buffer_clear(&al->key);
    wire_put_bytes(&al->key, 1, domain);
    wire_put_bytes(&al->key, 1, name);
    wire_put_bytes(&al->key, 1, overload);
    return buffer_str(&al->key);
}

static oxp_status put_copy(aligner *al, str_map *map, str key, const void *value)
{
    key.data = arena_copy(al->memory, key.data, key.size);
    return key.data ? map_put(al->memory, map, key, (void *)value) : error_memory();
}

static oxp_status pair_functions_by_name(aligner *al)
{
    for (int side = 0; side < SIDES; side++) {
        const oxp_model *model = al->pairs->models[side];
        for (size_t i = 0; i < model->functions.count; i++) {
            const oxp_function *f = &model->functions.items[i];
            str key = function_key(al, f->domain, f->name, f->overload);
            OXP_TRY(put_copy(al, &al->functions[side], key, f));
        }
    }
    const oxp_model *model = al->pairs->models[SIDE_A];
    for (size_t i = 0; i < model->functions.count; i++) {
        const oxp_function *f = &model->functions.items[i];
        str key = function_key(al, f->domain, f->name, f->overload);
        OXP_TRY(pair_functions(al, map_get(&al->functions[SIDE_A], key),
                               map_get(&al->functions[SIDE_B], key)));
    }
    return OXP_OK;
}

typedef struct side_walk {
    aligner *al;
    int side;
} side_walk;

static oxp_status note_callee(void *context, oxp_node *node)
{
    const side_walk *walk = context;
    aligner *al = walk->al;
    if (!node->schema)
        al->pairs->callees[walk->side][node->id] =
            map_get(&al->functions[walk->side],
                    function_key(al, node->domain, node->op_type, node->overload));
    return OXP_OK;
}

static oxp_status find_callees(aligner *al, int side)
{
    const oxp_model *model = al->pairs->models[side];
    side_walk walk = {al, side};
    for (size_t i = 0; i < model->functions.count; i++)
        OXP_TRY(graph_walk(model->functions.items[i].graph, note_callee, &walk));
    return model->functions.count ? graph_walk(model->graph, note_callee, &walk) : OXP_OK;
}

/* A model is fed by name, and a subgraph or a function by position. */
static void pair_inputs(alignment *pairs, const oxp_graph *a, const oxp_graph *b)
{
    for (size_t i = 0; i < a->inputs.count && a == a->model->graph; i++) {
        const oxp_value *input = a->inputs.items[i], *namesake = graph_find_value(b, input->name);
        if (namesake && namesake->is_input && !value_is_stored(input) && !value_is_stored(namesake))
            pair_values(pairs, input, namesake);
    }
    for (size_t i = 0, j = 0; i < a->inputs.count && j < b->inputs.count;) {
        const oxp_value *x = a->inputs.items[i], *y = b->inputs.items[j];
        if (pairs->values[SIDE_A][x->id] || value_is_stored(x))
            i++;
        else if (pairs->values[SIDE_B][y->id] || value_is_stored(y))
            j++;
        else
            pair_values(pairs, x, y);
    }
}

const oxp_graph *aligned_subgraph(const alignment *pairs, const oxp_graph *graph)
{
    return pointer_get(&pairs->subgraphs, graph);
}

static oxp_status pair_subgraphs(aligner *al, const oxp_graph *a, const oxp_graph *b)
{
    alignment *pairs = al->pairs;
    if (aligned_subgraph(pairs, b)) /* an attribute that is given twice */
        return OXP_OK;
    OXP_TRY(pointer_put(al->memory, &pairs->subgraphs, a, b));
    OXP_TRY(pointer_put(al->memory, &pairs->subgraphs, b, a));
    return VEC_PUSH(al->memory, &pairs->graphs, (graph_pair){{a, b}});
}

static oxp_status pair_nodes(aligner *al, const oxp_node *a, const oxp_node *b)
{
    alignment *pairs = al->pairs;
    pairs->nodes[SIDE_A][a->id] = b;
    pairs->nodes[SIDE_B][b->id] = a;
    for (size_t i = 0; i < a->outputs.count; i++)
        pair_values(pairs, a->outputs.items[i], node_output(b, i));
    for (size_t i = 0; i < a->attrs.count; i++) {
        const oxp_attr *x = &a->attrs.items[i];
        if (x->type != ATTR_GRAPH && x->type != ATTR_GRAPHS)
            continue;
        const oxp_attr *y = spelled_attr(b, x->name, i);
        for (size_t k = 0; y && y->type == x->type && k < MIN(x->count, y->count); k++)
            OXP_TRY(pair_subgraphs(al, x->graphs[k], y->graphs[k]));
    }
    return pair_functions(al, pairs->callees[SIDE_A][a->id], pairs->callees[SIDE_B][b->id]);
}

static oxp_status align_graphs(aligner *al, arena *scratch, graph_pair graphs)
{
    pair_inputs(al->pairs, graphs.of[SIDE_A], graphs.of[SIDE_B]);
    sketch a, b;
    OXP_TRY(sketch_graph(&a, scratch, al->pairs, SIDE_A, graphs));
    OXP_TRY(sketch_graph(&b, scratch, al->pairs, SIDE_B, graphs));
    if (!sketch_pair_in_order(&a, &b)) {
        OXP_TRY(sketch_views(&a, scratch));
        OXP_TRY(sketch_views(&b, scratch));
        OXP_TRY(sketch_pair(&a, &b, scratch, al->watcher));
    }
    for (size_t i = 0; i < a.count; i++)
        if (a.vertices[i].partner)
            OXP_TRY(pair_nodes(al, a.vertices[i].node, a.vertices[i].partner->node));
    return OXP_OK;
}

static oxp_status align_waiting_graphs(aligner *al)
{
    while (al->graphs_done < al->pairs->graphs.count) {
        arena scratch = {0};
        oxp_status status = align_graphs(al, &scratch, al->pairs->graphs.items[al->graphs_done++]);
        arena_free(&scratch);
        OXP_TRY(status);
    }
    return OXP_OK;
}

/* Things of B that wait under a hash, first come first served. */
typedef struct waiting {
    const void *item;
    struct waiting *next, *last;
} waiting;

static oxp_status enqueue(aligner *al, str_map *queues, uint64_t hash, const void *item)
{
    str key = {(const char *)&hash, sizeof hash};
    waiting *head = map_get(queues, key), *added;
    if (!head) {
        OXP_TRY(ARENA_NEW(&head, al->memory, 1));
        head->last = head;
        OXP_TRY(put_copy(al, queues, key, head));
    }
    OXP_TRY(ARENA_NEW(&added, al->memory, 1));
    added->item = item;
    head->last = head->last->next = added;
    return OXP_OK;
}

static const void *dequeue(const str_map *queues, uint64_t hash)
{
    waiting *head = map_get(queues, (str){(const char *)&hash, sizeof hash});
    const waiting *first = head ? head->next : NULL;
    if (first)
        head->next = first->next;
    return first ? first->item : NULL;
}

static oxp_status pair_uncalled_functions(aligner *al)
{
    str_map queues = {0};
    for (int side = SIDE_B; side >= SIDE_A; side--) {
        const oxp_model *model = al->pairs->models[side];
        for (size_t i = 0; i < model->functions.count; i++) {
            const oxp_function *f = &model->functions.items[i];
            if (al->pairs->functions[side][i])
                continue;
            uint64_t hash = graph_fingerprint(al->pairs, side, f->graph);
            OXP_TRY(side == SIDE_B ? enqueue(al, &queues, hash, f)
                                   : pair_functions(al, f, dequeue(&queues, hash)));
        }
    }
    return OXP_OK;
}

enum {
    SAME_NAME = 1,
    SAME_VALUES = 2,
};

static uint64_t stored_fingerprint(const oxp_value *value)
{
    const oxp_tensor *t = value_constant(value);
    return t ? tensor_fingerprint(t) : 0;
}

static void pair_stored(alignment *pairs, const oxp_value *a, const oxp_value *b, int needs)
{
    if (are_free(pairs, a, b) && value_is_stored(a) && value_is_stored(b) &&
        (!(needs & SAME_NAME) || str_equal(a->name, b->name)) &&
        (!(needs & SAME_VALUES) || stored_fingerprint(a) == stored_fingerprint(b)))
        pair_values(pairs, a, b);
}

static void pair_stored_by_use(alignment *pairs, graph_pair graphs, int needs)
{
    const oxp_graph *a = graphs.of[SIDE_A], *b = graphs.of[SIDE_B];
    for (size_t i = 0; i < a->nodes.count; i++) {
        const oxp_node *node = a->nodes.items[i], *partner = pairs->nodes[SIDE_A][node->id];
        for (size_t slot = 0; partner && slot < node->inputs.count; slot++) {
            const oxp_value *value = node->inputs.items[slot];
            pair_stored(pairs, value, node_input(partner, slot), needs);
            /* Add(bias, x) for Add(x, bias). */
            if (node->inputs.count == 2 && (needs & SAME_VALUES || node_commutes(node)))
                pair_stored(pairs, value, node_input(partner, 1 - slot), needs);
        }
    }
    for (size_t i = 0; i < MIN(a->outputs.count, b->outputs.count); i++)
        pair_stored(pairs, a->outputs.items[i], b->outputs.items[i], needs);
}

/* A weight, and what a quantiser made of it. */
static void pair_carried_stored(alignment *pairs, const oxp_graph *a)
{
    for (size_t i = 0; i < a->nodes.count; i++) {
        const oxp_node *node = a->nodes.items[i], *partner = pairs->nodes[SIDE_A][node->id];
        for (size_t slot = 0; partner && slot < node->inputs.count; slot++)
            pair_stored(pairs, stored_behind(node->inputs.items[slot]),
                        stored_behind(node_input(partner, slot)), 0);
    }
}

static const oxp_value *free_stored(const alignment *pairs, int side, const oxp_graph *graph,
                                    size_t i)
{
    const oxp_value *value = stored_candidate(graph, i);
    return value && !pairs->values[side][value->id] ? value : NULL;
}

static bool could_have_moved(const oxp_value *a, const oxp_value *b, size_t least_count)
{
    const oxp_tensor *x = value_constant(a), *y = value_constant(b);
    return !a->uses.count || !b->uses.count ||
           (x && y && x->count == y->count && x->count >= least_count);
}

/* An invalid file may give one name twice, so the weight in the same place comes first. */
static const oxp_value *namesake_in(const oxp_graph *graph, const oxp_value *value, size_t i)
{
    const oxp_value *opposite = i < stored_candidates(graph) ? stored_candidate(graph, i) : NULL;
    return opposite && str_equal(opposite->name, value->name)
               ? opposite
               : map_get(&graph->values, value->name);
}

/* A node that now reads a spare weight was rewired; neither weight has changed. */
static void pair_unused_stored(alignment *pairs, graph_pair graphs)
{
    for (size_t i = 0; i < stored_candidates(graphs.of[SIDE_A]); i++) {
        const oxp_value *value = free_stored(pairs, SIDE_A, graphs.of[SIDE_A], i);
        const oxp_value *namesake = value ? namesake_in(graphs.of[SIDE_B], value, i) : NULL;
        if (namesake && (!value->uses.count || !namesake->uses.count))
            pair_stored(pairs, value, namesake, SAME_VALUES);
    }
}

/* What no pair of nodes reads: by name, and then by content. */
static oxp_status pair_other_stored(aligner *al, graph_pair graphs)
{
    alignment *pairs = al->pairs;
    const oxp_graph *a = graphs.of[SIDE_A], *b = graphs.of[SIDE_B];
    for (size_t i = 0; i < stored_candidates(a); i++) {
        const oxp_value *value = free_stored(pairs, SIDE_A, a, i);
        const oxp_value *namesake = value ? namesake_in(b, value, i) : NULL;
        if (namesake && could_have_moved(value, namesake, 0))
            pair_stored(pairs, value, namesake, value_is_setting(value) ? SAME_VALUES : 0);
    }
    str_map queues = {0};
    for (size_t i = 0; i < stored_candidates(b); i++) {
        const oxp_value *value = free_stored(pairs, SIDE_B, b, i);
        if (value)
            OXP_TRY(enqueue(al, &queues, stored_fingerprint(value), value));
    }
    for (size_t i = 0; i < stored_candidates(a) && queues.count; i++) {
        const oxp_value *value = free_stored(pairs, SIDE_A, a, i);
        const oxp_value *twin = value ? dequeue(&queues, stored_fingerprint(value)) : NULL;
        if (twin && could_have_moved(value, twin, DISTINCTIVE_COUNT))
            pair_values(pairs, value, twin);
    }
    return OXP_OK;
}

static oxp_status align(aligner *al)
{
    alignment *pairs = al->pairs;
    for (int side = 0; side < SIDES; side++) {
        const oxp_model *model = pairs->models[side];
        OXP_TRY(ARENA_NEW(&pairs->nodes[side], al->memory, model->node_count));
        OXP_TRY(ARENA_NEW(&pairs->callees[side], al->memory, model->node_count));
        OXP_TRY(ARENA_NEW(&pairs->values[side], al->memory, model->value_count));
        OXP_TRY(ARENA_NEW(&pairs->functions[side], al->memory, model->functions.count));
    }
    graph_pair mains = {{pairs->models[SIDE_A]->graph, pairs->models[SIDE_B]->graph}};
    OXP_TRY(VEC_PUSH(al->memory, &pairs->graphs, mains));
    OXP_TRY(pair_functions_by_name(al));
    OXP_TRY(find_callees(al, SIDE_A));
    OXP_TRY(find_callees(al, SIDE_B));
    OXP_TRY(buffer_status(&al->key));
    OXP_TRY(align_waiting_graphs(al));
    OXP_TRY(pair_uncalled_functions(al));
    OXP_TRY(align_waiting_graphs(al));
    for (int needs = SAME_NAME | SAME_VALUES; needs >= 0; needs--) {
        for (size_t i = 0; i < pairs->graphs.count && !needs; i++)
            pair_unused_stored(pairs, pairs->graphs.items[i]);
        for (size_t i = 0; i < pairs->graphs.count; i++)
            pair_stored_by_use(pairs, pairs->graphs.items[i], needs);
    }
    for (size_t i = 0; i < pairs->graphs.count; i++) {
        pair_carried_stored(pairs, pairs->graphs.items[i].of[SIDE_A]);
        OXP_TRY(pair_other_stored(al, pairs->graphs.items[i]));
    }
    return OXP_OK;
}

oxp_status align_models(alignment *out, arena *memory, const oxp_model *a, const oxp_model *b,
                        const monitor *watcher)
{
    *out = (alignment){.models = {a, b}};
    aligner al = {.pairs = out, .memory = memory, .watcher = watcher};
    oxp_status status = align(&al);
    buffer_free(&al.key);
    return status;
}
