#include "sim/support/regex.h"

#include <stdlib.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

struct regex {
    pcre2_code *code;
    pcre2_match_data *match;
    int workspace[8192];
};

static PCRE2_SPTR bytes_of(str text)
{
    return (PCRE2_SPTR)(text.size ? text.data : "");
}

oxp_status regex_new(regex **out, str pattern, regex_reach reach)
{
    regex *r = *out = calloc(1, sizeof *r);
    if (!r)
        return error_memory();
    uint32_t options = PCRE2_UTF | PCRE2_DOLLAR_ENDONLY | PCRE2_NEVER_BACKSLASH_C |
                       (reach == REGEX_WHOLE_TEXT ? PCRE2_ANCHORED | PCRE2_ENDANCHORED : 0);
    int problem;
    PCRE2_SIZE offset;
    r->code = pcre2_compile(bytes_of(pattern), pattern.size, options, &problem, &offset, NULL);
    if (!r->code) {
        PCRE2_UCHAR reason[160] = "";
        pcre2_get_error_message(problem, reason, sizeof reason);
        return op_invalid("the pattern is wrong at byte %zu: %s", offset, (const char *)reason);
    }
    uint32_t back_references = 0;
    pcre2_pattern_info(r->code, PCRE2_INFO_BACKREFMAX, &back_references);
    if (back_references)
        return op_invalid("the pattern has a back-reference, which RE2's syntax lacks");
    r->match = pcre2_match_data_create(1, NULL);
    return r->match ? OXP_OK : error_memory();
}

void regex_free(regex *r)
{
    if (!r)
        return;
    pcre2_match_data_free(r->match);
    pcre2_code_free(r->code);
    free(r);
}

/* The codes above these mean a match, none, or text that is not UTF-8. */
static bool gave_up(int found)
{
    return found < PCRE2_ERROR_UTF8_ERR21;
}

/* It follows all alternatives at once, as RE2 does, and lists the longest match first. */
static oxp_status match_without_backtracking(bool *out, regex *r, str text, size_t from,
                                             uint32_t options)
{
    int found = pcre2_dfa_match(r->code, bytes_of(text), text.size, from, options, r->match, NULL,
                                r->workspace, COUNT_OF(r->workspace));
    *out = found >= 0;
    return gave_up(found) ? op_unsupported("the pattern is too costly to match") : OXP_OK;
}

/* A pattern that is fine in RE2 may exhaust PCRE2's usual matcher. */
oxp_status regex_matches(bool *out, regex *r, str text)
{
    int found = pcre2_match(r->code, bytes_of(text), text.size, 0, 0, r->match, NULL);
    *out = found >= 0;
    return gave_up(found) ? match_without_backtracking(out, r, text, 0, 0) : OXP_OK;
}

oxp_status regex_longest(str *out, regex *r, str text, size_t from)
{
    bool found;
    OXP_TRY(match_without_backtracking(&found, r, text, from, PCRE2_NO_UTF_CHECK));
    const PCRE2_SIZE *ends = pcre2_get_ovector_pointer(r->match);
    *out = found ? (str){(const char *)bytes_of(text) + ends[0], ends[1] - ends[0]} : (str){0};
    return OXP_OK;
}
