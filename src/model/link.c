/* What follows from a graph's wiring: captures, the order of the nodes, and their labels. */
#include "model/build.h"

#define LABEL_PART 200 /* bytes, so that a long name is not repeated for every node under it */

typedef struct linker {
    oxp_model *model;
    arena scratch;
    const oxp_node **captured_by; /* by value id: the last node that listed it */
    bool *placed;                 /* by node id */
    str_map names;                /* to the node that has it, or to the linker when several do */
    str_map labels;
} linker;

static oxp_status capture_all(linker *k, oxp_node *node, const oxp_graph *inner,
                              const value_list *values)
{
    for (size_t i = 0; i < values->count; i++) {
        oxp_value *value = values->items[i];
        if (!value || value->graph == inner || k->captured_by[value->id] == node)
            continue;
        k->captured_by[value->id] = node;
        OXP_TRY(VEC_PUSH(&k->model->memory, &node->captures, value));
    }
    return OXP_OK;
}

static oxp_status find_captures(linker *k, oxp_node *node)
{
    node->captures.count = 0;
    for (subgraph_cursor at = {0}; node_next_subgraph(&at, node);) {
        for (size_t i = 0; i < at.graph->nodes.count; i++) {
            const oxp_node *inner = at.graph->nodes.items[i];
            OXP_TRY(capture_all(k, node, at.graph, &inner->inputs));
            OXP_TRY(capture_all(k, node, at.graph, &inner->captures));
        }
        OXP_TRY(capture_all(k, node, at.graph, &at.graph->outputs));
    }
    return OXP_OK;
}

/* Number `i` of the node's inputs and then its captures, if a node of the same graph makes it. */
static const oxp_value *dependency(const oxp_node *node, size_t i)
{
    const oxp_value *value = i < node->inputs.count ? node->inputs.items[i]
                                                    : node->captures.items[i - node->inputs.count];
    return value && value->graph == node->graph && value->producer ? value : NULL;
}

typedef struct pending_node {
    oxp_node *node;
    size_t next; /* dependency */
} pending_node;

static oxp_node *next_unplaced_producer(const linker *k, pending_node *pending)
{
    const oxp_node *node = pending->node;
    while (pending->next < node->inputs.count + node->captures.count) {
        const oxp_value *value = dependency(node, pending->next++);
        if (value && !k->placed[value->producer->id])
            return value->producer;
    }
    return NULL;
}

/* Depth first from each node in turn, which leaves a graph that is in order as it is. */
static oxp_status sort_nodes(linker *k, oxp_graph *graph)
{
    size_t count = graph->nodes.count, done = 0;
    pending_node *stack;
    oxp_node **sorted;
    OXP_TRY(ARENA_NEW(&stack, &k->scratch, count));
    OXP_TRY(ARENA_NEW(&sorted, &k->scratch, count));
    for (size_t i = 0; i < count; i++) {
        oxp_node *next = k->placed[graph->nodes.items[i]->id] ? NULL : graph->nodes.items[i];
        size_t depth = 0;
        while (next || depth) {
            if (next) {
                k->placed[next->id] = true;
                stack[depth++] = (pending_node){next, 0};
            } else {
                sorted[done] = stack[--depth].node;
                sorted[done]->order = done;
                done++;
            }
            next = depth ? next_unplaced_producer(k, &stack[depth - 1]) : NULL;
        }
    }
    for (size_t i = 0; i < count; i++)
        graph->nodes.items[i] = sorted[i];
    return OXP_OK;
}

static oxp_status link_graph(linker *k, oxp_graph *graph)
{
    for (size_t i = 0; i < graph->nodes.count; i++) {
        oxp_node *node = graph->nodes.items[i];
        for (subgraph_cursor at = {0}; node_next_subgraph(&at, node);)
            OXP_TRY(link_graph(k, at.graph));
        if (node->body)
            OXP_TRY(link_graph(k, node->body));
        OXP_TRY(find_captures(k, node));
    }
    return sort_nodes(k, graph);
}

static oxp_status note_name(linker *k, oxp_node *node)
{
    void *holder = map_get(&k->names, node->name);
    return map_put(&k->scratch, &k->names, node->name, holder ? (void *)k : node);
}

static oxp_status note_outer_name(void *context, oxp_node *node)
{
    return node->name.size && !node->graph->function ? note_name(context, node) : OXP_OK;
}

/* A name inside a function does not take the name from a node outside. */
static oxp_status note_inner_name(void *context, oxp_node *node)
{
    linker *k = context;
    if (!node->name.size || !node->graph->function)
        return OXP_OK;
    const void *holder = map_get(&k->names, node->name);
    bool held_outside = holder && holder != k && !((const oxp_node *)holder)->graph->function;
    return held_outside ? OXP_OK : note_name(k, node);
}

static void add_label_part(buffer *label, str part)
{
    size_t skipped = part.size > LABEL_PART ? part.size - LABEL_PART : 0;
    if (skipped)
        part = (str){part.data + skipped, LABEL_PART};
    buffer_add(label, part.data, part.size);
    buffer_putc(label, '/');
}

/* "#3" in the main graph; "If_2/then_branch/#3" in a subgraph; "block_1/norm" in a function. */
static oxp_status make_label(linker *k, oxp_node *node, str prefix)
{
    if (node->name.size && map_get(&k->names, node->name) == node) {
        node->label = node->name;
        return OXP_OK;
    }
    arena *memory = &k->model->memory;
    char *text = NULL;
    if (node->graph->function && node->name.size)
        text = arena_printf(memory, "%.*s%.*s", STR_ARG(prefix), STR_ARG(node->name));
    if (!text || map_get(&k->labels, str_of(text)))
        text = arena_printf(memory, "%.*s#%zu", STR_ARG(prefix), node->index);
    while (text && (map_get(&k->labels, str_of(text)) || map_get(&k->names, str_of(text))))
        text = arena_printf(memory, "%s~%zu", text, node->id);
    if (!text)
        return error_memory();
    node->label = str_of(text);
    return map_put(&k->scratch, &k->labels, node->label, node);
}

static oxp_status label_graph(linker *k, const oxp_graph *graph, str prefix);

static oxp_status label_inside(linker *k, const oxp_graph *graph, str holder, str attr_name)
{
    buffer prefix = {0};
    add_label_part(&prefix, holder);
    if (attr_name.size)
        add_label_part(&prefix, attr_name);
    oxp_status status = buffer_status(&prefix);
    if (!status)
        status = label_graph(k, graph, buffer_str(&prefix));
    buffer_free(&prefix);
    return status;
}

static oxp_status label_graph(linker *k, const oxp_graph *graph, str prefix)
{
    for (size_t i = 0; i < graph->nodes.count; i++) {
        oxp_node *node = graph->nodes.items[i];
        OXP_TRY(make_label(k, node, prefix));
        for (subgraph_cursor at = {0}; node_next_subgraph(&at, node);)
            OXP_TRY(label_inside(k, at.graph, node->label, at.attr->name));
        if (node->body)
            OXP_TRY(label_inside(k, node->body, node->label, str_of("")));
    }
    return OXP_OK;
}

static oxp_status link_model(linker *k)
{
    oxp_model *model = k->model;
    OXP_TRY(ARENA_NEW(&k->captured_by, &k->scratch, model->value_count));
    OXP_TRY(ARENA_NEW(&k->placed, &k->scratch, model->node_count));
    OXP_TRY(link_graph(k, model->graph));
    OXP_TRY(graph_walk(model->graph, note_outer_name, k));
    if (model->functions.count)
        OXP_TRY(graph_walk(model->graph, note_inner_name, k));
    OXP_TRY(label_graph(k, model->graph, str_of("")));
    for (size_t i = 0; i < model->functions.count; i++) {
        const oxp_function *function = &model->functions.items[i];
        OXP_TRY(link_graph(k, function->graph));
        OXP_TRY(label_inside(k, function->graph, function->name, str_of("")));
    }
    return OXP_OK;
}

oxp_status model_link(oxp_model *model)
{
    linker k = {.model = model};
    oxp_status status = link_model(&k);
    arena_free(&k.scratch);
    return status;
}

const oxp_value *node_cyclic_input(const oxp_node *node)
{
    for (size_t i = 0; i < node->inputs.count + node->captures.count; i++) {
        const oxp_value *value = dependency(node, i);
        if (value && value->producer->order >= node->order)
            return value;
    }
    return NULL;
}

bool graph_is_acyclic(const oxp_graph *graph)
{
    for (size_t i = 0; i < graph->nodes.count; i++)
        if (node_cyclic_input(graph->nodes.items[i]))
            return false;
    return true;
}
