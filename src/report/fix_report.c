#include "report/fix_report.h"

#include "report/check_report.h"
#include "report/json.h"
#include "report/text.h"
#include <math.h>

enum {
    MOST_ROWS = 20,
    MOST_NAMES = 4,
};

static void put_names(json_at list, const name_list *names)
{
    for (size_t i = 0; i < names->count; i++)
        put_name(list, NULL, names->items[i]);
}

static void put_changes(json_at root, const change_log *log)
{
    json_at list = put_array(root, "applied");
    for (size_t i = 0; i < log->applied.count; i++) {
        json_at at = put_object(list, NULL);
        put_names(put_array(at, "nodes"), &log->applied.items[i].nodes);
        put_text(at, "detail", log->applied.items[i].detail);
        put_text(at, "setting", log->applied.items[i].setting);
    }
    put_names(put_array(root, "kept_float"), &log->kept_float);
}

static void put_accuracy(json_at at, const accuracy *a)
{
    put_bool(at, "passes", a->passes);
    put_number(at, "loss", a->loss);
    put_int(at, "samples", (int64_t)a->samples);
    put_text(at, "summary", a->summary);
    put_measure(at, "score", a->score);
}

static void put_search(json_at root, const accuracy_search *s)
{
    json_at at = put_object(root, "accuracy"), curve = put_array(at, "curve");
    put_number(at, "max_drop", s->job->options.max_drop);
    put_int(at, "products", (int64_t)s->products);
    put_accuracy(put_object(at, "before"), &s->before);
    put_accuracy(put_object(at, "searched"), &s->searched);
    if (s->held_out.samples)
        put_accuracy(put_object(at, "held_out"), &s->held_out);
    put_bool(at, "searched_held_out", s->saw_held_out);
    for (size_t i = 0; i < s->curve.count; i++) {
        const curve_point *p = &s->curve.items[i];
        json_at point = put_object(curve, NULL);
        put_int(point, "float_layers", (int64_t)p->layers);
        put_int(point, "low_products", (int64_t)p->low_products);
        put_int(point, "bytes", (int64_t)p->bytes);
        put_bool(point, "as_given", p->as_given);
        put_bool(point, "chosen", p->chosen);
        put_accuracy(point, &p->found);
    }
}

static void print_changes(text_out t, const json_t *root)
{
    size_t count = get_count(root, "applied");
    for (size_t i = 0; i < MIN(count, MOST_ROWS); i++) {
        const json_t *row = get_item(root, "applied", i);
        text_printf(t, "  ");
        text_list(t, get_json(row, "nodes"), ", ", MOST_NAMES);
        text_printf(t, "%s%s\n", get_count(row, "nodes") ? ": " : "", get_text(row, "detail"));
        if (*get_text(row, "setting"))
            text_printf(t, "    or keep the file as it was, and set %s\n",
                        get_text(row, "setting"));
    }
    if (count > MOST_ROWS)
        text_printf(t, "  and %s more\n", text_count((int64_t)(count - MOST_ROWS)).text);
}

static void print_search(text_out t, const json_t *search)
{
    text_printf(t, "\n");
    table rows = table_start(t, "  ", "rrrrl");
    table_heading(&rows, "layers in float\tproducts quantised\tweights\tloss\t");
    for (size_t i = 0; i < get_count(search, "curve"); i++) {
        const json_t *p = get_item(search, "curve", i);
        table_cell(&rows, STYLE_PLAIN, "%s", text_count(get_int(p, "float_layers")).text);
        table_cell(&rows, STYLE_PLAIN, "%s of %s", text_count(get_int(p, "low_products")).text,
                   text_count(get_int(search, "products")).text);
        table_cell(&rows, STYLE_PLAIN, "%s", text_size((uint64_t)get_int(p, "bytes")).text);
        table_cell(&rows, STYLE_PLAIN, "%.2f%%", 100 * get_number(p, "loss"));
        table_cell(&rows, STYLE_BOLD, "%s",
                   get_bool(p, "as_given") ? "as given"
                   : get_bool(p, "chosen") ? "chosen"
                                           : "");
    }
    table_finish(&rows);
    const json_t *rest = get_json(search, "held_out");
    if (rest)
        text_printf(t, "\non the other %s%s: %s\n",
                    text_plural(get_int(rest, "samples"), "sample").text,
                    get_bool(search, "searched_held_out") ? ", which the search needed too"
                                                          : ", which the search did not see",
                    get_text(rest, "summary"));
}

static void print_fix(buffer *out, const json_t *root, bool colour)
{
    text_out t = {out, colour};
    const json_t *check = get_json(root, "check"), *search = get_json(root, "accuracy");
    bool written = get_bool(root, "written"), changed = get_count(root, "applied") > 0;
    text_styled(t, written ? STYLE_GOOD : STYLE_BAD,
                !written  ? "UNFIXED"
                : changed ? "FIXED"
                          : "NOTHING TO FIX");
    text_printf(t,
                written ? changed ? "  wrote %s\n" : "  wrote %s, unchanged\n"
                        : "  %s was not written\n",
                get_text(root, "output"));
    if (changed && !written)
        text_printf(t, "these changes helped, but not enough:\n");
    print_changes(t, root);
    if (search)
        print_search(t, search);
    if (written && str_is(str_of(get_text(check, "verdict")), "incomplete"))
        text_styled(t, STYLE_WARNING,
                    "not all of it could be checked: `onnxprobe check` lists those nodes\n");
    if (written) {
        text_next(t, "deploy %s; it has passed its own check", get_text(root, "output"));
    } else if (search && !get_bool(get_json(search, "searched"), "passes")) {
        text_next(t, "%s",
                  "no choice of layers suffices: allow a larger loss, or check the data and its "
                  "preprocessing");
    } else {
        text_printf(t, "\nwhat is left:\n");
        check_print_findings(t, check);
        text_next(t, "%s",
                  "mend what is left at its source, or by hand with `onnxprobe edit`; `onnxprobe "
                  "check --reproducer DIR` cuts it out");
    }
}

oxp_status fix_report(oxp_report **out, const fix_summary *summary)
{
    const mending *m = summary->done;
    oxp_report *check;
    OXP_TRY(check_report(&check, m->found, m->options->runtime, false));
    json_doc doc;
    json_at root = doc_start(&doc);
    put_text(root, "model", summary->model);
    put_text(root, "output", summary->path);
    put_text(root, "verdict",
             !summary->is_right         ? "unfixed"
             : m->changes.applied.count ? "fixed"
                                        : "nothing to fix");
    put_bool(root, "written", summary->is_right);
    put_changes(root, &m->changes);
    if (summary->search)
        put_search(root, summary->search);
    put_json(root, "check", json_incref(check->root));
    oxp_report_free(check);
    return report_new(out, "fix", doc_finish(&doc), print_fix,
                      summary->is_right ? OXP_OUTCOME_OK : OXP_OUTCOME_DIFFERENT);
}
