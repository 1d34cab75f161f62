/* Each put_ function is the `put` of a field_rule: it adds one field's payload to the rope. */
#include "model/encode.h"

#include "model/fields.h"
#include "tensor/proto.h"

typedef struct encoder {
    rope *out;
    const oxp_model *model;
    encode_options options;
} encoder;

/* By bit: all but doc_string, metadata_props and the numbers that onnx.proto does not use. */
#define TENSOR_VALUE_FIELDS (0xFFEU | 1U << TENSOR_EXTERNAL_DATA | 1U << TENSOR_DATA_LOCATION)
#define ATTRIBUTE_VALUE_FIELDS (0xFFEU | 3U << 14 | 15U << ATTRIBUTE_TYPE)

#define MERGE(e, source, rules) rope_merge((e)->out, (source), (rules), COUNT_OF(rules), (e))

static oxp_status add_graph(encoder *e, const oxp_graph *graph);

static oxp_status put_text(void *context, const void *owner, size_t index, str old)
{
    (void)old;
    return rope_add(((encoder *)context)->out, ((const str *)owner)[index]);
}

/* A single string, left alone when the source says the same. */
static field_rule text_rule(str source, uint32_t number, const str *text)
{
    bool same = str_equal(message_bytes(source, number), *text);
    return (field_rule){number, text->size > 0, same ? NULL : put_text, text};
}

static oxp_status put_value_name(void *context, const void *owner, size_t index, str old)
{
    (void)old;
    const oxp_value *value = ((const value_list *)owner)->items[index];
    return value ? rope_add(((encoder *)context)->out, value->name) : OXP_OK;
}

static field_rule names_rule(uint32_t number, const value_list *values)
{
    return (field_rule){number, values->count, put_value_name, values};
}

static bool is_external(str tensor_message)
{
    return message_int(tensor_message, TENSOR_DATA_LOCATION, 0) == 1;
}

/* Adds the fields of `message` whose numbers are not among the bits of `covered`. */
static oxp_status add_other_fields(encoder *e, str message, uint32_t covered)
{
    wire_reader r = wire_read(message);
    for (wire_field f; wire_next(&f, &r);)
        if (f.number >= 32 || !(covered >> f.number & 1))
            OXP_TRY(rope_add(e->out, f.source));
    return OXP_OK;
}

static oxp_status add_tensor(encoder *e, str name, const oxp_tensor *tensor, str source)
{
    tensor_site site = {name, tensor, source, is_external(source)};
    buffer fields = {0};
    oxp_status status = OXP_OK;
    if (tensor && e->options.tensor)
        status = e->options.tensor(e->options.context, &fields, &site);
    bool replaced = fields.size || fields.failed;
    bool embed = tensor && (!source.data || (site.external && e->options.embed_external));
    if (!status && !replaced && embed && tensor->type == DT_STRING)
        status = tensor_to_proto(&fields, name, tensor);
    if (status) {
        buffer_free(&fields);
        return status;
    }
    if (fields.size || fields.failed)
        return rope_take(e->out, &fields);
    if (embed) {
        tensor_to_proto_head(&fields, name, tensor);
        OXP_TRY(rope_take(e->out, &fields));
        OXP_TRY(rope_add_elements(e->out, tensor));
        return add_other_fields(e, source, TENSOR_VALUE_FIELDS);
    }
    field_rule rules[] = {text_rule(source, TENSOR_NAME, &name)};
    return rules[0].put ? MERGE(e, source, rules) : rope_add(e->out, source);
}

static oxp_status find_data_file(block **out, void *context, str location)
{
    const oxp_model *model = ((encoder *)context)->model;
    for (size_t i = 0; i < model->data_files.count; i++) {
        if (str_equal(model->data_files.items[i].location, location)) {
            *out = model->data_files.items[i].file;
            return OXP_OK;
        }
    }
    return error_new(OXP_E_IO, "external data \"%.*s\" is missing", STR_ARG(location));
}

/* The model holds a sparse tensor dense, so a part that may have to move is read again. */
static oxp_status put_sparse_part(void *context, const void *owner, size_t index, str old)
{
    (void)index;
    encoder *e = context;
    oxp_tensor *part = NULL;
    proto_source source = {e->model->file, find_data_file, e};
    if (is_external(old))
        OXP_TRY(tensor_from_proto(&part, NULL, old, &source));
    str name = owner ? *(const str *)owner : message_bytes(old, TENSOR_NAME);
    oxp_status status = add_tensor(e, name, part, old);
    tensor_unref(part);
    return status;
}

static oxp_status add_sparse(encoder *e, const str *name, str source)
{
    field_rule rules[] = {
        {SPARSE_VALUES, message_count(source, SPARSE_VALUES), put_sparse_part, name},
        {SPARSE_INDICES, message_count(source, SPARSE_INDICES), put_sparse_part, NULL},
    };
    return MERGE(e, source, rules);
}

static oxp_status put_attr_item(void *context, const void *owner, size_t index, str old)
{
    encoder *e = context;
    const oxp_attr *attr = owner;
    /* Where a source repeats a single value, the last one counts. */
    if (!attr_is_list(attr->type) && attr->source.data) {
        if (old.data != message_bytes(attr->source, attr_value_field(attr->type)).data)
            return rope_add(e->out, old);
        index = 0;
    }
    switch (attr->type) {
    case ATTR_STRING:
    case ATTR_STRINGS:
        return rope_add(e->out, attr->strings[index]);
    case ATTR_GRAPH:
    case ATTR_GRAPHS:
        return add_graph(e, attr->graphs[index]);
    case ATTR_TENSOR:
    case ATTR_TENSORS:
        return add_tensor(e, message_bytes(old, TENSOR_NAME), attr->tensors[index], old);
    case ATTR_TYPE:
    case ATTR_TYPES:
        return rope_add(e->out, attr->types[index].source);
    default:
        return add_sparse(e, NULL, old);
    }
}

/* All of an attribute that was made here, but the items that are messages or strings. */
static oxp_status outline_attr(str *out, encoder *e, const oxp_attr *attr)
{
    buffer b = {0};
    uint32_t number = attr_value_field(attr->type);
    wire_put_bytes(&b, ATTRIBUTE_NAME, attr->name);
    for (size_t i = 0; i < attr->count; i++) {
        if (attr->type == ATTR_FLOAT || attr->type == ATTR_FLOATS)
            wire_put_float(&b, number, (float)attr->floats[i]);
        else if (attr->type == ATTR_INT || attr->type == ATTR_INTS)
            wire_put_int(&b, number, attr->ints[i]);
    }
    wire_put_int(&b, ATTRIBUTE_TYPE, attr->type);
    *out = (str){b.failed ? NULL : arena_copy(&e->out->memory, b.data, b.size), b.size};
    buffer_free(&b);
    return out->data ? OXP_OK : error_memory();
}

static oxp_status put_attr(void *context, const void *owner, size_t index, str old)
{
    (void)old;
    encoder *e = context;
    const oxp_attr *attr = &((const oxp_node *)owner)->attrs.items[index];
    str source = attr->source;
    if (!source.data)
        OXP_TRY(outline_attr(&source, e, attr));
    bool numbers = attr_element_type(attr->type) && attr_element_type(attr->type) != DT_STRING;
    bool has_items = attr->type && !numbers && !attr->reference.size;
    uint32_t number = attr_value_field(attr->type);
    size_t count = attr->source.data ? message_count(source, number) : attr->count;
    field_rule rules[] = {
        text_rule(source, ATTRIBUTE_NAME, &attr->name),
        {number, count, has_items ? put_attr_item : NULL, attr},
    };
    OXP_TRY(MERGE(e, source, rules));
    return add_other_fields(e, attr->replaced, ATTRIBUTE_VALUE_FIELDS);
}

static oxp_status add_node(encoder *e, const oxp_node *node)
{
    str name = e->options.node_name ? e->options.node_name(e->options.context, node) : node->name;
    if (name.size && name.data != node->name.data &&
        !(name.data = arena_copy(&e->out->memory, name.data, name.size)))
        return error_memory();
    str spelled = message_bytes(node->source, NODE_DOMAIN);
    bool keep_spelling = !e->options.normalize && str_equal(domain_normal(spelled), node->domain);
    field_rule rules[] = {
        names_rule(NODE_INPUT, &node->inputs),
        names_rule(NODE_OUTPUT, &node->outputs),
        text_rule(node->source, NODE_NAME, &name),
        text_rule(node->source, NODE_OP_TYPE, &node->op_type),
        {NODE_ATTRIBUTE, node->attrs.count, put_attr, node},
        text_rule(node->source, NODE_DOMAIN, keep_spelling ? &spelled : &node->domain),
        text_rule(node->source, NODE_OVERLOAD, &node->overload),
    };
    return MERGE(e, node->source, rules);
}

static oxp_status put_node(void *context, const void *owner, size_t index, str old)
{
    (void)old;
    return add_node(context, ((oxp_node *const *)owner)[index]);
}

static oxp_status nodes_rule(field_rule *out, encoder *e, const oxp_graph *graph, uint32_t number)
{
    oxp_node **nodes = graph->nodes.items;
    if (!e->options.normalize && !e->model->edited) {
        OXP_TRY(ARENA_NEW(&nodes, &e->out->memory, graph->nodes.count));
        for (size_t i = 0; i < graph->nodes.count; i++)
            nodes[graph->nodes.items[i]->index] = graph->nodes.items[i];
    }
    *out = (field_rule){number, graph->nodes.count, put_node, (const void *)nodes};
    return OXP_OK;
}

static const value_type *new_type(const encoder *e, const oxp_value *value)
{
    const value_type *type =
        e->options.retype ? e->options.retype(e->options.context, value) : NULL;
    return type || !value->retyped ? type : &value->type;
}

static oxp_status put_type(void *context, const void *owner, size_t index, str old)
{
    (void)index, (void)old;
    const value_type *type = owner;
    buffer fields = {0};
    encode_type(&fields, type);
    return rope_take(((encoder *)context)->out, &fields);
}

static oxp_status put_value_info(void *context, const void *owner, size_t index, str old)
{
    (void)old;
    encoder *e = context;
    const graph_entry *entry = &((const entry_list *)owner)->items[index];
    const oxp_value *value = entry->value;
    if (!value)
        return rope_add(e->out, entry->source);
    const value_type *type = new_type(e, value);
    if (!type && !entry->source.data)
        type = &value->type;
    bool known = type && (type->dtype || type->kind != KIND_TENSOR);
    field_rule rules[] = {
        text_rule(entry->source, INFO_NAME, &value->name),
        {INFO_TYPE, known, type ? put_type : NULL, type},
    };
    return MERGE(e, entry->source, rules);
}

static oxp_status put_initializer(void *context, const void *owner, size_t index, str old)
{
    (void)old;
    const graph_entry *entry = &((const entry_list *)owner)->items[index];
    const oxp_value *value = entry->value;
    OXP_TRY(add_tensor(context, value->name, value->initializer, entry->source));
    return add_other_fields(context, value->replaced, TENSOR_VALUE_FIELDS);
}

static oxp_status put_sparse_initializer(void *context, const void *owner, size_t index, str old)
{
    (void)old;
    const graph_entry *entry = &((const entry_list *)owner)->items[index];
    return add_sparse(context, &entry->value->name, entry->source);
}

/* The file's value_info, and one for each other output of a node that has a new type. */
static oxp_status gather_value_infos(entry_list *out, encoder *e, const oxp_graph *graph)
{
    const entry_list *own = &graph->entries[ENTRY_VALUE_INFO];
    *out = e->options.no_value_info && graph != e->model->graph ? (entry_list){0} : *own;
    if (!e->options.retype)
        return OXP_OK;
    arena *memory = &e->out->memory;
    size_t kept = out->count;
    str_map listed = {0};
    *out = (entry_list){0};
    for (size_t i = 0; i < kept; i++) {
        OXP_TRY(VEC_PUSH(memory, out, own->items[i]));
        if (own->items[i].value)
            OXP_TRY(map_put(memory, &listed, own->items[i].value->name, own->items[i].value));
    }
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const value_list *outputs = &graph->nodes.items[i]->outputs;
        for (size_t k = 0; k < outputs->count; k++) {
            oxp_value *value = outputs->items[k];
            if (value && !value->is_output && !map_get(&listed, value->name) && new_type(e, value))
                OXP_TRY(VEC_PUSH(memory, out, (graph_entry){value}));
        }
    }
    return OXP_OK;
}

static oxp_status put_present_name(void *context, const void *owner, size_t index, str old)
{
    (void)index;
    const oxp_value *renamed = map_get(&((const oxp_graph *)owner)->former_names, old);
    return rope_add(((encoder *)context)->out, renamed ? renamed->name : old);
}

static oxp_status put_annotation_parameter(void *context, const void *owner, size_t index, str old)
{
    (void)index;
    field_rule rules[] = {{PAIR_VALUE, message_count(old, PAIR_VALUE), put_present_name, owner}};
    return MERGE((encoder *)context, old, rules);
}

/* A quantisation annotation speaks of tensors by name. */
static oxp_status put_annotation(void *context, const void *owner, size_t index, str old)
{
    (void)index;
    field_rule rules[] = {
        {ANNOTATION_TENSOR, message_count(old, ANNOTATION_TENSOR), put_present_name, owner},
        {ANNOTATION_PARAMETERS, message_count(old, ANNOTATION_PARAMETERS), put_annotation_parameter,
         owner},
    };
    return MERGE((encoder *)context, old, rules);
}

static oxp_status add_graph(encoder *e, const oxp_graph *graph)
{
    const entry_list *entries = graph->entries;
    entry_list infos;
    OXP_TRY(gather_value_infos(&infos, e, graph));
    field_rule rules[] = {
        {GRAPH_NODE},
        text_rule(graph->source, GRAPH_NAME, &graph->name),
        {GRAPH_INITIALIZER, entries[ENTRY_INITIALIZER].count, put_initializer,
         &entries[ENTRY_INITIALIZER]},
        {GRAPH_INPUT, entries[ENTRY_INPUT].count, put_value_info, &entries[ENTRY_INPUT]},
        {GRAPH_OUTPUT, entries[ENTRY_OUTPUT].count, put_value_info, &entries[ENTRY_OUTPUT]},
        {GRAPH_VALUE_INFO, infos.count, put_value_info, &infos},
        {GRAPH_QUANTIZATION_ANNOTATION, message_count(graph->source, GRAPH_QUANTIZATION_ANNOTATION),
         graph->former_names.count ? put_annotation : NULL, graph},
        {GRAPH_SPARSE_INITIALIZER, entries[ENTRY_SPARSE_INITIALIZER].count, put_sparse_initializer,
         &entries[ENTRY_SPARSE_INITIALIZER]},
    };
    OXP_TRY(nodes_rule(&rules[0], e, graph, GRAPH_NODE));
    return MERGE(e, graph->source, rules);
}

static oxp_status put_graph(void *context, const void *owner, size_t index, str old)
{
    (void)index, (void)old;
    return add_graph(context, owner);
}

/* Imports are only ever added, after those of the source. */
static oxp_status put_opset(void *context, const void *owner, size_t index, str old)
{
    rope *out = ((encoder *)context)->out;
    if (old.data)
        return rope_add(out, old);
    const opset_import *import = &((const opset_list *)owner)->items[index];
    buffer fields = {0};
    wire_put_bytes(&fields, OPSET_DOMAIN, import->domain);
    wire_put_int(&fields, OPSET_VERSION, import->version);
    return rope_take(out, &fields);
}

static oxp_status put_function(void *context, const void *owner, size_t index, str old)
{
    (void)old;
    encoder *e = context;
    const oxp_function *function = (const oxp_function *)owner + index;
    const oxp_graph *graph = function->graph;
    const entry_list *infos = &graph->entries[ENTRY_VALUE_INFO];
    field_rule rules[] = {
        names_rule(FUNCTION_INPUT, &graph->inputs),
        names_rule(FUNCTION_OUTPUT, &graph->outputs),
        {FUNCTION_NODE},
        {FUNCTION_OPSET_IMPORT, function->opsets.count, put_opset, &function->opsets},
        {FUNCTION_VALUE_INFO, e->options.no_value_info ? 0 : infos->count, put_value_info, infos},
    };
    OXP_TRY(nodes_rule(&rules[2], e, graph, FUNCTION_NODE));
    return MERGE(e, function->source, rules);
}

static encoder encoder_for(rope *out, const oxp_model *model, const encode_options *options)
{
    return (encoder){out, model, options ? *options : (encode_options){0}};
}

oxp_status encode_model(rope *out, const oxp_model *model, const encode_options *options)
{
    encoder e = encoder_for(out, model, options);
    field_rule rules[] = {
        {MODEL_GRAPH, 1, put_graph, model->graph},
        {MODEL_OPSET_IMPORT, model->opsets.count, put_opset, &model->opsets},
        {MODEL_FUNCTIONS, model->functions.count, put_function, model->functions.items},
    };
    return MERGE(&e, ((str){model->file->data, model->file->size}), rules);
}

/* Takes `status` and the rope. */
static oxp_status pour(buffer *out, rope *message, oxp_status status)
{
    char *room = status || !message->size ? NULL : buffer_extend(out, message->size);
    if (room)
        rope_flatten(room, message);
    rope_free(message);
    return status ? status : buffer_status(out);
}

oxp_status encode_node(buffer *out, const oxp_node *node, const encode_options *options)
{
    rope message = {0};
    encoder e = encoder_for(&message, node->graph->model, options);
    return pour(out, &message, add_node(&e, node));
}

oxp_status encode_function(buffer *out, const oxp_function *function, const encode_options *options)
{
    rope message = {0};
    encoder e = encoder_for(&message, function->graph->model, options);
    return pour(out, &message, put_function(&e, function, 0, (str){0}));
}
