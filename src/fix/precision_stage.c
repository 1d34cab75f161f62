/* Cures for a file whose rounding ruins it. */
#include "fix/mend.h"

#include "check/precision/unrounded.h"
#include "fix/compare.h"
#include "fix/mixed/convert.h"
#include "fix/quantised/layers.h"

static oxp_status accept_if_better(bool *progress, mending *m, oxp_editor *e, const change_log *log,
                                   bool must_cure)
{
    oxp_model *result;
    check_findings *found;
    OXP_TRY(mending_try(&result, &found, m, e));
    *progress = found && found->blamed[BLAME_MODEL] <= m->found->blamed[BLAME_MODEL] &&
                !(must_cure && found->blamed[BLAME_PRECISION]);
    if (*progress)
        return mending_accept(m, result, found, log);
    mending_drop(found);
    return OXP_OK;
}

static oxp_status list_widened(change_log *log, const conversion *c)
{
    node_list nodes = {0};
    for (size_t id = 0; id < c->source->node_count; id++) {
        if (!c->may_narrow[id] || !c->kept[id].why)
            continue;
        OXP_TRY(changes_keep_float(log, c->trials.nodes[id]));
        OXP_TRY(VEC_PUSH(&log->memory, &nodes, (oxp_node *)c->trials.nodes[id]));
    }
    return nodes.count ? changes_add(log, &nodes, "returned to float32") : OXP_OK;
}

static oxp_status widen(bool *progress, mending *m, dtype narrow)
{
    convert_options options = {narrow,
                               DEFAULT_HEADROOM,
                               m->max_error,
                               m->options->inputs,
                               1,
                               .sim = m->sim,
                               .watcher = m->options->watcher};
    conversion c = {0};
    change_log log = {0};
    oxp_status status = convert_repair(&c, m->model, &options);
    if (!status)
        status = list_widened(&log, &c);
    if (!status && log.applied.count)
        status = accept_if_better(progress, m, c.result, &log, true);
    changes_free(&log);
    conversion_free(&c);
    return forgive_refusal(status);
}

static bool is_accused(const mending *m, const node_list *nodes)
{
    for (size_t i = 0; i < nodes->count; i++) {
        const finding *f = pointer_get(&m->found->culprit_of, nodes->items[i]);
        if (f && f->blame == BLAME_PRECISION)
            return true;
    }
    return false;
}

static oxp_status float_accused(bool *progress, mending *m, quant_layers *layers, oxp_editor *e,
                                change_log *log)
{
    size_t unfolded = 0;
    bool *chosen;
    OXP_TRY(layers_find(layers));
    OXP_TRY(ARENA_NEW(&chosen, &layers->memory, layers->all.count));
    for (size_t i = 0; i < layers->all.count; i++) {
        const quant_layer *layer = layers->all.items[i];
        chosen[i] = is_accused(m, &layer->quantisers) ||
                    (!layer->quantisers.count && is_accused(m, &layer->products));
        OXP_TRY(chosen[i] ? changes_add_layer(log, layer) : OXP_OK);
    }
    /* A QLinear operator must first show its quantisers. */
    OXP_TRY(log->applied.count ? layers_to_float(e, layers, chosen) : unfold_qlinear(&unfolded, e));
    OXP_TRY(unfolded ? changes_add_unfolding(log, unfolded) : OXP_OK);
    return log->applied.count ? accept_if_better(progress, m, e, log, false) : OXP_OK;
}

static oxp_status dequantise(bool *progress, mending *m)
{
    quant_layers layers = {m->model, m->options->reference, m->sim};
    change_log log = {0};
    oxp_editor *e;
    OXP_TRY(editor_new(&e, m->model));
    oxp_status status = float_accused(progress, m, &layers, e, &log);
    editor_free(e);
    changes_free(&log);
    layers_free(&layers);
    return forgive_refusal(status);
}

oxp_status mend_precision(bool *progress, mending *m)
{
    dtype narrow = model_narrow_type(m->model);
    *progress = false;

    OXP_TRY(narrow ? widen(progress, m, narrow) : OXP_OK);
    return !*progress && model_is_quantised(m->model) ? dequantise(progress, m) : OXP_OK;
}
