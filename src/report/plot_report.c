#include "report/plot_report.h"

#include "report/json.h"
#include "report/text.h"

static void plot_print(buffer *out, const json_t *root, bool colour)
{
    text_out t = {out, colour};
    if (!get_json(root, "output")) {
        buffer_puts(out, get_text(root, "picture"));
        return;
    }
    text_printf(t, "wrote %s: %s", get_text(root, "output"),
                text_plural(get_int(root, "nodes"), "node").text);
    if (get_int(root, "folded"))
        text_printf(t, " in %s, with %s folded (see --depth, --unfold and --around)",
                    text_plural(get_int(root, "boxes"), "box").text,
                    text_plural(get_int(root, "folded"), "scope").text);
    text_printf(t, "\n");
}

oxp_status plot_report(oxp_report **out, const oxp_model *model, const diagram *d,
                       const char *format, const char *path, const buffer *picture)
{
    json_doc doc;
    json_at root = doc_start(&doc);
    put_text(root, "model", model->path);
    put_text(root, "output", path);
    put_text(root, "format", format);
    put_int(root, "nodes", (int64_t)d->drawn.nodes.count);
    put_int(root, "boxes", (int64_t)d->box_count);
    put_int(root, "folded", (int64_t)d->folded_count);
    if (!path)
        put_buffer(root, "picture", picture);
    return report_new(out, "plot", doc_finish(&doc), plot_print, OXP_OUTCOME_OK);
}
