#include "tensor/proto.h"

#include "base/wire.h"
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The field numbers of TensorProto. */
enum {
    FIELD_DIMS = 1,
    FIELD_DATA_TYPE = 2,
    FIELD_SEGMENT = 3,
    FIELD_FLOAT_DATA = 4,
    FIELD_INT32_DATA = 5,
    FIELD_STRING_DATA = 6,
    FIELD_INT64_DATA = 7,
    FIELD_NAME = 8,
    FIELD_RAW_DATA = 9,
    FIELD_DOUBLE_DATA = 10,
    FIELD_UINT64_DATA = 11,
    FIELD_EXTERNAL_DATA = 13,
    FIELD_DATA_LOCATION = 14,
};

enum {
    SPARSE_VALUES = 1,
    SPARSE_INDICES = 2,
    SPARSE_DIMS = 3,
};

/* A few bytes of sparse tensor can ask for any amount of memory. */
#define MAX_DENSE_BYTES ((size_t)1 << 34)

typedef struct tensor_message {
    str bytes;
    proto_header *header;
    int64_t type_number;
    size_t count;
    bool too_many_dims, has_segment;
    str raw;
    str offset, length; /* of external data, as text */
} tensor_message;

/* The repeated field that holds the values of a type when raw_data does not. */
typedef struct typed_field {
    uint32_t number;
    wire_type wire;
    const char *name;
} typed_field;

static typed_field typed_field_for(dtype type)
{
    switch (type) {
    case DT_FLOAT32:
    case DT_COMPLEX64:
        return (typed_field){FIELD_FLOAT_DATA, WIRE_FIXED32, "float_data"};
    case DT_FLOAT64:
    case DT_COMPLEX128:
        return (typed_field){FIELD_DOUBLE_DATA, WIRE_FIXED64, "double_data"};
    case DT_INT64:
        return (typed_field){FIELD_INT64_DATA, WIRE_VARINT, "int64_data"};
    case DT_UINT32:
    case DT_UINT64:
        return (typed_field){FIELD_UINT64_DATA, WIRE_VARINT, "uint64_data"};
    case DT_STRING:
        return (typed_field){FIELD_STRING_DATA, WIRE_BYTES, "string_data"};
    default:
        return (typed_field){FIELD_INT32_DATA, WIRE_VARINT, "int32_data"};
    }
}

/* A repeated scalar may come packed or one at a time. */
static bool holds(const wire_field *f, wire_type type)
{
    return f->type == type || f->type == WIRE_BYTES;
}

static oxp_status wrong_encoding(const wire_field *f)
{
    return error_new(OXP_E_FORMAT, "field %" PRIu32 " is not encoded as a tensor's would be",
                     f->number);
}

static oxp_status read_dims(proto_header *header, bool *too_many, const wire_field *f)
{
    if (!holds(f, WIRE_VARINT))
        return wrong_encoding(f);
    wire_reader r = wire_read(f->bytes);
    for (uint64_t size; wire_next_scalar(&size, &r, WIRE_VARINT);) {
        if (header->rank < MAX_RANK)
            header->dims[header->rank++] = (int64_t)size;
        else
            *too_many = true;
    }
    return wire_status(&r);
}

static oxp_status too_many_dims(void)
{
    return error_new(OXP_E_LIMIT, "the tensor has more than %d dimensions", MAX_RANK);
}

static oxp_status read_external_entry(tensor_message *m, str entry)
{
    str key = {0};
    str value = {0};
    wire_reader r = wire_read(entry);
    for (wire_field f; wire_next(&f, &r);) {
        if (f.type == WIRE_BYTES && f.number == 1)
            key = f.bytes;
        else if (f.type == WIRE_BYTES && f.number == 2)
            value = f.bytes;
    }
    if (str_is(key, "location"))
        m->header->location = value;
    else if (str_is(key, "offset"))
        m->offset = value;
    else if (str_is(key, "length"))
        m->length = value;
    return wire_status(&r);
}

static oxp_status read_field(tensor_message *m, const wire_field *f)
{
    bool is_number = f->number == FIELD_DATA_TYPE || f->number == FIELD_DATA_LOCATION;
    bool is_bytes = f->number == FIELD_NAME || f->number == FIELD_RAW_DATA ||
                    f->number == FIELD_EXTERNAL_DATA || f->number == FIELD_SEGMENT;
    if ((is_number && f->type != WIRE_VARINT) || (is_bytes && f->type != WIRE_BYTES))
        return wrong_encoding(f);
    switch (f->number) {
    case FIELD_DIMS:
        return read_dims(m->header, &m->too_many_dims, f);
    case FIELD_EXTERNAL_DATA:
        return read_external_entry(m, f->bytes);
    case FIELD_DATA_TYPE:
        m->type_number = (int64_t)f->value;
        m->header->type = dtype_from_number(m->type_number);
        break;
    case FIELD_SEGMENT:
        m->has_segment = true;
        break;
    case FIELD_NAME:
        m->header->name = f->bytes;
        break;
    case FIELD_RAW_DATA:
        m->raw = f->bytes;
        break;
    case FIELD_DATA_LOCATION:
        m->header->external = f->value == 1;
        break;
    default:
        break;
    }
    return OXP_OK;
}

/* Reads all but the typed fields, whose meaning depends on the element type. */
static oxp_status read_description(tensor_message *m)
{
    wire_reader r = wire_read(m->bytes);
    for (wire_field f; wire_next(&f, &r);)
        OXP_TRY(read_field(m, &f));
    OXP_TRY(wire_status(&r));
    if (m->too_many_dims)
        return too_many_dims();
    if (m->type_number == 0)
        return error_new(OXP_E_FORMAT, "the tensor has no element type");
    if (m->header->type == DT_UNKNOWN)
        return error_new(OXP_E_UNSUPPORTED, "the element type number %" PRId64 " is not known",
                         m->type_number);
    if (m->has_segment)
        return error_new(OXP_E_UNSUPPORTED, "tensors split into segments are not supported");
    return shape_count(&m->count, m->header->rank, m->header->dims);
}

static oxp_status wrong_length(const tensor_message *m, const char *where, uint64_t has,
                               size_t needs, const char *unit)
{
    return error_new(OXP_E_FORMAT, "%s holds %" PRIu64 " %s, but %s%s needs %zu", where, has, unit,
                     dtype_name(m->header->type), SHAPE_OF(m->header), needs);
}

static oxp_status view_of(oxp_tensor **out, const tensor_message *m, block *owner, const void *data)
{
    return tensor_view(out, owner, data, m->header->type, FORM_STORED, m->header->rank,
                       m->header->dims);
}

static oxp_status external_number(int64_t *out, str text, const char *what)
{
    *out = 0;
    if (text.size > 0 && (!str_to_int(out, text) || *out < 0))
        return error_new(OXP_E_FORMAT, "the %s of the external data is \"%.*s\", not a byte count",
                         what, STR_ARG(text));
    return OXP_OK;
}

static oxp_status from_external(oxp_tensor **out, const tensor_message *m,
                                const proto_source *source)
{
    str location = m->header->location;
    if (location.size == 0)
        return error_new(OXP_E_FORMAT, "the data is marked as external, but no file is named");
    if (!source->open_external)
        return error_new(OXP_E_IO,
                         "the data is in the external file \"%.*s\", which cannot be "
                         "found from here",
                         STR_ARG(location));
    int64_t offset;
    int64_t length;
    OXP_TRY(external_number(&offset, m->offset, "offset"));
    OXP_TRY(external_number(&length, m->length, "length"));
    size_t size = dtype_stored_size(m->header->type, m->count);
    /* Writers use a length of 0 for "not given". */
    if (length != 0 && (uint64_t)length != size)
        return wrong_length(m, "the external data", (uint64_t)length, size, "bytes");
    block *file;
    OXP_TRY(source->open_external(&file, source->context, location));
    if (size == 0)
        return view_of(out, m, file, file->data);
    if ((uint64_t)offset > file->size || size > file->size - (size_t)offset)
        return error_new(OXP_E_FORMAT,
                         "the external data file \"%.*s\" is too short: it has %zu "
                         "bytes, but the tensor ends at byte %" PRIu64,
                         STR_ARG(location), file->size, (uint64_t)offset + size);
    return view_of(out, m, file, (const char *)file->data + offset);
}

/* The bits that one entry of a typed field contributes to the stored form. */
static unsigned entry_bits(dtype type)
{
    unsigned bits = dtype_bits(type);
    if (dtype_class_of(type) == CLASS_COMPLEX)
        return bits / 2;
    /* An entry is a packed byte for the 2- and 4-bit types, but one element for the 6-bit ones. */
    return bits == 6 ? 6 : MAX(bits, 8);
}

static size_t entries_needed(dtype type, size_t count)
{
    if (type == DT_STRING || entry_bits(type) == 6)
        return count;
    return dtype_stored_size(type, count) * 8 / entry_bits(type);
}

/* Counting comes before allocating, so that a wrong shape cannot ask for memory. */
static oxp_status count_entries(size_t *count, str *longest_run, str message, typed_field field)
{
    wire_reader r = wire_read(message);
    for (wire_field f; wire_next(&f, &r);) {
        if (f.number != field.number)
            continue;
        if (!holds(&f, field.wire))
            return wrong_encoding(&f);
        if (f.bytes.size > longest_run->size)
            *longest_run = f.bytes;
        if (field.wire == WIRE_BYTES) {
            *count += 1;
        } else if (field.wire == WIRE_VARINT) {
            for (size_t i = 0; i < f.bytes.size; i++)
                *count += (unsigned char)f.bytes.data[i] < 0x80;
        } else {
            size_t size = field.wire == WIRE_FIXED32 ? 4 : 8;
            if (f.bytes.size % size != 0)
                return error_new(OXP_E_FORMAT, "%s ends in the middle of a value", field.name);
            *count += f.bytes.size / size;
        }
    }
    return wire_status(&r);
}

/* `stored` starts as zeros when entries are narrower than a byte. */
static void put_entry(unsigned char *stored, size_t index, unsigned bits, uint64_t value)
{
    if (bits == 6) {
        size_t at = index * 6;
        unsigned shifted = (unsigned)(value & 63) << (at % 8);
        stored[at / 8] |= (unsigned char)shifted;
        if (shifted >> 8)
            stored[at / 8 + 1] |= (unsigned char)(shifted >> 8);
        return;
    }
    for (unsigned byte = 0; byte < bits / 8; byte++)
        stored[index * (bits / 8) + byte] = (unsigned char)(value >> (8 * byte));
}

static oxp_status fill_from_entries(oxp_tensor *t, str message, typed_field field)
{
    unsigned bits = entry_bits(t->type);
    if (bits == 6 && t->count > 0)
        memset(t->data, 0, tensor_bytes(t));
    size_t index = 0;
    wire_reader r = wire_read(message);
    for (wire_field f; wire_next(&f, &r);) {
        if (f.number != field.number)
            continue;
        if (t->type == DT_STRING) {
            t->s[index++] = f.bytes;
            continue;
        }
        wire_reader run = wire_read(f.bytes);
        for (uint64_t value; wire_next_scalar(&value, &run, field.wire);)
            put_entry(t->data, index++, bits, t->type == DT_BOOL ? value != 0 : value);
        OXP_TRY(wire_status(&run));
    }
    return t->type == DT_STRING ? tensor_own_strings(t) : OXP_OK;
}

static oxp_status from_typed_field(oxp_tensor **out, const tensor_message *m, block *owner)
{
    const proto_header *h = m->header;
    typed_field field = typed_field_for(h->type);
    size_t entries = 0;
    str run = {0};
    OXP_TRY(count_entries(&entries, &run, m->bytes, field));
    size_t needed = entries_needed(h->type, m->count);
    if (entries != needed)
        return wrong_length(m, entries ? field.name : "the tensor", entries, needed, "values");
    bool fixed = field.wire == WIRE_FIXED32 || field.wire == WIRE_FIXED64;
    if (fixed && run.size > 0 && run.size == dtype_stored_size(h->type, m->count))
        return view_of(out, m, owner, run.data);

    oxp_tensor *t;
    OXP_TRY(tensor_new(&t, NULL, h->type, h->type == DT_STRING ? FORM_WIDE : FORM_STORED, h->rank,
                       h->dims));
    oxp_status status = fill_from_entries(t, m->bytes, field);
    if (status)
        tensor_unref(t);
    else
        *out = t;
    return status;
}

oxp_status tensor_from_proto(oxp_tensor **out, proto_header *header, str message,
                             const proto_source *source)
{
    proto_header unused;
    tensor_message m = {.bytes = message, .header = header ? header : &unused};
    *m.header = (proto_header){0};
    *out = NULL;
    OXP_TRY(read_description(&m));
    if (m.header->type == DT_STRING && (m.header->external || m.raw.size > 0))
        return error_new(OXP_E_FORMAT,
                         "strings must be in string_data, not in raw or external data");
    if (m.header->external)
        return from_external(out, &m, source);
    if (m.raw.size == 0)
        return from_typed_field(out, &m, source->owner);
    size_t size = dtype_stored_size(m.header->type, m.count);
    if (m.raw.size != size)
        return wrong_length(&m, "raw_data", m.raw.size, size, "bytes");
    return view_of(out, &m, source->owner, m.raw.data);
}

static void free_zeros(block *b)
{
    free(b->data);
}

/* calloc leaves the pages untouched, so the zeros of a large sparse tensor cost no memory. */
static oxp_status zeros_new(oxp_tensor **out, const proto_header *h, tensor_form form,
                            size_t element_size)
{
    size_t count;
    OXP_TRY(shape_count(&count, h->rank, h->dims));
    if (count > MAX_DENSE_BYTES / element_size)
        return error_new(OXP_E_LIMIT, "a sparse %s%s would take more than %zu GiB when dense",
                         dtype_name(h->type), SHAPE_OF(h), MAX_DENSE_BYTES >> 30);
    void *data = calloc(MAX(count, 1), element_size);
    if (!data)
        return error_memory();
    block *owner;
    oxp_status status = block_wrap(&owner, data, count * element_size, free_zeros, NULL);
    if (status) {
        free(data);
        return status;
    }
    status = tensor_view(out, owner, data, h->type, form, h->rank, h->dims);
    block_unref(owner);
    return status;
}

/* Where value number `k` goes in `dense`. */
static oxp_status sparse_position(size_t *out, const oxp_tensor *dense, const oxp_tensor *indices,
                                  size_t k)
{
    bool flat = indices->rank == 1;
    size_t axes = flat ? 1 : (size_t)dense->rank;
    *out = 0;
    for (size_t axis = 0; axis < axes; axis++) {
        int64_t index = tensor_int_at(indices, k * axes + axis);
        int64_t size = flat ? (int64_t)dense->count : dense->dims[axis];
        if (index < 0 || index >= size)
            return error_new(OXP_E_FORMAT, "the sparse index %" PRId64 " is outside the shape %s",
                             index, SHAPE_OF(dense));
        *out = *out * (size_t)size + (size_t)index;
    }
    return OXP_OK;
}

static oxp_status check_indices(const oxp_tensor *indices, size_t value_count, int rank)
{
    if (!indices)
        return error_new(OXP_E_FORMAT, "the sparse tensor has values but no indices");
    bool fits = (indices->rank == 1 || (indices->rank == 2 && indices->dims[1] == rank)) &&
                (size_t)indices->dims[0] == value_count;
    if (!fits || !dtype_is_integer(indices->type))
        return error_new(OXP_E_FORMAT,
                         "the sparse indices are %s%s, but should be int64[%zu] or "
                         "int64[%zu,%d]",
                         dtype_name(indices->type), SHAPE_OF(indices), value_count, value_count,
                         rank);
    return OXP_OK;
}

static oxp_status scatter(oxp_tensor *dense, const oxp_tensor *values, const oxp_tensor *indices,
                          size_t element_size)
{
    for (size_t k = 0; k < values->count; k++) {
        size_t position;
        OXP_TRY(sparse_position(&position, dense, indices, k));
        char *element = (char *)dense->data + position * element_size;
        if (dense->form == FORM_WIDE)
            tensor_read(element, values, k, 1);
        else
            memcpy(element, (const char *)values->data + k * element_size, element_size);
    }
    return dense->type == DT_STRING ? tensor_own_strings(dense) : OXP_OK;
}

static oxp_status densify(oxp_tensor **out, const proto_header *h, const oxp_tensor *values,
                          const oxp_tensor *indices)
{
    if (values->count > 0)
        OXP_TRY(check_indices(indices, values->count, h->rank));
    bool whole_bytes = h->type != DT_STRING && dtype_bits(h->type) % 8 == 0;
    size_t element_size = whole_bytes ? dtype_stored_size(h->type, 1) : dtype_wide_size(h->type);
    oxp_tensor *dense = NULL;
    OXP_TRY(zeros_new(&dense, h, whole_bytes ? FORM_STORED : FORM_WIDE, element_size));
    oxp_status status = scatter(dense, values, indices, element_size);
    if (status)
        tensor_unref(dense);
    else
        *out = dense;
    return status;
}

oxp_status tensor_from_sparse_proto(oxp_tensor **out, proto_header *header, str message,
                                    const proto_source *source)
{
    proto_header unused;
    header = header ? header : &unused;
    *header = (proto_header){0};
    *out = NULL;
    str parts[SPARSE_INDICES + 1] = {{0}};
    bool too_many = false;
    wire_reader r = wire_read(message);
    for (wire_field f; wire_next(&f, &r);) {
        if (f.number == SPARSE_DIMS)
            OXP_TRY(read_dims(header, &too_many, &f));
        else if (f.number <= SPARSE_INDICES && f.type == WIRE_BYTES)
            parts[f.number] = f.bytes;
    }
    OXP_TRY(wire_status(&r));

    proto_header of_values;
    oxp_tensor *values = NULL;
    oxp_tensor *indices = NULL;
    oxp_status status = error_context(
        tensor_from_proto(&values, &of_values, parts[SPARSE_VALUES], source), "sparse values");
    header->name = of_values.name;
    header->type = of_values.type;
    header->external = of_values.external;
    header->location = of_values.location;
    if (!status && too_many)
        status = too_many_dims();
    if (!status && parts[SPARSE_INDICES].size > 0)
        status = error_context(tensor_from_proto(&indices, NULL, parts[SPARSE_INDICES], source),
                               "sparse indices");
    if (!status && values)
        status = densify(out, header, values, indices);
    tensor_unref(values);
    tensor_unref(indices);
    return status;
}

static void put_shape_and_type(buffer *b, const oxp_tensor *t)
{
    for (int axis = 0; axis < t->rank; axis++)
        wire_put_int(b, FIELD_DIMS, t->dims[axis]);
    wire_put_int(b, FIELD_DATA_TYPE, t->type);
}

static void put_name(buffer *b, str name)
{
    if (name.size > 0)
        wire_put_bytes(b, FIELD_NAME, name);
}

void tensor_to_proto_head(buffer *b, str name, const oxp_tensor *t)
{
    put_shape_and_type(b, t);
    put_name(b, name);
    wire_put_header(b, FIELD_RAW_DATA, dtype_stored_size(t->type, t->count));
}

oxp_status tensor_to_proto(buffer *b, str name, const oxp_tensor *t)
{
    if (t->kind != KIND_TENSOR)
        return error_new(OXP_E_ARGUMENT,
                         "\"%.*s\" is not a tensor, so a TensorProto cannot hold it",
                         STR_ARG(name));
    if (t->type == DT_STRING) {
        put_shape_and_type(b, t);
        for (size_t i = 0; i < t->count; i++)
            wire_put_bytes(b, FIELD_STRING_DATA, t->s[i]);
        put_name(b, name);
        return buffer_status(b);
    }
    tensor_to_proto_head(b, name, t);
    size_t size = dtype_stored_size(t->type, t->count);
    void *payload = size > 0 ? buffer_extend(b, size) : NULL;
    if (payload && t->form == FORM_STORED) {
        memcpy(payload, t->data, size);
    } else if (payload) {
        ((char *)payload)[size - 1] = 0; /* the padding after packed elements */
        dtype_narrow(payload, t->type, t->data, 0, t->count);
    }
    return buffer_status(b);
}

static void put_external_entry(buffer *b, const char *key, str value)
{
    size_t opened = wire_open(b, FIELD_EXTERNAL_DATA);
    wire_put_bytes(b, 1, str_of(key));
    wire_put_bytes(b, 2, value);
    wire_close(b, opened);
}

static void put_external_number(buffer *b, const char *key, uint64_t number)
{
    char text[24];
    snprintf(text, sizeof text, "%" PRIu64, number);
    put_external_entry(b, key, str_of(text));
}

void tensor_to_proto_external(buffer *b, str name, const oxp_tensor *t, str location,
                              uint64_t offset)
{
    put_shape_and_type(b, t);
    put_name(b, name);
    put_external_entry(b, "location", location);
    put_external_number(b, "offset", offset);
    put_external_number(b, "length", dtype_stored_size(t->type, t->count));
    wire_put_int(b, FIELD_DATA_LOCATION, 1);
}
