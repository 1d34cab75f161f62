/* Commands as a shell spells them. */
#ifndef OXP_BASE_SHELL_H
#define OXP_BASE_SHELL_H

#include "base/arena.h"
#include "base/buffer.h"

/* Adds `word` so that a shell reads it back as one word with the same bytes. What is added is
 * printable UTF-8. */
void buffer_add_shell_word(buffer *b, str word);

typedef VEC(const char *) word_list;
/* Splits at spaces, with a shell's quotes and backslashes. Nothing is expanded, and an operator
 * such as `|` is an error. */
OXP_CHECKED oxp_status shell_split(word_list *out, arena *memory, const char *line);

#endif
