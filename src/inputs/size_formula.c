#include "inputs/size_formula.h"
#include "base/checked.h"
#include <math.h>
#include <string.h>

#define LONGEST_FORMULA 256

/* Sizes are far below 2^53, so doubles are exact, and "floor(n/2)" needs their fractions. */
typedef struct parser {
    str rest;
    symbol_lookup lookup;
    void *context;
    size_t operators;
} parser;

static bool accept(parser *p, const char *token)
{
    while (p->rest.size && p->rest.data[0] == ' ')
        p->rest = (str){p->rest.data + 1, p->rest.size - 1};
    if (!str_starts_with(p->rest, token))
        return false;
    p->rest = (str){p->rest.data + strlen(token), p->rest.size - strlen(token)};
    p->operators += token[0] != '\0';
    return true;
}

static str take_word(parser *p)
{
    str word = {p->rest.data, 0};
    while (word.size < p->rest.size && !strchr(" +-*/(),", word.data[word.size]))
        word.size++;
    p->rest = (str){p->rest.data + word.size, p->rest.size - word.size};
    return word;
}

static double parse_sum(parser *p);

/* After the opening bracket. Whatever fails gives NaN. */
static double parse_call(parser *p, str function)
{
    double first = parse_sum(p);
    double second = accept(p, ",") ? parse_sum(p) : first;
    if (!accept(p, ")") || isnan(first) || isnan(second))
        return NAN;
    if (function.size == 0)
        return first;
    if (str_is(function, "floor"))
        return floor(first);
    if (str_is(function, "ceiling") || str_is(function, "ceil"))
        return ceil(first);
    if (str_is(function, "Max") || str_is(function, "max"))
        return fmax(first, second);
    if (str_is(function, "Min") || str_is(function, "min"))
        return fmin(first, second);
    return NAN;
}

static double parse_factor(parser *p)
{
    if (accept(p, "-"))
        return -parse_factor(p);
    str word = take_word(p);
    if (accept(p, "("))
        return parse_call(p, word);
    int64_t number;
    if (str_to_int(&number, word))
        return (double)number;
    /* A lone name is not looked up: it is no formula. */
    bool alone = p->operators == 0 && p->rest.size == 0;
    return word.size == 0 || alone ? NAN : (double)p->lookup(p->context, word);
}

static double parse_product(parser *p)
{
    double value = parse_factor(p);
    for (;;) {
        if (accept(p, "*"))
            value *= parse_factor(p);
        else if (accept(p, "//"))
            value = floor(value / parse_factor(p));
        else if (accept(p, "/"))
            value /= parse_factor(p);
        else
            return value;
    }
}

static double parse_sum(parser *p)
{
    double value = parse_product(p);
    for (;;) {
        if (accept(p, "+"))
            value += parse_product(p);
        else if (accept(p, "-"))
            value -= parse_product(p);
        else
            return value;
    }
}

bool size_formula_evaluate(int64_t *out, str formula, symbol_lookup lookup, void *context)
{
    /* The length also bounds the depth of the recursion. */
    if (formula.size == 0 || formula.size > LONGEST_FORMULA)
        return false;
    parser p = {formula, lookup, context, 0};
    double value = parse_sum(&p);
    if (p.rest.size > 0 || !(fabs(value) <= (double)MAX_ELEMENTS))
        return false;
    *out = (int64_t)floor(value);
    return true;
}
