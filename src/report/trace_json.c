#include "report/trace_report.h"

static void put_entry(json_at at, const trace_entry *entry)
{
    const oxp_node *node = entry->value->producer;
    put_name(at, "name", entry->name);
    put_node(at, "node", node);
    put_name(at, "op", node->op_type);
    if (node->graph->parent)
        put_node(at, "within", node->graph->parent);
    put_tensor_summary(at, &entry->summary);
}

static void put_wrong_shape(json_at at, const trace_entry *entry)
{
    put_name(at, "name", entry->name);
    put_node(at, "node", entry->value->producer);
    put_declared_shape(at, "declared", &entry->value->type);
    put_shape(at, "shape", entry->summary.rank, entry->summary.dims);
    put_text(at, "detail", entry->wrong);
}

oxp_status trace_report(oxp_report **out, const oxp_model *model, const engine *e,
                        const frame *inputs, const trace_result *result, const char *written,
                        const char *shapes_written)
{
    json_doc doc;
    json_at root = doc_start(&doc);
    put_run_origin(root, model, e);
    put_value_summaries(put_array(root, "inputs"), &model->graph->inputs, inputs);
    json_at tensors = put_array(root, "tensors"), wrong = put_array(root, "wrong_shapes");
    for (size_t i = 0; i < result->entries.count; i++) {
        const trace_entry *entry = &result->entries.items[i];
        put_entry(put_object(tensors, NULL), entry);
        if (entry->wrong)
            put_wrong_shape(put_object(wrong, NULL), entry);
    }
    put_int(root, "not_executed", (int64_t)result->not_executed);
    put_text(root, "written", written);
    put_text(root, "shapes_written", shapes_written);
    return report_new(out, "trace", doc_finish(&doc), trace_print, OXP_OUTCOME_OK);
}
