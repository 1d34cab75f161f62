#include "base/str.h"

#include "base/checked.h"
#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>
#include <xxhash.h>

str str_of(const char *text)
{
    return text ? (str){text, strlen(text)} : (str){"", 0};
}

bool str_equal(str a, str b)
{
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

bool str_is(str a, const char *text)
{
    return str_equal(a, str_of(text));
}

int str_compare(str a, str b)
{
    size_t shared = MIN(a.size, b.size);
    int order = shared ? memcmp(a.data, b.data, shared) : 0;
    return order ? order : (a.size > b.size) - (a.size < b.size);
}

bool str_starts_with(str s, const char *prefix)
{
    str start = str_of(prefix);
    return s.size >= start.size && str_equal((str){s.data, start.size}, start);
}

static int ascii_lower(char c)
{
    return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
}

bool str_has_suffix(str s, const char *suffix)
{
    size_t size = strlen(suffix);
    if (s.size < size)
        return false;
    for (size_t i = 0; i < size; i++)
        if (ascii_lower(s.data[s.size - size + i]) != ascii_lower(suffix[i]))
            return false;
    return true;
}

uint64_t str_hash(str s)
{
    return XXH3_64bits(s.data, s.size);
}

size_t str_utf8_length(str s)
{
    utf8proc_int32_t point;
    utf8proc_ssize_t length =
        utf8proc_iterate((const utf8proc_uint8_t *)s.data, (utf8proc_ssize_t)s.size, &point);
    return length > 0 ? (size_t)length : 0;
}

size_t str_distance(str a, str b)
{
    enum {
        LONGEST = 128
    };
    size_t rows = MIN(a.size, LONGEST), columns = MIN(b.size, LONGEST);
    size_t row[LONGEST + 1];
    for (size_t j = 0; j <= LONGEST; j++)
        row[j] = j;
    for (size_t i = 1; i <= rows; i++) {
        size_t diagonal = row[0];
        row[0] = i;
        for (size_t j = 1; j <= columns; j++) {
            size_t replaced = diagonal + (a.data[i - 1] != b.data[j - 1]);
            size_t shifted = MIN(row[j], row[j - 1]) + 1;
            diagonal = row[j];
            row[j] = MIN(replaced, shifted);
        }
    }
    return row[columns];
}

bool str_to_int(int64_t *out, str s)
{
    bool negative = s.size && s.data[0] == '-';
    size_t at = negative || (s.size && s.data[0] == '+');
    if (at == s.size)
        return false;
    int64_t value = 0;
    for (; at < s.size; at++) {
        int digit = s.data[at] - '0';
        if (digit < 0 || digit > 9 || !checked_mul(&value, value, 10) ||
            !checked_add(&value, value, negative ? -digit : digit))
            return false;
    }
    *out = value;
    return true;
}

bool str_to_double(double *out, str s)
{
    char text[512];
    if (s.size == 0 || s.size >= sizeof text || (unsigned char)s.data[0] <= ' ')
        return false;
    memcpy(text, s.data, s.size);
    text[s.size] = '\0';
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain)
        return false;
    char *end;
    double value = strtod_l(text, &end, plain);
    freelocale(plain);
    if (end != text + s.size)
        return false;
    *out = value;
    return true;
}
