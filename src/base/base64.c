#include "base/base64.h"

#include <string.h>

static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

void base64_encode(char *text, str bytes)
{
    const unsigned char *in = (const unsigned char *)bytes.data;
    for (size_t at = 0; at < bytes.size; at += 3) {
        size_t left = bytes.size - at;
        uint32_t group = (uint32_t)in[at] << 16 | (left > 1 ? (uint32_t)in[at + 1] << 8 : 0) |
                         (left > 2 ? in[at + 2] : 0);
        *text++ = alphabet[group >> 18];
        *text++ = alphabet[group >> 12 & 63];
        *text++ = left > 1 ? alphabet[group >> 6 & 63] : '=';
        *text++ = left > 2 ? alphabet[group & 63] : '=';
    }
}

bool base64_decode(size_t *size, unsigned char *bytes, str text)
{
    signed char digits[256];
    memset(digits, -1, sizeof digits);
    for (int i = 0; i < 64; i++)
        digits[(unsigned char)alphabet[i]] = (signed char)i;
    while (text.size > 0 && text.data[text.size - 1] == '=')
        text.size--;
    uint32_t pending = 0;
    *size = 0;
    for (size_t i = 0; i < text.size; i++) {
        signed char digit = digits[(unsigned char)text.data[i]];
        if (digit < 0)
            return false;
        pending = pending << 6 | (uint32_t)digit;
        if (i % 4 != 0)
            bytes[(*size)++] = (unsigned char)(pending >> (6 - 2 * (i % 4)));
    }
    return true;
}
