/* The messages that are written from their structs alone. */
#include "model/encode.h"

#include "model/fields.h"
#include "tensor/proto.h"
#include <inttypes.h>
#include <stdio.h>

static void encode_shape(buffer *out, const value_type *type)
{
    size_t shape = wire_open(out, TYPE_SHAPE);
    for (int i = 0; i < type->rank; i++) {
        size_t dim = wire_open(out, SHAPE_DIM);
        if (type->dims[i].size >= 0)
            wire_put_int(out, DIM_VALUE, type->dims[i].size);
        else if (type->dims[i].symbol.size)
            wire_put_bytes(out, DIM_PARAM, type->dims[i].symbol);
        wire_close(out, dim);
    }
    wire_close(out, shape);
}

static void encode_nested_type(buffer *out, uint32_t number, const value_type *type)
{
    size_t opened = wire_open(out, number);
    encode_type(out, type);
    wire_close(out, opened);
}

void encode_type(buffer *out, const value_type *type)
{
    uint32_t number = type->optional                ? TYPE_OPTIONAL
                      : type->kind == KIND_SEQUENCE ? TYPE_SEQUENCE
                      : type->kind == KIND_MAP      ? TYPE_MAP
                                                    : TYPE_TENSOR;
    value_type plain = *type;
    plain.optional = false;
    value_type any_shape = {.dtype = type->dtype, .rank = -1};
    const value_type *element = type->element ? type->element : &any_shape;

    size_t opened = wire_open(out, number);
    if (number == TYPE_OPTIONAL || number == TYPE_SEQUENCE)
        encode_nested_type(out, TYPE_ELEMENT, type->optional ? &plain : element);
    else
        wire_put_int(out, TYPE_ELEMENT, type->dtype);
    if (number == TYPE_MAP)
        encode_nested_type(out, TYPE_MAP_VALUES, element);
    if (number == TYPE_TENSOR && type->rank >= 0)
        encode_shape(out, type);
    wire_close(out, opened);
}

void encode_value_info(buffer *out, str name, const value_type *type)
{
    wire_put_bytes(out, INFO_NAME, name);
    if (type && (type->dtype || type->kind != KIND_TENSOR))
        encode_nested_type(out, INFO_TYPE, type);
}

static void put_pair(buffer *out, const char *key, str value)
{
    size_t opened = wire_open(out, TENSOR_EXTERNAL_DATA);
    wire_put_bytes(out, PAIR_KEY, str_of(key));
    wire_put_bytes(out, PAIR_VALUE, value);
    wire_close(out, opened);
}

static void put_number_pair(buffer *out, const char *key, uint64_t value)
{
    char digits[24];
    snprintf(digits, sizeof digits, "%" PRIu64, value);
    put_pair(out, key, str_of(digits));
}

void encode_tensor_outside(buffer *out, const tensor_site *site, str location, uint64_t offset)
{
    if (!site->source.size) {
        tensor_to_proto_external(out, site->name, site->tensor, location, offset);
        return;
    }
    const uint32_t data_fields = 1 << 4 | 1 << 5 | 1 << 7 | 1 << 9 | 1 << 10 | 1 << 11;
    const uint32_t replaced =
        data_fields | 1 << TENSOR_NAME | 1 << TENSOR_EXTERNAL_DATA | 1 << TENSOR_DATA_LOCATION;
    wire_reader r = wire_read(site->source);
    for (wire_field f; wire_next(&f, &r);)
        if (f.number >= 32 || !(replaced >> f.number & 1))
            buffer_add(out, f.source.data, f.source.size);
    if (site->name.size)
        wire_put_bytes(out, TENSOR_NAME, site->name);
    put_pair(out, "location", location);
    put_number_pair(out, "offset", offset);
    put_number_pair(out, "length", dtype_stored_size(site->tensor->type, site->tensor->count));
    wire_put_int(out, TENSOR_DATA_LOCATION, 1);
}
