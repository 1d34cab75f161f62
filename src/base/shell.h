/* Commands for a person to paste into a shell. */
#ifndef OXP_BASE_SHELL_H
#define OXP_BASE_SHELL_H

#include "base/buffer.h"

/* Adds `word` so that a shell reads it back as one word with the same bytes. What is added is
 * printable UTF-8. */
void buffer_add_shell_word(buffer *b, str word);

#endif
