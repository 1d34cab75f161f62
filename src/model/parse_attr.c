/* AttributeProto, and the tensors and types that it and a graph hold. */
#include "model/loader.h"

static oxp_status parse_shape(value_type *out, arena *memory, str message)
{
    OXP_TRY(message_check(message));
    size_t rank = message_count(message, SHAPE_DIM);
    if (rank > MAX_RANK)
        return error_new(OXP_E_LIMIT, "a declared shape has rank %zu; the limit is %d", rank,
                         MAX_RANK);
    OXP_TRY(ARENA_NEW(&out->dims, memory, rank));
    out->rank = 0;
    wire_reader r = wire_read(message);
    for (wire_field f; message_next(&f, &r, SHAPE_DIM);) {
        OXP_TRY(message_check(f.bytes));
        int64_t size = message_int(f.bytes, DIM_VALUE, -1);
        out->dims[out->rank++] = (type_dim){MAX(size, -1), message_bytes(f.bytes, DIM_PARAM)};
    }
    return OXP_OK;
}

static oxp_status parse_nested_type(value_type *out, arena *memory, str message, int depth);

static oxp_status parse_type_field(value_type *out, arena *memory, const wire_field *f, int depth)
{
    if (f->number == TYPE_OPTIONAL) {
        OXP_TRY(parse_nested_type(out, memory, message_bytes(f->bytes, TYPE_ELEMENT), depth + 1));
        out->optional = true;
    } else if (f->number == TYPE_TENSOR || f->number == TYPE_SPARSE_TENSOR) {
        out->dtype = dtype_from_number(message_int(f->bytes, TYPE_ELEMENT, 0));
        str shape = message_bytes(f->bytes, TYPE_SHAPE);
        if (shape.data)
            OXP_TRY(parse_shape(out, memory, shape));
    } else if (f->number == TYPE_SEQUENCE || f->number == TYPE_MAP) {
        bool map = f->number == TYPE_MAP;
        str element = message_bytes(f->bytes, map ? TYPE_MAP_VALUES : TYPE_ELEMENT);
        OXP_TRY(ARENA_NEW(&out->element, memory, 1));
        OXP_TRY(parse_nested_type(out->element, memory, element, depth + 1));
        out->kind = map ? KIND_MAP : KIND_SEQUENCE;
        out->dtype =
            map ? dtype_from_number(message_int(f->bytes, TYPE_ELEMENT, 0)) : out->element->dtype;
    } else {
        return OXP_OK;
    }
    return message_check(f->bytes);
}

static oxp_status parse_nested_type(value_type *out, arena *memory, str message, int depth)
{
    if (depth > MAX_NESTING)
        return error_new(OXP_E_LIMIT, "nesting too deep: a type goes past %d levels", MAX_NESTING);
    *out = (value_type){.rank = -1};
    wire_reader r = wire_read(message);
    for (wire_field f; wire_next(&f, &r);)
        if (f.type == WIRE_BYTES)
            OXP_TRY(parse_type_field(out, memory, &f, depth));
    out->source = message;
    return wire_status(&r);
}

oxp_status parse_type(value_type *out, arena *memory, str message)
{
    return parse_nested_type(out, memory, message, 0);
}

typedef struct read_tensor {
    const char *place;
    oxp_tensor *tensor;
    const char *damage;
    proto_header header;
} read_tensor;

static oxp_status read_once(read_tensor *out, loader *l, str message, bool sparse)
{
    oxp_model *model = l->model;
    proto_source source = {model->file, open_data_file, l};
    oxp_status status = sparse
                            ? tensor_from_sparse_proto(&out->tensor, &out->header, message, &source)
                            : tensor_from_proto(&out->tensor, &out->header, message, &source);
    if (!status)
        return model_keep_tensor(model, out->tensor);
    if (error_is(status, OXP_E_MEMORY))
        return status;
    out->tensor = NULL;
    out->damage = arena_printf(&model->memory, "%s", oxp_error_message(status));
    oxp_error_free(status);
    return out->damage ? OXP_OK : error_memory();
}

oxp_status parse_tensor(oxp_tensor **out, const char **damage, proto_header *header, loader *l,
                        str message, bool sparse)
{
    read_tensor fresh = {.place = message.data};
    read_tensor *read = &fresh;
    if (l->call || l->in_definition) {
        read = map_get(&l->tensors, (str){(const char *)&fresh.place, sizeof fresh.place});
        if (!read) {
            OXP_TRY(read_once(&fresh, l, message, sparse));
            if (!(read = arena_copy(&l->scratch, &fresh, sizeof fresh)))
                return error_memory();
            str key = {(const char *)&read->place, sizeof read->place};
            OXP_TRY(map_put(&l->scratch, &l->tensors, key, read));
        }
    } else {
        OXP_TRY(read_once(&fresh, l, message, sparse));
    }
    *out = read->tensor;
    *damage = read->damage;
    *header = read->header;
    return OXP_OK;
}

/* An empty tensor stands in for one that cannot be read, so that no item is NULL. */
static oxp_status parse_attr_tensor(oxp_tensor **out, loader *l, oxp_node *node,
                                    const oxp_attr *attr, str message)
{
    const char *damage = NULL;
    proto_header header;
    bool sparse = attr->type == ATTR_SPARSE_TENSOR || attr->type == ATTR_SPARSE_TENSORS;
    OXP_TRY(parse_tensor(out, &damage, &header, l, message, sparse));
    if (*out)
        return OXP_OK;
    node->damage =
        arena_printf(&l->model->memory, "attribute %.*s: %s", STR_ARG(attr->name), damage);
    if (!node->damage)
        return error_memory();
    OXP_TRY(tensor_new(out, NULL, DT_FLOAT32, FORM_STORED, 1, (const int64_t[]){0}));
    return model_keep_tensor(l->model, *out);
}

static bool is_number_type(attr_type type)
{
    return attr_element_type(type) && attr_element_type(type) != DT_STRING;
}

/* Counts the numbers, and stores them if `items` is given. A single one takes the last value. */
static oxp_status read_numbers(size_t *count, void *items, const oxp_attr *attr)
{
    bool real = attr->type == ATTR_FLOAT || attr->type == ATTR_FLOATS;
    bool list = attr_is_list(attr->type);
    wire_type type = real ? WIRE_FIXED32 : WIRE_VARINT;
    *count = list ? 0 : 1;
    wire_reader r = wire_read(attr->source);
    for (wire_field f; wire_next(&f, &r);) {
        bool fits = f.type == type || (list && f.type == WIRE_BYTES);
        if (f.number != attr_value_field(attr->type) || !fits)
            continue;
        wire_reader numbers = wire_read(f.bytes);
        for (uint64_t bits; wire_next_scalar(&bits, &numbers, type);) {
            size_t at = list ? (*count)++ : 0;
            if (items && real)
                ((double *)items)[at] = wire_float(bits);
            else if (items)
                ((int64_t *)items)[at] = (int64_t)bits;
        }
        OXP_TRY(wire_status(&numbers));
    }
    return OXP_OK;
}

static oxp_status parse_item(void *items, size_t at, loader *l, oxp_node *node,
                             const oxp_attr *attr, str message)
{
    switch (attr->type) {
    case ATTR_STRING:
    case ATTR_STRINGS:
        ((str *)items)[at] = message;
        return OXP_OK;
    case ATTR_GRAPH:
    case ATTR_GRAPHS:
        return parse_graph((oxp_graph **)items + at, l, node, message);
    case ATTR_TYPE:
    case ATTR_TYPES:
        return parse_type((value_type *)items + at, &l->model->memory, message);
    default:
        return parse_attr_tensor((oxp_tensor **)items + at, l, node, attr, message);
    }
}

static oxp_status parse_items(oxp_attr *attr, loader *l, oxp_node *node)
{
    uint32_t number = attr_value_field(attr->type);
    bool list = attr_is_list(attr->type);
    size_t size = attr->type == ATTR_TYPE || attr->type == ATTR_TYPES ? sizeof(value_type)
                  : is_number_type(attr->type)                        ? sizeof(int64_t)
                                                                      : sizeof(str);
    if (is_number_type(attr->type))
        OXP_TRY(read_numbers(&attr->count, NULL, attr));
    else
        attr->count = list ? message_count(attr->source, number) : 1;
    OXP_TRY(loader_spend(l, attr->count));
    void *items = arena_alloc(&l->model->memory, attr->count, size);
    if (!items)
        return error_memory();
    attr->strings = items;
    if (is_number_type(attr->type))
        return read_numbers(&attr->count, items, attr);
    if (!list)
        return parse_item(items, 0, l, node, attr, message_bytes(attr->source, number));
    size_t at = 0;
    wire_reader r = wire_read(attr->source);
    for (wire_field f; message_next(&f, &r, number);)
        OXP_TRY(parse_item(items, at++, l, node, attr, f.bytes));
    return OXP_OK;
}

/* The first IR versions did not state an attribute's type. */
static attr_type type_of_attr(str message)
{
    int64_t stated = message_int(message, ATTRIBUTE_TYPE, 0);
    if (stated > 0 && stated <= ATTR_TYPES)
        return (attr_type)stated;
    wire_reader r = wire_read(message);
    for (wire_field f; wire_next(&f, &r);)
        for (int type = ATTR_FLOAT; type <= ATTR_TYPES; type++)
            if (f.number == attr_value_field(type))
                return (attr_type)type;
    return ATTR_UNDEFINED;
}

/* What the caller gives for a function's attribute, else the function's default, else nothing. */
static str bound_attr_source(const call_scope *call, str name)
{
    for (size_t i = 0; i < call->caller->attrs.count; i++)
        if (str_equal(call->caller->attrs.items[i].name, name))
            return call->caller->attrs.items[i].source;
    wire_reader r = wire_read(call->function->source);
    for (wire_field f; message_next(&f, &r, FUNCTION_ATTRIBUTE_PROTO);)
        if (str_equal(message_bytes(f.bytes, ATTRIBUTE_NAME), name))
            return f.bytes;
    return (str){0};
}

oxp_status parse_attr(loader *l, oxp_node *node, str message)
{
    OXP_TRY(message_check(message));
    oxp_attr attr = {.name = message_bytes(message, ATTRIBUTE_NAME), .source = message};
    attr.reference = message_bytes(message, ATTRIBUTE_REFERENCE);
    if (attr.reference.size && l->call) {
        attr.source = bound_attr_source(l->call, attr.reference);
        attr.reference = (str){0};
        if (!attr.source.size)
            return OXP_OK;
        OXP_TRY(message_check(attr.source));
    }
    attr.type = type_of_attr(attr.source);
    if (attr.reference.size && !l->in_definition) {
        attr.type = ATTR_UNDEFINED;
        node->damage = "an attribute refers to a function's attribute, outside any function";
    }
    if (attr.type && !attr.reference.size)
        OXP_TRY(parse_items(&attr, l, node));
    return VEC_PUSH(&l->model->memory, &node->attrs, attr);
}
