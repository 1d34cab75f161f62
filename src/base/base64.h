/* Base64 as in RFC 4648, with padding. */
#ifndef OXP_BASE_BASE64_H
#define OXP_BASE_BASE64_H

#include "base/str.h"

#define BASE64_SIZE(bytes) (((bytes) + 2) / 3 * 4)

/* `text` has room for BASE64_SIZE(bytes.size) characters. */
void base64_encode(char *text, str bytes);
/* `bytes` has room for three quarters of `text`. False for a character that is no digit. */
bool base64_decode(size_t *size, unsigned char *bytes, str text);

#endif
