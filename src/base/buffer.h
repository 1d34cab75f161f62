/* A growing run of bytes. Start from {0}. A failed allocation sticks, so check once at the end. */
#ifndef OXP_BASE_BUFFER_H
#define OXP_BASE_BUFFER_H

#include "base/str.h"

typedef struct buffer {
    char *data; /* followed by a NUL, once anything was added */
    size_t size;
    size_t capacity;
    bool failed;
} buffer;

void buffer_add(buffer *b, const void *bytes, size_t size);
void buffer_puts(buffer *b, const char *text);
void buffer_putc(buffer *b, char c);
/* Numbers are written as in the C locale. */
PRINTF_LIKE(2, 3) void buffer_printf(buffer *b, const char *format, ...);
PRINTF_LIKE(2, 0) void buffer_vprintf(buffer *b, const char *format, va_list args);
/* Adds `s` with control characters and bytes that are not UTF-8 written as \xNN. */
void buffer_add_printable(buffer *b, str s);
/* Adds `size` bytes for the caller to fill. NULL on failure. */
void *buffer_extend(buffer *b, size_t size);

str buffer_str(const buffer *b);
const char *buffer_text(const buffer *b); /* never NULL */
OXP_CHECKED oxp_status buffer_status(const buffer *b);
void buffer_clear(buffer *b);
void buffer_free(buffer *b);

#endif
