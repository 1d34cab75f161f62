#include "io/unicode.h"

#include <stdlib.h>
#include <utf8proc.h>

static size_t first_length(str text)
{
    return (unsigned char)text.data[0] < 0x80 ? 1 : str_utf8_length(text);
}

bool utf8_count(size_t *count, str text)
{
    size_t points = 0;
    for (; text.size > 0; points++) {
        size_t length = first_length(text);
        if (length == 0)
            return false;
        text = (str){text.data + length, text.size - length};
    }
    if (count)
        *count = points;
    return true;
}

uint32_t utf8_take(str *text)
{
    const unsigned char *bytes = (const unsigned char *)text->data;
    size_t length = first_length(*text);
    uint32_t point = length == 1 ? bytes[0] : bytes[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++)
        point = point << 6 | (bytes[i] & 0x3f);
    *text = (str){text->data + length, text->size - length};
    return point;
}

bool utf8_add(buffer *b, uint32_t point)
{
    if (point > 0x10ffff || (point >= 0xd800 && point < 0xe000))
        return false;
    static const unsigned char lead[] = {0, 0xc0, 0xe0, 0xf0};
    int trailing = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    buffer_putc(b, (char)(lead[trailing] | point >> (6 * trailing)));
    while (trailing-- > 0)
        buffer_putc(b, (char)(0x80 | (point >> (6 * trailing) & 0x3f)));
    return true;
}

void utf8_add_spelled(buffer *b, str text, spelling form)
{
    static const utf8proc_option_t options[] = {
        [SPELL_COMPOSED] = UTF8PROC_COMPOSE,
        [SPELL_DECOMPOSED] = UTF8PROC_DECOMPOSE,
        [SPELL_PLAIN] = UTF8PROC_COMPOSE | UTF8PROC_COMPAT,
        [SPELL_FOLDED] = UTF8PROC_COMPOSE | UTF8PROC_COMPAT | UTF8PROC_CASEFOLD,
    };
    if (form == SPELL_AS_IT_IS || text.size == 0 || !utf8_count(NULL, text)) {
        buffer_add(b, text.data, text.size);
        return;
    }
    utf8proc_uint8_t *spelled;
    utf8proc_ssize_t size = utf8proc_map((const utf8proc_uint8_t *)text.data,
                                         (utf8proc_ssize_t)text.size, &spelled, options[form]);
    if (size >= 0)
        buffer_add(b, spelled, (size_t)size);
    else
        b->failed = true;
    free(spelled);
}
