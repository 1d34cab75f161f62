/* GraphProto and NodeProto. All names of a graph are defined before any is looked up, so the
 * nodes may come in any order. */
#include "model/loader.h"

oxp_status resolve_value(oxp_value **out, oxp_graph *graph, str name)
{
    *out = graph_find_value(graph, name);
    return *out ? OXP_OK : graph_add_value(out, graph, name);
}

static oxp_status declare_node(oxp_graph *graph, str message)
{
    oxp_node *node;
    OXP_TRY(graph_add_node(&node, graph));
    node->source = message;
    wire_reader r = wire_read(message);
    for (wire_field f; wire_next(&f, &r);) {
        if (field_is_bytes(&f, NODE_OUTPUT)) {
            oxp_value *value = NULL;
            if (f.bytes.size)
                OXP_TRY(graph_add_value(&value, graph, f.bytes));
            OXP_TRY(node_add_output(node, value));
        } else if (field_is_bytes(&f, NODE_NAME)) {
            node->name = f.bytes;
        } else if (field_is_bytes(&f, NODE_OP_TYPE)) {
            node->op_type = f.bytes;
        } else if (field_is_bytes(&f, NODE_DOMAIN)) {
            node->domain = f.bytes;
        } else if (field_is_bytes(&f, NODE_OVERLOAD)) {
            node->overload = f.bytes;
        }
    }
    node->domain = domain_normal(node->domain);
    return wire_status(&r);
}

static oxp_status connect_input(const loader *l, oxp_node *node, str name)
{
    oxp_value *value = NULL;
    if (name.size)
        OXP_TRY(resolve_value(&value, node->graph, name));
    if (value && l->call && map_get(&l->call->omitted, name) == value)
        value = NULL;
    return node_add_input(node, value);
}

static oxp_status connect_node(loader *l, oxp_node *node)
{
    size_t fields = 0;
    wire_reader r = wire_read(node->source);
    for (wire_field f; wire_next(&f, &r); fields++) {
        if (field_is_bytes(&f, NODE_INPUT))
            OXP_TRY(connect_input(l, node, f.bytes));
        else if (field_is_bytes(&f, NODE_ATTRIBUTE))
            OXP_TRY(parse_attr(l, node, f.bytes));
    }
    OXP_TRY(loader_spend(l, fields));
    OXP_TRY(node_bind(node));
    return expand_call(l, node);
}

oxp_status parse_nodes(loader *l, oxp_graph *graph, uint32_t number)
{
    wire_reader r = wire_read(graph->source);
    for (wire_field f; message_next(&f, &r, number);)
        OXP_TRY(declare_node(graph, f.bytes));
    if (l->call)
        l->expanded_nodes += graph->nodes.count;
    OXP_TRY(loader_spend(l, graph->values.count));
    for (size_t i = 0; i < graph->nodes.count; i++)
        OXP_TRY(connect_node(l, graph->nodes.items[i]));
    return OXP_OK;
}

/* An input's declaration outranks an output's, and that a value_info's; each fills the gaps that
 * those before it left. */
static oxp_status declare_type(oxp_value *value, const oxp_graph *graph, str info)
{
    OXP_TRY(message_check(info));
    value_type type;
    OXP_TRY(parse_type(&type, &graph->model->memory, message_bytes(info, INFO_TYPE)));
    if (!value || value->graph != graph)
        return OXP_OK;
    bool says_more = type.dtype == value->type.dtype && type.kind == value->type.kind &&
                     value->type.rank < 0 && type.rank >= 0;
    if ((!value->type.dtype && value->type.kind == KIND_TENSOR) || says_more)
        value->type = type;
    return OXP_OK;
}

oxp_status parse_value_infos(oxp_graph *graph, uint32_t number)
{
    wire_reader r = wire_read(graph->source);
    for (wire_field f; message_next(&f, &r, number);) {
        oxp_value *value = graph_find_value(graph, message_bytes(f.bytes, INFO_NAME));
        OXP_TRY(declare_type(value, graph, f.bytes));
        OXP_TRY(graph_add_entry(graph, ENTRY_VALUE_INFO, value, f.bytes));
    }
    return OXP_OK;
}

static oxp_status parse_interface(oxp_graph *graph, entry_kind kind)
{
    wire_reader r = wire_read(graph->source);
    for (wire_field f; message_next(&f, &r, kind == ENTRY_INPUT ? GRAPH_INPUT : GRAPH_OUTPUT);) {
        str name = message_bytes(f.bytes, INFO_NAME);
        oxp_value *value;
        OXP_TRY(kind == ENTRY_INPUT ? graph_add_value(&value, graph, name)
                                    : resolve_value(&value, graph, name));
        OXP_TRY(declare_type(value, graph, f.bytes));
        OXP_TRY(graph_add_entry(graph, kind, value, f.bytes));
    }
    return OXP_OK;
}

static oxp_status parse_initializer(loader *l, oxp_graph *graph, str message, bool sparse)
{
    oxp_tensor *tensor;
    const char *damage;
    proto_header header;
    OXP_TRY(parse_tensor(&tensor, &damage, &header, l, message, sparse));
    if (damage) /* reading may have stopped before the name */
        header.name =
            message_bytes(sparse ? message_bytes(message, SPARSE_VALUES) : message, TENSOR_NAME);
    oxp_value *value = map_get(&graph->values, header.name);
    if (!value || value->initializer || value->damage)
        OXP_TRY(graph_add_value(&value, graph, header.name));
    value->initializer = tensor;
    value->damage = damage;
    if (!value->type.dtype)
        OXP_TRY(value_declare(value, header.type, MIN(header.rank, MAX_RANK), header.dims));
    return graph_add_entry(graph, sparse ? ENTRY_SPARSE_INITIALIZER : ENTRY_INITIALIZER, value,
                           message);
}

oxp_status parse_graph(oxp_graph **out, loader *l, oxp_node *parent, str message)
{
    OXP_TRY(loader_descend(l));
    OXP_TRY(message_check(message));
    OXP_TRY(graph_new(out, l->model, parent));
    oxp_graph *graph = *out;
    graph->source = message;
    OXP_TRY(parse_interface(graph, ENTRY_INPUT));
    size_t fields = 0;
    wire_reader r = wire_read(message);
    for (wire_field f; wire_next(&f, &r); fields++) {
        if (field_is_bytes(&f, GRAPH_NAME))
            graph->name = f.bytes;
        else if (field_is_bytes(&f, GRAPH_INITIALIZER))
            OXP_TRY(parse_initializer(l, graph, f.bytes, false));
        else if (field_is_bytes(&f, GRAPH_SPARSE_INITIALIZER))
            OXP_TRY(parse_initializer(l, graph, f.bytes, true));
    }
    OXP_TRY(loader_spend(l, fields));
    OXP_TRY(parse_nodes(l, graph, GRAPH_NODE));
    OXP_TRY(parse_interface(graph, ENTRY_OUTPUT));
    OXP_TRY(parse_value_infos(graph, GRAPH_VALUE_INFO));
    l->depth--;
    return OXP_OK;
}
