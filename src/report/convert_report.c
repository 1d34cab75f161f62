#include "report/convert_report.h"

#include "base/shell.h"
#include "report/json.h"
#include "report/text.h"
#include <math.h>

enum {
    MOST_ROWS = 12
};

static void put_kept(json_at root, const conversion *c)
{
    json_at names = put_array(root, "kept_float"), rows = put_array(root, "kept");
    buffer why = {0}, layers = {0};
    for (size_t id = 0; id < c->source->node_count; id++) {
        const oxp_node *node = c->trials.nodes[id];
        if (!c->kept[id].why)
            continue;
        put_node(names, NULL, node);
        json_at row = put_object(rows, NULL);
        put_node(row, "node", node);
        put_name(row, "op", node->op_type);
        buffer_clear(&why);
        conversion_explain(&why, c, id);
        put_buffer(row, "why", &why);
        if (node->name.size)
            buffer_printf(&layers, "%s%.*s:fp32", layers.size ? "," : "", STR_ARG(node->name));
    }
    buffer_clear(&why);
    buffer_puts(&why, "--precisionConstraints=obey --layerPrecisions=");
    buffer_add_shell_word(&why, buffer_str(&layers));
    why.failed |= layers.failed;
    if (layers.size || layers.failed)
        put_buffer(root, "trtexec", &why);
    else
        put_null(root, "trtexec");
    buffer_free(&layers);
    buffer_free(&why);
}

static void put_clamped(json_at list, const conversion *c)
{
    for (size_t id = 0; id < c->source->node_count; id++) {
        const oxp_node *node = c->trials.nodes[id];
        for (size_t i = 0; node && i < node->inputs.count; i++) {
            const oxp_value *value = node->inputs.items[i];
            if (value && c->seen.values[value->id].clamped && value->uses.items[0].node == node &&
                value->uses.items[0].slot == i)
                put_name(list, NULL, value->name);
        }
    }
}

static void print_kept(text_out t, const json_t *root)
{
    size_t count = get_count(root, "kept");
    if (!count)
        return;
    text_printf(t, "\nkept in float32:\n");
    table rows = table_start(t, "  ", "lll");
    for (size_t i = 0; i < MIN(count, MOST_ROWS); i++) {
        const json_t *row = get_item(root, "kept", i);
        table_cell(&rows, STYLE_NAME, "%s", get_text(row, "node"));
        table_cell(&rows, STYLE_PLAIN, "%s", get_text(row, "op"));
        table_cell(&rows, STYLE_PLAIN, "%s", get_text(row, "why"));
    }
    table_finish(&rows);
    if (count > MOST_ROWS)
        text_printf(t, "  and %s more\n", text_count((int64_t)(count - MOST_ROWS)).text);
    if (get_json(root, "trtexec"))
        text_printf(t, "\nthe same for trtexec, with the float32 model:\n");
    if (get_json(root, "trtexec"))
        text_printf(t, "  %s\n", get_text(root, "trtexec"));
}

static void print_convert(buffer *out, const json_t *root, bool colour)
{
    text_out t = {out, colour};
    if (!get_bool(root, "written")) {
        text_styled(t, STYLE_BAD, "%s was not written", get_text(root, "output"));
        text_printf(t, ": %s\n", get_text(root, "failure"));
        return;
    }
    text_printf(t, "wrote ");
    text_styled(t, STYLE_BOLD, "%s", get_text(root, "output"));
    text_printf(t, ": %s in %s, %s in float32; weights %s, from %s\n",
                text_plural(get_int(root, "converted"), "node").text, get_text(root, "to"),
                text_count((int64_t)get_count(root, "kept")).text,
                text_size((uint64_t)get_int(root, "weight_bytes")).text,
                text_size((uint64_t)get_int(root, "weight_bytes_before")).text);
    text_printf(t, "relative error %s in true %s", text_number(get_number(root, "error")).text,
                get_text(root, "to"));
    if (get_json(root, "engine_error"))
        text_printf(t, ", %s on %s", text_number(get_number(root, "engine_error")).text,
                    get_text(root, "engine"));
    text_printf(t, ", over %s\n", text_plural(get_int(root, "samples"), "sample").text);
    if (get_count(root, "clamped")) {
        text_printf(t, "clamped: ");
        text_list(t, get_json(root, "clamped"), ", ", 4);
        text_printf(t, "\n");
    }
    for (size_t i = 0; i < get_count(root, "notes"); i++)
        text_styled(t, STYLE_WARNING, "note: %s\n", get_text(get_item(root, "notes", i), NULL));
    print_kept(t, root);
}

oxp_status convert_report(oxp_report **out, const convert_summary *summary)
{
    const conversion *c = summary->done;
    json_doc doc;
    json_at root = doc_start(&doc);
    put_text(root, "model", summary->model->path);
    put_text(root, "output", summary->path);
    put_text(root, "to", dtype_name(c->options.narrow));
    put_bool(root, "written", !summary->failure);
    put_text(root, "failure", summary->failure);
    put_number(root, "error", c->error);
    put_number(root, "max_error", c->options.max_error);
    put_number(root, "headroom", c->options.headroom);
    put_int(root, "samples", (int64_t)c->options.samples);
    put_text(root, "engine", summary->engine);
    if (isnan(summary->engine_error))
        put_null(root, "engine_error");
    else
        put_number(root, "engine_error", summary->engine_error);
    put_int(root, "converted", (int64_t)c->narrowed);
    put_int(root, "weight_bytes_before", (int64_t)summary->bytes[0]);
    put_int(root, "weight_bytes", (int64_t)summary->bytes[1]);
    put_kept(root, c);
    put_clamped(put_array(root, "clamped"), c);
    json_at notes = put_array(root, "notes");
    if (summary->note)
        put_text(notes, NULL, summary->note);
    if (c->inlined)
        put_text(notes, NULL, "its local functions are inlined, as each call has types of its own");
    return report_new(out, "convert", doc_finish(&doc), print_convert,
                      summary->failure ? OXP_OUTCOME_DIFFERENT : OXP_OUTCOME_OK);
}
