/* Regular expressions in RE2's syntax, matched by PCRE2. */
#ifndef OXP_SIM_SUPPORT_REGEX_H
#define OXP_SIM_SUPPORT_REGEX_H

#include "sim/op.h"

typedef struct regex regex;

typedef enum regex_reach {
    REGEX_WHOLE_TEXT,
    REGEX_ANYWHERE,
} regex_reach;

/* The caller frees `out`, after a failure too. */
OXP_CHECKED oxp_status regex_new(regex **out, str pattern, regex_reach reach);
void regex_free(regex *r);

/* Text that is not UTF-8 matches nothing. */
OXP_CHECKED oxp_status regex_matches(bool *out, regex *r, str text);
/* The longest of the matches that start first, from byte `from` on; its data is NULL if there is
 * none. `text` must be UTF-8, and `from` between two of its characters. */
OXP_CHECKED oxp_status regex_longest(str *out, regex *r, str text, size_t from);

#endif
