#include "eval/label_columns.h"

#include "base/words.h"
#include <string.h>
#include <strings.h>

typedef struct column_facts {
    size_t filled, numbers;
    bool counts_rows;
} column_facts;

static column_facts study_column(const body *b, size_t column)
{
    column_facts facts = {.counts_rows = true};
    int64_t previous = 0;
    for (size_t i = 0; i < b->rows.count; i++) {
        str cell = sheet_cell(b->rows.items[i], column);
        int64_t number = -1;
        facts.filled += cell.size > 0;
        facts.numbers += label_number(&number, cell);
        facts.counts_rows &= i == 0 ? number == 0 || number == 1 : number == previous + 1;
        previous = number;
    }
    return facts;
}

static size_t column_headed_label(const body *b)
{
    size_t best = NO_COLUMN;
    size_t best_score = 0;
    for (size_t column = 0; b->header && column < b->header->cells.count; column++) {
        size_t score = label_heading_score(b->header->cells.items[column]);
        if (score > best_score && column != b->file_column) {
            best = column;
            best_score = score;
        }
    }
    return best;
}

static bool is_headed_index(const body *b, size_t column)
{
    static const char *const words[] = {"", "#", "id", "idx", "index", "no", "no.", "nr", "row"};
    for (size_t i = 0; b->header && i < COUNT_OF(words); i++) {
        str heading = sheet_cell(b->header, column);
        if (heading.size == strlen(words[i]) && str_has_suffix(heading, words[i]))
            return column < b->header->cells.count;
    }
    return false;
}

static bool is_headed_remarks(const body *b, size_t column)
{
    const char *words = "remarks remark comments comment notes note";
    str heading = b->header ? sheet_cell(b->header, column) : str_of("");
    for (str word; words_next(&word, &words);)
        if (heading.size == word.size && !strncasecmp(heading.data, word.data, word.size))
            return study_column(b, column).numbers == 0;
    return false;
}

/* By its heading; else the only other column; else the only one of numbers that does not just
 * count the rows. */
static oxp_status find_label_column(size_t *out, const body *b)
{
    *out = column_headed_label(b);
    if (*out != NO_COLUMN)
        return OXP_OK;
    size_t matches[3] = {0};
    size_t last_match[3] = {NO_COLUMN};
    for (size_t column = 0; column < MOST_COLUMNS; column++) {
        column_facts facts = study_column(b, column);
        if (column == b->file_column || facts.filled == 0 ||
            (facts.counts_rows && is_headed_index(b, column)))
            continue;
        bool passes[] = {true, !facts.counts_rows,
                         !facts.counts_rows && 2 * facts.numbers > b->rows.count};
        for (size_t test = 0; test < COUNT_OF(passes); test++) {
            matches[test] += passes[test];
            last_match[test] = passes[test] ? column : last_match[test];
        }
    }
    for (size_t test = 0; test < COUNT_OF(matches); test++) {
        *out = last_match[test];
        if (matches[test] == 1 || matches[0] == 0)
            return OXP_OK;
    }
    return error_new(OXP_E_FORMAT,
                     "any of %zu columns could hold the labels; add a header line "
                     "that calls one of them \"label\"",
                     matches[0]);
}

static size_t ones_from(const sheet_row *row, size_t first, size_t *last_one)
{
    size_t ones = 0;
    for (size_t column = first; column < row->cells.count; column++) {
        int64_t number;
        if (label_number(&number, row->cells.items[column]) && number == 1) {
            ones++;
            *last_one = column;
        }
    }
    return ones;
}

static bool holds_a_bit(const sheet_row *row, size_t column)
{
    int64_t number;
    return label_number(&number, sheet_cell(row, column)) && number >= 0 && number <= 1;
}

/* A column of 0 and 1 with a gap would be left out, and the classes after it would move up. */
static oxp_status refuse_gap(const body *b, size_t column)
{
    const sheet_row *gap = NULL;
    size_t bits = 0;
    for (size_t i = 0; i < b->rows.count; i++) {
        bits += holds_a_bit(b->rows.items[i], column);
        gap = gap || holds_a_bit(b->rows.items[i], column) ? gap : b->rows.items[i];
    }
    if (!gap || 2 * bits <= b->rows.count || study_column(b, column).numbers > bits)
        return OXP_OK;
    return error_new(OXP_E_FORMAT, "line %zu has \"%.*s\" in a column of 0 and 1", gap->line,
                     STR_ARG(sheet_cell(gap, column)));
}

static bool is_binary_column(const body *b, size_t column)
{
    for (size_t i = 0; i < b->rows.count; i++)
        if (column == b->file_column || !holds_a_bit(b->rows.items[i], column))
            return false;
    return !is_headed_index(b, column) || (b->header && sheet_cell(b->header, column).size > 0 &&
                                           !study_column(b, column).counts_rows);
}

oxp_status find_label_columns(label_columns *out, const body *b)
{
    size_t end = b->rows.count ? b->rows.items[0]->cells.count : 0, first, single = 0, unused;
    end -= end > 0 && end - 1 == b->file_column;
    if (end > 0 && is_headed_remarks(b, end - 1))
        end--;
    for (first = end; first > 0 && is_binary_column(b, first - 1);)
        first--;
    const sheet_row *several = NULL;
    for (size_t i = 0; i < b->rows.count && end - first > 1; i++) {
        size_t ones = ones_from(b->rows.items[i], first, &unused);
        single += ones == 1;
        several = ones > 1 && !several ? b->rows.items[i] : several;
    }
    /* Among the letters of the alphabet, "y" is a class like any other. */
    size_t headed = column_headed_label(b);
    bool overruled = headed != NO_COLUMN && (headed < first || end - first == 2);
    *out = (label_columns){first, end - first};
    if (end - first < 2 || overruled || 2 * single <= b->rows.count) {
        out->one_hot = 0;
        return find_label_column(&out->first, b);
    }
    OXP_TRY(first > 0 && first - 1 != b->file_column ? refuse_gap(b, first - 1) : OXP_OK);
    return several ? error_new(OXP_E_FORMAT,
                               "line %zu has a 1 for several classes, but a sample has one label",
                               several->line)
                   : OXP_OK;
}

oxp_status name_one_hot_columns(label_list *out, arena *memory, const body *b,
                                label_columns columns)
{
    int64_t number;
    for (size_t k = 0; b->header && k < columns.one_hot; k++) {
        str name = sheet_cell(b->header, columns.first + k);
        if (name.size == 0 || label_number(&number, name)) {
            out->one_hot_names.count = 0;
            break;
        }
        OXP_TRY(keep_text(&name, memory, name));
        OXP_TRY(VEC_PUSH(memory, &out->one_hot_names, name));
    }
    return OXP_OK;
}

oxp_status label_of_row(str *out, arena *memory, const label_list *list, const sheet_row *row,
                        label_columns columns)
{
    size_t one = 0;
    if (!columns.one_hot || !ones_from(row, columns.first, &one) ||
        one - columns.first >= columns.one_hot)
        return keep_text(out, memory,
                         columns.one_hot ? str_of("") : sheet_cell(row, columns.first));
    *out = list->one_hot_names.count ? list->one_hot_names.items[one - columns.first]
                                     : str_of(arena_printf(memory, "%zu", one - columns.first));
    return out->size ? OXP_OK : error_memory();
}
