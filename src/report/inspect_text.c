#include "io/unicode.h"
#include "report/inspect_report.h"

#include <inttypes.h>
#include <string.h>

#define LINE_WIDTH 96
#define SHOWN_ITEMS 16
#define SHOWN_PROBLEMS 200

/* jansson's iterator takes no const, but changes nothing. */
#define EACH_MEMBER(object, key, value) json_object_foreach((json_t *)(object), key, value)

static void cell_type(table *rows, const json_t *value)
{
    const json_t *shape = get_json(value, "shape");
    const char *container = get_text(value, "container");
    table_cell(rows, STYLE_PLAIN, "%s%s", container[0] ? container : get_text(value, "dtype"),
               shape && !container[0] ? text_shape(shape).text : "");
}

void text_interface(text_out t, const json_t *root)
{
    static const char *const keys[] = {"inputs", "outputs"};
    table rows = table_start(t, "  ", "lll");
    for (size_t k = 0; k < COUNT_OF(keys); k++) {
        for (size_t i = 0; i < get_count(root, keys[k]); i++) {
            const json_t *value = get_item(root, keys[k], i);
            table_cell(&rows, STYLE_DIM, "%s", k ? "output" : "input");
            table_cell(&rows, STYLE_NAME, "%s", get_text(value, "name"));
            cell_type(&rows, value);
        }
    }
    table_finish(&rows);
}

void text_problems(text_out t, const json_t *root)
{
    size_t count = get_count(root, "problems");
    if (!count)
        return;
    text_styled(t, STYLE_BAD, "\n%s\n", text_plural((int64_t)count, "problem").text);
    for (size_t i = 0; i < MIN(count, SHOWN_PROBLEMS); i++) {
        const json_t *problem = get_item(root, "problems", i);
        text_printf(t, "  ");
        if (get_json(problem, "node"))
            text_printf(t, "%s \"%s\": ", get_text(problem, "op"), get_text(problem, "node"));
        text_printf(t, "%s\n", get_text(problem, "detail"));
    }
    if (count > SHOWN_PROBLEMS)
        text_printf(t, "  and %zu more, which --json lists\n", count - SHOWN_PROBLEMS);
}

static void print_counts(text_out t, const json_t *counts)
{
    const char *key;
    json_t *count;
    size_t column = 0;
    EACH_MEMBER(counts, key, count)
    {
        phrase number = text_count(get_int(count, NULL));
        size_t width = utf8_width(str_of(key)) + strlen(number.text) + 3;
        if (column && column + width > LINE_WIDTH) {
            text_printf(t, ",\n");
            column = 0;
        }
        text_printf(t, "%s%s %s", column ? ", " : "  ", key, number.text);
        column += width;
    }
    if (column)
        text_printf(t, "\n");
}

static void print_summary(text_out t, const json_t *root)
{
    const char *key;
    json_t *version;
    text_styled(t, STYLE_BOLD, "%s", get_text(root, "model"));
    text_printf(t, "  %s, IR version %" PRId64,
                text_size((uint64_t)get_int(root, "file_bytes")).text, get_int(root, "ir_version"));
    EACH_MEMBER(get_json(root, "opsets"), key, version)
    {
        text_printf(t, ", %s %" PRId64, strcmp(key, "ai.onnx") ? key : "opset",
                    get_int(version, NULL));
    }
    if (get_text(root, "producer")[0])
        text_printf(t, ", made by %s", get_text(root, "producer"));
    text_printf(t, "\n");
    text_interface(t, root);

    text_printf(t, "\n%s\n", text_plural(get_int(root, "node_count"), "node").text);
    print_counts(t, get_json(root, "ops"));
    if (get_int(root, "nested_node_count")) {
        text_printf(t, "%s more in subgraphs and functions\n",
                    text_count(get_int(root, "nested_node_count")).text);
        print_counts(t, get_json(root, "nested_ops"));
    }
    text_printf(t, "%s, %s", text_plural(get_int(root, "parameter_count"), "parameter").text,
                text_size((uint64_t)get_int(root, "weight_bytes")).text);
    if (get_count(root, "external_data")) {
        text_printf(t, ", with external data in ");
        text_list(t, get_json(root, "external_data"), ", ", 3);
    }
    text_printf(t, "\n");
    print_counts(t, get_json(root, "parameters_by_type"));
}

static void add_json(buffer *out, const json_t *value)
{
    if (json_is_integer(value)) {
        buffer_printf(out, "%" PRId64, get_int(value, NULL));
    } else if (json_is_real(value)) {
        buffer_printf(out, "%.7g", get_number(value, NULL));
    } else if (!json_is_array(value)) {
        buffer_puts(out, get_text(value, NULL));
    } else {
        size_t count = get_count(value, NULL);
        buffer_putc(out, '[');
        for (size_t i = 0; i < MIN(count, SHOWN_ITEMS); i++) {
            buffer_puts(out, i ? "," : "");
            add_json(out, get_item(value, NULL, i));
        }
        buffer_puts(out, count > SHOWN_ITEMS ? ",...]" : "]");
    }
}

static void print_attrs(text_out t, const json_t *attrs, text_style style, const char *note)
{
    const char *key;
    json_t *value;
    buffer line = {0};
    EACH_MEMBER(attrs, key, value)
    {
        buffer_printf(&line, "  %s=", key);
        add_json(&line, value);
    }
    if (line.size)
        text_styled(t, style, "  %s%s\n", buffer_text(&line), note);
    t.out->failed |= line.failed;
    buffer_free(&line);
}

static void describe_input(buffer *out, const json_t *input)
{
    const char *source = get_text(input, "source");
    if (strcmp(source, "weight") != 0) {
        const char *origin = !strcmp(source, "node")    ? get_text(input, "producer")
                             : !strcmp(source, "input") ? "the graph's input"
                                                        : source;
        buffer_printf(out, "from %s", origin);
        return;
    }
    buffer_puts(out, "weight ");
    if (get_json(input, "values"))
        add_json(out, get_json(input, "values"));
    else if (get_json(input, "min"))
        buffer_printf(out, "from %s to %s", text_number(get_number(input, "min")).text,
                      text_number(get_number(input, "max")).text);
    if (get_int(input, "nan") || get_int(input, "inf"))
        buffer_printf(out, ", %" PRId64 " not finite",
                      get_int(input, "nan") + get_int(input, "inf"));
}

static void describe_output(buffer *out, const json_t *output)
{
    size_t count = get_count(output, "consumers");
    bool leaves = get_bool(output, "graph_output");
    buffer_puts(out, leaves ? "to the graph's output" : count ? "to " : "not used");
    for (size_t i = 0; i < MIN(count, SHOWN_ITEMS); i++)
        buffer_printf(out, "%s%s", i || leaves ? ", " : "",
                      get_text(get_item(output, "consumers", i), NULL));
    if (count > SHOWN_ITEMS)
        buffer_printf(out, " and %zu more", count - SHOWN_ITEMS);
}

static void add_slots(table *rows, const json_t *slots, const char *side,
                      void (*describe)(buffer *, const json_t *))
{
    for (size_t i = 0; i < get_count(slots, NULL); i++) {
        const json_t *slot = get_item(slots, NULL, i);
        buffer note = {0};
        if (json_is_object(slot))
            describe(&note, slot);
        table_cell(rows, STYLE_DIM, "%s %zu", side, i);
        table_cell(rows, STYLE_PLAIN, "%s", json_is_object(slot) ? get_text(slot, "name") : "-");
        cell_type(rows, slot);
        table_cell(rows, STYLE_PLAIN, "%s", buffer_text(&note));
        rows->cells.failed |= note.failed;
        buffer_free(&note);
    }
}

static void print_node(text_out t, const json_t *node)
{
    const char *domain = get_text(node, "domain");
    text_printf(t, "\n#%" PRId64 " ", get_int(node, "index"));
    text_styled(t, STYLE_BOLD, "%s%s%s", domain, domain[0] ? "::" : "", get_text(node, "op"));
    text_styled(t, STYLE_NAME, " \"%s\"", get_text(node, "name"));
    if (get_json(node, "inside"))
        text_printf(t, " inside \"%s\"", get_text(node, "inside"));
    text_printf(t, "\n");
    print_attrs(t, get_json(node, "attributes"), STYLE_PLAIN, "");
    print_attrs(t, get_json(node, "defaults"), STYLE_DIM, "  (by default)");
    table rows = table_start(t, "    ", "llll");
    add_slots(&rows, get_json(node, "inputs"), "in ", describe_input);
    add_slots(&rows, get_json(node, "outputs"), "out", describe_output);
    table_finish(&rows);
}

void inspect_print(buffer *out, const json_t *root, bool colour)
{
    text_out t = {out, colour};
    if (get_json(root, "nodes")) {
        size_t count = get_count(root, "nodes");
        text_styled(t, STYLE_BOLD, "%s", get_text(root, "model"));
        text_printf(t, ": %s selected\n", text_plural((int64_t)count, "node").text);
        for (size_t i = 0; i < count; i++)
            print_node(t, get_item(root, "nodes", i));
    } else {
        print_summary(t, root);
    }
    text_problems(t, root);
}
