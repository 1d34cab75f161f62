/* Looking things up in a graph. */
#include "model/model.h"

#include "model/schema.h"

oxp_value *graph_find_value(const oxp_graph *graph, str name)
{
    for (;;) {
        oxp_value *value = map_get(&graph->values, name);
        if (value || !graph->parent || graph->parent->body == graph)
            return value;
        graph = graph->parent->graph;
    }
}

bool node_next_subgraph(subgraph_cursor *at, const oxp_node *node)
{
    for (; at->attr_index < node->attrs.count; at->attr_index++, at->next = 0) {
        at->attr = &node->attrs.items[at->attr_index];
        bool holds_graphs = at->attr->type == ATTR_GRAPH || at->attr->type == ATTR_GRAPHS;
        if (holds_graphs && at->next < at->attr->count) {
            at->graph = at->attr->graphs[at->next++];
            return true;
        }
    }
    return false;
}

oxp_status graph_walk(const oxp_graph *graph, oxp_status (*visit)(void *context, oxp_node *node),
                      void *context)
{
    for (size_t i = 0; i < graph->nodes.count; i++) {
        oxp_node *node = graph->nodes.items[i];
        if (node->removed)
            continue;
        OXP_TRY(visit(context, node));
        for (subgraph_cursor at = {0}; node_next_subgraph(&at, node);)
            OXP_TRY(graph_walk(at.graph, visit, context));
        if (node->body)
            OXP_TRY(graph_walk(node->body, visit, context));
    }
    return OXP_OK;
}

/* Of two imports of one domain the last counts, as it does for onnx and ONNX Runtime. */
static int imported_version(const opset_list *opsets, str domain)
{
    for (size_t i = opsets->count; i-- > 0;)
        if (str_equal(opsets->items[i].domain, domain))
            return opsets->items[i].version;
    return 0;
}

int graph_opset(const oxp_graph *graph, str domain)
{
    int version = graph->function ? imported_version(&graph->function->opsets, domain) : 0;
    if (!version)
        version = imported_version(&graph->model->opsets, domain);
    /* Imports came with IR version 3. */
    int64_t ir_version = graph->model->ir_version;
    return !version && !domain.size && ir_version > 0 && ir_version < 3 ? 1 : version;
}

bool value_is_defined(const oxp_value *value)
{
    return value->producer || value->is_input || value->initializer || value->damage;
}

oxp_tensor *value_constant(const oxp_value *value)
{
    if (!value)
        return NULL;
    return value->initializer ? value->initializer : value->constant;
}

oxp_value *node_input(const oxp_node *node, size_t slot)
{
    return slot < node->inputs.count ? node->inputs.items[slot] : NULL;
}

oxp_value *node_output(const oxp_node *node, size_t slot)
{
    return slot < node->outputs.count ? node->outputs.items[slot] : NULL;
}

bool node_is(const oxp_node *node, const char *op_type)
{
    return node && !node->domain.size && str_is(node->op_type, op_type);
}

str node_label(const oxp_node *node)
{
    return node->label;
}

oxp_status node_error_context(oxp_status error, const oxp_node *node)
{
    return error_context(error, "%s: %.*s \"%.*s\"", node->graph->model->path,
                         STR_ARG(node->op_type), STR_ARG(node->label));
}

const oxp_attr *node_attr(const oxp_node *node, const char *name)
{
    str wanted = str_of(name);
    for (size_t i = 0; i < node->attrs.count; i++)
        if (str_equal(node->attrs.items[i].name, wanted))
            return &node->attrs.items[i];
    const attr_rule *rule = node->schema ? schema_attr(node->schema, wanted) : NULL;
    if (!rule || rule->presence != RULE_DEFAULTED)
        return NULL;
    return &node->schema->defaults[rule - node->schema->attrs];
}

const oxp_attr *node_typed_attr(const oxp_node *node, const char *name, attr_type type)
{
    const oxp_attr *attr = node_attr(node, name);
    return attr && attr->type == type && !attr->reference.size ? attr : NULL;
}

int64_t node_int(const oxp_node *node, const char *name, int64_t fallback)
{
    const oxp_attr *attr = node_typed_attr(node, name, ATTR_INT);
    return attr ? attr->ints[0] : fallback;
}

double node_float(const oxp_node *node, const char *name, double fallback)
{
    const oxp_attr *attr = node_typed_attr(node, name, ATTR_FLOAT);
    return attr ? attr->floats[0] : fallback;
}

str node_string(const oxp_node *node, const char *name, const char *fallback)
{
    const oxp_attr *attr = node_typed_attr(node, name, ATTR_STRING);
    return attr ? attr->strings[0] : str_of(fallback);
}
