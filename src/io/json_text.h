/* Parsing JSON that people or tools have saved. Errors name the line, not the file. */
#ifndef OXP_IO_JSON_TEXT_H
#define OXP_IO_JSON_TEXT_H

#include "base/str.h"
#include <jansson.h>

/* Whether the text begins as a JSON array or object does, and not as Python prints a dict. */
bool text_is_json(str text);
/* Takes one value from the front of `text`, whose first line has the number `line`, and the blanks
 * after it. The caller owns the value. */
OXP_CHECKED oxp_status json_take(json_t **out, str *text, size_t line);
/* The same for a text that holds one value. */
OXP_CHECKED oxp_status json_parse(json_t **out, str text);
/* Empty for what is not a string. */
str json_str(const json_t *value);

#endif
