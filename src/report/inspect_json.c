#include "report/inspect_report.h"

#include "model/schema.h"
#include "tensor/stats.h"

#define LISTED_ELEMENTS 8

static void put_value(json_at at, const oxp_value *value)
{
    const value_type *type = &value->type;
    const oxp_tensor *constant = value_constant(value);
    put_name(at, "name", value->name);
    if (constant) {
        put_text(at, "dtype", dtype_name(constant->type));
        put_shape(at, "shape", constant->rank, constant->dims);
        return;
    }
    put_text(at, "dtype", type->dtype ? dtype_name(type->dtype) : NULL);
    put_declared_shape(at, "shape", type);
    if (type->kind == KIND_TENSOR && !type->optional)
        return;
    buffer text = {0};
    type_format(&text, type);
    put_buffer(at, "container", &text);
    buffer_free(&text);
}

void put_interface(json_at at, const oxp_graph *graph)
{
    json_at inputs = put_array(at, "inputs");
    for (size_t i = 0; i < graph->inputs.count; i++)
        if (!graph->inputs.items[i]->initializer && !graph->inputs.items[i]->damage)
            put_value(put_object(inputs, NULL), graph->inputs.items[i]);
    json_at outputs = put_array(at, "outputs");
    for (size_t i = 0; i < graph->outputs.count; i++)
        put_value(put_object(outputs, NULL), graph->outputs.items[i]);
}

void put_problems(json_at at, const problem_list *problems)
{
    static const char *const kinds[] = {"structure", "node", "unknown_operator", "remark"};
    json_at list = put_array(at, "problems");
    for (size_t i = 0; i < problems->count; i++) {
        const model_problem *problem = &problems->items[i];
        json_at item = put_object(list, NULL);
        put_node(item, "node", problem->node);
        if (problem->node)
            put_name(item, "op", problem->node->op_type);
        put_text(item, "kind", kinds[problem->kind]);
        put_text(item, "detail", problem->detail);
    }
}

/* The domain is spelled out only where two operators share a name. */
static void put_ops(json_at at, const model_census *census, bool nested)
{
    for (size_t i = 0; i < census->ops.count; i++) {
        const op_count *op = census->ops.items[i];
        size_t count = nested ? op->nested : op->outer;
        if (!count)
            continue;
        buffer key = {0};
        buffer_add_printable(&key, op->op_type);
        bool standard_name = schema_first_row(str_of(""), op->op_type) != NULL;
        if (op->domain.size && (standard_name || get_json(at.value, buffer_text(&key)))) {
            buffer_clear(&key);
            buffer_printf(&key, "%.*s::%.*s", STR_ARG(op->domain), STR_ARG(op->op_type));
        }
        put_json_named(at, buffer_str(&key), key.failed ? NULL : json_integer((json_int_t)count));
        buffer_free(&key);
    }
}

void put_attr_value(json_at at, const char *key, const oxp_attr *attr, size_t longest)
{
    dtype type = attr_element_type(attr->type);
    if (!type || attr->reference.size || attr->count > longest) {
        buffer text = {0};
        attr_format(&text, attr);
        put_buffer(at, key, &text);
        buffer_free(&text);
        return;
    }
    if (attr_is_list(attr->type)) {
        at = put_array(at, key);
        key = NULL;
    }
    for (size_t i = 0; i < attr->count; i++) {
        if (type == DT_FLOAT32)
            put_number(at, key, attr->floats[i]);
        else if (type == DT_INT64)
            put_int(at, key, attr->ints[i]);
        else
            put_name(at, key, attr->strings[i]);
    }
}

static void put_attr(json_at at, const oxp_attr *attr)
{
    json_doc doc;
    put_attr_value(doc_start(&doc), "value", attr, SIZE_MAX);
    json_t *root = doc_finish(&doc);
    put_json_named(at, attr->name, json_incref(json_object_get(root, "value")));
    json_decref(root);
}

static void put_attrs(json_at at, const oxp_node *node)
{
    json_at given = put_object(at, "attributes");
    for (size_t i = 0; i < node->attrs.count; i++)
        put_attr(given, &node->attrs.items[i]);
    json_at defaults = put_object(at, "defaults");
    for (size_t i = 0; node->schema && i < node->schema->row->attr_count; i++)
        if (node_attr(node, node->schema->attrs[i].name) == &node->schema->defaults[i])
            put_attr(defaults, &node->schema->defaults[i]);
}

static void put_weight(json_at at, const oxp_tensor *t)
{
    if (!dtype_is_float(t->type) && !dtype_is_integer(t->type))
        return;
    if (t->count > LISTED_ELEMENTS) {
        tensor_stats stats = tensor_statistics(t);
        put_number(at, "min", stats.min);
        put_number(at, "max", stats.max);
        put_number(at, "mean", stats.mean);
        put_int(at, "nan", (int64_t)stats.nan);
        put_int(at, "inf", (int64_t)stats.inf);
        return;
    }
    json_at values = put_array(at, "values");
    for (size_t i = 0; i < t->count; i++) {
        if (dtype_is_float(t->type) || (t->type == DT_UINT64 && tensor_int_at(t, i) < 0))
            put_number(values, NULL, tensor_double_at(t, i));
        else
            put_int(values, NULL, tensor_int_at(t, i));
    }
}

static void put_inputs(json_at at, const oxp_node *node)
{
    json_at inputs = put_array(at, "inputs");
    for (size_t i = 0; i < node->inputs.count; i++) {
        const oxp_value *value = node->inputs.items[i];
        if (!value) {
            put_null(inputs, NULL);
            continue;
        }
        json_at input = put_object(inputs, NULL);
        put_value(input, value);
        put_text(input, "source",
                 value_constant(value) || value->damage ? "weight"
                 : value->producer                      ? "node"
                 : value->is_input                      ? "input"
                                                        : "nothing");
        put_node(input, "producer", value->producer);
        if (value_constant(value))
            put_weight(input, value_constant(value));
    }
}

static void put_outputs(json_at at, const oxp_node *node)
{
    json_at outputs = put_array(at, "outputs");
    for (size_t i = 0; i < node->outputs.count; i++) {
        const oxp_value *value = node->outputs.items[i];
        if (!value) {
            put_null(outputs, NULL);
            continue;
        }
        json_at output = put_object(outputs, NULL);
        put_value(output, value);
        put_bool(output, "graph_output", value->is_output);
        json_at consumers = put_array(output, "consumers");
        for (size_t k = 0; k < value->uses.count; k++)
            if (!k || value->uses.items[k].node != value->uses.items[k - 1].node)
                put_node(consumers, NULL, value->uses.items[k].node);
    }
}

static void put_selected(json_at at, const oxp_node *node)
{
    put_node(at, "name", node);
    put_int(at, "index", (int64_t)node->index);
    put_name(at, "op", node->op_type);
    put_name(at, "domain", node->domain);
    put_node(at, "inside", node->graph->parent);
    put_attrs(at, node);
    put_inputs(at, node);
    put_outputs(at, node);
}

static void put_origin(json_at root, const oxp_model *model)
{
    put_text(root, "model", model->path);
    put_int(root, "file_bytes", (int64_t)model->file->size);
    put_int(root, "ir_version", model->ir_version);
    put_printf(root, "producer", "%.*s%s%.*s", STR_ARG(model->producer_name),
               model->producer_version.size ? " " : "", STR_ARG(model->producer_version));
    json_at opsets = put_object(root, "opsets");
    for (size_t i = 0; i < model->opsets.count; i++) {
        const opset_import *import = &model->opsets.items[i];
        put_json_named(opsets, import->domain.size ? import->domain : str_of("ai.onnx"),
                       json_integer(import->version));
    }
    json_at files = put_array(root, "external_data");
    for (size_t i = 0; i < model->data_files.count; i++)
        put_name(files, NULL, model->data_files.items[i].location);
}

oxp_status inspect_report(oxp_report **out, const oxp_model *model, const model_census *census,
                          const problem_list *problems, const node_list *selected)
{
    json_doc doc;
    json_at root = doc_start(&doc);
    put_origin(root, model);
    put_interface(root, model->graph);
    put_int(root, "node_count", (int64_t)model->graph->nodes.count);
    put_int(root, "nested_node_count", (int64_t)census->nested_nodes);
    put_int(root, "function_count", (int64_t)model->functions.count);
    put_int(root, "parameter_count", (int64_t)census->parameters);
    put_int(root, "weight_bytes", (int64_t)census->weight_bytes);
    json_at types = put_object(root, "parameters_by_type");
    for (dtype type = 1; type < DT_COUNT; type++)
        if (census->parameters_by_type[type])
            put_int(types, dtype_name(type), (int64_t)census->parameters_by_type[type]);
    put_ops(put_object(root, "ops"), census, false);
    put_ops(put_object(root, "nested_ops"), census, true);
    put_problems(root, problems);
    if (selected) {
        json_at nodes = put_array(root, "nodes");
        for (size_t i = 0; i < selected->count; i++)
            put_selected(put_object(nodes, NULL), selected->items[i]);
    }
    return report_new(out, "inspect", doc_finish(&doc), inspect_print, OXP_OUTCOME_OK);
}
