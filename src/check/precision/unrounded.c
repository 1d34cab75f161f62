#include "check/precision/builder.h"

#include "check/limits/element.h"
#include "check/limits/similarity.h"
#include "check/limits/storage.h"
#include "model/build.h"
#include "model/schema.h"
#include <stdlib.h>

enum {
    /* A smaller weight gets a copy for each reader, since each may have another original. */
    SMALLEST_SHARED = 64,
    PLAIN_OPSET = 13, /* for an operator that the file's own opset lacks */
};

static bool is_coarse(const oxp_tensor *t)
{
    return t && t->kind == KIND_TENSOR && dtype_is_coarse(t->type);
}

static bool names_a_type(const oxp_attr *attr)
{
    return attr->type == ATTR_INT && (str_is(attr->name, "to") || str_is(attr->name, "dtype") ||
                                      str_is(attr->name, "output_dtype"));
}

static oxp_status find_lowering(void *context, oxp_node *node)
{
    bool *lowered = context;
    *lowered |=
        node_has_trait(node, TRAIT_QUANTISES) ||
        node_among(node, "DynamicQuantizeLinear ms:MatMulBnb4 ms:QMoE ms:QEmbedLayerNormalization");
    for (size_t i = 0; i < node->inputs.count; i++) {
        const oxp_value *input = node->inputs.items[i];
        *lowered |= input && (is_coarse(value_constant(input)) ||
                              (input->is_input && dtype_is_coarse(input->type.dtype)));
    }
    for (size_t i = 0; i < node->attrs.count; i++)
        *lowered |= names_a_type(&node->attrs.items[i]) &&
                    dtype_is_coarse(dtype_from_number(node->attrs.items[i].ints[0]));
    return OXP_OK;
}

bool model_is_lowered(const value_roles *roles)
{
    bool lowered = roles->quantised;
    oxp_error_free(graph_walk(roles->model->graph, find_lowering, &lowered));
    return lowered;
}

static oxp_status find_narrow_type(void *context, oxp_node *node)
{
    dtype *narrow = context;
    for (size_t i = 0; i < node->inputs.count; i++) {
        const oxp_value *input = node->inputs.items[i];
        dtype type = !input                  ? DT_UNKNOWN
                     : value_constant(input) ? value_constant(input)->type
                                             : input->type.dtype;
        *narrow = type == DT_FLOAT16 || type == DT_BFLOAT16 ? type : *narrow;
    }
    dtype to = dtype_from_number(node_int(node, "to", 0));
    *narrow = to == DT_FLOAT16 || to == DT_BFLOAT16 ? to : *narrow;
    return OXP_OK;
}

dtype model_narrow_type(const oxp_model *model)
{
    dtype narrow = DT_UNKNOWN;
    oxp_error_free(graph_walk(model->graph, find_narrow_type, &narrow));
    return narrow;
}

static arena *memory_of(const builder *b)
{
    return &b->u->model->memory;
}

static oxp_status new_value(oxp_value **out, builder *b, oxp_graph *graph, const oxp_value *like,
                            bool renamed)
{
    const char *name =
        renamed ? arena_printf(memory_of(b), "%.*s_%zu", STR_ARG(like->name), ++b->renamed) : "";
    OXP_TRY(name ? graph_add_value(out, graph, renamed ? str_of(name) : like->name)
                 : error_memory());
    return pointer_put(memory_of(b), &b->u->origins, *out, like);
}

oxp_status builder_constant(const oxp_tensor **out, builder *b, const oxp_value *value)
{
    *out = NULL;
    if (!value || frame_own(b->fed, value) ||
        roles_have(&b->file->roles, value, ROLE_DATA | ROLE_SIZED))
        return OXP_OK;
    if ((*out = frame_get(&b->constants, value)) || !value->producer)
        return OXP_OK;
    window behind;
    OXP_TRY(window_behind(&behind, memory_of(b), value->graph, (oxp_value *const *)&value, 1, NULL,
                          NULL));
    oxp_status status = sim_run_window(b->file->sim, &behind, NULL, (oxp_value *const *)&value, 1,
                                       frame_sink(&b->constants), NULL);
    *out = frame_own(&b->constants, value);
    if (!simulator_declined(status) && !error_is(status, OXP_E_ARGUMENT))
        return status;
    oxp_error_free(status);
    return OXP_OK;
}

/* Takes `values`, and gives `place` a reference of its own. */
static oxp_status list_weight(rounded_weight **out, builder *b, oxp_tensor **place,
                              oxp_tensor *values, const weight_coding *coding)
{
    oxp_status status = ARENA_NEW(out, memory_of(b), 1);
    if (!status)
        status = VEC_PUSH(memory_of(b), &b->u->weights, *out);
    if (status || !*out) {
        tensor_unref(values);
        return status;
    }
    **out = (rounded_weight){.values = values, .coding = *coding, .place = place};
    *place = tensor_ref(values);
    OXP_TRY(coding->scale ? model_keep_tensor(b->u->model, tensor_ref(coding->scale)) : OXP_OK);
    return coding->zero ? model_keep_tensor(b->u->model, tensor_ref(coding->zero)) : OXP_OK;
}

oxp_status builder_weight(oxp_value **out, builder *b, const oxp_value *from, oxp_tensor *reals,
                          const weight_coding *coding)
{
    oxp_graph *graph = b->u->model->graph;
    oxp_status status = new_value(out, b, graph, from, map_get(&graph->values, from->name) != NULL);
    if (status) {
        tensor_unref(reals);
        return status;
    }
    rounded_weight *weight;
    OXP_TRY(list_weight(&weight, b, &(*out)->initializer, reals, coding));
    weight->name = from->name;
    weight->value = *out;
    OXP_TRY(pointer_put(memory_of(b), &b->u->weight_of, *out, weight));
    return graph_add_entry(graph, ENTRY_INITIALIZER, *out, (str){0});
}

static oxp_status make_number(oxp_tensor **out, oxp_model *model, double number)
{
    OXP_TRY(tensor_new(out, NULL, DT_FLOAT32, FORM_WIDE, 0, NULL));
    (*out)->f[0] = dtype_round(DT_FLOAT32, number);
    return model_keep_tensor(model, *out);
}

oxp_status builder_number(oxp_value **out, builder *b, double number)
{
    OXP_TRY(new_value(out, b, b->u->model->graph, node_output(b->origin, 0), true));
    OXP_TRY(make_number(&(*out)->initializer, b->u->model, number));
    return graph_add_entry(b->u->model->graph, ENTRY_INITIALIZER, *out, (str){0});
}

oxp_status range_clip_set(const range_clip *clip, double low, double high)
{
    for (size_t i = 1; i <= 2; i++) {
        oxp_value *bound = node_input(clip->node, i);
        if (bound->initializer->f[0] != (i == 1 ? low : high))
            OXP_TRY(
                make_number(&bound->initializer, clip->node->graph->model, i == 1 ? low : high));
    }
    return OXP_OK;
}

static oxp_status copy_constant(oxp_value **out, builder *b, const oxp_value *value)
{
    oxp_tensor *constant = value_constant(value);
    /* A node that was returned to float32 keeps the values that its constants had in 16 bits. */
    dtype type = is_coarse(constant) ? constant->type
                 : b->narrow && storage_fits(constant, b->narrow) && storage_shows(constant)
                     ? b->narrow
                     : DT_UNKNOWN;
    if (type) {
        OXP_TRY(
            builder_weight(out, b, value, tensor_ref(constant),
                           &(weight_coding){type, .size = 1, .inner = MAX(constant->count, 1)}));
        b->u->values[value->id].copy = constant->count >= SMALLEST_SHARED ? *out : NULL;
        return OXP_OK;
    }
    oxp_graph *graph = b->u->model->graph;
    OXP_TRY(new_value(out, b, graph, value, map_get(&graph->values, value->name) != NULL));
    (*out)->initializer = constant;
    b->u->values[value->id].copy = *out;
    return graph_add_entry(graph, ENTRY_INITIALIZER, *out, (str){0});
}

static oxp_status add_node(oxp_node **out, builder *b, oxp_value *const *inputs, size_t count)
{
    OXP_TRY(graph_add_node(out, b->graph));
    (*out)->name = b->origin->name;
    b->u->copied[b->origin->id] = true;
    for (size_t i = 0; i < count; i++)
        OXP_TRY(node_add_input(*out, inputs[i]));
    return pointer_put(memory_of(b), &b->u->origins, *out, b->origin);
}

oxp_status builder_node(oxp_node **out, builder *b, const char *operator_name,
                        oxp_value *const *inputs, size_t count)
{
    OXP_TRY(add_node(out, b, inputs, count));
    oxp_node *node = *out;
    bool microsoft = str_starts_with(str_of(operator_name), "ms:");
    node->op_type = str_of(operator_name + (microsoft ? 3 : 0));
    node->domain = str_of(microsoft ? "com.microsoft" : NULL);
    OXP_TRY(schema_bind(node));
    if (!microsoft &&
        (!node->schema ||
         (node->opset < PLAIN_OPSET && node_among(node, "Clip QuantizeLinear DequantizeLinear")))) {
        node->opset = PLAIN_OPSET;
        node->schema = NULL;
    }
    const op_row *row = schema_row(node->domain, node->op_type, node->opset);
    op_schema known = row ? schema_of_row(row) : (op_schema){0};
    for (size_t i = 0; i < b->origin->attrs.count; i++)
        if (!row || schema_attr(&known, b->origin->attrs.items[i].name))
            OXP_TRY(VEC_PUSH(memory_of(b), &node->attrs, b->origin->attrs.items[i]));
    return OXP_OK;
}

oxp_status builder_result(oxp_value **out, builder *b, oxp_node *node, const oxp_value *value)
{
    OXP_TRY(new_value(out, b, b->graph, value ? value : node_output(b->origin, 0), !value));
    if (value)
        b->u->values[value->id].copy = *out;
    return node_add_output(node, *out);
}

static oxp_status copy_graph(oxp_graph **out, builder *b, const oxp_graph *graph, oxp_node *parent);

/* The node that made these integers, or one that makes them from their reals. */
static oxp_status read_rounded(oxp_value **out, builder *b, const oxp_value *value)
{
    const unrounded_value *known = &b->u->values[value->id];
    const oxp_node *reader = b->origin;
    oxp_graph *graph = b->graph;
    oxp_node *node = NULL;
    oxp_status status = OXP_OK;
    b->origin = known->copy ? known->quantiser : value->producer;
    if (known->copy) {
        oxp_value *inputs[3] = {known->copy};
        for (size_t i = 1; !status && i < COUNT_OF(inputs); i++)
            status = builder_read(&inputs[i], b,
                                  node_input(known->quantiser, known->scale_slot + i - 1));
        if (!status)
            status = builder_node(&node, b, "QuantizeLinear", inputs, inputs[2] ? 3 : 2);
        if (!status)
            status = builder_result(out, b, node, NULL);
    } else {
        b->graph = pointer_get(&b->graph_of, value->graph);
        status = builder_copy(&node, b, NULL);
        *out = known->copy;
    }
    b->origin = reader;
    b->graph = graph;
    return status ? status : pointer_put(memory_of(b), &b->u->still_rounds, node, node);
}

oxp_status builder_read(oxp_value **out, builder *b, const oxp_value *value)
{
    *out = value ? b->u->values[value->id].copy : NULL;
    if (!value || (*out && !b->u->values[value->id].quantiser))
        return OXP_OK;
    if (!*out && value_constant(value))
        return copy_constant(out, b, value);
    if (!*out && !value->producer)
        return error_new(OXP_E_INVALID, "%s: \"%.*s\" has no value", b->u->file->path,
                         STR_ARG(value->name));
    return read_rounded(out, b, value);
}

static oxp_status copy_attr(oxp_attr *attr, builder *b, oxp_node *node)
{
    static const int64_t float32 = DT_FLOAT32;
    if (names_a_type(attr) && dtype_is_coarse(dtype_from_number(attr->ints[0])) &&
        !node_has_trait(node, TRAIT_QUANTISES)) {
        *attr = (oxp_attr){attr->name, ATTR_INT, 1, .ints = &float32};
    } else if (attr->type == ATTR_TENSOR && is_coarse(attr->tensors[0])) {
        oxp_tensor *values = attr->tensors[0];
        rounded_weight *weight;
        *attr = (oxp_attr){attr->name, ATTR_TENSOR, 1};
        OXP_TRY(ARENA_NEW(&attr->tensors, memory_of(b), 1));
        OXP_TRY(
            list_weight(&weight, b, attr->tensors, tensor_ref(values),
                        &(weight_coding){values->type, .size = 1, .inner = MAX(values->count, 1)}));
        weight->name = node_label(b->origin);
    } else if (attr->type == ATTR_GRAPH || attr->type == ATTR_GRAPHS) {
        oxp_graph *const *bodies = attr->graphs;
        *attr = (oxp_attr){attr->name, attr->type, attr->count};
        OXP_TRY(ARENA_NEW(&attr->graphs, memory_of(b), attr->count));
        for (size_t i = 0; i < attr->count; i++)
            OXP_TRY(copy_graph(&attr->graphs[i], b, bodies[i], node));
    }
    return OXP_OK;
}

oxp_status builder_copy(oxp_node **out, builder *b, oxp_value *first)
{
    const oxp_node *origin = b->origin;
    oxp_value **inputs, *result;
    OXP_TRY(ARENA_NEW(&inputs, memory_of(b), origin->inputs.count));
    for (size_t i = 0; i < origin->inputs.count; i++) {
        inputs[i] = first;
        OXP_TRY(first && !i ? OXP_OK : builder_read(&inputs[i], b, origin->inputs.items[i]));
    }
    OXP_TRY(add_node(out, b, inputs, origin->inputs.count));
    oxp_node *node = *out;
    node->op_type = origin->op_type;
    node->domain = origin->domain;
    node->overload = origin->overload;
    node->opset = origin->opset;
    node->schema = origin->schema;
    for (size_t i = 0; i < origin->attrs.count; i++) {
        oxp_attr attr = origin->attrs.items[i];
        OXP_TRY(origin->body ? OXP_OK : copy_attr(&attr, b, node));
        OXP_TRY(VEC_PUSH(memory_of(b), &node->attrs, attr));
    }
    if (origin->body)
        OXP_TRY(copy_graph(&node->body, b, origin->body, node));
    for (size_t i = 0; i < origin->outputs.count; i++)
        OXP_TRY(origin->outputs.items[i]
                    ? builder_result(&result, b, node, origin->outputs.items[i])
                    : node_add_output(node, NULL));
    return OXP_OK;
}

static oxp_status copy_input(builder *b, const oxp_value *input)
{
    if (!b->graph->parent && input->initializer && !frame_own(b->fed, input))
        return OXP_OK;
    oxp_value *copy;
    OXP_TRY(new_value(&copy, b, b->graph, input, false));
    copy->type = input->type;
    if (copy->type.kind == KIND_TENSOR && dtype_is_coarse(copy->type.dtype))
        copy->type =
            (value_type){.dtype = DT_FLOAT32, .rank = input->type.rank, .dims = input->type.dims};
    b->u->values[input->id].copy = copy;
    return graph_add_entry(b->graph, ENTRY_INPUT, copy, (str){0});
}

static oxp_status fill_graph(builder *b, const oxp_graph *graph)
{
    for (size_t i = 0; i < graph->inputs.count; i++)
        OXP_TRY(copy_input(b, graph->inputs.items[i]));
    for (size_t n = 0; n < graph->nodes.count; n++) {
        oxp_node *copy;
        b->origin = graph->nodes.items[n];
        bool done = node_output(b->origin, 0) && value_constant(node_output(b->origin, 0));
        if (!done && node_output(b->origin, 0))
            OXP_TRY(builder_plain_form(&done, b));
        OXP_TRY(done ? OXP_OK : builder_copy(&copy, b, NULL));
    }
    for (size_t i = 0; i < graph->outputs.count; i++) {
        oxp_value *output;
        OXP_TRY(builder_read(&output, b, graph->outputs.items[i]));
        OXP_TRY(pointer_put(memory_of(b), &b->u->origins, output, graph->outputs.items[i]));
        OXP_TRY(graph_add_entry(b->graph, ENTRY_OUTPUT, output, (str){0}));
    }
    return OXP_OK;
}

static oxp_status copy_graph(oxp_graph **out, builder *b, const oxp_graph *graph, oxp_node *parent)
{
    OXP_TRY(graph_new(out, b->u->model, parent));
    OXP_TRY(pointer_put(memory_of(b), &b->graph_of, graph, *out));
    (*out)->name = graph->name;
    (*out)->function = graph->function;
    oxp_graph *outer = b->graph;
    const oxp_node *origin = b->origin;
    b->graph = *out;
    oxp_status status = fill_graph(b, graph);
    b->graph = outer;
    b->origin = origin;
    return status;
}

static oxp_status take_label(void *context, oxp_node *node)
{
    node->label = node_label(pointer_get(context, node));
    return OXP_OK;
}

/* A node that only lays out packed weights has a copy that nothing reads. */
static oxp_status forget_idle_copies(builder *b)
{
    const oxp_graph *graphs[] = {b->u->file->graph, b->u->model->graph};
    for (size_t i = 0; i < COUNT_OF(graphs); i++) {
        window live;
        OXP_TRY(window_behind(&live, memory_of(b), graphs[i], graphs[i]->outputs.items,
                              graphs[i]->outputs.count, NULL, NULL));
        for (size_t n = 0; n < live.count; n++) {
            const oxp_node *node = i ? pointer_get(&b->u->origins, live.nodes[n]) : live.nodes[n];
            b->u->copied[node->id] = i > 0;
        }
    }
    return OXP_OK;
}

static oxp_status build(builder *b)
{
    unrounded_model *u = b->u;
    OXP_TRY(ARENA_NEW(&u->values, memory_of(b), u->file->value_count));
    OXP_TRY(ARENA_NEW(&u->copied, memory_of(b), u->file->node_count));
    OXP_TRY(copy_graph(&u->model->graph, b, u->file->graph, NULL));
    OXP_TRY(model_link(u->model));
    OXP_TRY(forget_idle_copies(b));
    return graph_walk(u->model->graph, take_label, &u->origins);
}

static void release(void *copy)
{
    unrounded_model *u = copy;
    for (size_t i = 0; i < u->weights.count; i++) {
        tensor_unref(u->weights.items[i]->values);
        tensor_unref(*u->weights.items[i]->place);
    }
    model_free(u->model);
}

oxp_status unrounded_build(unrounded_model **out, check_findings *owner, const referee *file,
                           const frame *fed)
{
    const oxp_model *from = file->roles.model;
    oxp_model *model = calloc(1, sizeof *model);
    *out = model ? arena_alloc(&model->memory, 1, sizeof **out) : NULL;
    if (!*out) {
        model_free(model);
        return error_memory();
    }
    **out = (unrounded_model){from, model};
    model->path = from->path;
    model->file = block_ref(from->file);
    model->ir_version = from->ir_version;
    model->opsets = from->opsets;
    model->folder = from->folder;
    model->edited = true;
    OXP_TRY(findings_hold(owner, release, *out));
    builder b = {*out, file, fed, .narrow = model_narrow_type(file->roles.model)};
    oxp_status status = build(&b);
    frame_clear(&b.constants);
    return status;
}
