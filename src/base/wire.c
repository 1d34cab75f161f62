#include "base/wire.h"

#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "weights are used where they are mapped");

static const char CUT_SHORT[] = "it ends in the middle of a field";

wire_reader wire_read(str message)
{
    return (wire_reader){message, NULL};
}

static bool stop(wire_reader *r, const char *problem)
{
    r->problem = problem;
    return false;
}

static bool take(str *out, wire_reader *r, uint64_t size)
{
    if (size > r->rest.size)
        return stop(r, CUT_SHORT);
    *out = (str){r->rest.data, size};
    r->rest = (str){r->rest.data + size, r->rest.size - size};
    return true;
}

static bool read_varint(uint64_t *out, wire_reader *r)
{
    uint64_t value = 0;
    for (size_t i = 0; i < 10; i++) {
        if (i == r->rest.size)
            return stop(r, CUT_SHORT);
        uint64_t byte = (unsigned char)r->rest.data[i];
        value |= (byte & 0x7f) << (7 * i);
        if (byte < 0x80) {
            *out = value;
            r->rest = (str){r->rest.data + i + 1, r->rest.size - i - 1};
            return true;
        }
    }
    return stop(r, "a number is longer than ten bytes");
}

static bool read_scalar(uint64_t *out, wire_reader *r, wire_type type)
{
    if (type == WIRE_VARINT)
        return read_varint(out, r);
    str bytes;
    if (!take(&bytes, r, type == WIRE_FIXED32 ? 4 : 8))
        return false;
    *out = 0;
    memcpy(out, bytes.data, bytes.size);
    return true;
}

bool wire_next_scalar(uint64_t *out, wire_reader *r, wire_type type)
{
    return !r->problem && r->rest.size && read_scalar(out, r, type);
}

bool wire_next(wire_field *out, wire_reader *r)
{
    const char *start = r->rest.data;
    uint64_t tag;
    if (!wire_next_scalar(&tag, r, WIRE_VARINT))
        return false;
    if (tag >> 3 == 0 || tag >> 32)
        return stop(r, "a field has an impossible number");
    *out = (wire_field){.number = (uint32_t)(tag >> 3), .type = (wire_type)(tag & 7)};

    if (out->type == WIRE_BYTES) {
        uint64_t size;
        if (!read_varint(&size, r) || !take(&out->bytes, r, size))
            return false;
    } else if (out->type == WIRE_VARINT || out->type == WIRE_FIXED32 || out->type == WIRE_FIXED64) {
        const char *payload = r->rest.data;
        if (!read_scalar(&out->value, r, out->type))
            return false;
        out->bytes = (str){payload, (size_t)(r->rest.data - payload)};
    } else {
        return stop(r, "a field has an unknown encoding");
    }
    out->source = (str){start, (size_t)(r->rest.data - start)};
    return true;
}

oxp_status wire_status(const wire_reader *r)
{
    return r->problem ? error_new(OXP_E_FORMAT, "truncated or damaged: %s", r->problem) : OXP_OK;
}

float wire_float(uint64_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

double wire_double(uint64_t bits)
{
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

size_t wire_varint_size(uint64_t value)
{
    size_t size = 1;
    while (value >>= 7)
        size++;
    return size;
}

static void store_varint(char *at, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        *at++ = (char)(value | 0x80);
    *at = (char)value;
}

void wire_put_varint(buffer *b, uint64_t value)
{
    char *at = buffer_extend(b, wire_varint_size(value));
    if (at)
        store_varint(at, value);
}

static void put_tag(buffer *b, uint32_t number, wire_type type)
{
    wire_put_varint(b, (uint64_t)number << 3 | type);
}

void wire_put_int(buffer *b, uint32_t number, int64_t value)
{
    put_tag(b, number, WIRE_VARINT);
    wire_put_varint(b, (uint64_t)value);
}

void wire_put_float(buffer *b, uint32_t number, float value)
{
    put_tag(b, number, WIRE_FIXED32);
    buffer_add(b, &value, sizeof value);
}

void wire_put_header(buffer *b, uint32_t number, uint64_t size)
{
    put_tag(b, number, WIRE_BYTES);
    wire_put_varint(b, size);
}

void wire_put_bytes(buffer *b, uint32_t number, str bytes)
{
    wire_put_header(b, number, bytes.size);
    buffer_add(b, bytes.data, bytes.size);
}

size_t wire_open(buffer *b, uint32_t number)
{
    put_tag(b, number, WIRE_BYTES);
    return b->size;
}

void wire_close(buffer *b, size_t opened)
{
    size_t size = b->size - opened, prefix = wire_varint_size(size);
    if (!buffer_extend(b, prefix))
        return;
    memmove(b->data + opened + prefix, b->data + opened, size);
    store_varint(b->data + opened, size);
}
