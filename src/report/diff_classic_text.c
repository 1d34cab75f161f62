/* The headline and the table, as the onnx-diff package prints them. */
#include "report/diff_report.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum {
    COLUMNS = 3
};

typedef char cell[48];

static void print_rule(buffer *out, const size_t *widths, const char *const joints[3])
{
    for (size_t column = 0; column < COLUMNS; column++) {
        buffer_puts(out, joints[column > 0]);
        for (size_t i = 0; i < widths[column] + 2; i++)
            buffer_puts(out, "─");
    }
    buffer_printf(out, "%s\n", joints[2]);
}

static void print_row(text_out t, const size_t *widths, cell *cells, const text_style *styles)
{
    for (size_t column = 0; column < COLUMNS; column++) {
        text_printf(t, "│ ");
        text_styled(t, styles[column], "%s", cells[column]);
        text_printf(t, "%*s ", (int)(widths[column] - strlen(cells[column])), "");
    }
    text_printf(t, "│\n");
}

/* As Python prints round(percent, 6). */
static void print_headline(text_out t, const json_t *root)
{
    buffer percent = {0};
    buffer_printf(&percent, "%.6f", 100 * get_number(root, "similarity"));
    size_t size = percent.size;
    while (size > 2 && percent.data[size - 1] == '0' && percent.data[size - 2] != '.')
        size--;
    const char *word = get_bool(root, "identical") ? "Exact Match"
                       : get_json(root, "error")   ? "Not Fully Compared"
                                                   : "Difference Detected";
    text_printf(t, "\n %s (%.*s%%)\n\n", word, (int)size, buffer_text(&percent));
    t.out->failed |= percent.failed;
    buffer_free(&percent);
}

void diff_print_classic(buffer *out, const json_t *root, bool colour)
{
    text_out t = {out, colour};
    cell cells[1 + SUMMARY_ROWS][COLUMNS] = {
        {"Matching Fields", "A", "B"},
        {"Graph.Initializers"},
        {"Graph.Inputs"},
        {"Graph.Outputs"},
        {"Graph.Nodes"},
        {"Graph.Misc"},
        {"Misc"},
    };
    text_style styles[1 + SUMMARY_ROWS][COLUMNS] = {0};
    size_t widths[COLUMNS] = {strlen("Graph.Initializers"), 3, 3};
    for (size_t row = 1; row <= SUMMARY_ROWS; row++) {
        const json_t *figures = get_json(get_json(root, "summary"), diff_summary_keys[row - 1]);
        for (size_t column = 1; column < COLUMNS; column++) {
            int64_t same = get_int(figures, "same"),
                    all = get_int(figures, column == 1 ? "a" : "b");
            snprintf(cells[row][column], sizeof(cell), "%" PRId64 "/%" PRId64, same, all);
            styles[row][column] = same == all ? STYLE_GOOD : STYLE_BAD;
            widths[column] = MAX(widths[column], strlen(cells[row][column]));
        }
    }
    print_headline(t, root);
    print_rule(out, widths, (const char *[]){"╭", "┬", "╮"});
    print_row(t, widths, cells[0], styles[0]);
    print_rule(out, widths, (const char *[]){"├", "┼", "┤"});
    for (size_t row = 1; row <= SUMMARY_ROWS; row++)
        print_row(t, widths, cells[row], styles[row]);
    print_rule(out, widths, (const char *[]){"╰", "┴", "╯"});
}
