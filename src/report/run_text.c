#include "report/input_origins.h"
#include "report/run_report.h"
#include <math.h>
#include <string.h>

void text_run_origin(text_out t, const json_t *root)
{
    const char *provider = get_text(root, "provider");
    text_styled(t, STYLE_BOLD, "%s", get_text(root, "model"));
    text_printf(t, " on %s", get_text(root, "engine"));
    if (provider[0] && strcmp(provider, "CPUExecutionProvider") != 0)
        text_printf(t, " (%s)", provider);
}

void table_tensor_summary(table *rows, const json_t *tensor)
{
    static const char *const statistics[] = {"min", "max", "mean", "std"};
    const char *kind = get_text(tensor, "kind");
    table_cell(rows, STYLE_PLAIN, "%s", get_text(tensor, "dtype"));
    if (!kind[0])
        table_cell(rows, STYLE_PLAIN, "%s", text_shape(get_json(tensor, "shape")).text);
    else if (strcmp(kind, "none") == 0)
        table_cell(rows, STYLE_PLAIN, "empty optional");
    else
        table_cell(rows, STYLE_PLAIN, "%s of %s", kind, text_count(get_int(tensor, "items")).text);
    for (size_t i = 0; i < COUNT_OF(statistics); i++) {
        double value = get_number(tensor, statistics[i]);
        table_cell(rows, STYLE_PLAIN, "%s", isnan(value) ? "-" : text_number(value).text);
    }
    int64_t nan = get_int(tensor, "nan"), inf = get_int(tensor, "inf");
    if (nan && inf)
        table_cell(rows, STYLE_BAD, "%s NaN, %s inf", text_count(nan).text, text_count(inf).text);
    else if (nan || inf)
        table_cell(rows, STYLE_BAD, "%s %s", text_count(nan + inf).text, nan ? "NaN" : "inf");
    else
        table_cell(rows, STYLE_PLAIN, "%s", "");
}

void table_value_summaries(table *rows, const json_t *root, const char *key, const char *label)
{
    for (size_t i = 0; i < get_count(root, key); i++) {
        const json_t *tensor = get_item(root, key, i);
        table_cell(rows, STYLE_DIM, "%s", label);
        table_cell(rows, STYLE_NAME, "%s", get_text(tensor, "name"));
        table_tensor_summary(rows, tensor);
    }
}

void run_print(buffer *out, const json_t *root, bool colour)
{
    text_out t = {out, colour};
    text_run_origin(t, root);
    text_printf(t, ": %s\n", text_duration(get_number(root, "seconds")).text);
    text_input_origins(t, root);
    text_printf(t, "\n");

    table rows = table_start(t, "  ", "ll" SUMMARY_COLUMNS);
    table_heading(&rows, "\tname\t" SUMMARY_HEADING);
    table_value_summaries(&rows, root, "inputs", "input");
    table_value_summaries(&rows, root, "outputs", "output");
    table_finish(&rows);

    const json_t *latency = get_json(root, "latency");
    if (latency)
        text_printf(t, "\nlatency over %s: median %s, mean %s, min %s, p90 %s, max %s\n",
                    text_plural(get_int(latency, "runs"), "more run").text,
                    text_duration(get_number(latency, "median")).text,
                    text_duration(get_number(latency, "mean")).text,
                    text_duration(get_number(latency, "min")).text,
                    text_duration(get_number(latency, "p90")).text,
                    text_duration(get_number(latency, "max")).text);
    if (get_text(root, "written")[0])
        text_printf(t, "\nwrote %s\n", get_text(root, "written"));
}
