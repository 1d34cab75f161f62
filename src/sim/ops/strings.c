/* StringConcat, StringSplit, StringNormalizer and RegexFullMatch. */
#include "io/unicode.h"
#include "sim/support/broadcast.h"
#include "sim/support/regex.h"
#include "sim/support/tables.h"

#include <locale.h>
#include <string.h>
#include <wctype.h>

static oxp_status string_concat(op_call *call)
{
    const oxp_tensor *halves[2] = {op_input(call, 0), op_input(call, 1)};
    walk w;
    OXP_TRY(walk_broadcast(&w, halves, 2));
    oxp_tensor *y;
    OXP_TRY(op_output(&y, call, 0, DT_STRING, w.rank, w.dims));
    for (size_t n = 0; n < y->count; n++) {
        str left = halves[0]->s[walk_offset(&w, 0, n)], right = halves[1]->s[walk_offset(&w, 1, n)];
        char *joined;
        OXP_TRY(ARENA_NEW(&joined, call->scratch, left.size + right.size));
        if (left.size)
            memcpy(joined, left.data, left.size);
        if (right.size)
            memcpy(joined + left.size, right.data, right.size);
        y->s[n] = (str){joined, left.size + right.size};
    }
    return OXP_OK;
}

static bool is_space(char c)
{
    return c == ' ' || (c >= '\t' && c <= '\r');
}

/* Both count the parts, and store them unless `parts` is NULL. */
static size_t split_at_spaces(str *parts, str text, size_t most_splits)
{
    size_t count = 0, end = text.size;
    while (end > 0 && is_space(text.data[end - 1]))
        end--;
    for (size_t at = 0; at < end; count++) {
        while (is_space(text.data[at]))
            at++;
        size_t begin = at;
        while (at < end && (count == most_splits || !is_space(text.data[at])))
            at++;
        if (parts)
            parts[count] = (str){text.data + begin, at - begin};
    }
    return count;
}

static size_t split_at(str *parts, str text, str delimiter, size_t most_splits)
{
    if (delimiter.size == 0)
        return split_at_spaces(parts, text, most_splits);
    for (size_t count = 0;; count++) {
        const char *found = count < most_splits && text.size
                                ? memmem(text.data, text.size, delimiter.data, delimiter.size)
                                : NULL;
        size_t length = found ? (size_t)(found - text.data) : text.size;
        if (parts)
            parts[count] = (str){text.data, length};
        if (!found)
            return count + 1;
        text = (str){found + delimiter.size, text.size - length - delimiter.size};
    }
}

static oxp_status string_split(op_call *call)
{
    const oxp_tensor *x = op_input(call, 0);
    str delimiter = node_string(call->node, "delimiter", "");
    int64_t limit = node_int(call->node, "maxsplit", -1);
    size_t most_splits = limit < 0 ? SIZE_MAX : (size_t)limit;

    oxp_tensor *counts, *y;
    OXP_TRY(op_output(&counts, call, 1, DT_INT64, x->rank, x->dims));
    int64_t dims[MAX_RANK + 1] = {0};
    memcpy(dims, x->dims, (size_t)x->rank * sizeof *dims);
    for (size_t n = 0; n < x->count; n++) {
        counts->i[n] = (int64_t)split_at(NULL, x->s[n], delimiter, most_splits);
        dims[x->rank] = MAX(dims[x->rank], counts->i[n]);
        if (x->s[n].size == 0)
            op_allow(call,
                     (leeway){1, n, 1, 0, 1, "an empty string may count as one part or none"});
    }
    OXP_TRY(op_output(&y, call, 0, DT_STRING, x->rank + 1, dims));
    for (size_t n = 0; y->count && n < x->count; n++)
        split_at(y->s + n * (size_t)dims[x->rank], x->s[n], delimiter, most_splits);
    return OXP_OK;
}

/* Letter by letter, by Unicode's simple mapping, which is the same for nearly every language. */
static oxp_status change_case(str *out, op_call *call, str text, bool upper, locale_t unicode)
{
    if (!utf8_count(NULL, text))
        return op_invalid("\"%.*s\" is not UTF-8", STR_ARG(text));
    buffer changed = {0};
    while (text.size > 0) {
        wint_t point = utf8_take(&text);
        utf8_add(&changed, upper ? towupper_l(point, unicode) : towlower_l(point, unicode));
    }
    *out = (str){changed.failed ? NULL : arena_copy(call->scratch, changed.data, changed.size),
                 changed.size};
    buffer_free(&changed);
    return out->data ? OXP_OK : error_memory();
}

static oxp_status folded(const oxp_tensor **out, op_call *call, const oxp_tensor *words,
                         locale_t unicode)
{
    *out = words;
    if (node_int(call->node, "is_case_sensitive", 0))
        return OXP_OK;
    oxp_tensor *lower;
    OXP_TRY(op_temporary(&lower, call, DT_STRING, words->rank, words->dims));
    for (size_t n = 0; n < words->count; n++)
        OXP_TRY(change_case(&lower->s[n], call, words->s[n], false, unicode));
    *out = lower;
    return OXP_OK;
}

static oxp_status normalize_in(op_call *call, locale_t unicode)
{
    const oxp_tensor *x = op_input(call, 0), *stop_words, *compared = x;
    if (x->rank != 1 && !(x->rank == 2 && x->dims[0] == 1))
        return op_invalid("the input has shape %s, but must be [C] or [1,C]", SHAPE_OF(x));
    str action = node_string(call->node, "case_change_action", "NONE");
    bool upper = str_is(action, "UPPER"), unchanged = str_is(action, "NONE");
    if (!upper && !unchanged && !str_is(action, "LOWER"))
        return op_invalid("case_change_action must be LOWER, UPPER or NONE");

    key_table stops;
    OXP_TRY(table_of_class(&stop_words, call, "stopwords", CLASS_STRING));
    OXP_TRY(folded(&stop_words, call, stop_words, unicode));
    OXP_TRY(key_table_new(&stops, call, stop_words, DT_STRING));
    if (stop_words->count)
        OXP_TRY(folded(&compared, call, x, unicode));
    int64_t kept = 0;
    for (size_t n = 0; n < x->count; n++)
        kept += key_table_find(&stops, compared, n) == NOT_FOUND;

    oxp_tensor *y;
    int64_t dims[2] = {1, MAX(kept, 1)};
    OXP_TRY(op_output(&y, call, 0, DT_STRING, x->rank, dims + 2 - x->rank));
    for (size_t n = 0, at = 0; n < x->count; n++) {
        if (key_table_find(&stops, compared, n) != NOT_FOUND)
            continue;
        y->s[at] = x->s[n];
        if (!unchanged)
            OXP_TRY(change_case(&y->s[at], call, x->s[n], upper, unicode));
        at++;
    }
    return OXP_OK;
}

static oxp_status string_normalizer(op_call *call)
{
    locale_t unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
    if (!unicode)
        unicode = newlocale(LC_CTYPE_MASK, "en_US.UTF-8", (locale_t)0);
    if (!unicode)
        return op_unsupported("changing case needs the locale C.UTF-8; install it");
    oxp_status status = normalize_in(call, unicode);
    freelocale(unicode);
    return status;
}

static oxp_status match_each(op_call *call, regex *pattern)
{
    const oxp_tensor *x = op_input(call, 0);
    oxp_tensor *y;
    OXP_TRY(op_output(&y, call, 0, DT_BOOL, x->rank, x->dims));
    for (size_t n = 0; n < x->count; n++) {
        bool matches;
        OXP_TRY(op_tick(call));
        OXP_TRY(regex_matches(&matches, pattern, x->s[n]));
        y->i[n] = matches;
    }
    return OXP_OK;
}

static oxp_status regex_full_match(op_call *call)
{
    regex *pattern;
    oxp_status status =
        regex_new(&pattern, node_string(call->node, "pattern", ""), REGEX_WHOLE_TEXT);
    if (!status)
        status = match_each(call, pattern);
    regex_free(pattern);
    return status;
}

const op_def strings_ops[] = {
    {"StringConcat", string_concat, ROUNDING_EXACT, OP_STRINGS},
    {"StringSplit", string_split, ROUNDING_EXACT, OP_STRINGS},
    {"StringNormalizer", string_normalizer, ROUNDING_EXACT, OP_STRINGS},
    {"RegexFullMatch", regex_full_match, ROUNDING_EXACT, OP_STRINGS},
    {0},
};
