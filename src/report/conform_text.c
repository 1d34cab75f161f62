#include "report/conform_report.h"

#include "report/text.h"
#include <string.h>

enum {
    LINE_WIDTH = 100
};

static bool is_faulty(const json_t *op)
{
    return get_int(op, "wrong") || get_int(op, "crashed");
}

static void print_headline(text_out t, const json_t *root)
{
    const char *verdict = get_text(root, "verdict"), *provider = get_text(root, "provider");
    const char *spec = get_text(root, "arithmetic");
    size_t count = get_count(root, "operators"), faulty = 0, unrun = 0;
    for (size_t i = 0; i < count; i++) {
        const json_t *op = get_item(root, "operators", i);
        faulty += is_faulty(op);
        unrun += get_int(op, "refused") == get_int(op, "cases");
    }
    text_printf(t, "%s%s%s%s%s, against the float64 simulator\n", get_text(root, "engine"),
                provider[0] ? " on " : "", provider, spec[0] ? ", judged at " : "", spec);
    phrase operators = text_plural((int64_t)count, "operator");
    if (strcmp(verdict, "mismatch") == 0) {
        text_styled(t, STYLE_BAD, "MISMATCH");
        text_printf(t, "  in %zu of %s", faulty, operators.text);
    } else if (strcmp(verdict, "match") == 0) {
        text_styled(t, STYLE_GOOD, "MATCH");
        text_printf(t, "  in %s", operators.text);
    } else {
        text_styled(t, STYLE_WARNING, "INCOMPLETE");
        text_printf(t, "  nothing was wrong, but %zu of %s did not run", unrun, operators.text);
    }
    text_printf(t, ": %s, %s wrong, %s refused, %s crashed\n",
                text_plural(get_int(root, "cases"), "case").text,
                text_count(get_int(root, "wrong")).text, text_count(get_int(root, "refused")).text,
                text_count(get_int(root, "crashed")).text);
}

static void add_row(table *rows, const json_t *op, size_t position)
{
    static const char *const counts[] = {"cases", "wrong", "refused", "crashed"};
    const json_t *f = get_item(op, "findings", position);
    table_cell(rows, STYLE_NAME, "%s", position ? "" : get_text(op, "op"));
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        int64_t count = position ? 0 : get_int(op, counts[i]);
        table_cell(rows, STYLE_PLAIN, "%s", count ? text_count(count).text : "");
    }
    const char *folder = strrchr(get_text(f, "reproducer"), '/');
    table_cell(rows, strcmp(get_text(f, "kind"), "refused") == 0 ? STYLE_DIM : STYLE_PLAIN,
               "%s%s%s%s", get_text(f, "summary"), folder ? "  (" : "", folder ? folder + 1 : "",
               folder ? ")" : "");
}

static bool is_right(const json_t *op)
{
    return get_int(op, "cases") && !get_count(op, "findings");
}

static void print_right(text_out t, const json_t *root)
{
    size_t column = 0;
    for (size_t i = 0; i < get_count(root, "operators"); i++) {
        const json_t *op = get_item(root, "operators", i);
        size_t size = 1 + strlen(get_text(op, "op"));
        if (!is_right(op))
            continue;
        if (!column)
            text_printf(t, "\nRight in every case:");
        if (!column || column + size > LINE_WIDTH) {
            text_printf(t, "\n ");
            column = 1;
        }
        text_printf(t, " %s", get_text(op, "op"));
        column += size;
    }
    if (column)
        text_printf(t, "\n");
}

void conform_print(buffer *out, const json_t *root, bool colour)
{
    text_out t = {out, colour};
    print_headline(t, root);
    table rows = table_start(t, "", "lrrrrl");
    bool started = false, written = false;
    for (size_t i = 0; i < get_count(root, "operators"); i++) {
        const json_t *op = get_item(root, "operators", i);
        if (is_right(op))
            continue;
        if (!started) {
            text_printf(t, "\n");
            table_heading(&rows, "operator\tcases\twrong\trefused\tcrashed\twhat matters");
        }
        started = true;
        for (size_t k = 0; k < MAX(get_count(op, "findings"), 1); k++) {
            add_row(&rows, op, k);
            written |= get_text(get_item(op, "findings", k), "reproducer")[0] != '\0';
        }
    }
    table_finish(&rows);
    print_right(t, root);
    if (get_count(root, "untried")) {
        text_printf(t, "\nNot tried: ");
        text_list(t, get_json(root, "untried"), ", ", 6);
        text_printf(t, "\n");
    }
    if (written)
        text_printf(t, "\nThe reproducers are in %s\n", get_text(root, "reproducer"));
}
