#include "engine/remote/protocol.h"
#include "model/model.h"
#include <string.h>

enum {
    VALUE_KIND = 1,
    VALUE_TYPE,
    VALUE_DIM,
    VALUE_ITEM,
    VALUE_BYTES,
    VALUE_STRING,
    VALUE_REGION,
    VALUE_OFFSET,
    VALUE_SEGMENT_START,
    VALUE_SEGMENT_SIZE,
};

static oxp_status put_numbers(buffer *b, const oxp_tensor *t, tensor_placer place, void *context)
{
    shared_place where = {IN_MESSAGE};
    if (dtype_stored_size(t->type, t->count) >= SMALLEST_SHARED)
        OXP_TRY(place(&where, context, t));
    if (where.region != IN_MESSAGE) {
        wire_put_int(b, VALUE_REGION, where.region);
        wire_put_int(b, VALUE_OFFSET, (int64_t)where.offset);
        wire_put_int(b, VALUE_SEGMENT_START, (int64_t)where.segment_start);
        wire_put_int(b, VALUE_SEGMENT_SIZE, (int64_t)where.segment_size);
        return OXP_OK;
    }
    oxp_tensor *stored;
    OXP_TRY(tensor_to_form(&stored, NULL, t, FORM_STORED));
    wire_put_bytes(b, VALUE_BYTES, (str){stored->data, tensor_bytes(stored)});
    tensor_unref(stored);
    return OXP_OK;
}

oxp_status protocol_put_value(buffer *b, uint32_t number, const oxp_tensor *value,
                              tensor_placer place, void *context)
{
    size_t opened = wire_open(b, number);
    wire_put_int(b, VALUE_KIND, value->kind);
    wire_put_int(b, VALUE_TYPE, value->type);
    if (value->kind != KIND_TENSOR) {
        for (size_t i = 0; value->kind != KIND_NONE && i < value->count; i++)
            OXP_TRY(protocol_put_value(b, VALUE_ITEM, value->items[i], place, context));
    } else {
        for (int axis = 0; axis < value->rank; axis++)
            wire_put_int(b, VALUE_DIM, value->dims[axis]);
        for (size_t i = 0; value->type == DT_STRING && i < value->count; i++)
            wire_put_bytes(b, VALUE_STRING, value->s[i]);
        if (value->type != DT_STRING)
            OXP_TRY(put_numbers(b, value, place, context));
    }
    wire_close(b, opened);
    return buffer_status(b);
}

/* The runtime shares the worker's memory, and a faulty one may scribble on any of it. */
static oxp_status garbled(void)
{
    return error_new(OXP_E_RUNTIME, "a tensor from the runtime's process is garbled");
}

typedef struct value_reader {
    place_opener open_place;
    void *context;
    int depth;
} value_reader;

static oxp_status read_value(oxp_tensor **out, str message, value_reader reader);

static oxp_status read_container(oxp_tensor **out, str message, tensor_kind kind, dtype type,
                                 value_reader reader)
{
    size_t count = message_count(message, VALUE_ITEM), at = 0;
    if (++reader.depth > MAX_NESTING || (kind == KIND_MAP && count != 2))
        return garbled();
    arena scratch = {0};
    oxp_tensor **items;
    OXP_TRY(ARENA_NEW(&items, &scratch, count));
    oxp_status status = OXP_OK;
    wire_reader r = wire_read(message);
    for (wire_field f; !status && message_next(&f, &r, VALUE_ITEM);)
        status = read_value(&items[at++], f.bytes, reader);
    if (!status)
        status = tensor_container(out, kind, type, (const oxp_tensor *const *)items, count);
    for (size_t i = 0; i < count; i++)
        tensor_unref(items[i]);
    arena_free(&scratch);
    return status;
}

static oxp_status read_strings(oxp_tensor **out, str message, int rank, const int64_t *dims)
{
    OXP_TRY(tensor_new(out, NULL, DT_STRING, FORM_WIDE, rank, dims));
    wire_reader r = wire_read(message);
    wire_field f;
    for (size_t i = 0; i < (*out)->count && message_next(&f, &r, VALUE_STRING); i++)
        (*out)->s[i] = f.bytes;
    return tensor_own_strings(*out);
}

static oxp_status read_tensor(oxp_tensor **out, str message, dtype type, value_reader reader)
{
    int rank = 0;
    int64_t dims[MAX_RANK];
    wire_reader r = wire_read(message);
    for (wire_field f; wire_next(&f, &r);) {
        if (f.number == VALUE_DIM && rank == MAX_RANK)
            return garbled();
        if (f.number == VALUE_DIM)
            dims[rank++] = (int64_t)f.value;
    }
    size_t count;
    OXP_TRY(shape_count(&count, rank, dims));
    if (type == DT_STRING)
        return read_strings(out, message, rank, dims);

    size_t size = dtype_stored_size(type, count);
    shared_place place = {
        .region = message_int(message, VALUE_REGION, IN_MESSAGE),
        .offset = (uint64_t)message_int(message, VALUE_OFFSET, 0),
        .segment_start = (uint64_t)message_int(message, VALUE_SEGMENT_START, 0),
        .segment_size = (uint64_t)message_int(message, VALUE_SEGMENT_SIZE, 0),
    };
    if (place.region == IN_MESSAGE) {
        str bytes = message_bytes(message, VALUE_BYTES);
        if (bytes.size != size)
            return garbled();
        OXP_TRY(tensor_new(out, NULL, type, FORM_STORED, rank, dims));
        if (size > 0)
            memcpy((*out)->data, bytes.data, size);
        return OXP_OK;
    }
    block *memory;
    OXP_TRY(reader.open_place(&memory, reader.context, &place, size));
    oxp_status status = tensor_view(out, memory, memory->data, type, FORM_STORED, rank, dims);
    block_unref(memory);
    return status;
}

static oxp_status read_value(oxp_tensor **out, str message, value_reader reader)
{
    int64_t kind = message_int(message, VALUE_KIND, -1);
    dtype type = dtype_from_number(message_int(message, VALUE_TYPE, 0));
    if (kind == KIND_SEQUENCE || kind == KIND_MAP || kind == KIND_NONE)
        return read_container(out, message, (tensor_kind)kind, type, reader);
    return kind == KIND_TENSOR && type ? read_tensor(out, message, type, reader) : garbled();
}

oxp_status protocol_read_value(oxp_tensor **out, str message, place_opener open_place,
                               void *context)
{
    *out = NULL;
    oxp_status status = read_value(out, message, (value_reader){open_place, context, 0});
    if (status) {
        tensor_unref(*out);
        *out = NULL;
    }
    return status;
}

void protocol_put_empty_sequence_model(buffer *b, dtype type)
{
    enum {
        IR_VERSION = 6,
        OPSET = 11
    };
    wire_put_int(b, MODEL_IR_VERSION, IR_VERSION);
    size_t opset = wire_open(b, MODEL_OPSET_IMPORT);
    wire_put_int(b, OPSET_VERSION, OPSET);
    wire_close(b, opset);
    size_t graph = wire_open(b, MODEL_GRAPH), node = wire_open(b, GRAPH_NODE);
    wire_put_bytes(b, NODE_OUTPUT, str_of("empty"));
    wire_put_bytes(b, NODE_OP_TYPE, str_of("SequenceEmpty"));
    size_t attribute = wire_open(b, NODE_ATTRIBUTE);
    wire_put_bytes(b, ATTRIBUTE_NAME, str_of("dtype"));
    wire_put_int(b, attr_value_field(ATTR_INT), type);
    wire_put_int(b, ATTRIBUTE_TYPE, ATTR_INT);
    wire_close(b, attribute);
    wire_close(b, node);
    size_t output = wire_open(b, GRAPH_OUTPUT);
    wire_put_bytes(b, INFO_NAME, str_of("empty"));
    wire_close(b, output);
    wire_close(b, graph);
}
