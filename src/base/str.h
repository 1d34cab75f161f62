/* Borrowed bytes with a length. They need not be UTF-8, nor end in NUL. */
#ifndef OXP_BASE_STR_H
#define OXP_BASE_STR_H

#include "base/error.h"

typedef struct str {
    const char *data;
    size_t size;
} str;

/* For "%.*s". */
#define STR_ARG(s) (int)((s).size > 4096 ? 4096 : (s).size), ((s).data ? (s).data : "")

str str_of(const char *text); /* NULL gives the empty string */
bool str_equal(str a, str b);
bool str_is(str a, const char *text);
int str_compare(str a, str b);
bool str_starts_with(str s, const char *prefix);
/* Ignores ASCII letter case, as file extensions need. */
bool str_has_suffix(str s, const char *suffix);
uint64_t str_hash(str s);
/* The length of the well-formed UTF-8 sequence at the start of `s`, or 0. */
size_t str_utf8_length(str s);
/* Levenshtein distance, for "did you mean". Only the first 128 bytes of each count. */
size_t str_distance(str a, str b);

/* Both take the whole string or fail, and ignore the locale. */
bool str_to_int(int64_t *out, str s);
bool str_to_double(double *out, str s);

#endif
