#include "report/run_report.h"

void put_run_origin(json_at at, const oxp_model *model, const engine *e)
{
    put_text(at, "model", model->path);
    put_text(at, "engine", engine_name(e));
    if (!engine_library(e))
        return;
    put_text(at, "provider", engine_provider(e));
    put_bool(at, "tf32", engine_arithmetic(e).tf32);
    put_text(at, "library", engine_library(e));
}

void put_tensor_summary(json_at at, const tensor_summary *summary)
{
    static const char *const kinds[] = {"tensor", "sequence", "map", "none"};
    if (summary->kind != KIND_TENSOR) {
        put_text(at, "kind", kinds[summary->kind]);
        put_int(at, "items", (int64_t)summary->items);
    }
    put_text(at, "dtype", summary->type ? dtype_name(summary->type) : NULL);
    put_shape(at, "shape", summary->rank, summary->dims);
    put_number(at, "min", summary->stats.min);
    put_number(at, "max", summary->stats.max);
    put_number(at, "mean", summary->stats.mean);
    put_number(at, "std", summary->stats.std);
    put_int(at, "nan", (int64_t)summary->stats.nan);
    put_int(at, "inf", (int64_t)summary->stats.inf);
}

void put_value_summaries(json_at list, const value_list *values, const frame *tensors)
{
    for (size_t i = 0; i < values->count; i++) {
        const oxp_tensor *tensor = frame_own(tensors, values->items[i]);
        if (!tensor)
            continue;
        tensor_summary summary = tensor_summarise(tensor);
        json_at entry = put_object(list, NULL);
        put_name(entry, "name", values->items[i]->name);
        put_tensor_summary(entry, &summary);
    }
}

static void put_latency(json_at at, const run_latency *latency)
{
    put_int(at, "runs", (int64_t)latency->runs);
    put_number(at, "min", latency->min);
    put_number(at, "median", latency->median);
    put_number(at, "mean", latency->mean);
    put_number(at, "p90", latency->p90);
    put_number(at, "max", latency->max);
}

oxp_status run_report(oxp_report **out, const oxp_model *model, const engine *e,
                      const frame *inputs, const run_result *result, const char *written)
{
    json_doc doc;
    json_at root = doc_start(&doc);
    put_run_origin(root, model, e);
    put_value_summaries(put_array(root, "inputs"), &model->graph->inputs, inputs);
    put_value_summaries(put_array(root, "outputs"), &model->graph->outputs, &result->outputs);
    put_number(root, "seconds", result->seconds);
    if (result->latency.runs > 0)
        put_latency(put_object(root, "latency"), &result->latency);
    put_text(root, "written", written);
    return report_new(out, "run", doc_finish(&doc), run_print, OXP_OUTCOME_OK);
}
