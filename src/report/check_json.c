#include "report/check_report.h"

#include "report/picture_json.h"
#include "report/run_report.h"
#include <math.h>

static const char *const blame_names[BLAME_COUNT] = {"runtime", "optimizer", "model", "precision"};

static void put_nodes(json_at at, const char *key, const node_list *nodes)
{
    json_at list = put_array(at, key);
    for (size_t i = 0; i < nodes->count; i++)
        put_node(list, NULL, nodes->items[i]);
}

static void put_output(json_at at, const output_finding *output)
{
    const oxp_tensor *t = output->candidate;
    put_name(at, "name", output->value->name);
    put_text(at, "dtype", t && t->type ? dtype_name(t->type) : NULL);
    put_shape(at, "shape", t && t->kind == KIND_TENSOR ? t->rank : -1, t ? t->dims : NULL);
    put_measure(at, "max_abs", output->compared ? output->distance.max_abs : NAN);
    put_measure(at, "max_rel", output->compared ? output->distance.max_rel : NAN);
    put_measure(at, "cosine", output->compared ? output->distance.cosine : NAN);
    put_bool(at, "agrees", output->agrees);
    put_bool(at, "compared", output->compared);
    put_text(at, "detail", output->detail);
    put_text(at, "cause", output->cause);
}

static void put_remedy(json_at culprit, const remedy *cure)
{
    if (!cure->edit.count && !cure->config.count && !cure->keep_float.count) {
        put_null(culprit, "remedy");
        return;
    }
    json_at at = put_object(culprit, "remedy"), edit = put_array(at, "edit");
    for (size_t i = 0; i < cure->edit.count; i++)
        put_text(edit, NULL, cure->edit.items[i]);
    json_at config = put_object(at, "config");
    for (size_t i = 0; i < cure->config.count; i++)
        put_text(config, cure->config.items[i].key, cure->config.items[i].value);
    put_nodes(at, "keep_float", &cure->keep_float);
}

static void put_culprit(json_at at, const finding *f)
{
    put_nodes(at, "nodes", &f->nodes);
    put_nodes(at, "reference_nodes", &f->reference_nodes);
    put_text(at, "blame", blame_names[f->blame]);
    put_text(at, "detail", f->detail);
    json_at passes = put_array(at, "passes");
    for (size_t i = 0; i < f->passes.count; i++)
        put_text(passes, NULL, f->passes.items[i]);
    put_text(at, "fix", f->fix);
    put_remedy(at, &f->remedy);
    put_text(at, "cause", f->cause);
    put_int(at, "sample", (int64_t)f->sample);
    put_text(at, "witness", f->witness ? f->witness->why : NULL);
    json_at operators = put_array(at, "ops");
    for (size_t i = 0; i < f->nodes.count; i++)
        put_name(operators, NULL, f->nodes.items[i]->op_type);
    if (f->tensor)
        put_name(at, "tensor", f->tensor->name);
    if (f->reference_tensor.size) {
        put_name(at, "reference_tensor", f->reference_tensor);
        json_at inputs = put_array(at, "reference_inputs");
        for (size_t i = 0; i < f->reference_inputs.count; i++)
            put_name(inputs, NULL, f->reference_inputs.items[i]);
    }
    put_picture(at, f->picture);
    if (f->reproducer) {
        json_at reproducer = put_object(at, "reproducer");
        put_text(reproducer, "folder", f->reproducer);
        put_bool(reproducer, "confirmed", f->reproduces);
    }
}

static void put_layer(json_at at, const layer_finding *layer)
{
    const oxp_node *node = layer->value->producer;
    put_name(at, "tensor", layer->value->name);
    put_node(at, "node", node);
    if (node)
        put_name(at, "op", node->op_type);
    put_text(at, "link", layer->link);
    if (layer->reference_tensor.size)
        put_name(at, "reference_tensor", layer->reference_tensor);
    put_number(at, "own", layer->own);
    if (!isnan(layer->own_error))
        put_number(at, "own_error", layer->own_error);
    if (!isnan(layer->accumulated))
        put_number(at, "accumulated", layer->accumulated);
    if (!isnan(layer->effect))
        put_number(at, "effect", layer->effect);
    if (layer->lower_precision) {
        put_bool(at, "lower_precision", true);
        put_node(at, "reference_node", layer->reference_node);
        if (layer->reference_node)
            put_name(at, "reference_op", layer->reference_node->op_type);
        put_number(at, "sqnr", -20 * log10(layer->own_error));
        put_measure(at, "accumulated_sqnr", -20 * log10(layer->accumulated));
        put_number(at, "clipped", layer->clipped);
    }
    put_picture(at, layer->picture);
}

/* Returns how many nodes are unchecked. */
static size_t put_coverage(json_at at, const check_findings *found)
{
    size_t counts[NODE_UNCHECKED + 1] = {0};
    for (size_t id = 0; id < found->model->node_count; id++)
        counts[found->coverage[id].state]++;
    put_int(at, "nodes", (int64_t)(counts[NODE_CHECKED] + counts[NODE_UNCHECKED]));
    put_int(at, "checked", (int64_t)counts[NODE_CHECKED]);
    json_at unchecked = put_array(at, "unchecked"), idle = put_array(at, "not_executed");
    for (size_t id = 0; id < found->model->node_count; id++) {
        const node_coverage *entry = &found->coverage[id];
        if (entry->node && entry->state == NODE_NOT_EXECUTED)
            put_node(idle, NULL, entry->node);
        if (entry->state != NODE_UNCHECKED)
            continue;
        json_at item = put_object(unchecked, NULL);
        put_node(item, "node", entry->node);
        put_text(item, "why", entry->why);
    }
    return counts[NODE_UNCHECKED];
}

static void put_sharpness(json_at root, const check_findings *found)
{
    put_text(root, "arithmetic", found->arithmetic);
    put_text(root, "arithmetic_source", found->arithmetic_source);
    json_at sensitivity = put_object(root, "sensitivity");
    put_measure(sensitivity, "relative", found->bluntest ? found->sensitivity : NAN);
    put_node(sensitivity, "node", found->bluntest ? found->bluntest->producer : NULL);
    json_at list = put_array(root, "flips");
    for (size_t i = 0; i < found->flips.count; i++) {
        json_at item = put_object(list, NULL);
        put_node(item, "node", found->flips.items[i].node);
        put_int(item, "flipped", (int64_t)found->flips.items[i].flipped);
        put_int(item, "decisions", (int64_t)found->flips.items[i].decisions);
    }
}

static void put_witnesses(json_at root, const check_findings *found)
{
    json_at list = put_array(root, "witnesses");
    for (size_t i = 0; i < found->witnesses.count; i++) {
        const witness_finding *witness = found->witnesses.items[i];
        json_at at = put_object(list, NULL);
        put_text(at, "why", witness->why);
        put_text(at, "shapes", witness->shapes);
        put_nodes(at, "reached", &witness->reached);
        put_text(at, "skipped", witness->skipped);
    }
}

static void put_interface(json_at root, const check_findings *found)
{
    json_at list = put_array(root, "interface");
    for (size_t i = 0; i < found->interface.count; i++) {
        json_at at = put_object(list, NULL);
        put_name(at, "name", found->interface.items[i].name);
        put_text(at, "detail", found->interface.items[i].detail);
    }
}

static void put_lists(json_at root, const check_findings *found)
{
    json_at list = put_array(root, "outputs");
    for (size_t i = 0; i < found->outputs.count; i++)
        put_output(put_object(list, NULL), &found->outputs.items[i]);
    list = put_array(root, "culprits");
    for (size_t i = 0; i < found->culprits.count; i++)
        put_culprit(put_object(list, NULL), found->culprits.items[i]);
    list = put_array(root, "notes");
    for (size_t i = 0; i < found->notes.count; i++) {
        json_at note = put_object(list, NULL);
        put_nodes(note, "nodes", &found->notes.items[i]->nodes);
        put_text(note, "detail", found->notes.items[i]->detail);
    }
    put_array(root, "traps");
    put_int(root, "samples", (int64_t)found->samples);
    list = put_array(root, "failed_samples");
    for (size_t i = 0; i < found->failed_samples.count; i++) {
        json_at sample = put_object(list, NULL);
        put_int(sample, "sample", (int64_t)found->failed_samples.items[i].number);
        put_text(sample, "inputs", found->failed_samples.items[i].shapes);
    }
    list = put_array(root, "unpaired");
    for (size_t i = 0; i < found->unpaired.count; i++)
        put_name(list, NULL, found->unpaired.items[i]);
}

oxp_status check_report(oxp_report **out, const check_findings *found, const engine *runtime,
                        bool allow_unchecked)
{
    static const char *const verdicts[] = {"match", "mismatch", "incomplete"};
    json_doc doc;
    json_at root = doc_start(&doc);
    if (runtime) {
        put_run_origin(root, found->model, runtime);
    } else {
        put_text(root, "model", found->model->path);
        put_text(root, "engine", found->tested);
        put_bool(root, "recorded", found->tested != NULL);
    }
    put_text(root, "against", found->against);
    put_text(root, "verdict", verdicts[found->verdict]);
    json_at blamed = put_array(root, "blame");
    for (size_t i = 0; i < BLAME_COUNT; i++)
        if (found->blamed[i])
            put_text(blamed, NULL, blame_names[i]);
    put_sharpness(root, found);
    put_lists(root, found);
    put_witnesses(root, found);
    put_interface(root, found);
    size_t unchecked = put_coverage(put_object(root, "coverage"), found);
    json_at layers = put_array(root, "layers");
    for (size_t i = 0; i < found->layers.count; i++)
        put_layer(put_object(layers, NULL), found->layers.items[i]);
    put_check_graphs(root, found);

    oxp_outcome outcome =
        found->verdict == VERDICT_MISMATCH ? OXP_OUTCOME_DIFFERENT : OXP_OUTCOME_OK;
    if (found->verdict == VERDICT_INCOMPLETE && (!allow_unchecked || found->suspects)) {
        outcome = OXP_OUTCOME_INCOMPLETE;
        if (unchecked)
            put_printf(root, "error", "%s could not be checked",
                       text_plural((int64_t)unchecked, "node").text);
        else
            put_text(root, "error", "an output could not be compared");
    }
    return report_new(out, "check", doc_finish(&doc), check_print, outcome);
}
