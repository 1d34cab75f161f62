/* Tensor names inside JSON text that is written piece by piece. */
#ifndef OXP_IO_JSON_NAME_H
#define OXP_IO_JSON_NAME_H

#include "io/unicode.h"
#include <string.h>

/* Adds `name` in quotes. JSON has no way to say bytes that are not UTF-8, and jansson reads no key
 * with a NUL. */
static inline oxp_status put_json_name(buffer *b, str name)
{
    if (!utf8_count(NULL, name) || (name.size && memchr(name.data, 0, name.size)))
        return error_new(OXP_E_UNSUPPORTED,
                         "names in this format must be UTF-8 without NUL; write a folder instead");
    buffer_putc(b, '"');
    for (size_t i = 0; i < name.size; i++) {
        unsigned char c = (unsigned char)name.data[i];
        if (c < ' ' || c == '"' || c == '\\')
            buffer_printf(b, "\\u%04x", c);
        else
            buffer_putc(b, (char)c);
    }
    buffer_putc(b, '"');
    return OXP_OK;
}

#endif
