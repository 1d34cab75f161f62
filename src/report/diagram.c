#include "report/diagram.h"

enum {
    FAN = 16
};

static box box_of(const diagram *d, const oxp_node *node)
{
    const scope *folded = scope_folded_into(pointer_get(&d->scopes.scope_of, node));
    return folded ? (box){BOX_SCOPE, folded->number} : (box){BOX_NODE, node->id};
}

static bool is_drawn(const diagram *d, const oxp_node *node)
{
    return node && pointer_get(&d->drawn.has, node);
}

static oxp_status first_time(bool *out, diagram *d, box from, box to, size_t value)
{
    size_t words[] = {from.kind, from.number, to.kind, to.number, value};
    *out = !map_get(&d->known, (str){(const char *)words, sizeof words});
    if (!*out)
        return OXP_OK;
    char *key = arena_copy(&d->memory, words, sizeof words);
    return key ? map_put(&d->memory, &d->known, (str){key, sizeof words}, key) : error_memory();
}

/* One edge stands for all that enter or leave a folded scope by the same way. */
static oxp_status add_edge(diagram *d, box from, box to, const oxp_value *value)
{
    if (from.kind == to.kind && from.number == to.number)
        return OXP_OK;
    bool is_new, folded = from.kind == BOX_SCOPE || to.kind == BOX_SCOPE;
    OXP_TRY(first_time(&is_new, d, from, to, folded ? 0 : value->id));
    return is_new ? VEC_PUSH(&d->memory, &d->edges, (diagram_edge){from, to, value}) : OXP_OK;
}

static oxp_status add_end(box *out, diagram *d, box_kind kind, const oxp_value *value)
{
    bool is_new;
    *out = (box){kind, value->id};
    OXP_TRY(first_time(&is_new, d, *out, *out, 0));
    return is_new ? VEC_PUSH(&d->memory, &d->ends, (diagram_end){*out, value}) : OXP_OK;
}

/* An input of a function's body is what its call was given. */
static const oxp_value *outside_calls(const oxp_value *value)
{
    while (value && value->is_input && value->graph->parent &&
           value->graph->parent->body == value->graph) {
        size_t slot = 0;
        while (slot < value->graph->inputs.count && value->graph->inputs.items[slot] != value)
            slot++;
        value = node_input(value->graph->parent, slot);
    }
    return value;
}

static oxp_status connect(diagram *d, const oxp_value *value, box to)
{
    value = outside_calls(value);
    if (!value || drawing_constant(value))
        return OXP_OK;
    if (is_drawn(d, value->producer))
        return add_edge(d, box_of(d, value->producer), to, value);
    const scope *folded = scope_folded_into(pointer_get(&d->scopes.inside, value->graph));
    box from = {BOX_SCOPE, folded ? folded->number : 0};
    if (!folded)
        OXP_TRY(add_end(&from, d, BOX_SOURCE, value));
    return add_edge(d, from, to, value);
}

static oxp_status connect_results(diagram *d, const oxp_graph *graph, box to)
{
    for (size_t i = 0; i < graph->outputs.count; i++) {
        const oxp_value *value = graph->outputs.items[i];
        if (value && is_drawn(d, value->producer))
            OXP_TRY(connect(d, value, to));
    }
    return OXP_OK;
}

static oxp_status lead_out(diagram *d, const oxp_value *value)
{
    box to;
    OXP_TRY(add_end(&to, d, BOX_SINK, value));
    return connect(d, value, to);
}

static bool leaves_drawing(const diagram *d, const oxp_value *value)
{
    for (size_t i = 0; i < value->uses.count; i++)
        if (!is_drawn(d, value->uses.items[i].node))
            return true;
    return value->is_output && !is_drawn(d, value->graph->parent);
}

static oxp_status connect_node(diagram *d, const oxp_node *node, bool whole)
{
    box here = box_of(d, node);
    /* In a whole drawing, the nodes inside show what they read. */
    size_t reads = !whole ? drawing_read_count(node) : node->body ? 0 : node->inputs.count;
    for (size_t i = 0; i < reads; i++)
        OXP_TRY(connect(d, drawing_read(node, i), here));
    if (node->body)
        OXP_TRY(connect_results(d, node->body, here));
    for (subgraph_cursor at = {0}; node_next_subgraph(&at, node);)
        OXP_TRY(connect_results(d, at.graph, here));
    for (size_t i = 0; !whole && i < node->outputs.count; i++)
        if (node->outputs.items[i] && leaves_drawing(d, node->outputs.items[i]))
            OXP_TRY(lead_out(d, node->outputs.items[i]));
    return OXP_OK;
}

typedef struct node_filter {
    diagram *d;
    const node_set *wanted; /* NULL for all */
} node_filter;

static oxp_status take_node(void *context, oxp_node *node)
{
    const node_filter *f = context;
    bool taken = f->wanted ? pointer_get(&f->wanted->has, node) != NULL : !drawing_hides(node);
    return taken ? node_set_add(&f->d->drawn, &f->d->memory, node) : OXP_OK;
}

static oxp_status connect_interface(diagram *d, const oxp_graph *graph)
{
    box unused;
    for (size_t i = 0; i < graph->inputs.count; i++)
        if (!graph->inputs.items[i]->initializer)
            OXP_TRY(add_end(&unused, d, BOX_SOURCE, graph->inputs.items[i]));
    for (size_t i = 0; i < graph->outputs.count; i++)
        OXP_TRY(lead_out(d, graph->outputs.items[i]));
    return OXP_OK;
}

static oxp_status row_of(size_t **out, str_map *rows, arena *memory, box b)
{
    const char *key = arena_printf(memory, "%c%zu", b.kind, b.number);
    if (!key)
        return error_memory();
    if ((*out = map_get(rows, str_of(key))))
        return OXP_OK;
    OXP_TRY(ARENA_NEW(out, memory, 1));
    return map_put(memory, rows, str_of(key), *out);
}

/* The edges come in the order of their readers, so one pass finds the rows. A box that reads
 * nothing goes just above its first reader. */
static oxp_status measure_layout(diagram *d, arena *scratch)
{
    str_map rows = {0};
    d->layout_size = d->box_count + d->ends.count;
    for (int counting = 0; counting < 2; counting++) {
        for (size_t i = 0; i < d->edges.count; i++) {
            size_t *from, *to;
            OXP_TRY(row_of(&from, &rows, scratch, d->edges.items[i].from));
            OXP_TRY(row_of(&to, &rows, scratch, d->edges.items[i].to));
            if (!counting)
                *to = MAX(*to, *from + 1);
            else if (*from == 0)
                *from = *to - 1;
            if (counting)
                d->layout_size += MAX(*from, *to) - MIN(*from, *to);
        }
    }
    return OXP_OK;
}

oxp_status diagram_make(diagram *out, const oxp_model *model, const diagram_options *options)
{
    *out = (diagram){0};
    bool whole = !options->around.count;
    node_set near = {0};
    OXP_TRY(node_set_add_around(&near, &out->memory, &options->around, options->radius, FAN));
    OXP_TRY(node_set_add_around(&out->marked, &out->memory, &options->around, 0, 0));
    OXP_TRY(graph_walk(model->graph, take_node, &(node_filter){out, whole ? NULL : &near}));

    OXP_TRY(scopes_find(&out->scopes, &out->memory, &out->drawn.nodes));
    if (options->depth)
        scopes_fold_at(&out->scopes, options->depth);
    else if (whole)
        scopes_fold_to_fit(&out->scopes);
    for (size_t i = 0; i < out->scopes.all.count; i++) {
        const scope *s = out->scopes.all.items[i], *folded = scope_folded_into(s);
        out->box_count += folded ? folded == s : s->own.count;
        out->folded_count += folded == s;
    }

    for (size_t i = 0; i < out->drawn.nodes.count; i++)
        OXP_TRY(connect_node(out, out->drawn.nodes.items[i], whole));
    if (whole)
        OXP_TRY(connect_interface(out, model->graph));
    arena scratch = {0};
    oxp_status status = measure_layout(out, &scratch);
    arena_free(&scratch);
    return status;
}
