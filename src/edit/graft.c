/* Putting another model's graph in the place of some nodes. */
#include "edit/steps.h"

#include "edit/other_opset.h"
#include "model/save.h"

typedef struct grafter {
    oxp_editor *e;
    const oxp_model *part;
    oxp_value **copies; /* by the id of the part's value; NULL for an omitted input */
    bool *known;
    str prefix; /* for new names */
    node_list *made;
    arena scratch;
} grafter;

static oxp_status copy_nodes(grafter *g, oxp_graph *into, const oxp_graph *from);

static void pair(grafter *g, const oxp_value *original, oxp_value *copy)
{
    g->copies[original->id] = copy;
    g->known[original->id] = true;
}

/* A name stays as the part has it where that is free, so a part that was cut out fits back in. */
static oxp_status stem_for(str *out, grafter *g, str name, bool is_free)
{
    *out = name;
    if (is_free)
        return OXP_OK;
    *out = str_of(arena_printf(&g->scratch, "%.*s/%.*s", STR_ARG(g->prefix), STR_ARG(name)));
    return out->size ? OXP_OK : error_memory();
}

/* Makes the copy on first use, in the graph that defines it. */
static oxp_status copy_of(oxp_value **out, grafter *g, oxp_graph *into, const oxp_value *original)
{
    *out = original ? g->copies[original->id] : NULL;
    if (!original || g->known[original->id])
        return OXP_OK;
    str stem;
    OXP_TRY(stem_for(&stem, g, original->name, editor_name_is_free(g->e, original->name)));
    OXP_TRY(original->initializer
                ? editor_new_constant(out, g->e, into, stem, "", original->initializer)
                : editor_new_value(out, g->e, into, stem, ""));
    pair(g, original, *out);
    return OXP_OK;
}

static oxp_status copy_interface(grafter *g, oxp_graph *into, entry_kind kind,
                                 const value_list *values)
{
    for (size_t i = 0; i < values->count; i++) {
        const oxp_value *original = values->items[i];
        oxp_value *copy;
        if (kind == ENTRY_INPUT && original->initializer)
            continue;
        OXP_TRY(copy_of(&copy, g, into, original));
        if (!copy)
            return edit_refused("the part returns an input that the node omits");
        if (copy->graph == into && !copy->initializer)
            copy->type = original->type;
        VALUE_STATE(g->e, copy)->stale |= copy->graph == into;
        OXP_TRY(graph_add_entry(into, kind, copy, (str){0}));
    }
    return OXP_OK;
}

static oxp_status copy_subgraph(oxp_graph **out, grafter *g, oxp_node *holder,
                                const oxp_graph *from)
{
    OXP_TRY(graph_new(out, g->e->model, holder));
    (*out)->name = from->name;
    OXP_TRY(copy_interface(g, *out, ENTRY_INPUT, &from->inputs));
    OXP_TRY(copy_nodes(g, *out, from));
    return copy_interface(g, *out, ENTRY_OUTPUT, &from->outputs);
}

/* Tensors lose their source, which may point into the part's external data. */
static oxp_status copy_attr(grafter *g, oxp_node *node, oxp_attr attr)
{
    arena *memory = EDITOR_MEMORY(g->e);
    if (attr.type == ATTR_SPARSE_TENSOR && node_is(node, "Constant"))
        attr.name = str_of("value");
    if (attr.type == ATTR_SPARSE_TENSOR || attr.type == ATTR_SPARSE_TENSORS)
        attr.type = attr_is_list(attr.type) ? ATTR_TENSORS : ATTR_TENSOR;
    if (attr.type == ATTR_TENSOR || attr.type == ATTR_TENSORS)
        attr.source = (str){0};
    if (attr.type == ATTR_GRAPH || attr.type == ATTR_GRAPHS) {
        oxp_graph **originals = attr.graphs;
        attr.source = (str){0};
        OXP_TRY(ARENA_NEW(&attr.graphs, memory, attr.count));
        for (size_t i = 0; i < attr.count; i++)
            OXP_TRY(copy_subgraph(&attr.graphs[i], g, node, originals[i]));
    }
    return VEC_PUSH(memory, &node->attrs, attr);
}

/* Other differences between opsets change a node's form, which validation catches. */
static oxp_status check_same_meaning(void *target_graph, oxp_node *original)
{
    int opset = graph_opset(target_graph, original->domain);
    static const struct {
        char op_type[24];
        int opset;
    } turns[] = {{"Softmax", 13},  {"LogSoftmax", 13},         {"Hardmax", 13}, {"Resize", 11},
                 {"RoiAlign", 16}, {"GroupNormalization", 21}, {"DFT", 20}};
    for (size_t i = 0; i < COUNT_OF(turns); i++)
        if (node_is(original, turns[i].op_type) &&
            (original->opset < turns[i].opset) != (opset < turns[i].opset))
            return edit_refused("the part has opset %d and the model %d, and %s changed its "
                                "meaning at %d; export the part at the model's opset",
                                original->opset, opset, turns[i].op_type, turns[i].opset);
    return OXP_OK;
}

static oxp_status splice(grafter *g, oxp_graph *into, const oxp_graph *from,
                         oxp_value *const *targets);

/* A call of one of the part's functions is replaced by its body. */
static oxp_status copy_call(grafter *g, oxp_graph *into, const oxp_node *call)
{
    oxp_value **targets;
    OXP_TRY(ARENA_NEW(&targets, &g->scratch, call->outputs.count));
    for (size_t i = 0; i < call->inputs.count; i++) {
        oxp_value *input;
        OXP_TRY(copy_of(&input, g, into, call->inputs.items[i]));
        pair(g, call->body->inputs.items[i], input);
    }
    for (size_t i = 0; i < call->outputs.count; i++)
        OXP_TRY(copy_of(&targets[i], g, into, call->outputs.items[i]));
    return splice(g, into, call->body, targets);
}

static oxp_status copy_node(grafter *g, oxp_graph *into, const oxp_node *original)
{
    oxp_node *node;
    oxp_value *value;
    str stem;
    str name = g->part == g->e->model ? original->label : original->name;
    OXP_TRY(stem_for(&stem, g, name.size ? name : original->op_type, name.size));
    OXP_TRY(editor_new_node(&node, g->e, into, stem, ""));
    node->op_type = original->op_type;
    node->domain = original->domain;
    node->source = original->source;
    NODE_STATE(g->e, node)->retargeted = true;
    OXP_TRY(editor_import(g->e, into, node->domain, MAX(original->opset, 1)));
    for (size_t i = 0; i < original->inputs.count; i++) {
        OXP_TRY(copy_of(&value, g, into, original->inputs.items[i]));
        OXP_TRY(node_add_input(node, value));
    }
    for (size_t i = 0; i < original->outputs.count; i++) {
        OXP_TRY(copy_of(&value, g, into, original->outputs.items[i]));
        OXP_TRY(node_add_output(node, value));
    }
    for (size_t i = 0; i < original->captures.count; i++)
        OXP_TRY(copy_of(&value, g, into, original->captures.items[i]));
    for (size_t i = 0; i < original->attrs.count; i++)
        OXP_TRY(copy_attr(g, node, original->attrs.items[i]));
    OXP_TRY(node_bind(node));
    g->e->functions_changed |= !node->schema && g->e->model->functions.count;
    return VEC_PUSH(EDITOR_MEMORY(g->e), g->made, node);
}

static oxp_status copy_nodes(grafter *g, oxp_graph *into, const oxp_graph *from)
{
    for (size_t i = 0; i < from->nodes.count; i++) {
        const oxp_node *original = from->nodes.items[i];
        OXP_TRY(original->body ? copy_call(g, into, original) : copy_node(g, into, original));
    }
    return OXP_OK;
}

/* The inputs of `from` are paired already. `targets` lines up with its outputs, and may hold NULL.
 */
static oxp_status splice(grafter *g, oxp_graph *into, const oxp_graph *from,
                         oxp_value *const *targets)
{
    for (size_t i = 0; i < from->outputs.count; i++) {
        const oxp_value *output = from->outputs.items[i];
        if (targets[i] && output->producer && !g->known[output->id])
            pair(g, output, targets[i]);
    }
    OXP_TRY(copy_nodes(g, into, from));
    for (size_t i = 0; i < from->outputs.count; i++) {
        oxp_value *result;
        OXP_TRY(copy_of(&result, g, into, from->outputs.items[i]));
        if (targets[i] && result != targets[i])
            OXP_TRY(editor_new_identity(g->e, result, targets[i]));
    }
    return OXP_OK;
}

static oxp_status replace(grafter *g, oxp_node *const *nodes, size_t count,
                          oxp_value *const *targets)
{
    g->prefix = nodes[0]->name.size ? nodes[0]->name : nodes[0]->op_type;
    g->e->types_may_differ = true;
    for (size_t i = 0; i < g->part->graph->outputs.count; i++) {
        if (targets[i]) {
            targets[i]->producer = NULL;
            targets[i]->constant = NULL;
        }
    }
    for (size_t i = 0; i < count; i++)
        editor_drop_node(g->e, nodes[i]);
    oxp_status status = splice(g, nodes[0]->graph, g->part->graph, targets);
    for (size_t i = 0; status && i < g->part->graph->outputs.count; i++)
        if (targets[i])
            editor_drop_value(g->e, targets[i]);
    return status;
}

static oxp_status start_copy(oxp_value ***targets, grafter *g)
{
    arena_free(&g->scratch);
    OXP_TRY(ARENA_NEW(&g->copies, &g->scratch, g->part->value_count));
    OXP_TRY(ARENA_NEW(&g->known, &g->scratch, g->part->value_count));
    return ARENA_NEW(targets, &g->scratch, g->part->graph->outputs.count);
}

/* The part takes all the node's inputs, or else those that are not weights. */
static oxp_status replace_by_position(grafter *g, oxp_node *node)
{
    const oxp_graph *part = g->part->graph;
    oxp_value **targets;
    OXP_TRY(start_copy(&targets, g));
    size_t takes = 0, given = 0, computed = 0, slot = 0;
    for (size_t i = 0; i < part->inputs.count; i++)
        takes += !part->inputs.items[i]->initializer;
    for (size_t i = 0; i < node->inputs.count; i++) {
        given += node->inputs.items[i] != NULL;
        computed += node->inputs.items[i] && !value_constant(node->inputs.items[i]);
    }
    if (takes != given && takes != computed)
        return edit_refused("the part has %zu inputs, but the node has %zu, or %zu without weights",
                            takes, given, computed);
    for (size_t i = 0; i < part->inputs.count; i++) {
        if (part->inputs.items[i]->initializer)
            continue;
        while (!node->inputs.items[slot] ||
               (takes != given && value_constant(node->inputs.items[slot])))
            slot++;
        pair(g, part->inputs.items[i], node->inputs.items[slot++]);
    }
    for (size_t i = 0; i < node->outputs.count; i++) {
        oxp_value *output = node->outputs.items[i];
        if (i < part->outputs.count)
            targets[i] = output;
        else if (output && (output->is_output || editor_count_uses(output)))
            return edit_refused("the part has %zu outputs, but the node's output %zu is in use",
                                part->outputs.count, i);
    }
    return replace(g, &node, 1, targets);
}

static bool leaves_region(oxp_value *value, const bool *chosen)
{
    size_t count = editor_count_uses(value);
    for (size_t i = 0; i < count; i++) {
        const oxp_node *reader = value->uses.items[i].node;
        while (reader->graph != value->graph)
            reader = reader->graph->parent;
        if (!chosen[reader->id])
            return true;
    }
    return value->is_output;
}

/* Whether the part's inputs and outputs have the names of the tensors around the nodes. */
static bool pair_by_name(oxp_value **targets, grafter *g, const node_list *nodes,
                         const bool *chosen, bool *covered)
{
    const oxp_graph *part = g->part->graph, *graph = nodes->items[0]->graph;
    for (size_t i = 0; i < nodes->count; i++) {
        const oxp_node *node = nodes->items[i];
        for (size_t k = 0; k < node->inputs.count + node->captures.count; k++) {
            oxp_value *read = k < node->inputs.count ? node->inputs.items[k]
                                                     : node->captures.items[k - node->inputs.count];
            const oxp_value *input = read ? map_get(&part->values, read->name) : NULL;
            if (input && input->is_input && !input->initializer &&
                !(read->producer && chosen[read->producer->id]))
                pair(g, input, read);
        }
        if (node->graph != graph)
            return false;
    }
    for (size_t i = 0; i < part->inputs.count; i++)
        if (!part->inputs.items[i]->initializer && !g->known[part->inputs.items[i]->id])
            return false;
    for (size_t i = 0; i < part->outputs.count; i++) {
        oxp_value *target = targets[i] = editor_lookup(g->e, graph, part->outputs.items[i]->name);
        if (!target || !target->producer || !chosen[target->producer->id])
            return false;
        covered[target->id] = true;
    }
    for (size_t i = 0; i < nodes->count; i++) {
        for (size_t k = 0; k < nodes->items[i]->outputs.count; k++) {
            oxp_value *output = nodes->items[i]->outputs.items[k];
            if (output && !covered[output->id] && leaves_region(output, chosen))
                return false;
        }
    }
    return true;
}

static oxp_status replace_all(grafter *g, const node_list *nodes)
{
    oxp_value **targets;
    bool *chosen, *covered;
    OXP_TRY(start_copy(&targets, g));
    OXP_TRY(ARENA_NEW(&chosen, &g->scratch, g->e->nodes.count));
    OXP_TRY(ARENA_NEW(&covered, &g->scratch, g->e->values.count));
    for (size_t i = 0; i < nodes->count; i++)
        chosen[nodes->items[i]->id] = true;
    if (pair_by_name(targets, g, nodes, chosen, covered))
        return replace(g, nodes->items, nodes->count, targets);
    for (size_t i = 0; i < nodes->count; i++) {
        oxp_node *node = nodes->items[i];
        if (!node->removed)
            OXP_TRY(error_context(replace_by_position(g, node), "%.*s \"%.*s\"",
                                  STR_ARG(node->op_type), STR_ARG(node->label)));
    }
    return OXP_OK;
}

oxp_status edit_replace_with(node_list *out, oxp_editor *e, const node_list *nodes,
                             const oxp_model *part)
{
    OXP_TRY(model_require_runnable(part));
    OXP_TRY(graph_walk(part->graph, check_same_meaning, nodes->items[0]->graph));
    OXP_TRY(VEC_PUSH(EDITOR_MEMORY(e), &e->parts, NULL));
    OXP_TRY(model_reload(&e->parts.items[e->parts.count - 1], part));
    grafter g = {e, e->parts.items[e->parts.count - 1], .made = out};
    oxp_status status = replace_all(&g, nodes);
    arena_free(&g.scratch);
    return status;
}

static oxp_status respell(grafter *g, oxp_graph *into, const oxp_node *original)
{
    composer c = {g->e, into, node_label(original)};
    oxp_value *x;
    OXP_TRY(copy_of(&x, g, into, node_input(original, 0)));
    pair(g, node_output(original, 0), other_opset_spell(&c, original, x));
    return c.status;
}

static oxp_status graft(grafter *g, const window *nodes)
{
    oxp_graph *into = g->e->model->graph;
    OXP_TRY(ARENA_NEW(&g->known, &g->scratch, g->part->value_count));
    for (size_t id = 0; id < g->part->value_count; id++)
        g->known[id] = g->copies[id] != NULL;
    for (size_t i = 0; i < nodes->count; i++) {
        oxp_node *original = nodes->nodes[i];
        OXP_TRY(check_same_meaning(into, original));
        if (other_opset_needed(original, into))
            OXP_TRY(respell(g, into, original));
        else
            OXP_TRY(original->body ? copy_call(g, into, original) : copy_node(g, into, original));
    }
    return OXP_OK;
}

oxp_status edit_graft(oxp_value **copies, oxp_editor *e, const window *nodes)
{
    grafter g = {e, nodes->graph->model, copies, .prefix = str_of("reference"),
                 .made = &(node_list){0}};
    oxp_status status = graft(&g, nodes);
    arena_free(&g.scratch);
    return status;
}

static oxp_status inline_call(grafter *g, oxp_node *call)
{
    oxp_value **targets;
    OXP_TRY(ARENA_NEW(&targets, &g->scratch, call->outputs.count));
    g->prefix = call->label;
    for (size_t i = 0; i < call->inputs.count; i++)
        pair(g, call->body->inputs.items[i], call->inputs.items[i]);
    for (size_t i = 0; i < call->outputs.count; i++)
        if ((targets[i] = call->outputs.items[i]))
            targets[i]->producer = NULL;
    editor_drop_node(g->e, call);
    return splice(g, call->graph, call->body, targets);
}

static oxp_status inline_calls(oxp_editor *e, oxp_graph *graph, void *context)
{
    (void)e;
    for (size_t i = 0, count = graph->nodes.count; i < count && !graph->function; i++)
        if (graph->nodes.items[i]->body)
            OXP_TRY(inline_call(context, graph->nodes.items[i]));
    return OXP_OK;
}

oxp_status edit_inline_functions(oxp_editor *e)
{
    node_list made = {0};
    grafter g = {e, e->model, .made = &made};
    oxp_value **unused;
    oxp_status status = start_copy(&unused, &g);
    if (!status)
        status = editor_each_graph(e, inline_calls, &g);
    arena_free(&g.scratch);
    OXP_TRY(status);
    e->model->functions.count = 0;
    editor_note_change(e, e->model->graph);
    editor_trust_annotations(e);
    return editor_settle(e);
}
