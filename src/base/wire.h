/* The protobuf wire format. */
#ifndef OXP_BASE_WIRE_H
#define OXP_BASE_WIRE_H

#include "base/buffer.h"

typedef enum wire_type {
    WIRE_VARINT = 0,
    WIRE_FIXED64 = 1,
    WIRE_BYTES = 2,
    WIRE_FIXED32 = 5,
} wire_type;

typedef struct wire_field {
    uint32_t number;
    wire_type type;
    uint64_t value; /* a varint, or the bits of a fixed field */
    str bytes;      /* the payload, without tag and length */
    str source;     /* the whole field */
} wire_field;

/* wire_reader r = wire_read(message);
 * for (wire_field f; wire_next(&f, &r);) ...
 * OXP_TRY(wire_status(&r)); */
typedef struct wire_reader {
    str rest;
    const char *problem; /* why reading stopped early, or NULL */
} wire_reader;

wire_reader wire_read(str message);
bool wire_next(wire_field *out, wire_reader *r);
OXP_CHECKED oxp_status wire_status(const wire_reader *r);
/* The next element of a repeated scalar field. wire_read(field.bytes) serves for packed and
 * unpacked fields alike. */
bool wire_next_scalar(uint64_t *out, wire_reader *r, wire_type type);
float wire_float(uint64_t bits);
double wire_double(uint64_t bits);

size_t wire_varint_size(uint64_t value);
void wire_put_varint(buffer *b, uint64_t value);
void wire_put_int(buffer *b, uint32_t number, int64_t value);
void wire_put_float(buffer *b, uint32_t number, float value);
void wire_put_bytes(buffer *b, uint32_t number, str bytes);
/* The tag and length of a field whose `size` bytes the caller adds next. */
void wire_put_header(buffer *b, uint32_t number, uint64_t size);
/* A nested message: add its fields between the two calls. Closing moves the payload, so use
 * wire_put_header for large ones. */
size_t wire_open(buffer *b, uint32_t number);
void wire_close(buffer *b, size_t opened);

#endif
