/* ONNX Runtime's Tokenizer, which skl2onnx writes for a text vectorizer. */
#include "io/unicode.h"
#include "sim/support/netop.h"
#include "sim/support/regex.h"

typedef struct token {
    str text;
    size_t row; /* the element of the input that it comes from */
} token;

typedef VEC(token) token_list;

/* One pass over the tokens so far, which cuts each into smaller ones. */
typedef struct cutting {
    op_call *call;
    size_t shortest; /* in characters */
    regex *pattern;
    token_list made;
} cutting;

typedef oxp_status (*cutter)(cutting *c, token whole);

static bool is_long_enough(const cutting *c, str text)
{
    size_t characters = 0;
    return utf8_count(&characters, text) && characters >= c->shortest;
}

static oxp_status keep(cutting *c, token whole, size_t begin, size_t end)
{
    str text = {whole.text.data + begin, end - begin};
    return is_long_enough(c, text) ? VEC_PUSH(c->call->scratch, &c->made, (token){text, whole.row})
                                   : OXP_OK;
}

static size_t after_character(str text, size_t at)
{
    str rest = {text.data + at, text.size - at};
    if (rest.size)
        utf8_take(&rest);
    return text.size - rest.size;
}

static oxp_status cut_into_characters(cutting *c, token whole)
{
    for (size_t at = 0; at < whole.text.size; at = after_character(whole.text, at))
        OXP_TRY(keep(c, whole, at, after_character(whole.text, at)));
    return OXP_OK;
}

/* After a match that is too short, the search goes on at its second character. */
static oxp_status cut_out_matches(cutting *c, token whole)
{
    for (size_t at = 0; at < whole.text.size;) {
        str match;
        OXP_TRY(regex_longest(&match, c->pattern, whole.text, at));
        if (!match.data)
            break;
        size_t begin = (size_t)(match.data - whole.text.data);
        OXP_TRY(keep(c, whole, begin, begin + match.size));
        at = is_long_enough(c, match) ? begin + match.size : after_character(whole.text, begin);
    }
    return OXP_OK;
}

/* A separator that matches no characters takes the next one. */
static oxp_status cut_at_matches(cutting *c, token whole)
{
    for (size_t at = 0; at < whole.text.size;) {
        str match;
        OXP_TRY(regex_longest(&match, c->pattern, whole.text, at));
        size_t end = match.data ? (size_t)(match.data - whole.text.data) : whole.text.size;
        OXP_TRY(keep(c, whole, at, end));
        at = match.size ? end + match.size : after_character(whole.text, end);
    }
    return OXP_OK;
}

static oxp_status cut_each(cutting *c, const token_list *tokens, cutter cut)
{
    for (size_t i = 0; i < tokens->count; i++) {
        OXP_TRY(op_tick(c->call));
        OXP_TRY(cut(c, tokens->items[i]));
    }
    return OXP_OK;
}

static oxp_status cut_tokens(token_list *tokens, op_call *call, str pattern, cutter cut)
{
    int64_t shortest;
    OXP_TRY(positive_attribute(&shortest, call, "mincharnum", 0));
    cutting c = {call, (size_t)shortest};
    oxp_status status = regex_new(&c.pattern, pattern, REGEX_ANYWHERE);
    if (!status)
        status = cut_each(&c, tokens, cut);
    regex_free(c.pattern);
    *tokens = c.made;
    return status;
}

static oxp_status find_tokens(token_list *tokens, op_call *call)
{
    const oxp_attr *separators = node_typed_attr(call->node, "separators", ATTR_STRINGS);
    size_t count = separators ? separators->count : 0;
    str expression = node_string(call->node, "tokenexp", "");
    if (!count == !expression.size)
        return op_invalid("it needs either separators or tokenexp");
    if (count ? count == 1 && !separators->strings[0].size : str_is(expression, "."))
        return cut_tokens(tokens, call, expression, cut_into_characters);
    for (size_t i = 0; i < count; i++)
        OXP_TRY(cut_tokens(tokens, call, separators->strings[i], cut_at_matches));
    return count ? OXP_OK : cut_tokens(tokens, call, expression, cut_out_matches);
}

/* Each row holds its tokens, between the marks if there are any, and then padding. */
static oxp_status write_rows(op_call *call, const oxp_tensor *x, const token_list *tokens)
{
    size_t width = 0, marks = node_int(call->node, "mark", 0) ? 2 : 0;
    for (size_t i = 0, run = 0; i < tokens->count; i++) {
        run = i && tokens->items[i - 1].row == tokens->items[i].row ? run + 1 : 1;
        width = MAX(width, run + marks);
    }
    int64_t dims[3] = {x->dims[0], x->dims[x->rank - 1]};
    dims[x->rank] = (int64_t)width;
    oxp_tensor *y;
    OXP_TRY(op_output(&y, call, 0, DT_STRING, x->rank + 1, dims));
    str padding = node_string(call->node, "pad_value", "");
    for (size_t row = 0, next = 0; width && row < x->count; row++) {
        str *cell = y->s + row * width, *end = cell + width;
        if (marks)
            *cell++ = str_of("\x02");
        while (next < tokens->count && tokens->items[next].row == row)
            *cell++ = tokens->items[next++].text;
        if (marks)
            *cell++ = str_of("\x03");
        while (cell < end)
            *cell++ = padding;
    }
    return OXP_OK;
}

static oxp_status tokenizer(op_call *call)
{
    const oxp_tensor *x = op_input(call, 0);
    if (x->type != DT_STRING || x->rank < 1 || x->rank > 2)
        return op_invalid("the input must be strings of shape [C] or [N,C]");
    if (x->count == 0) {
        oxp_tensor *y;
        return op_output(&y, call, 0, DT_STRING, x->rank, (int64_t[]){x->dims[0], 0});
    }
    token_list tokens = {0};
    for (size_t row = 0; row < x->count; row++) {
        if (!utf8_count(NULL, x->s[row]))
            return op_invalid("element %zu is not UTF-8", row);
        OXP_TRY(VEC_PUSH(call->scratch, &tokens, (token){x->s[row], row}));
    }
    OXP_TRY(find_tokens(&tokens, call));
    return write_rows(call, x, &tokens);
}

const op_def tokenizer_ops[] = {
    {"Tokenizer", tokenizer, ROUNDING_EXACT, OP_STRINGS, .required = 1, .domain = DOMAIN_MICROSOFT},
    {0},
};
