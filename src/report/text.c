#include "report/text.h"

#include "base/checked.h"
#include "io/unicode.h"
#include "report/json.h"
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

enum {
    MAX_COLUMNS = 16,
    /* One very long name sticks out of its column, and does not widen every row. */
    MAX_COLUMN_WIDTH = 72,
    COLUMN_GAP = 2
};

static void add_styled(text_out t, text_style style, str text)
{
    static const char *const codes[] = {
        [STYLE_BOLD] = "1",     [STYLE_DIM] = "2",   [STYLE_GOOD] = "32",    [STYLE_BAD] = "1;31",
        [STYLE_WARNING] = "33", [STYLE_NAME] = "36", [STYLE_REMOVED] = "31",
    };
    bool coloured = t.colour && style != STYLE_PLAIN && text.size > 0;
    if (coloured)
        buffer_printf(t.out, "\033[%sm", codes[style]);
    buffer_add_printable(t.out, text);
    if (coloured)
        buffer_puts(t.out, "\033[0m");
}

PRINTF_LIKE(3, 0)
static void add_formatted(text_out t, text_style style, const char *format, va_list args)
{
    size_t length = strlen(format);
    size_t leading = strspn(format, "\n");
    size_t trailing = 0;
    while (leading + trailing < length && format[length - 1 - trailing] == '\n')
        trailing++;

    buffer text = {0};
    buffer_vprintf(&text, format, args);
    if (text.failed) {
        t.out->failed = true;
    } else {
        buffer_add(t.out, format, leading);
        add_styled(t, style, (str){buffer_text(&text) + leading, text.size - leading - trailing});
        buffer_add(t.out, format + length - trailing, trailing);
    }
    buffer_free(&text);
}

void text_printf(text_out t, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    add_formatted(t, STYLE_PLAIN, format, args);
    va_end(args);
}

void text_styled(text_out t, text_style style, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    add_formatted(t, style, format, args);
    va_end(args);
}

void text_list(text_out t, const json_t *strings, const char *separator, size_t limit)
{
    size_t count = json_array_size(strings);
    size_t shown = limit && count > limit ? limit : count;
    for (size_t i = 0; i < shown; i++) {
        buffer_puts(t.out, i ? separator : "");
        buffer_add_printable(t.out, str_of(json_string_value(json_array_get(strings, i))));
    }
    if (shown < count)
        buffer_printf(t.out, " and %s more", text_count((int64_t)(count - shown)).text);
}

/* Goes through a buffer, whose numbers ignore the locale. */
PRINTF_LIKE(1, 2) static phrase phrase_of(const char *format, ...)
{
    buffer text = {0};
    va_list args;
    va_start(args, format);
    buffer_vprintf(&text, format, args);
    va_end(args);
    phrase result;
    snprintf(result.text, sizeof result.text, "%s", text.failed ? "?" : buffer_text(&text));
    buffer_free(&text);
    return result;
}

phrase text_count(int64_t count)
{
    char digits[24];
    int length = snprintf(digits, sizeof digits, "%" PRId64, count);
    phrase result = {0};
    char *end = result.text;
    for (int i = 0; i < length; i++) {
        if (i > (count < 0) && (length - i) % 3 == 0)
            *end++ = ',';
        *end++ = digits[i];
    }
    return result;
}

phrase text_plural(int64_t count, const char *noun)
{
    str word = str_of(noun);
    const char *ending = "s";
    if (count == 1) {
        ending = "";
    } else if (str_has_suffix(word, "s") || str_has_suffix(word, "x") ||
               str_has_suffix(word, "ch") || str_has_suffix(word, "sh")) {
        ending = "es";
    } else if (word.size > 1 && str_has_suffix(word, "y") && !strchr("aeou", noun[word.size - 2])) {
        ending = "ies";
        word.size--;
    }
    return phrase_of("%s %.*s%s", text_count(count).text, STR_ARG(word), ending);
}

phrase text_size(uint64_t bytes)
{
    static const char *const units[] = {"KiB", "MiB", "GiB", "TiB"};
    if (bytes < 1024)
        return phrase_of("%" PRIu64 " B", bytes);
    double size = (double)bytes / 1024;
    size_t unit = 0;
    for (; size >= 1023.95 && unit + 1 < COUNT_OF(units); unit++)
        size /= 1024;
    return phrase_of("%.1f %s", size, units[unit]);
}

phrase text_number(double value)
{
    if (isnan(value))
        return phrase_of("nan");
    bool is_whole = fabs(value) >= 999.5 && fabs(value) < 1e7;
    return is_whole ? phrase_of("%.0f", value) : phrase_of("%.3g", value);
}

phrase text_percent(double fraction)
{
    if (fraction > 0 && fraction < 0.0001)
        return phrase_of("<0.01%%");
    if (fraction > 0.999 && fraction < 1)
        return phrase_of(">99.9%%");
    return phrase_of("%s%%", text_number(100 * fraction).text);
}

phrase text_duration(double seconds)
{
    if (seconds < 0.9995)
        return phrase_of("%s ms", text_number(1000 * seconds).text);
    return phrase_of("%s s", text_number(seconds).text);
}

phrase text_quoted_end(const char *text, size_t most)
{
    phrase out = {"\""};
    size_t size = strlen(text), skipped = size - MIN(size, MIN(most, sizeof out.text / 2 - 4)),
           at = 1;
    while ((text[skipped] & 0xc0) == 0x80)
        skipped++;
    for (const char *c = text + skipped; *c; c++) {
        out.text[at++] = *c == '\n' ? '\\' : *c;
        if (*c == '\n')
            out.text[at++] = 'n';
    }
    out.text[at] = '"';
    return out;
}

phrase text_token(const json_t *from, const char *id, const char *text)
{
    phrase out;
    snprintf(out.text, sizeof out.text, "%lld", (long long)get_int(from, id));
    return get_json(from, text) ? text_quoted_end(get_text(from, text), SIZE_MAX) : out;
}

phrase text_shape(const json_t *shape)
{
    if (!json_is_array(shape))
        return phrase_of("?");
    buffer text = {0};
    const size_t room = sizeof(phrase) - sizeof "[,...]";
    size_t whole = 0;
    for (size_t axis = 0; axis < json_array_size(shape) && text.size <= room; axis++) {
        const json_t *dim = json_array_get(shape, axis);
        buffer_puts(&text, axis ? "," : "");
        if (json_is_integer(dim))
            buffer_printf(&text, "%lld", (long long)json_integer_value(dim));
        else
            buffer_puts(&text, json_is_string(dim) ? json_string_value(dim) : "?");
        whole = text.size <= room ? text.size : whole;
    }
    const char *cut = whole ? ",..." : "...";
    phrase result = phrase_of("[%.*s%s]", (int)whole, buffer_text(&text),
                              whole < text.size || text.failed ? cut : "");
    buffer_free(&text);
    return result;
}

table table_start(text_out t, const char *indent, const char *columns)
{
    return (table){.to = t, .indent = indent, .columns = columns};
}

/* A cell is kept as its style, its printable text, and a NUL. */
void table_cell(table *rows, text_style style, const char *format, ...)
{
    buffer text = {0};
    va_list args;
    va_start(args, format);
    buffer_vprintf(&text, format, args);
    va_end(args);
    buffer_putc(&rows->cells, (char)style);
    buffer_add_printable(&rows->cells, buffer_str(&text));
    buffer_putc(&rows->cells, '\0');
    rows->cells.failed |= text.failed;
    buffer_free(&text);
}

void table_heading(table *rows, const char *tab_separated)
{
    for (const char *column = rows->columns; *column; column++) {
        int length = (int)strcspn(tab_separated, "\t");
        table_cell(rows, STYLE_DIM, "%.*s", length, tab_separated);
        tab_separated += length + (tab_separated[length] == '\t');
    }
}

static void print_cells(const table *rows, const size_t *widths, size_t columns)
{
    buffer *out = rows->to.out;
    size_t owed = 0; /* spaces, held back so that no line ends in them */
    for (size_t at = 0, index = 0; at < rows->cells.size; index++) {
        size_t column = index % columns;
        text_style style = (text_style)rows->cells.data[at];
        str cell = str_of(rows->cells.data + at + 1);
        at += cell.size + 2;
        size_t padding = widths[column] - MIN(widths[column], utf8_width(cell));
        bool is_right = rows->columns[column] == 'r';
        if (column == 0) {
            buffer_puts(out, rows->indent);
            owed = 0;
        }
        owed += is_right ? padding : 0;
        for (; cell.size > 0 && owed > 0; owed--)
            buffer_putc(out, ' ');
        add_styled(rows->to, style, cell);
        owed += (is_right ? 0 : padding) + COLUMN_GAP;
        if (column + 1 == columns || at == rows->cells.size)
            buffer_putc(out, '\n');
    }
}

void table_finish(table *rows)
{
    size_t widths[MAX_COLUMNS] = {0};
    size_t columns = MIN(strlen(rows->columns), MAX_COLUMNS);
    if (rows->cells.failed) {
        rows->to.out->failed = true;
    } else if (columns > 0) {
        for (size_t at = 0, index = 0; at < rows->cells.size; index++) {
            str cell = str_of(rows->cells.data + at + 1);
            at += cell.size + 2;
            size_t width = MIN(utf8_width(cell), MAX_COLUMN_WIDTH);
            widths[index % columns] = MAX(widths[index % columns], width);
        }
        print_cells(rows, widths, columns);
    }
    buffer_free(&rows->cells);
}
