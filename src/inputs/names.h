/* What the name of an input or an output suggests. */
#ifndef OXP_INPUTS_NAMES_H
#define OXP_INPUTS_NAMES_H

#include "base/str.h"

/* Whether one of the space-separated lower-case `words` is a word of `name`. Words end at
 * anything but a letter, and where camelCase starts another. */
bool name_has_word(str name, const char *words);

#endif
