#include "model/build.h"

#include "model/schema.h"

oxp_status model_keep_tensor(oxp_model *model, oxp_tensor *tensor)
{
    oxp_status status = VEC_PUSH(&model->memory, &model->tensors, tensor);
    if (status)
        tensor_unref(tensor);
    return status;
}

oxp_status value_declare(oxp_value *value, dtype type, int rank, const int64_t *dims)
{
    value->type = (value_type){.dtype = type, .rank = rank};
    OXP_TRY(ARENA_NEW(&value->type.dims, &value->graph->model->memory, (size_t)MAX(rank, 0)));
    for (int i = 0; i < rank; i++)
        value->type.dims[i].size = MAX(dims[i], -1);
    return OXP_OK;
}

oxp_status graph_new(oxp_graph **out, oxp_model *model, oxp_node *parent)
{
    OXP_TRY(ARENA_NEW(out, &model->memory, 1));
    (*out)->model = model;
    (*out)->parent = parent;
    (*out)->function = parent ? parent->graph->function : NULL;
    return OXP_OK;
}

oxp_status graph_add_value(oxp_value **out, oxp_graph *graph, str name)
{
    oxp_model *model = graph->model;
    OXP_TRY(ARENA_NEW(out, &model->memory, 1));
    **out = (oxp_value){.name = name, .id = model->value_count++, .graph = graph, .type.rank = -1};
    if (map_get(&graph->values, name))
        return OXP_OK;
    return map_put(&model->memory, &graph->values, name, *out);
}

oxp_status graph_add_node(oxp_node **out, oxp_graph *graph)
{
    oxp_model *model = graph->model;
    OXP_TRY(ARENA_NEW(out, &model->memory, 1));
    size_t position = graph->nodes.count;
    **out = (oxp_node){.id = model->node_count++, .index = position, .order = position};
    (*out)->graph = graph;
    return VEC_PUSH(&model->memory, &graph->nodes, *out);
}

oxp_status graph_add_entry(oxp_graph *graph, entry_kind kind, oxp_value *value, str source)
{
    arena *memory = &graph->model->memory;
    OXP_TRY(VEC_PUSH(memory, &graph->entries[kind], (graph_entry){value, source}));
    if (kind == ENTRY_INPUT) {
        value->is_input = true;
        return VEC_PUSH(memory, &graph->inputs, value);
    }
    if (kind == ENTRY_OUTPUT) {
        value->is_output = true;
        return VEC_PUSH(memory, &graph->outputs, value);
    }
    if (kind != ENTRY_VALUE_INFO && value->initializer)
        return VEC_PUSH(memory, &graph->initializers, value);
    return OXP_OK;
}

oxp_status node_add_input(oxp_node *node, oxp_value *value)
{
    arena *memory = &node->graph->model->memory;
    if (value)
        OXP_TRY(VEC_PUSH(memory, &value->uses, (value_use){node, node->inputs.count}));
    return VEC_PUSH(memory, &node->inputs, value);
}

oxp_status node_add_output(oxp_node *node, oxp_value *value)
{
    if (value) {
        value->producer = node;
        value->producer_slot = node->outputs.count;
    }
    return VEC_PUSH(&node->graph->model->memory, &node->outputs, value);
}

static oxp_status bind_constant(oxp_node *node, oxp_value *output)
{
    static const struct {
        char name[16];
        attr_type form;
    } forms[] = {
        {"value", ATTR_TENSOR},        {"sparse_value", ATTR_SPARSE_TENSOR},
        {"value_float", ATTR_FLOAT},   {"value_floats", ATTR_FLOATS},
        {"value_int", ATTR_INT},       {"value_ints", ATTR_INTS},
        {"value_string", ATTR_STRING}, {"value_strings", ATTR_STRINGS},
    };
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        const oxp_attr *attr = node_typed_attr(node, forms[i].name, forms[i].form);
        if (!attr)
            continue;
        if (!attr_element_type(attr->type)) {
            output->constant = attr->tensors[0];
            return OXP_OK;
        }
        oxp_tensor *tensor;
        OXP_TRY(attr_to_tensor(&tensor, attr));
        OXP_TRY(model_keep_tensor(node->graph->model, tensor));
        output->constant = tensor;
        return OXP_OK;
    }
    return OXP_OK;
}

oxp_status node_bind(oxp_node *node)
{
    OXP_TRY(schema_bind(node));
    oxp_value *output = node_output(node, 0);
    if (!output)
        return OXP_OK;
    output->constant = NULL;
    return node_is(node, "Constant") && !node->damage ? bind_constant(node, output) : OXP_OK;
}
