#include "base/buffer.h"

#include "base/checked.h"
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void *buffer_extend(buffer *b, size_t size)
{
    if (b->failed || size > SIZE_MAX / 4 - b->size) {
        b->failed = true;
        return NULL;
    }
    size_t needed = b->size + size + 1;
    if (!b->data || needed > b->capacity) {
        size_t capacity = MAX(needed, b->capacity * 2 + 64);
        char *data = realloc(b->data, capacity);
        if (!data) {
            b->failed = true;
            return NULL;
        }
        b->data = data;
        b->capacity = capacity;
    }
    char *start = b->data + b->size;
    b->size += size;
    b->data[b->size] = '\0';
    return start;
}

void buffer_add(buffer *b, const void *bytes, size_t size)
{
    void *start = buffer_extend(b, size);
    if (start && size)
        memcpy(start, bytes, size);
}

void buffer_puts(buffer *b, const char *text)
{
    buffer_add(b, text, strlen(text));
}

void buffer_putc(buffer *b, char c)
{
    buffer_add(b, &c, 1);
}

void buffer_vprintf(buffer *b, const char *format, va_list args)
{
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain) {
        b->failed = true;
        return;
    }
    locale_t previous = uselocale(plain);
    char brief[256];
    va_list again;
    va_copy(again, args);
    int size = vsnprintf(brief, sizeof brief, format, args);
    if (size < 0) {
        b->failed = true;
    } else if ((size_t)size < sizeof brief) {
        buffer_add(b, brief, (size_t)size);
    } else {
        char *start = buffer_extend(b, (size_t)size);
        if (start)
            vsnprintf(start, (size_t)size + 1, format, again);
    }
    va_end(again);
    uselocale(previous);
    freelocale(plain);
}

void buffer_printf(buffer *b, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    buffer_vprintf(b, format, args);
    va_end(args);
}

/* C0 and C1 controls, and the marks that reorder text on a terminal. */
static bool is_control(const unsigned char *bytes, size_t length)
{
    if (length == 1)
        return bytes[0] < 0x20 || bytes[0] == 0x7f;
    if (length == 2)
        return bytes[0] == 0xc2 && bytes[1] < 0xa0;
    return length == 3 && bytes[0] == 0xe2 &&
           ((bytes[1] == 0x80 && bytes[2] >= 0xa8 && bytes[2] <= 0xae) ||
            (bytes[1] == 0x81 && bytes[2] >= 0xa6 && bytes[2] <= 0xa9));
}

void buffer_add_printable(buffer *b, str s)
{
    size_t plain = 0;
    for (size_t at = 0; at < s.size;) {
        const unsigned char *bytes = (const unsigned char *)s.data + at;
        size_t length = str_utf8_length((str){s.data + at, s.size - at});
        if (length && !is_control(bytes, length)) {
            at += length;
            continue;
        }
        buffer_add(b, s.data + plain, at - plain);
        buffer_printf(b, "\\x%02x", bytes[0]);
        plain = ++at;
    }
    if (plain < s.size)
        buffer_add(b, s.data + plain, s.size - plain);
}

const char *buffer_text(const buffer *b)
{
    return b->data ? b->data : "";
}

str buffer_str(const buffer *b)
{
    return (str){buffer_text(b), b->size};
}

oxp_status buffer_status(const buffer *b)
{
    return b->failed ? error_memory() : OXP_OK;
}

void buffer_clear(buffer *b)
{
    b->size = 0;
    b->failed = false;
    if (b->data)
        b->data[0] = '\0';
}

void buffer_free(buffer *b)
{
    free(b->data);
    *b = (buffer){0};
}
