/* Between UTF-8 and code points. */
#ifndef OXP_IO_UNICODE_H
#define OXP_IO_UNICODE_H

#include "base/buffer.h"

/* Counts the characters; false when `text` is not UTF-8. `count` may be NULL. */
bool utf8_count(size_t *count, str text);
/* Takes the first character of `text`, which is UTF-8 and not empty. */
uint32_t utf8_take(str *text);
/* False for a surrogate, or past U+10FFFF. */
bool utf8_add(buffer *b, uint32_t point);

#endif
