#include "check/precision/cost.h"

#include "check/explain/describe.h"
#include <math.h>
#include <stdlib.h>

/* Shares of a tensor's norm. An 8-bit step costs about 1%; half of the norm is no approximation. */
#define NOTABLE_LOSS 0.1
#define RUINOUS_LOSS 0.5

enum {
    SMALLEST_SLICE = 8
};

typedef struct flat_slice {
    int axis;
    size_t first, count; /* the first such index, and how many there are */
    double value, low, high;
} flat_slice;

typedef struct extent {
    double low, high;
} extent;

/* NULL when memory runs out. */
static extent *extents_along(arena *memory, const oxp_tensor *t, int axis)
{
    size_t size = (size_t)t->dims[axis], inner = shape_span(t, axis + 1, t->rank);
    extent *all = arena_alloc(memory, size, sizeof *all);
    if (!all || !size)
        return all;
    for (size_t i = 0; i < size; i++)
        all[i] = (extent){INFINITY, -INFINITY};
    for (size_t at = 0; at < t->count; at++) {
        extent *e = &all[at / inner % size];
        double value = tensor_double_at(t, at);
        *e = (extent){MIN(e->low, value), MAX(e->high, value)};
    }
    return all;
}

/* The slices that are one value in `ours`, and vary by more than `least` in `theirs`. */
static oxp_status find_flat_slices(flat_slice *out, const oxp_tensor *ours,
                                   const oxp_tensor *theirs, double least)
{
    *out = (flat_slice){0};
    if (!tensor_holds_numbers(ours) || !dtype_is_float(theirs->type) ||
        ours->count != theirs->count)
        return OXP_OK;
    oxp_tensor *shaped;
    OXP_TRY(tensor_reshaped(&shaped, ours, theirs->rank, theirs->dims));
    arena memory = {0};
    oxp_status status = OXP_OK;
    for (int axis = 0; !out->count && axis < theirs->rank; axis++) {
        if (theirs->count < SMALLEST_SLICE * (size_t)theirs->dims[axis] || !theirs->count)
            continue;
        const extent *a = extents_along(&memory, shaped, axis),
                     *b = extents_along(&memory, theirs, axis);
        if (!a || !b) {
            status = error_memory();
            break;
        }
        for (size_t i = 0; i < (size_t)theirs->dims[axis]; i++) {
            if (a[i].low != a[i].high || !(b[i].high - b[i].low > least))
                continue;
            if (!out->count++)
                *out = (flat_slice){axis, i, 1, a[i].low, b[i].low, b[i].high};
        }
    }
    arena_free(&memory);
    tensor_unref(shaped);
    return status;
}

/* The node that set the value's grid, and the one whose result it rounds. */
static oxp_status quantiser_finding(finding **out, checker *c, const sweep_pair *pair)
{
    oxp_node *nodes[3] = {pair->value->producer};
    size_t count = 1;
    const oxp_value *integers = node_input(nodes[0], 0);
    if (node_has_trait(nodes[0], TRAIT_DEQUANTISES) && integers && integers->producer)
        nodes[0] = integers->producer;
    const oxp_value *source = node_input(nodes[0], 0);
    if (node_has_trait(nodes[0], TRAIT_QUANTISES) && source && source->producer &&
        source->graph == nodes[0]->graph)
        nodes[count++] = source->producer;
    window w = window_of_nodes(nodes[0]->graph, nodes, count);
    OXP_TRY(checker_finding(out, c, &w, BLAME_PRECISION, pair->value));
    if (!window_has(&w, pair->value->producer))
        nodes[count++] = pair->value->producer;
    w = window_of_nodes(w.graph, nodes, count);
    if (node_has_trait(pair->value->producer, TRAIT_DEQUANTISES))
        OXP_TRY(checker_isolate(c, *out, &w, pair->value, pair->adopted));
    return pair->entry->node
               ? VEC_PUSH(&c->found->memory, &(*out)->reference_nodes, pair->entry->node)
               : OXP_OK;
}

static oxp_status fail_output(checker *c, const oxp_value *output, const char *why)
{
    return pointer_get(&c->sample.disagrees, output)
               ? OXP_OK
               : pointer_put(&c->sample.memory, &c->sample.disagrees, output, why);
}

/* Tiny probabilities round to 0 in any honest conversion, so a slice counts when its values span a
 * visible part of 0 to 1. */
#define VISIBLE_SPAN 0.0625

static oxp_status name_flattening(const precision_job *job, const oxp_value *output)
{
    checker *c = job->c;
    const oxp_tensor *theirs = frame_own(&c->sample.expected, output);
    flat_slice flat;
    OXP_TRY(find_flat_slices(&flat, envelope_find(&c->sample.whole, output)->right, theirs,
                             VISIBLE_SPAN));
    if (!flat.count)
        return OXP_OK;
    window behind;
    OXP_TRY(window_behind(&behind, &c->sample.memory, c->model->graph, (oxp_value *const *)&output,
                          1, NULL, NULL));
    for (size_t i = 0; i < job->count; i++) {
        const sweep_pair *pair = job->pairs[i];
        flat_slice here = {0};
        if (pair->own && pair->grid.step > 0 && window_produces(&behind, pair->value))
            OXP_TRY(find_flat_slices(&here, pair->own, pair->entry->tensor, VISIBLE_SPAN));
        /* The same slice, if it is as large and as many. */
        if (here.count * (pair->entry->tensor->count /
                          MAX((size_t)(here.count ? pair->entry->tensor->dims[here.axis] : 1), 1)) <
            flat.count * (theirs->count / (size_t)theirs->dims[flat.axis]))
            continue;
        finding *f;
        OXP_TRY(quantiser_finding(&f, c, pair));
        OXP_TRY(checker_append(
            c, f,
            "one step of %.3g flattens %zu slice%s of the output \"%.*s\": at index "
            "%zu of axis %d every value is %g, where the reference's run from %.3g to %.3g",
            pair->grid.step, flat.count, flat.count == 1 ? "" : "s", STR_ARG(output->name),
            flat.first, flat.axis, flat.value, flat.low, flat.high));
        f->fix =
            "leave this tensor in float, or give the parts with small values a scale of their own";
        OXP_TRY(fail_output(c, output, "quantisation has flattened a slice"));
        return findings_add_culprit(c->found, f);
    }
    return OXP_OK;
}

static oxp_status name_saturation(const precision_job *job)
{
    checker *c = job->c;
    const sweep_pair *worst = NULL;
    for (size_t i = 0; i < job->count; i++) {
        const sweep_pair *pair = job->pairs[i];
        if (pair->grid.step > 0 && !pair->differs &&
            pair->loss > (worst ? worst->loss : NOTABLE_LOSS))
            worst = pair;
    }
    if (!worst)
        return OXP_OK;
    tensor_stats ours = tensor_statistics(worst->own),
                 theirs = tensor_statistics(worst->entry->tensor);
    finding *f;
    OXP_TRY(quantiser_finding(&f, c, worst));
    OXP_TRY(checker_append(
        c, f,
        "quantising costs this tensor %.0f%% of its norm: it holds %.3g to %.3g in "
        "steps of %.3g, and the reference's values run from %.3g to %.3g",
        100 * worst->loss, ours.min, ours.max, worst->grid.step, theirs.min, theirs.max));
    f->fix = "calibrate on inputs like these, or leave this tensor in float";
    return worst->loss > RUINOUS_LOSS && job->c->sample.disagrees.count
               ? findings_add_culprit(c->found, f)
               : findings_add_note(c->found, f);
}

/* The reference's tensor that takes on the entry's error. A Gemm adds only its bias to the product
 * that is listed as a step inside it. */
static oxp_value *carrier_of(const catalog_entry *entry)
{
    return !entry->value && entry->node && node_is(entry->node, "Gemm")
               ? node_output(entry->node, 0)
               : entry->value;
}

/* What the carrier would be with our value in the entry's place. */
static oxp_status carried_value(oxp_tensor **out, const precision_job *job, const sweep_pair *pair)
{
    const oxp_tensor *theirs = pair->entry->tensor;
    const oxp_tensor *biased =
        pair->entry->value ? NULL : frame_get(job->other_values, carrier_of(pair->entry));
    if (!biased)
        return tensor_convert(out, pair->own, theirs->type);
    OXP_TRY(tensor_new(out, NULL, theirs->type, FORM_WIDE, theirs->rank, theirs->dims));
    for (size_t i = 0; i < theirs->count; i++)
        (*out)->f[i] =
            dtype_round(theirs->type, tensor_double_at(biased, i) - tensor_double_at(theirs, i) +
                                          tensor_double_at(pair->own, i));
    return OXP_OK;
}

/* Runs the reference on from our value of one tensor. */
static oxp_status measure_effect(const precision_job *job, const sweep_pair *pair)
{
    const catalog_entry *entry = pair->entry;
    const oxp_graph *graph = carrier_of(entry)->graph;
    size_t next = entry->node ? entry->node->order + 1 : 0;
    window rest = {graph, graph->nodes.items + next, graph->nodes.count - next};
    frame scope = {.outer = job->other_values}, results = {0};
    envelope none = {job->other};
    oxp_tensor *typed = NULL, *shaped = NULL;
    oxp_status status = carried_value(&typed, job, pair);
    if (!status)
        status = tensor_reshaped(&shaped, typed, entry->tensor->rank, entry->tensor->dims);
    if (!status)
        status = frame_put(&scope, carrier_of(entry), shaped);
    if (!status)
        status =
            envelope_simulate_part(&none, &rest, &scope, &graph->outputs, frame_sink(&results));
    for (size_t i = 0; !status && i < graph->outputs.count; i++) {
        const oxp_value *output = graph->outputs.items[i];
        pair->layer->effect =
            fmax(pair->layer->effect, estimate_relative_rms(frame_own(&results, output),
                                                            frame_get(job->other_values, output)));
    }
    tensor_unref(typed);
    tensor_unref(shaped);
    frame_clear(&scope);
    frame_clear(&results);
    if (!simulator_declined(status))
        return status;
    oxp_error_free(status);
    return OXP_OK;
}

static int by_loss(const void *a, const void *b)
{
    double x = (*(sweep_pair *const *)a)->loss, y = (*(sweep_pair *const *)b)->loss;
    return (x < y) - (x > y);
}

/* Each effect costs half a simulation, so the layers that lose most get theirs first. */
static oxp_status rank_layers(const precision_job *job)
{
    checker *c = job->c;
    VEC(sweep_pair *) ranked = {0};
    for (size_t i = 0; i < job->count; i++) {
        sweep_pair *pair = job->pairs[i];
        if (!pair->own || !pair->layer || !(pair->loss > 0))
            continue;
        pair->layer->lower_precision = true;
        const oxp_value *carrier = carrier_of(pair->entry);
        if (carrier && !carrier->graph->parent && frame_get(job->other_values, carrier) &&
            tensor_holds_numbers(pair->own) && pair->own->count == pair->entry->tensor->count)
            OXP_TRY(VEC_PUSH(&c->sample.memory, &ranked, pair));
    }
    if (ranked.count)
        qsort(ranked.items, ranked.count, sizeof *ranked.items, by_loss);
    double start = clock_seconds(), deadline = start + c->options->search_seconds - c->search_spent;
    for (size_t i = 0; i < ranked.count && clock_seconds() < deadline; i++) {
        OXP_TRY(monitor_tick(c->options->watcher, "ranking the layers", i, ranked.count));
        OXP_TRY(measure_effect(job, ranked.items[i]));
    }
    c->search_spent += clock_seconds() - start;
    return OXP_OK;
}

static oxp_status review_output(bool *ruined, const precision_job *job, const oxp_value *output)
{
    checker *c = job->c;
    const oxp_tensor *ours = envelope_find(&c->sample.whole, output)->right,
                     *theirs = frame_own(&c->sample.expected, output);
    if (!theirs || !same_structure(ours, theirs) || !dtype_is_float(theirs->type))
        return OXP_OK;
    if (c->referee.roles.quantised)
        OXP_TRY(name_flattening(job, output));
    if (!(tensor_distance_between(ours, theirs).relative_rms > RUINOUS_LOSS))
        return OXP_OK;
    *ruined = true;
    return fail_output(c, output, "the error is more than half of the output's norm");
}

static oxp_status run_rounded(frame *values, const precision_job *job,
                              const unrounded_model *unrounded, const pointer_map *pair_of,
                              const oxp_node *node)
{
    node_result result;
    OXP_TRY(referee_run(&result, &job->c->referee, node, values));
    oxp_status status = OXP_OK;
    for (size_t i = 0; !status && i < result.count; i++) {
        const oxp_value *value = node_output(node, i);
        const oxp_tensor *own = result.outputs[i];
        sweep_pair *pair = pointer_get(pair_of, value);
        if (pair && (pair->grid.step || own->type == pair->adopted->type)) {
            status = sweep_keep_own(pair, own);
            if (!status)
                status =
                    grid_put_integers(values, unrounded->calls.grid_of(&unrounded->calls, value),
                                      value, pair->adopted);
        } else if (value) {
            status = frame_put_stored(values, value, own);
        }
    }
    node_result_free(&result);
    return status;
}

oxp_status precision_measure(const precision_job *job, const unrounded_model *unrounded)
{
    checker *c = job->c;
    pointer_map pair_of = {0};
    for (size_t i = 0; i < job->count; i++)
        OXP_TRY(pointer_put(&c->sample.memory, &pair_of, job->pairs[i]->value, job->pairs[i]));
    const node_list *nodes = &c->model->graph->nodes;
    frame values = {.outer = &c->sample.inputs};
    oxp_status status = OXP_OK;
    for (size_t n = 0; !status && n < nodes->count; n++) {
        status = monitor_tick(c->options->watcher, "measuring the losses", n, nodes->count);
        if (!status)
            status = run_rounded(&values, job, unrounded, &pair_of, nodes->items[n]);
    }
    frame_clear(&values);
    /* A culprit that changes a shape may leave the nodes after it inputs that do not fit. */
    if (!simulator_declined(status) || !c->found->faults)
        return status;
    oxp_error_free(status);
    return OXP_OK;
}

oxp_status precision_review(const precision_job *job)
{
    checker *c = job->c;
    bool lowered = false, ruined = false;
    for (size_t i = 0; i < job->count; i++)
        lowered |= job->pairs[i]->own != NULL;
    if (!lowered)
        return OXP_OK;
    const value_list *outputs = &c->model->graph->outputs;
    for (size_t i = 0; i < outputs->count; i++)
        OXP_TRY(review_output(&ruined, job, outputs->items[i]));
    OXP_TRY(name_saturation(job));
    if (ruined && c->sample.whole.overflowed && !c->found->culprits.count)
        OXP_TRY(checker_overflow(c, &c->sample.whole));
    if (ruined && !c->found->culprits.count) {
        findings_blame(c->found, BLAME_PRECISION);
        OXP_TRY(findings_note(c->found, NULL,
                              "each layer is an honest conversion, but together they lose "
                              "more than half of an output's norm"));
    }
    return rank_layers(job);
}
