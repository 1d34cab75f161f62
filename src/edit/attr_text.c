#include "edit/attr_text.h"

#include <string.h>

typedef VEC(str) word_list;

static str trimmed(str text)
{
    while (text.size && text.data[0] == ' ')
        text = (str){text.data + 1, text.size - 1};
    while (text.size && text.data[text.size - 1] == ' ')
        text.size--;
    return text;
}

static bool unwrap(str *text, const char pair[2])
{
    if (text->size < 2 || text->data[0] != pair[0] || text->data[text->size - 1] != pair[1])
        return false;
    *text = (str){text->data + 1, text->size - 2};
    return true;
}

static str unquoted(str text)
{
    if (!unwrap(&text, "\"\""))
        unwrap(&text, "''");
    return text;
}

static oxp_status split(word_list *out, arena *memory, str text)
{
    text = trimmed(text);
    while (text.size) {
        const char *comma = memchr(text.data, ',', text.size);
        size_t size = comma ? (size_t)(comma - text.data) : text.size;
        OXP_TRY(VEC_PUSH(memory, out, trimmed((str){text.data, size})));
        size += comma != NULL;
        text = (str){text.data + size, text.size - size};
    }
    return OXP_OK;
}

static bool read_int(int64_t *out, str word)
{
    bool yes = str_is(word, "true") || str_is(word, "True");
    *out = yes;
    return yes || str_is(word, "false") || str_is(word, "False") || str_to_int(out, word);
}

static attr_type guess_type(const word_list *words, bool bracketed, bool has_comma)
{
    bool integers = true, numbers = true;
    for (size_t i = 0; i < words->count; i++) {
        int64_t integer;
        double real;
        bool is_integer = read_int(&integer, words->items[i]);
        integers &= is_integer;
        numbers &= is_integer || str_to_double(&real, words->items[i]);
    }
    if (!bracketed && (!numbers || !words->count))
        return ATTR_STRING;
    if (bracketed || has_comma)
        return integers ? ATTR_INTS : numbers ? ATTR_FLOATS : ATTR_STRINGS;
    return integers ? ATTR_INT : ATTR_FLOAT;
}

static bool read_item(void *items, size_t i, attr_type type, str word)
{
    if (type == ATTR_INT || type == ATTR_INTS)
        return read_int((int64_t *)items + i, word);
    if (type == ATTR_STRINGS) {
        ((str *)items)[i] = unquoted(word);
        return true;
    }
    double real;
    if ((type != ATTR_FLOAT && type != ATTR_FLOATS) || !str_to_double(&real, word))
        return false;
    ((double *)items)[i] = dtype_round(DT_FLOAT32, real);
    return true;
}

oxp_status attr_from_text(oxp_attr *out, arena *memory, attr_type type, const char *text)
{
    str whole = {arena_copy(memory, text, strlen(text)), strlen(text)};
    if (!whole.data)
        return error_memory();
    str inside = trimmed(whole);
    bool bracketed = unwrap(&inside, "[]") || unwrap(&inside, "()");
    word_list words = {0};
    OXP_TRY(split(&words, memory, inside));
    if (!type)
        type = guess_type(&words, bracketed, strchr(text, ',') != NULL);
    str *items;
    OXP_TRY(ARENA_NEW(&items, memory, MAX(words.count, 1)));
    *out =
        (oxp_attr){.type = type, .count = attr_is_list(type) ? words.count : 1, .strings = items};
    if (type == ATTR_STRING) {
        items[0] = unquoted(whole);
        return OXP_OK;
    }
    bool fits = words.count == out->count;
    for (size_t i = 0; fits && i < words.count; i++)
        fits = read_item(items, i, type, words.items[i]);
    if (fits)
        return OXP_OK;
    return error_new(OXP_E_ARGUMENT, "\"%s\" is not a value of type %s", text,
                     attr_type_name(type));
}
