#include "io/unicode.h"

#include <iconv.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#define REPLACEMENT_CHARACTER 0xfffd

/* The encoding that the byte order mark names, which is taken off `bytes`. */
static const char *take_byte_order_mark(str *bytes)
{
    static const struct {
        str mark;
        const char *encoding;
    } marks[] = {
        {{"\xef\xbb\xbf", 3}, "UTF-8"},    {{"\xff\xfe\0\0", 4}, "UTF-32LE"},
        {{"\0\0\xfe\xff", 4}, "UTF-32BE"}, {{"\xff\xfe", 2}, "UTF-16LE"},
        {{"\xfe\xff", 2}, "UTF-16BE"},
    };
    for (size_t i = 0; i < COUNT_OF(marks); i++) {
        str mark = marks[i].mark;
        if (bytes->size >= mark.size && memcmp(bytes->data, mark.data, mark.size) == 0) {
            *bytes = (str){bytes->data + mark.size, bytes->size - mark.size};
            return marks[i].encoding;
        }
    }
    return "UTF-8";
}

static size_t last_line_number(str text)
{
    size_t line = 1;
    for (size_t i = 0; i < text.size; i++)
        line += text.data[i] == '\n';
    return line;
}

oxp_status text_decode(str *out, arena *memory, str bytes)
{
    const char *encoding = take_byte_order_mark(&bytes);
    /* Two bytes of UTF-16 become at most three. */
    size_t room = strcmp(encoding, "UTF-8") == 0 ? bytes.size : bytes.size + bytes.size / 2;
    char *text;
    OXP_TRY(ARENA_NEW(&text, memory, room + 1));
    iconv_t decoder = iconv_open("UTF-8", encoding);
    if ((intptr_t)decoder == -1)
        return error_errno("this system cannot read %s; save the file as UTF-8", encoding);
    char *from = (char *)bytes.data, *to = text;
    bool whole = bytes.size == 0 || iconv(decoder, &from, &bytes.size, &to, &room) != (size_t)-1;
    iconv_close(decoder);
    *out = (str){text, (size_t)(to - text)};
    if (strlen(text) < out->size)
        return error_new(OXP_E_FORMAT,
                         "line %zu holds a NUL, so the file is not text, or is UTF-16 without a "
                         "byte order mark; save it as UTF-8",
                         last_line_number(str_of(text)));
    return whole ? OXP_OK
                 : error_new(OXP_E_FORMAT, "line %zu is not valid %s; save the file as UTF-8",
                             last_line_number(*out), encoding);
}

str text_trimmed(str text)
{
    /* With the no-break, ideographic and zero-width spaces, and a byte order mark gone astray. */
    static const char *const blanks[] = {
        " ", "\t", "\xc2\xa0", "\xe3\x80\x80", "\xe2\x80\x8b", "\xef\xbb\xbf"};
    for (size_t before = SIZE_MAX; text.size < before;) {
        before = text.size;
        for (size_t i = 0; i < COUNT_OF(blanks); i++) {
            size_t size = strlen(blanks[i]);
            if (str_starts_with(text, blanks[i]))
                text = (str){text.data + size, text.size - size};
            if (str_has_suffix(text, blanks[i]))
                text.size -= size;
        }
    }
    return text;
}

str text_take_line(str *text)
{
    str line = {text->data, 0};
    while (line.size < text->size && text->data[line.size] != '\n' && text->data[line.size] != '\r')
        line.size++;
    *text = (str){text->data + line.size, text->size - line.size};
    size_t ending = str_starts_with(*text, "\r\n") ? 2 : text->size > 0;
    *text = (str){text->data + ending, text->size - ending};
    return line;
}

bool utf8_count(size_t *count, str text)
{
    size_t points = 0;
    for (; text.size > 0; points++) {
        size_t length = str_utf8_length(text);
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
    utf8proc_int32_t point;
    utf8proc_ssize_t length = utf8proc_iterate((const utf8proc_uint8_t *)text->data,
                                               (utf8proc_ssize_t)text->size, &point);
    size_t taken = length > 0 ? (size_t)length : 1;
    *text = (str){text->data + taken, text->size - taken};
    return length > 0 ? (uint32_t)point : REPLACEMENT_CHARACTER;
}

bool utf8_add(buffer *b, uint32_t point)
{
    if (point > INT32_MAX || !utf8proc_codepoint_valid((utf8proc_int32_t)point))
        return false;
    utf8proc_uint8_t bytes[4];
    buffer_add(b, bytes, (size_t)utf8proc_encode_char((utf8proc_int32_t)point, bytes));
    return true;
}

size_t utf8_width(str text)
{
    size_t width = 0;
    while (text.size > 0) {
        uint32_t point = utf8_take(&text);
        width += point < 0x80 ? 1 : (size_t)utf8proc_charwidth((utf8proc_int32_t)point);
    }
    return width;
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
