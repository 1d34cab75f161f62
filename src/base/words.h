/* Lists of words that spaces separate, as the tables in this code spell them. */
#ifndef OXP_BASE_WORDS_H
#define OXP_BASE_WORDS_H

#include "base/str.h"

/* Takes the next word off the list: for (str word; words_next(&word, &list);) */
bool words_next(str *out, const char **list);
bool words_have(const char *list, str word);

#endif
