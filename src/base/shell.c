#include "base/shell.h"

#include <string.h>

static bool is_plain(char c)
{
    return (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') ||
           (c && strchr("_-+=:,./@%", c));
}

/* Only $'...' can spell the bytes that a terminal would not show. */
static void add_escaped(buffer *b, str word)
{
    buffer_puts(b, "$'");
    for (size_t i = 0; i < word.size; i++) {
        if (is_plain(word.data[i]) || word.data[i] == ' ')
            buffer_putc(b, word.data[i]);
        else
            buffer_printf(b, "\\%03o", (unsigned char)word.data[i]);
    }
    buffer_putc(b, '\'');
}

void buffer_add_shell_word(buffer *b, str word)
{
    buffer shown = {0};
    buffer_add_printable(&shown, word);
    bool printable = str_equal(buffer_str(&shown), word);
    buffer_free(&shown);
    size_t plain = 0;
    while (plain < word.size && is_plain(word.data[plain]))
        plain++;
    if (plain == word.size && plain > 0) {
        buffer_add(b, word.data, word.size);
    } else if (!printable) {
        add_escaped(b, word);
    } else {
        buffer_putc(b, '\'');
        for (size_t i = 0; i < word.size; i++) {
            if (word.data[i] == '\'')
                buffer_puts(b, "'\\'");
            buffer_putc(b, word.data[i]);
        }
        buffer_putc(b, '\'');
    }
}
