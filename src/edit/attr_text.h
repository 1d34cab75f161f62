/* An attribute's value from the text that a person types. */
#ifndef OXP_EDIT_ATTR_TEXT_H
#define OXP_EDIT_ATTR_TEXT_H

#include "model/model.h"

/* Numbers, strings, and lists of them such as `3,3` or `[3,3]`. With ATTR_UNDEFINED the text itself
 * decides: `6` is an int, `6,6` and `[6]` are ints, `0.5` a float, and `"6"` or `linear` a string.
 * The result has no name, and its items are in `memory`. */
OXP_CHECKED oxp_status attr_from_text(oxp_attr *out, arena *memory, attr_type type,
                                      const char *text);

#endif
