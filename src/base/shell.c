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

#define BLANKS " \t\r\n"

static oxp_status read_word(buffer *word, const char **line)
{
    const char *at = *line;
    char quote = '\0';
    for (; *at && (quote || !strchr(BLANKS, *at)); at++) {
        if (*at == '\\' && at[1] && (!quote || (quote == '"' && strchr("\"\\$`", at[1]))))
            buffer_putc(word, *++at);
        else if (*at == quote)
            quote = '\0';
        else if (!quote && strchr("'\"", *at))
            quote = *at;
        else if (!quote && strchr("|&;<>", *at))
            return error_new(OXP_E_ARGUMENT,
                             "no shell runs it, so %c means nothing; use a script, or sh -c", *at);
        else
            buffer_putc(word, *at);
    }
    *line = at;
    return quote ? error_new(OXP_E_ARGUMENT, "a %c is not closed", quote) : buffer_status(word);
}

oxp_status shell_split(word_list *out, arena *memory, const char *line)
{
    while (*(line += strspn(line, BLANKS))) {
        buffer word = {0};
        oxp_status status = read_word(&word, &line);
        const char *kept = arena_copy(memory, buffer_text(&word), word.size);
        buffer_free(&word);
        OXP_TRY(status);
        OXP_TRY(kept ? VEC_PUSH(memory, out, kept) : error_memory());
    }
    return OXP_OK;
}
