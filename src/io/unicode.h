/* Bytes as text: UTF-8, its code points, and the ways to spell one text. */
#ifndef OXP_IO_UNICODE_H
#define OXP_IO_UNICODE_H

#include "base/arena.h"
#include "base/buffer.h"

/* A copy in UTF-8, with a NUL after it, of a file that is UTF-8 or what its byte order mark says.
 * The error for anything else names the line, not the file. */
OXP_CHECKED oxp_status text_decode(str *out, arena *memory, str bytes);
/* Takes the first line, with any of the three line endings, and returns it without that. */
str text_take_line(str *text);
/* Without the spaces and tabs around it, those outside ASCII too. */
str text_trimmed(str text);

/* Counts the characters; false when `text` is not UTF-8. `count` may be NULL. */
bool utf8_count(size_t *count, str text);
/* Takes the first character of `text`, which is not empty; U+FFFD for a byte that is not UTF-8. */
uint32_t utf8_take(str *text);
/* False for a surrogate, or past U+10FFFF. */
bool utf8_add(buffer *b, uint32_t point);
/* In columns of a terminal. */
size_t utf8_width(str text);

typedef enum spelling {
    SPELL_AS_IT_IS,
    SPELL_COMPOSED,   /* NFC, as text is typed */
    SPELL_DECOMPOSED, /* NFD, as macOS names files */
    SPELL_PLAIN,      /* NFKC: without no-break spaces and full-width forms */
    SPELL_FOLDED,     /* that, without letter case */
} spelling;

/* Adds `text` in this spelling, or as it is if it is not UTF-8. */
void utf8_add_spelled(buffer *b, str text, spelling form);

#endif
