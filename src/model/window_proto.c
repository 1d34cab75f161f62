#include "model/window_proto.h"
#include "model/encode.h"
#include "model/fields.h"
#include "model/weight_files.h"
#include "tensor/proto.h"
#include <string.h>

/* Shape inference does not read external data, so what may be a shape, or sizes, stays inside. */
#define SMALLEST_EXTERNAL 1024
#define SMALLEST_EXTERNAL_LIST 65536
#define LONGEST_SHAPE_LIST ((size_t)2 * MAX_RANK) /* pads have two for each axis */
/* From this version on an initializer need not be an input, and one that is can be overridden. */
#define IR_WITH_CONSTANTS 4

typedef struct writer {
    window_proto *out;
    const window *window;
    const oxp_model *model;
    window_proto_options options;
    encode_options encoding;
    weight_files files;
    pointer_map outputs, functions;
    buffer part;
} writer;

/* Whether the value's constant stands, in that `inputs` gives nothing else for it. */
static bool value_keeps_constant(const oxp_value *value, const frame *inputs)
{
    const oxp_tensor *constant = value_constant(value);
    const oxp_tensor *fed = inputs ? frame_get(inputs, value) : constant;
    return constant && (fed == constant || (!value->is_input && tensor_equal(fed, constant)));
}

oxp_status window_port_name(str *out, arena *memory, const oxp_value *value)
{
    *out = value->name;
    if (value->name.size == 0 || !memchr(value->name.data, 0, value->name.size))
        return OXP_OK;
    *out = str_of(arena_printf(memory, "onnxprobe:value:%zu", value->id));
    return out->size ? OXP_OK : error_memory();
}

/* Adds `part` as a field, and empties it. */
static oxp_status put_part(writer *w, uint32_t number)
{
    OXP_TRY(buffer_status(&w->part));
    wire_put_bytes(&w->out->bytes, number, buffer_str(&w->part));
    buffer_clear(&w->part);
    return OXP_OK;
}

/* Adds nothing for a tensor that has to be inside. */
static oxp_status point_at_file(void *context, buffer *out, const tensor_site *site)
{
    writer *w = context;
    const oxp_tensor *t = site->tensor;
    bool list = t->rank <= 1 && (t->type == DT_INT64 || t->type == DT_INT32);
    if (w->options.purpose != WINDOW_SKELETON ||
        tensor_bytes(t) < (list ? SMALLEST_EXTERNAL_LIST : SMALLEST_EXTERNAL))
        return OXP_OK;
    const char *location;
    uint64_t offset;
    OXP_TRY(weight_files_find(&location, &offset, &w->files, t));
    if (location)
        tensor_to_proto_external(out, site->name, t, str_of(location), offset);
    return OXP_OK;
}

/* ONNX Runtime refuses two nodes of one name, and its messages should name nodes as we do. */
static str unique_name(void *context, const oxp_node *node)
{
    (void)context;
    return node_label(node);
}

static oxp_status put_initializer(writer *w, const oxp_value *value, const oxp_tensor *tensor)
{
    tensor_site site = {value->name, tensor};
    OXP_TRY(point_at_file(w, &w->part, &site));
    if (w->part.size == 0)
        OXP_TRY(tensor_to_proto(&w->part, site.name, site.tensor));
    return put_part(w, GRAPH_INITIALIZER);
}

static oxp_status put_declaration(writer *w, uint32_t number, str name, const value_type *type)
{
    bool verbatim = type && type->source.size;
    encode_value_info(&w->part, name, verbatim ? NULL : type);
    if (verbatim)
        wire_put_bytes(&w->part, INFO_TYPE, type->source);
    return put_part(w, number);
}

static oxp_status describe(value_type *out, arena *memory, const oxp_tensor *t, bool sizes)
{
    if (t->kind == KIND_TENSOR) {
        OXP_TRY(type_of_tensor(out, memory, t));
        for (int axis = 0; !sizes && axis < t->rank; axis++)
            out->dims[axis].size = -1;
        return OXP_OK;
    }
    *out = (value_type){.kind = t->kind == KIND_NONE ? KIND_TENSOR : t->kind,
                        .dtype = t->type ? t->type : DT_FLOAT32,
                        .rank = -1};
    if (t->kind == KIND_NONE || t->count == 0)
        return OXP_OK;
    OXP_TRY(ARENA_NEW(&out->element, memory, 1));
    OXP_TRY(describe(out->element, memory, t->items[t->kind == KIND_MAP], false));
    out->element->rank = -1;
    if (t->kind == KIND_MAP)
        out->dtype = t->items[0]->type;
    return OXP_OK;
}

/* A tensor does not tell whether it came wrapped, but the nodes around it do. */
static bool is_optional(const oxp_value *value, const oxp_tensor *t)
{
    bool optional =
        value->type.optional || t->kind == KIND_NONE || node_is(value->producer, "Optional");
    for (size_t i = 0; !optional && i < value->uses.count; i++) {
        const oxp_node *user = value->uses.items[i].node;
        /* Most operators take no optional, which settles it for a value with many readers. */
        if (node_is(user, "OptionalHasElement") || node_is(user, "OptionalGetElement"))
            optional = user->opset < 18;
        else if (!user->body && !node_is(user, "Identity") && !node_is(user, "Loop"))
            break;
    }
    return optional;
}

static bool declaration_fits(const value_type *type, const oxp_tensor *t)
{
    if (t->kind == KIND_NONE)
        return type->optional;
    if (type->kind != t->kind || (type->dtype != t->type && t->type != DT_UNKNOWN))
        return false;
    if (t->kind != KIND_TENSOR)
        return true;
    bool fits = type->rank == t->rank;
    for (int axis = 0; fits && axis < t->rank; axis++)
        fits = type->dims[axis].size < 0 || type->dims[axis].size == t->dims[axis];
    return fits;
}

/* The type of a value on the window's border, given what it holds. */
static oxp_status border_type(value_type *out, writer *w, const oxp_value *value,
                              const oxp_tensor *t)
{
    const window_proto_options *options = &w->options;
    bool sizes = options->fixed_shapes || options->purpose == WINDOW_STANDALONE;
    bool of_model = value->is_input && value->graph == w->model->graph;
    bool fits = declaration_fits(&value->type, t);
    const oxp_attr *inner = node_is(value->producer, "Optional")
                                ? node_typed_attr(value->producer, "type", ATTR_TYPE)
                                : NULL;
    if ((options->annotations && ((of_model && value->type.dtype) || (fits && !sizes))) ||
        (fits && t->kind != KIND_TENSOR)) {
        *out = value->type;
        return OXP_OK;
    }
    if (t->kind == KIND_NONE && inner)
        *out = inner->types[0];
    else
        OXP_TRY(describe(out, &w->out->memory, t, sizes));
    out->source = (str){0};
    out->optional = is_optional(value, t);
    return OXP_OK;
}

/* Joins a value to the name that a runtime knows it by, where the two differ. */
static oxp_status put_port(str *name, writer *w, const oxp_value *value, bool input)
{
    *name = value->name;
    if (w->options.purpose != WINDOW_STANDALONE)
        OXP_TRY(window_port_name(name, &w->out->memory, value));
    if (name->data == value->name.data)
        return OXP_OK;
    wire_put_bytes(&w->part, NODE_INPUT, input ? *name : value->name);
    wire_put_bytes(&w->part, NODE_OUTPUT, input ? value->name : *name);
    wire_put_bytes(&w->part, NODE_OP_TYPE, str_of("Identity"));
    return put_part(w, GRAPH_NODE);
}

static oxp_status put_input(writer *w, oxp_value *value)
{
    window_proto *out = w->out;
    const frame *example = w->options.example;
    value_type type;
    if (w->options.frozen && frame_own(w->options.frozen, value))
        return put_initializer(w, value, frame_own(w->options.frozen, value));
    if (value_keeps_constant(value, example)) {
        OXP_TRY(VEC_PUSH(&out->memory, &out->constants, value));
        OXP_TRY(put_initializer(w, value, value_constant(value)));
        /* A weight that can be overridden is not folded, so the listing matters to the optimiser.
         */
        if (!w->options.annotations || !value->is_input || value->graph != w->model->graph ||
            w->model->ir_version < IR_WITH_CONSTANTS)
            return OXP_OK;
        OXP_TRY(border_type(&type, w, value, value_constant(value)));
        return put_declaration(w, GRAPH_INPUT, value->name, &type);
    }
    const oxp_tensor *tensor = example ? frame_get(example, value) : NULL;
    if (!tensor)
        return error_new(OXP_E_ARGUMENT, "there is no tensor for \"%.*s\"", STR_ARG(value->name));
    str name;
    OXP_TRY(VEC_PUSH(&out->memory, &out->inputs, value));
    OXP_TRY(border_type(&type, w, value, tensor));
    /* Shape inference takes a list of sizes whose length it does not know for an empty one. */
    if (!type.source.size && type.rank == 1 && type.dtype == DT_INT64 &&
        tensor->count <= LONGEST_SHAPE_LIST && type.dims != value->type.dims &&
        tensor->kind == KIND_TENSOR) {
        type.dims[0].size = (int64_t)tensor->count;
        OXP_TRY(VEC_PUSH(&out->memory, &out->lists, (window_list){value, tensor->count}));
    }
    OXP_TRY(put_port(&name, w, value, true));
    return put_declaration(w, GRAPH_INPUT, name, &type);
}

static oxp_status put_output(writer *w, oxp_value *value)
{
    window_proto *out = w->out;
    if (!window_produces(w->window, value) || pointer_get(&w->outputs, value))
        return OXP_OK;
    OXP_TRY(pointer_put(&out->memory, &w->outputs, value, value));
    OXP_TRY(VEC_PUSH(&out->memory, &out->outputs, value));
    str name;
    OXP_TRY(put_port(&name, w, value, false));
    const value_type *known =
        w->options.output_types ? pointer_get(w->options.output_types, value) : NULL;
    if (known && !(w->options.annotations && value->type.dtype && value->type.rank >= 0))
        return put_declaration(w, GRAPH_OUTPUT, name, known);
    /* Left without a type, it gets the one that the runtime infers. */
    bool standalone = w->options.purpose == WINDOW_STANDALONE;
    const oxp_tensor *tensor =
        standalone && w->options.example ? frame_get(w->options.example, value) : NULL;
    value_type type = value->type;
    if (tensor && !(w->options.annotations && type.dtype && type.rank >= 0))
        OXP_TRY(border_type(&type, w, value, tensor));
    if (standalone || w->options.annotations)
        return put_declaration(w, GRAPH_OUTPUT, name, &type);
    value_type bare = {.dtype = type.dtype, .rank = -1};
    bool typed = w->options.typed_outputs && type.kind == KIND_TENSOR && !type.optional;
    return put_declaration(w, GRAPH_OUTPUT, name, typed ? &bare : NULL);
}

static oxp_status put_node(writer *w, const oxp_node *node)
{
    /* ONNX Runtime would hand a sparse constant back sparse, where every operator sees it dense. */
    if (w->options.purpose != WINDOW_STANDALONE && node_is(node, "Constant") &&
        node_attr(node, "sparse_value") && value_constant(node_output(node, 0)))
        return put_initializer(w, node_output(node, 0), value_constant(node_output(node, 0)));
    OXP_TRY(encode_node(&w->part, node, &w->encoding));
    return put_part(w, GRAPH_NODE);
}

static oxp_status put_value_infos(writer *w)
{
    value_list products = {0};
    OXP_TRY(window_products(&products, &w->out->memory, w->window));
    for (size_t i = 0; i < products.count; i++) {
        const oxp_value *value = products.items[i];
        if (value->type.source.size && !pointer_get(&w->outputs, value))
            OXP_TRY(put_declaration(w, GRAPH_VALUE_INFO, value->name, &value->type));
    }
    return OXP_OK;
}

static oxp_status put_graph(writer *w)
{
    const window *win = w->window;
    value_list reads = {0};
    OXP_TRY(window_inputs(&reads, &w->out->memory, win));
    size_t opened = wire_open(&w->out->bytes, MODEL_GRAPH);
    wire_put_bytes(&w->out->bytes, GRAPH_NAME,
                   win->graph->name.size ? win->graph->name : str_of("window"));
    for (size_t i = 0; i < reads.count; i++)
        OXP_TRY(put_input(w, reads.items[i]));
    for (size_t i = 0; i < win->count; i++)
        OXP_TRY(put_node(w, win->nodes[i]));
    for (size_t i = 0; i < w->options.wanted_count; i++)
        OXP_TRY(put_output(w, w->options.wanted[i]));
    if (w->options.annotations)
        OXP_TRY(put_value_infos(w));
    wire_close(&w->out->bytes, opened);
    return OXP_OK;
}

static oxp_status note_function(void *context, oxp_node *node)
{
    writer *w = context;
    if (!node->body)
        return OXP_OK;
    return pointer_put(&w->out->memory, &w->functions, node->body->function, node);
}

static oxp_status put_functions(writer *w)
{
    for (size_t i = 0; w->model->functions.count && i < w->window->count; i++) {
        oxp_node *node = w->window->nodes[i];
        OXP_TRY(note_function(w, node));
        if (node->body)
            OXP_TRY(graph_walk(node->body, note_function, w));
        for (subgraph_cursor at = {0}; node_next_subgraph(&at, node);)
            OXP_TRY(graph_walk(at.graph, note_function, w));
    }
    for (size_t i = 0; i < w->model->functions.count; i++) {
        const oxp_function *function = &w->model->functions.items[i];
        if (!pointer_get(&w->functions, function))
            continue;
        OXP_TRY(encode_function(&w->part, function, &w->encoding));
        OXP_TRY(put_part(w, MODEL_FUNCTIONS));
    }
    return OXP_OK;
}

static oxp_status put_opset(writer *w, str_map *done, str domain)
{
    int version = graph_opset(w->window->graph, domain);
    if (!version || map_get(done, domain))
        return OXP_OK;
    OXP_TRY(map_put(&w->out->memory, done, domain, w));
    wire_put_bytes(&w->part, OPSET_DOMAIN, domain);
    wire_put_int(&w->part, OPSET_VERSION, version);
    return put_part(w, MODEL_OPSET_IMPORT);
}

/* Nodes lifted out of a function keep the versions that the function imports. */
static oxp_status put_opsets(writer *w)
{
    const oxp_function *function = w->window->graph->function;
    str_map done = {0};
    OXP_TRY(put_opset(w, &done, str_of("")));
    for (size_t i = 0; i < w->model->opsets.count; i++)
        OXP_TRY(put_opset(w, &done, w->model->opsets.items[i].domain));
    for (size_t i = 0; function && i < function->opsets.count; i++)
        OXP_TRY(put_opset(w, &done, function->opsets.items[i].domain));
    return OXP_OK;
}

static oxp_status put_model(writer *w)
{
    int64_t version = MAX(w->model->ir_version, IR_WITH_CONSTANTS);
    if (w->options.newest_ir_version > 0)
        version = MIN(version, w->options.newest_ir_version);
    wire_put_int(&w->out->bytes, MODEL_IR_VERSION, version);
    wire_put_bytes(&w->out->bytes, MODEL_PRODUCER_NAME, str_of("onnxprobe"));
    OXP_TRY(put_graph(w));
    OXP_TRY(put_opsets(w));
    OXP_TRY(put_functions(w));
    OXP_TRY(buffer_status(&w->out->bytes));
    if (w->out->bytes.size > INT32_MAX)
        return error_new(OXP_E_LIMIT,
                         "these nodes and their weights pass protobuf's limit of 2 GB");
    return OXP_OK;
}

oxp_status window_to_proto(window_proto *out, const window *w, const window_proto_options *options)
{
    writer job = {
        .out = out,
        .window = w,
        .model = w->graph->model,
        .options = *options,
        .encoding = {.tensor = point_at_file,
                     .node_name = unique_name,
                     .context = &job,
                     .embed_external = true,
                     .normalize = true,
                     .no_value_info = !options->annotations},
        .files = {.model = w->graph->model, .memory = &out->memory},
    };
    oxp_status status = put_model(&job);
    out->folder = job.files.folder;
    buffer_free(&job.part);
    return status;
}

bool window_proto_takes(const window_proto *proto, const frame *inputs)
{
    for (size_t i = 0; i < proto->constants.count; i++)
        if (!value_keeps_constant(proto->constants.items[i], inputs))
            return false;
    for (size_t i = 0; i < proto->lists.count; i++) {
        const oxp_tensor *list = frame_get(inputs, proto->lists.items[i].input);
        if (!list || list->count != proto->lists.items[i].length)
            return false;
    }
    return true;
}

void window_proto_free(window_proto *proto)
{
    buffer_free(&proto->bytes);
    arena_free(&proto->memory);
    *proto = (window_proto){0};
}
