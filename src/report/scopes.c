#include "report/scopes.h"

#include "model/fields.h"
#include <string.h>

enum {
    NODE_METADATA = 9,
    /* Folding so few saves nothing, and a module that is called twice would close a loop. */
    FEW_NODES = 3,
    UNFOLDED_BOXES = 80,
    OVERVIEW_BOXES = 30,
    DETAIL_BOXES = 50,
    FEWEST_BOXES = 6,
    MOST_BOXES = 400,
    RUNS = 40,
};

static oxp_status enter(scope **at, scope_tree *tree, str path, str kind)
{
    scope *found = map_get(&tree->by_path, path), *parent = *at;
    if (found || (parent && parent->depth >= SCOPE_MOST_DEPTH)) {
        *at = found ? found : parent;
        return OXP_OK;
    }
    scope *fresh = arena_alloc(tree->memory, 1, sizeof *fresh);
    if (!fresh)
        return error_memory();
    *at = fresh;
    *fresh =
        (scope){path, kind, parent, tree->all.count, parent ? parent->depth + 1 : 0, .open = true};
    OXP_TRY(VEC_PUSH(tree->memory, &tree->all, *at));
    OXP_TRY(map_put(tree->memory, &tree->by_path, path, *at));
    return parent ? VEC_PUSH(tree->memory, &parent->children, *at) : OXP_OK;
}

static oxp_status enter_named(scope **at, scope_tree *tree, const char *path, str kind)
{
    return path ? enter(at, tree, str_of(path), kind) : error_memory();
}

static str metadata(const oxp_node *node, const char *key)
{
    wire_reader r = wire_read(node->source);
    for (wire_field f; message_next(&f, &r, NODE_METADATA);)
        if (str_is(message_bytes(f.bytes, PAIR_KEY), key))
            return message_bytes(f.bytes, PAIR_VALUE);
    return (str){0};
}

/* The next item of a Python list of strings. */
static bool next_quoted(str *item, str *rest)
{
    const char *open = rest->size ? memchr(rest->data, '\'', rest->size) : NULL;
    size_t left = open ? rest->size - (size_t)(open + 1 - rest->data) : 0;
    const char *close = left ? memchr(open + 1, '\'', left) : NULL;
    if (!close)
        return false;
    *item = (str){open + 1, (size_t)(close - open - 1)};
    *rest = (str){close + 1, left - item->size - 1};
    return true;
}

static str last_part(str dotted)
{
    const char *dot = dotted.size ? memrchr(dotted.data, '.', dotted.size) : NULL;
    return dot ? (str){dot + 1, dotted.size - (size_t)(dot + 1 - dotted.data)} : dotted;
}

/* PyTorch's dynamo exporter lists the modules around a node, and last the call that made it. */
static oxp_status enter_modules(scope **at, scope_tree *tree, const oxp_node *node, str paths)
{
    str classes = metadata(node, "pkg.torch.onnx.class_hierarchy"), path = {0}, kind = {0};
    for (str next; next_quoted(&next, &paths); path = next) {
        if (path.size)
            OXP_TRY(enter(at, tree, path, last_part(kind)));
        if (!next_quoted(&kind, &classes))
            kind = (str){0};
    }
    return OXP_OK;
}

static oxp_status enter_prefixes(scope **at, scope_tree *tree, str name, char separator)
{
    /* TensorFlow joins the names of fused nodes with semicolons. */
    for (size_t i = 1; i < name.size && name.data[i] != ';'; i++)
        if (name.data[i] == separator)
            OXP_TRY(enter(at, tree, (str){name.data, i}, (str){0}));
    return OXP_OK;
}

/* *out is NULL for a node that names no scope. */
static oxp_status named_scope(scope **out, scope_tree *tree, const oxp_node *node)
{
    str modules = metadata(node, "pkg.torch.onnx.name_scopes"), name = node->name;
    *out = tree->all.items[0];
    if (name.size && memchr(name.data, '/', name.size))
        return enter_prefixes(out, tree, name, '/');
    if (modules.size)
        return enter_modules(out, tree, node, modules);
    if (name.size && memchr(name.data, '.', name.size))
        return enter_prefixes(out, tree, name, '.');
    *out = NULL;
    return OXP_OK;
}

static scope *common_scope(scope *a, scope *b)
{
    while (a != b) {
        if (a->depth > b->depth)
            a = a->parent;
        else
            b = b->parent;
    }
    return a;
}

/* What an optimiser made has no scope. It gets the one around its neighbours. */
static scope *scope_between(const scope_tree *tree, const oxp_node *node)
{
    scope *before = NULL, *after = NULL;
    for (size_t i = 0; !before && i < node->inputs.count; i++)
        if (node->inputs.items[i] && node->inputs.items[i]->producer)
            before = pointer_get(&tree->scope_of, node->inputs.items[i]->producer);
    for (int step = 0; !after && step < 8; step++) {
        const oxp_value *result = node_output(node, 0);
        if (!result || !result->uses.count)
            break;
        node = result->uses.items[0].node;
        after = pointer_get(&tree->scope_of, node);
    }
    return before && after ? common_scope(before, after) : tree->all.items[0];
}

/* A node with subgraphs or a body is a scope, which holds itself and one scope for each. */
static oxp_status enter_holder(scope **at, scope_tree *tree, const oxp_node *node)
{
    subgraph_cursor first = {0};
    if (!node->body && !node_next_subgraph(&first, node))
        return OXP_OK;
    str label = node_label(node);
    OXP_TRY(enter(at, tree, label, node->op_type));
    if (node->body)
        OXP_TRY(pointer_put(tree->memory, &tree->inside, node->body, *at));
    for (subgraph_cursor cursor = {0}; node_next_subgraph(&cursor, node);) {
        scope *inner = *at;
        const char *path =
            arena_printf(tree->memory, "%.*s/%.*s", STR_ARG(label), STR_ARG(cursor.attr->name));
        OXP_TRY(enter_named(&inner, tree, path, (str){0}));
        OXP_TRY(pointer_put(tree->memory, &tree->inside, cursor.graph, inner));
    }
    return OXP_OK;
}

/* A large graph without scopes can only be folded into runs of nodes. */
static oxp_status enter_run(scope **at, scope_tree *tree, const oxp_node *node)
{
    size_t count = node->graph->nodes.count, length = (count + RUNS - 1) / RUNS;
    size_t first = node->order / length * length;
    return enter_named(
        at, tree,
        arena_printf(tree->memory, "nodes %zu to %zu", first, MIN(first + length, count) - 1),
        (str){0});
}

static oxp_status place_nodes(scope_tree *tree, const node_list *nodes, bool in_runs)
{
    scope *root = NULL;
    OXP_TRY(enter(&root, tree, (str){"", 0}, (str){0}));
    for (size_t i = 0; !in_runs && i < nodes->count; i++) {
        scope *named = NULL;
        if (!nodes->items[i]->graph->parent)
            OXP_TRY(named_scope(&named, tree, nodes->items[i]));
        if (named)
            OXP_TRY(pointer_put(tree->memory, &tree->scope_of, nodes->items[i], named));
    }
    for (size_t i = 0; i < nodes->count; i++) {
        oxp_node *node = nodes->items[i];
        scope *home = node->graph->parent ? pointer_get(&tree->inside, node->graph)
                                          : pointer_get(&tree->scope_of, node);
        if (!home)
            home = node->graph->parent ? root : scope_between(tree, node);
        if (in_runs && !node->graph->parent) {
            home = root;
            OXP_TRY(enter_run(&home, tree, node));
        }
        OXP_TRY(enter_holder(&home, tree, node));
        OXP_TRY(pointer_put(tree->memory, &tree->scope_of, node, home));
        OXP_TRY(VEC_PUSH(tree->memory, &home->own, node));
        for (; home; home = home->parent)
            home->node_count++;
    }
    return OXP_OK;
}

/* How many boxes an open scope has when its children are folded. */
static size_t boxes_within(const scope *s)
{
    size_t count = s->own.count;
    for (size_t i = 0; i < s->children.count; i++) {
        size_t nodes = s->children.items[i]->node_count;
        count += nodes <= FEW_NODES ? nodes : 1;
    }
    return count;
}

oxp_status scopes_find(scope_tree *out, arena *memory, const node_list *nodes)
{
    *out = (scope_tree){.memory = memory};
    OXP_TRY(place_nodes(out, nodes, false));
    if (boxes_within(out->all.items[0]) <= MOST_BOXES)
        return OXP_OK;
    *out = (scope_tree){.memory = memory};
    return place_nodes(out, nodes, true);
}

void scopes_fold_at(scope_tree *tree, size_t depth)
{
    for (size_t i = 0; i < tree->all.count; i++) {
        scope *s = tree->all.items[i];
        s->open = s->depth < depth || s->node_count <= FEW_NODES;
    }
}

const scope *scope_folded_into(const scope *s)
{
    const scope *outermost = NULL;
    for (; s; s = s->parent)
        if (!s->open)
            outermost = s;
    return outermost;
}

static size_t count_boxes(const scope_tree *tree)
{
    size_t count = 0;
    for (size_t i = 0; i < tree->all.count; i++) {
        const scope *s = tree->all.items[i], *box = scope_folded_into(s);
        count += !box ? s->own.count : box == s;
    }
    return count;
}

/* The first of a row of like blocks shows what is in them all. */
static void open_largest(scope_tree *tree, size_t boxes)
{
    const scope *largest = NULL;
    for (size_t i = 0; i < tree->all.count; i++) {
        const scope *s = tree->all.items[i];
        if (scope_folded_into(s) == s && (!largest || s->node_count > largest->node_count))
            largest = s;
    }
    for (size_t depth = largest ? largest->depth : 0; largest && depth <= SCOPE_MOST_DEPTH;
         depth++) {
        for (size_t i = largest->number; i < tree->all.count; i++) {
            scope *s = tree->all.items[i];
            if (s->depth != depth || scope_folded_into(s) != s ||
                common_scope(s, (scope *)largest) != largest ||
                boxes + boxes_within(s) - 1 > DETAIL_BOXES)
                continue;
            s->open = true;
            boxes += boxes_within(s) - 1;
        }
    }
}

void scopes_fold_to_fit(scope_tree *tree)
{
    if (tree->all.items[0]->node_count <= UNFOLDED_BOXES)
        return;
    size_t depth = 1;
    scopes_fold_at(tree, depth);
    size_t boxes = count_boxes(tree);
    for (; depth <= SCOPE_MOST_DEPTH; depth++) {
        scopes_fold_at(tree, depth + 1);
        size_t deeper = count_boxes(tree);
        if (deeper > (boxes < FEWEST_BOXES ? MOST_BOXES : MAX(boxes, (size_t)OVERVIEW_BOXES)))
            break;
        boxes = deeper;
    }
    scopes_fold_at(tree, depth);
    open_largest(tree, boxes);
}
