#include "io/numbers.h"

#include "base/checked.h"
#include "io/unicode.h"
#include <string.h>

#define BLANKS " \t[](){}"
#define SEPARATORS ",;|"
#define LONGEST_NUMBER 128
#define MOST_TITLE_LINES 8

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static bool is_among(char c, const char *set)
{
    return c && strchr(set, c);
}

/* Without its comment. */
static str take_line(str *rest)
{
    str line = text_take_line(rest);
    for (size_t i = 0; i < line.size; i++)
        if (line.data[i] == '#' && (i + 1 == line.size || !i || is_among(line.data[i - 1], BLANKS)))
            return (str){line.data, i};
    return line;
}

typedef struct reader {
    bool decimal_comma;
    VEC(double) values;
    number_row row;
    str problem; /* the first cell of the row that is no number */
    arena memory;
} reader;

static void count_digits(number_row *row, str number)
{
    int digits = 0, decimals = 0;
    bool past_point = false;
    size_t i = 0;
    for (; i < number.size && !is_among(number.data[i], "eEnN"); i++) {
        digits += is_digit(number.data[i]) && (digits > 0 || number.data[i] != '0');
        decimals += past_point;
        past_point |= number.data[i] == '.';
    }
    row->digits = MAX(row->digits, digits);
    row->decimals = MAX(row->decimals, i < number.size ? 0 : decimals);
    if (is_digit(number.data[number.size - 1]) || str_has_suffix(number, "."))
        row->fewest_decimals = MIN(row->fewest_decimals, i < number.size ? 0 : decimals);
    row->plain_integers &= !past_point && i == number.size;
}

static oxp_status add_cell(reader *r, str cell)
{
    static const char minus[] = "\xe2\x88\x92";
    char spelled[LONGEST_NUMBER];
    str number = {spelled, 0}, rest = cell;
    while (rest.size > 0 && number.size < sizeof spelled) {
        char c = rest.data[0];
        size_t taken = c == minus[0] && str_starts_with(rest, minus) ? strlen(minus) : 1;
        spelled[number.size++] = taken > 1 ? '-' : c == ',' ? '.' : c;
        rest = (str){rest.data + taken, rest.size - taken};
    }
    /* As in a C array. */
    if (number.size > 1 && str_has_suffix(number, "f") && is_digit(spelled[number.size - 2]) &&
        memchr(spelled, '.', number.size))
        number.size--;
    double value;
    if (rest.size > 0 || !str_to_double(&value, number)) {
        r->problem = cell;
        return OXP_OK;
    }
    count_digits(&r->row, number);
    return VEC_PUSH(&r->memory, &r->values, value);
}

static bool separates(const reader *r, char c)
{
    return is_among(c, SEPARATORS) && !(c == ',' && r->decimal_comma);
}

static oxp_status read_line(reader *r, str line)
{
    size_t separators = 0;
    for (size_t at = 0; at < line.size && !r->problem.data;) {
        char c = line.data[at];
        if (is_among(c, BLANKS) || separates(r, c)) {
            separators += separates(r, c);
            at++;
            continue;
        }
        bool quoted = c == '"' || c == '\'';
        size_t start = at + quoted, end = start;
        while (end < line.size &&
               (quoted ? line.data[end] != c
                       : !is_among(line.data[end], BLANKS) && !separates(r, line.data[end])))
            end++;
        str cell = text_trimmed((str){line.data + start, end - start});
        at = end + quoted;
        if (cell.size == 0)
            continue;
        if (separators > 1 && r->values.count > 0)
            r->problem = str_of("");
        else if (start && line.data[start - 1] == '(' && end < line.size && line.data[end] == ')' &&
                 memchr(cell.data, '.', cell.size))
            r->problem = (str){line.data + start - 1, end - start + 2}; /* a spreadsheet's minus */
        else
            OXP_TRY(add_cell(r, cell));
        separators = 0;
    }
    return OXP_OK;
}

typedef struct comma_evidence {
    bool separator, decimal;
    size_t doubtful_line;
} comma_evidence;

/* A decimal comma stands between digits, once in a number, in a file without decimal points. */
static void study_commas(comma_evidence *e, str line, size_t number)
{
    size_t commas = 0, numbers = 0;
    bool quoted = false, in_number = false;
    for (size_t i = 0; i < line.size; i++) {
        char c = line.data[i], next = i + 1 < line.size ? line.data[i + 1] : '\0';
        quoted ^= c == '"';
        if (c == ',' && !quoted) {
            e->separator |= !i || !is_digit(line.data[i - 1]) || !is_digit(next) || commas++ > 0;
            /* No whole number is written as 05. */
            e->decimal |= next == '0' && i + 2 < line.size && is_digit(line.data[i + 2]);
            e->doubtful_line = e->doubtful_line ? e->doubtful_line : number;
        }
        bool between = is_among(c, BLANKS ";|");
        e->separator |= c == '.';
        numbers += !between && !in_number;
        in_number = !between;
        commas = between ? 0 : commas;
    }
    e->decimal |= numbers > 1;
}

static bool begins_with_number(str line)
{
    size_t at = 0;
    while (at < line.size && is_among(line.data[at], BLANKS SEPARATORS "\"'+-.\xe2\x88\x92"))
        at++;
    return at < line.size && is_digit(line.data[at]);
}

static oxp_status find_decimal_sign(bool *comma, str text)
{
    comma_evidence e = {0};
    for (size_t number = 1; text.size > 0 && !e.separator; number++) {
        str line = take_line(&text);
        if (begins_with_number(line))
            study_commas(&e, line, number);
    }
    *comma = !e.separator && e.decimal;
    if (e.separator || e.decimal || !e.doubtful_line)
        return OXP_OK;
    return error_new(
        OXP_E_FORMAT,
        "line %zu: the comma may be a decimal sign or stand between two numbers; write "
        "a decimal point, or separate the numbers with spaces",
        e.doubtful_line);
}

/* No title, but a table's row whose first cell is no number. */
static bool is_spoilt_row(str line, str cell)
{
    const char *end = cell.data + cell.size;
    str rest = {end, (size_t)(line.data + line.size - end)};
    return cell.data[0] == '(' ? begins_with_number(cell)
                               : rest.size && is_among(*end, SEPARATORS) &&
                                     begins_with_number(rest) && memchr(end, '.', rest.size);
}

static oxp_status read_lines(reader *r, str text, number_visitor visit, void *context)
{
    size_t titles = 0;
    bool begun = false;
    for (size_t number = 1; text.size > 0; number++) {
        r->row = (number_row){number, .fewest_decimals = LONGEST_NUMBER, .plain_integers = true};
        r->values.count = 0;
        r->problem = (str){0};
        str line = take_line(&text);
        OXP_TRY(read_line(r, line));
        if (r->problem.data && !begun && r->values.count == 0 && !is_spoilt_row(line, r->problem) &&
            titles++ < MOST_TITLE_LINES)
            continue;
        if (r->problem.data && r->problem.size == 0)
            return error_new(OXP_E_FORMAT, "line %zu has an empty cell", number);
        if (r->problem.data)
            return error_new(OXP_E_FORMAT, "line %zu: \"%.*s\" is not a number", number,
                             (int)MIN(r->problem.size, 40), r->problem.data);
        r->row.values = r->values.items;
        r->row.count = r->values.count;
        begun |= r->row.count > 0;
        OXP_TRY(r->row.count > 0 ? visit(context, &r->row) : OXP_OK);
    }
    return begun || titles == 0 ? OXP_OK : error_new(OXP_E_FORMAT, "no line begins with a number");
}

oxp_status numbers_read(str text, bool integers, number_visitor visit, void *context)
{
    reader r = {0};
    if (!integers)
        OXP_TRY(find_decimal_sign(&r.decimal_comma, text));
    oxp_status status = read_lines(&r, text, visit, context);
    arena_free(&r.memory);
    return status;
}
