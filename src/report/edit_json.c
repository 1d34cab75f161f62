#include "report/edit_report.h"

oxp_status edit_report(oxp_report **out, const char *command, const edit_summary *summary)
{
    const oxp_report *check = summary->verification;
    json_doc doc;
    json_at root = doc_start(&doc);
    put_text(root, "model", summary->model->path);
    put_text(root, "output", summary->path);
    put_bool(root, "written", summary->written);
    put_interface(root, summary->model->graph);
    put_int(root, "node_count", (int64_t)summary->model->graph->nodes.count);
    put_int(root, "nodes_added", (int64_t)summary->changes.added);
    put_int(root, "nodes_changed", (int64_t)summary->changes.changed);
    put_int(root, "nodes_removed", (int64_t)summary->changes.removed);
    put_text(root, "verdict", check ? get_text(check->root, "verdict") : NULL);
    json_at notes = put_array(root, "notes");
    if (summary->note) {
        json_at note = put_object(notes, NULL);
        put_array(note, "nodes");
        put_text(note, "detail", summary->note);
    }
    put_json(root, "verification", check ? json_incref(check->root) : json_null());
    if (check && check->outcome == OXP_OUTCOME_INCOMPLETE)
        put_printf(root, "error", "%s was not written: %s", summary->path,
                   get_text(check->root, "error"));
    return report_new(out, command, doc_finish(&doc), edit_print,
                      check ? check->outcome : OXP_OUTCOME_OK);
}
