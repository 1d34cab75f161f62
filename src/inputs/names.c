/* Reading what an input or a dimension is for from its name. */
#include "base/words.h"
#include "inputs/slot.h"
#include <string.h>

static bool is_lower(char c)
{
    return c >= 'a' && c <= 'z';
}

static bool is_upper(char c)
{
    return c >= 'A' && c <= 'Z';
}

static bool is_among(str word, const char *words)
{
    for (str known; words_next(&known, &words);)
        if (known.size == word.size && !strncasecmp(known.data, word.data, word.size))
            return true;
    return false;
}

bool name_has_word(str name, const char *words)
{
    for (size_t at = 0; at < name.size;) {
        size_t end = at;
        while (end < name.size && is_upper(name.data[end]))
            end++;
        while (end < name.size && is_lower(name.data[end]))
            end++;
        if (end > at && is_among((str){name.data + at, end - at}, words))
            return true;
        at = MAX(end, at + 1);
    }
    return false;
}

bool symbol_is_named(str symbol)
{
    return symbol.size > 0 && !str_is(symbol, "?") && !str_is(symbol, "None") &&
           !str_is(symbol, "-1");
}
