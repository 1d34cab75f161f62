#include "io/pb.h"

#include "base/wire.h"
#include "io/formats.h"
#include "tensor/proto.h"
#include <string.h>

/* SequenceProto and OptionalProto number their element types alike, and keep the elements of type
 * N in field N + 2. */
typedef enum message_kind {
    MESSAGE_NONE,
    MESSAGE_TENSOR,
    MESSAGE_SPARSE,
    MESSAGE_SEQUENCE,
    MESSAGE_MAP,
    MESSAGE_OPTIONAL,
} message_kind;

enum {
    FIELD_NAME = 1,
    FIELD_TYPE = 2, /* of the elements, or of a map's keys */
    FIELD_INTEGER_KEYS = 3,
    FIELD_STRING_KEYS = 4,
    FIELD_MAP_VALUES = 5,
};

typedef struct reading {
    proto_source source;
    VEC(oxp_tensor *) made; /* released together at the end */
    arena memory;
} reading;

static oxp_status read_message(const oxp_tensor **out, str *name, reading *r, str message,
                               message_kind kind, int depth);

static oxp_status keep(const oxp_tensor **out, reading *r, oxp_tensor *t)
{
    oxp_status status = VEC_PUSH(&r->memory, &r->made, t);
    if (status)
        tensor_unref(t);
    else
        *out = t;
    return status;
}

static oxp_status make_container(const oxp_tensor **out, reading *r, tensor_kind kind,
                                 const oxp_tensor *const *items, size_t count)
{
    oxp_tensor *t;
    OXP_TRY(tensor_container(&t, kind, count ? items[count - 1]->type : DT_UNKNOWN, items, count));
    return keep(out, r, t);
}

static oxp_status not_a(const char *message_name)
{
    return error_new(OXP_E_FORMAT, "not the %s that was expected", message_name);
}

static oxp_status read_list(const oxp_tensor **out, str *name, reading *r, str message,
                            bool optional, int depth)
{
    VEC(const oxp_tensor *) items = {0};
    wire_reader fields = wire_read(message);
    for (wire_field f; wire_next(&f, &fields);) {
        if (f.number > FIELD_TYPE + MESSAGE_OPTIONAL ||
            f.type != (f.number == FIELD_TYPE ? WIRE_VARINT : WIRE_BYTES))
            return not_a(optional ? "OptionalProto" : "SequenceProto");
        if (f.number == FIELD_NAME)
            *name = f.bytes;
        if (f.number <= FIELD_TYPE)
            continue;
        const oxp_tensor *item = NULL;
        str unused;
        OXP_TRY(read_message(&item, &unused, r, f.bytes, f.number - FIELD_TYPE, depth + 1));
        OXP_TRY(VEC_PUSH(&r->memory, &items, item));
    }
    OXP_TRY(wire_status(&fields));
    if (!optional || items.count == 0)
        return make_container(out, r, optional ? KIND_NONE : KIND_SEQUENCE, items.items,
                              items.count);
    *out = items.items[0];
    return items.count == 1 ? OXP_OK : not_a("OptionalProto");
}

/* `wide` holds `count` wide elements. */
static oxp_status make_vector(const oxp_tensor **out, reading *r, dtype type, const void *wide,
                              size_t count)
{
    oxp_tensor *t;
    int64_t size = (int64_t)count;
    OXP_TRY(tensor_new(&t, NULL, type, FORM_WIDE, 1, &size));
    OXP_TRY(keep(out, r, t));
    if (count > 0)
        memcpy(t->data, wide, tensor_bytes(t));
    if (type == DT_STRING)
        return tensor_own_strings(t);
    dtype_round_all(type, t->data, count);
    return OXP_OK;
}

static oxp_status join_scalars(const oxp_tensor **out, reading *r, const oxp_tensor *scalars)
{
    dtype type = scalars->count ? scalars->type : DT_FLOAT32;
    char *wide = arena_alloc(&r->memory, scalars->count, 2 * sizeof(double));
    if (!wide)
        return error_memory();
    for (size_t i = 0; i < scalars->count; i++) {
        const oxp_tensor *item = scalars->items[i];
        if (item->kind != KIND_TENSOR || item->count != 1 || item->type != type)
            return error_new(OXP_E_UNSUPPORTED, "a map's values must be scalars of one type");
        tensor_read(wide + i * dtype_wide_size(type), item, 0, 1);
    }
    return make_vector(out, r, type, wide, scalars->count);
}

static oxp_status read_map(const oxp_tensor **out, str *name, reading *r, str message, int depth)
{
    dtype key_type = DT_UNKNOWN;
    VEC(uint64_t) integers = {0};
    VEC(str) strings = {0};
    str values = {0};
    wire_reader fields = wire_read(message);
    for (wire_field f; wire_next(&f, &fields);) {
        if (f.number == FIELD_NAME && f.type == WIRE_BYTES) {
            *name = f.bytes;
        } else if (f.number == FIELD_TYPE && f.type == WIRE_VARINT) {
            key_type = dtype_from_number((int64_t)f.value);
        } else if (f.number == FIELD_INTEGER_KEYS) {
            wire_reader run = wire_read(f.bytes);
            for (uint64_t key; wire_next_scalar(&key, &run, WIRE_VARINT);)
                OXP_TRY(VEC_PUSH(&r->memory, &integers, key));
            OXP_TRY(wire_status(&run));
        } else if (f.number == FIELD_STRING_KEYS && f.type == WIRE_BYTES) {
            OXP_TRY(VEC_PUSH(&r->memory, &strings, f.bytes));
        } else if (f.number == FIELD_MAP_VALUES && f.type == WIRE_BYTES) {
            values = f.bytes;
        } else {
            return not_a("MapProto");
        }
    }
    OXP_TRY(wire_status(&fields));
    const oxp_tensor *parts[2] = {0};
    if (key_type == DT_STRING)
        OXP_TRY(make_vector(&parts[0], r, key_type, strings.items, strings.count));
    else if (dtype_is_integer(key_type))
        OXP_TRY(make_vector(&parts[0], r, key_type, integers.items, integers.count));
    else
        return not_a("MapProto");
    str unused;
    const oxp_tensor *scalars = NULL;
    OXP_TRY(read_message(&scalars, &unused, r, values, MESSAGE_SEQUENCE, depth + 1));
    OXP_TRY(join_scalars(&parts[1], r, scalars));
    if (parts[0]->count != parts[1]->count)
        return error_new(OXP_E_FORMAT, "the map has %zu keys but %zu values", parts[0]->count,
                         parts[1]->count);
    return make_container(out, r, KIND_MAP, parts, 2);
}

static oxp_status read_message(const oxp_tensor **out, str *name, reading *r, str message,
                               message_kind kind, int depth)
{
    if (depth > MAX_NESTING)
        return error_new(OXP_E_LIMIT, "sequences are nested more than %d deep", MAX_NESTING);
    if (kind == MESSAGE_MAP)
        return read_map(out, name, r, message, depth);
    if (kind == MESSAGE_SEQUENCE || kind == MESSAGE_OPTIONAL)
        return read_list(out, name, r, message, kind == MESSAGE_OPTIONAL, depth);
    oxp_tensor *t;
    proto_header header;
    OXP_TRY(kind == MESSAGE_SPARSE ? tensor_from_sparse_proto(&t, &header, message, &r->source)
                                   : tensor_from_proto(&t, &header, message, &r->source));
    *name = header.name;
    return keep(out, r, t);
}

static message_kind message_for(tensor_kind kind, bool optional)
{
    if (optional || kind == KIND_NONE)
        return MESSAGE_OPTIONAL;
    if (kind == KIND_TENSOR)
        return MESSAGE_TENSOR;
    return kind == KIND_MAP ? MESSAGE_MAP : MESSAGE_SEQUENCE;
}

oxp_status pb_read(oxp_tensor **out, str *name, block *file, tensor_kind kind, bool optional)
{
    reading r = {.source.owner = file};
    const oxp_tensor *value = NULL;
    *name = (str){0};
    oxp_status status =
        read_message(&value, name, &r, block_bytes(file), message_for(kind, optional), 0);
    *out = status ? NULL : tensor_ref(value);
    for (size_t i = 0; i < r.made.count; i++)
        tensor_unref(r.made.items[i]);
    arena_free(&r.memory);
    return status;
}

oxp_status pb_read_any(oxp_tensor **out, str *name, block *file)
{
    oxp_status as_tensor = pb_read(out, name, file, KIND_TENSOR, false);
    for (tensor_kind kind = KIND_SEQUENCE; as_tensor && kind <= KIND_MAP; kind++) {
        oxp_status status = pb_read(out, name, file, kind, false);
        if (!status) {
            oxp_error_free(as_tensor);
            return OXP_OK;
        }
        oxp_error_free(status);
    }
    return as_tensor;
}

static oxp_status put_message(buffer *b, str name, const oxp_tensor *t, bool optional);

static oxp_status put_element(buffer *b, const oxp_tensor *t, bool optional)
{
    size_t opened = wire_open(b, FIELD_TYPE + message_for(t->kind, optional));
    OXP_TRY(put_message(b, (str){0}, t, optional));
    wire_close(b, opened);
    return OXP_OK;
}

static oxp_status put_sequence(buffer *b, const oxp_tensor *t)
{
    bool optional = false;
    for (size_t i = 0; i < t->count; i++)
        optional = optional || t->items[i]->kind == KIND_NONE;
    wire_put_int(b, FIELD_TYPE, message_for(t->count ? t->items[0]->kind : KIND_TENSOR, optional));
    for (size_t i = 0; i < t->count; i++)
        OXP_TRY(put_element(b, t->items[i], optional));
    return OXP_OK;
}

static oxp_status put_map(buffer *b, const oxp_tensor *keys, const oxp_tensor *values)
{
    wire_put_int(b, FIELD_TYPE, keys->type);
    for (size_t i = 0; i < keys->count; i++) {
        if (keys->type == DT_STRING)
            wire_put_bytes(b, FIELD_STRING_KEYS, keys->s[i]);
        else
            wire_put_int(b, FIELD_INTEGER_KEYS, tensor_int_at(keys, i));
    }
    oxp_tensor *scalar;
    OXP_TRY(tensor_new(&scalar, NULL, values->type, FORM_WIDE, 0, NULL));
    size_t opened = wire_open(b, FIELD_MAP_VALUES);
    wire_put_int(b, FIELD_TYPE, MESSAGE_TENSOR);
    oxp_status status = OXP_OK;
    for (size_t i = 0; i < values->count && !status; i++) {
        tensor_read(scalar->data, values, i, 1);
        status = put_element(b, scalar, false);
    }
    wire_close(b, opened);
    tensor_unref(scalar);
    return status;
}

static oxp_status put_message(buffer *b, str name, const oxp_tensor *t, bool optional)
{
    message_kind kind = message_for(t->kind, optional);
    if (kind == MESSAGE_TENSOR)
        return tensor_to_proto(b, name, t);
    if (name.size > 0)
        wire_put_bytes(b, FIELD_NAME, name);
    if (kind == MESSAGE_SEQUENCE)
        return put_sequence(b, t);
    if (kind == MESSAGE_MAP)
        return put_map(b, t->items[0], t->items[1]);
    wire_put_int(b, FIELD_TYPE, t->kind == KIND_NONE ? MESSAGE_NONE : message_for(t->kind, false));
    return t->kind == KIND_NONE ? OXP_OK : put_element(b, t, false);
}

oxp_status pb_write(out_file *file, block_cache *cache, str name, const oxp_tensor *t,
                    bool optional)
{
    buffer b = {0};
    oxp_tensor *payload = NULL;
    oxp_status status;
    if (t->kind == KIND_TENSOR && t->type != DT_STRING && !optional) {
        tensor_to_proto_head(&b, name, t);
        status = tensor_to_form(&payload, cache, t, FORM_STORED);
    } else {
        status = put_message(&b, name, t, optional);
    }
    if (!status)
        status = out_file_write_buffer(file, &b);
    if (!status && payload)
        status = out_file_write(file, payload->data, tensor_bytes(payload));
    tensor_unref(payload);
    buffer_free(&b);
    return status;
}
