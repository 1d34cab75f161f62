#include "base/words.h"

#include <string.h>

bool words_next(str *out, const char **list)
{
    const char *start = *list + strspn(*list, " ");
    *out = (str){start, strcspn(start, " ")};
    *list = start + out->size;
    return out->size > 0;
}

bool words_have(const char *list, str word)
{
    for (str known; words_next(&known, &list);)
        if (str_equal(known, word))
            return true;
    return false;
}
