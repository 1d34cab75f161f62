#include "report/trace_report.h"

#include "report/input_origins.h"

#define MOST_WRONG_SHOWN 20

static void print_tensors(text_out t, const json_t *root)
{
    table rows = table_start(t, "  ", "ll" SUMMARY_COLUMNS);
    table_heading(&rows, "op\ttensor\t" SUMMARY_HEADING);
    table_value_summaries(&rows, root, "inputs", "input");
    for (size_t i = 0; i < get_count(root, "tensors"); i++) {
        const json_t *tensor = get_item(root, "tensors", i);
        table_cell(&rows, STYLE_PLAIN, "%s%s", get_text(tensor, "within")[0] ? "  " : "",
                   get_text(tensor, "op"));
        table_cell(&rows, STYLE_NAME, "%s", get_text(tensor, "name"));
        table_tensor_summary(&rows, tensor);
    }
    table_finish(&rows);
}

static void print_first_not_finite(text_out t, const json_t *root)
{
    for (size_t i = 0; i < get_count(root, "tensors"); i++) {
        const json_t *tensor = get_item(root, "tensors", i);
        if (get_int(tensor, "nan") + get_int(tensor, "inf") == 0)
            continue;
        text_styled(t, STYLE_WARNING, "\nthe first tensor that is not finite");
        text_printf(t, " is %s, from %s \"%s\"\n", get_text(tensor, "name"), get_text(tensor, "op"),
                    get_text(tensor, "node"));
        return;
    }
}

static void print_wrong_shapes(text_out t, const json_t *root)
{
    size_t count = get_count(root, "wrong_shapes");
    if (count == 0)
        return;
    text_styled(t, STYLE_WARNING, "\n%s wrong", text_plural((int64_t)count, "declared shape").text);
    text_printf(t, "%s\n",
                get_text(root, "shapes_written")[0]
                    ? ""
                    : "; --write-shapes saves a copy with the measured ones");
    for (size_t i = 0; i < count && i < MOST_WRONG_SHOWN; i++) {
        const json_t *wrong = get_item(root, "wrong_shapes", i);
        text_styled(t, STYLE_NAME, "  %s", get_text(wrong, "name"));
        text_printf(t, ": %s\n", get_text(wrong, "detail"));
    }
    if (count > MOST_WRONG_SHOWN)
        text_printf(t, "  and %zu more, which --json lists\n", count - MOST_WRONG_SHOWN);
}

void trace_print(buffer *out, const json_t *root, bool colour)
{
    static const char *const files[] = {"written", "shapes_written"};
    text_out t = {out, colour};
    text_run_origin(t, root);
    text_printf(t, ": %s", text_plural((int64_t)get_count(root, "tensors"), "tensor").text);
    if (get_int(root, "not_executed") > 0)
        text_printf(t, ", and %s in bodies that did not run",
                    text_count(get_int(root, "not_executed")).text);
    text_printf(t, "\n");
    text_input_origins(t, root);
    text_printf(t, "\n");
    print_tensors(t, root);
    print_first_not_finite(t, root);
    print_wrong_shapes(t, root);
    const char *gap = "\n";
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        if (!get_text(root, files[i])[0])
            continue;
        buffer_puts(out, gap);
        text_printf(t, "wrote %s\n", get_text(root, files[i]));
        gap = "";
    }
}
