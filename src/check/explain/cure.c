#include "check/explain/cure.h"

#include "check/explain/budget.h"
#include "check/explain/other_sizes.h"
#include "check/explain/saturation.h"
#include "check/explain/spelling.h"
#include "check/limits/similarity.h"
#include <math.h>
#include <string.h>

enum {
    PRIORITIES = 4,
    MOST_PARTS = 8, /* of one cure; more is another region, not a mended one */
};

/* At another size a cure leaves rounding, as it does at this one; a lucky one leaves whole elements
 * wrong. The floor is for a cure that happens to be exact here. */
#define ERROR_GROWTH 8.0
#define ERROR_FLOOR 1e-5

/* Variants that are made together: each in its own node, or with `all` in each that is alike. */
typedef struct change {
    const variant *parts[MOST_PARTS];
    size_t count;
    bool all;
} change;

typedef struct search {
    checker *c;
    const cure_goal *goal;
    const envelope *region;
    frame values;       /* all that the unchanged region makes */
    value_list targets; /* those with a wanted tensor */
    double gap;         /* of the unchanged region */
    variant_list variants;
    frame constants; /* theirs */
    budget allowance;
    other_sizes sizes; /* made when a change first fits */
    bool resized;
    change best; /* has no parts until one cures */
    size_t sizes_held;
    arena memory;
} search;

static double total_gap(const search *s, const frame *results)
{
    double gap = 0;
    for (size_t i = 0; i < s->targets.count; i++) {
        const oxp_tensor *got = frame_get(results, s->targets.items[i]);
        const oxp_tensor *wanted = frame_own(s->goal->wanted, s->targets.items[i]);
        gap += got && same_structure(got, wanted) ? tensor_gap(got, wanted) : 1;
    }
    return gap;
}

/* Runs the changed nodes, and those after them as long as their inputs change. */
static oxp_status run_changed(frame *changed, const search *s, const window *w)
{
    for (size_t n = 0; n < w->count; n++) {
        const oxp_node *node = w->nodes[n];
        bool affected = node != s->region->window.nodes[n];
        for (size_t i = 0; i < node_read_count(node); i++)
            affected |= frame_own(changed, node_read(node, i)) != NULL;
        if (!affected)
            continue;
        node_result result;
        OXP_TRY(referee_run(&result, &s->c->referee, node, changed));
        oxp_status status = OXP_OK;
        for (size_t i = 0; !status && i < result.count; i++) {
            const oxp_value *value = node_output(node, i);
            const oxp_tensor *before = frame_get(&s->values, value);
            if (value && !(before && tensor_equal(before, result.outputs[i])))
                status = frame_put(changed, value, result.outputs[i]);
        }
        node_result_free(&result);
        OXP_TRY(status);
    }
    return OXP_OK;
}

static oxp_status confirm(bool *cures, const search *s, const window *w)
{
    envelope e = {s->region->referee, s->region->model, *w, s->region->scope};
    oxp_status status = envelope_add_targets(&e, s->targets.items, s->targets.count);
    if (!status)
        status = envelope_simulate(&e);
    *cures = !status;
    for (size_t i = 0; !status && *cures && i < s->targets.count; i++)
        status = envelope_accepts(cures, &e, s->targets.items[i],
                                  frame_own(s->goal->wanted, s->targets.items[i]), NULL);
    envelope_free(&e);
    return status;
}

static double largest_error(const search *s, const frame *results, const frame *wanted)
{
    double largest = 0;
    for (size_t i = 0; i < s->targets.count; i++) {
        const oxp_tensor *got = frame_get(results, s->targets.items[i]);
        const oxp_tensor *right = frame_own(wanted, s->targets.items[i]);
        double error = got && right && same_structure(got, right)
                           ? estimate_relative_rms(got, right)
                           : INFINITY;
        largest = fmax(largest, error);
    }
    return largest;
}

/* `held` counts the other sizes at which the nodes could be run. */
static oxp_status confirm_resized(bool *cures, size_t *held, search *s, const window *w,
                                  double error)
{
    if (!s->resized && sizes_are_free(s->c))
        OXP_TRY(other_sizes_make(&s->sizes, s->c, s->goal, &s->targets));
    s->resized = true;
    for (size_t i = 0; *cures && i < s->sizes.count; i++) {
        const resized_goal *resized = &s->sizes.goals[i];
        frame results = {.outer = &resized->inputs};
        oxp_status status = referee_simulate_all(&results, s->region->referee, w);
        if (!status)
            *cures =
                largest_error(s, &results, &resized->wanted) <= ERROR_GROWTH * error + ERROR_FLOOR;
        *held += !status;
        frame_clear(&results);
        if (status && !simulator_declined(status))
            return status;
        oxp_error_free(status);
    }
    return OXP_OK;
}

static bool applies(const change *trial, size_t part, const oxp_node *node)
{
    for (size_t i = 0; trial->all && i < trial->count; i++)
        if (!variant_fits(trial->parts[i], node))
            return false;
    return trial->all || trial->parts[part]->node == node;
}

/* Leaves `out` empty if the same nodes are changed by an earlier trial. */
static oxp_status changed_window(window *out, const search *s, const change *trial, arena *scratch)
{
    const window *original = &s->region->window;
    oxp_node **nodes = arena_copy(scratch, original->nodes, original->count * sizeof *nodes);
    if (!nodes)
        return error_memory();
    size_t changed = 0;
    for (size_t n = 0; n < original->count; n++) {
        for (size_t i = 0; i < trial->count; i++)
            if (applies(trial, i, original->nodes[n]))
                OXP_TRY(variant_apply(&nodes[n], scratch, trial->parts[i], nodes[n]));
        if (nodes[n] != original->nodes[n] && !changed++ && trial->all &&
            original->nodes[n] != trial->parts[0]->node)
            return OXP_OK;
    }
    if (changed > trial->all)
        *out = (window){original->graph, nodes, original->count};
    return OXP_OK;
}

static oxp_status judge_change(search *s, const change *trial, frame *changed, arena *scratch)
{
    window w = {0};
    bool cures = false;
    size_t held = 0;
    OXP_TRY(changed_window(&w, s, trial, scratch));
    if (!w.count)
        return OXP_OK;
    OXP_TRY(run_changed(changed, s, &w));
    if (total_gap(s, changed) < s->gap / 4)
        OXP_TRY(confirm(&cures, s, &w));
    if (cures)
        OXP_TRY(confirm_resized(&cures, &held, s, &w, largest_error(s, changed, s->goal->wanted)));
    if (cures) {
        s->best = *trial;
        s->sizes_held = held;
    }
    return OXP_OK;
}

/* Makes it the best, if it cures. */
static oxp_status try_change(search *s, const change *trial)
{
    OXP_TRY(monitor_tick(s->c->options->watcher, "trying other attributes", 0, 0));
    arena scratch = {0};
    frame changed = {.outer = &s->values};
    oxp_status status = judge_change(s, trial, &changed, &scratch);
    frame_clear(&changed);
    arena_free(&scratch);
    if (!simulator_declined(status) && !runtime_failed(status))
        return status;
    oxp_error_free(status);
    return OXP_OK;
}

/* The node that has the same place among those of its operator, else the last of them. */
static const oxp_node *model_for(const search *s, size_t at)
{
    const window *ours = &s->region->window, *theirs = s->goal->models;
    const oxp_node *model = NULL;
    size_t earlier = 0;
    for (size_t i = 0; theirs && i < at; i++)
        earlier += str_equal(ours->nodes[i]->op_type, ours->nodes[at]->op_type) &&
                   roles_computes(&s->region->referee->roles, ours->nodes[i]);
    for (size_t i = 0, seen = 0; theirs && i < theirs->count && seen <= earlier; i++) {
        if (str_equal(theirs->nodes[i]->op_type, ours->nodes[at]->op_type)) {
            model = theirs->nodes[i];
            seen++;
        }
    }
    return model;
}

static oxp_status list_variants(search *s)
{
    const envelope *region = s->region;
    for (size_t i = 0; i < region->values.count; i++)
        if (frame_own(s->goal->wanted, region->values.items[i]))
            OXP_TRY(VEC_PUSH(&s->memory, &s->targets, region->values.items[i]));
    OXP_TRY(referee_simulate_all(&s->values, region->referee, &region->window));
    s->gap = total_gap(s, &s->values);
    for (size_t n = 0; n < region->window.count; n++) {
        const oxp_node *node = region->window.nodes[n];
        variant_source source = {&s->values, &region->referee->roles, NULL, &s->constants};
        if (!roles_computes(source.roles, node))
            continue;
        source.model = model_for(s, n);
        OXP_TRY(variants_of(&s->variants, &s->memory, node, &source));
    }
    return OXP_OK;
}

static bool goes_on(search *s)
{
    return !s->best.count && budget_allows(&s->allowance);
}

/* All that the reference has otherwise, at once. */
static oxp_status try_borrowed(search *s)
{
    change trial = {0};
    for (size_t i = 0; i < s->variants.count; i++) {
        if (s->variants.items[i].borrowed && trial.count == MOST_PARTS)
            return OXP_OK;
        if (s->variants.items[i].borrowed)
            trial.parts[trial.count++] = &s->variants.items[i];
    }
    return trial.count && goes_on(s) ? try_change(s, &trial) : OXP_OK;
}

/* A converter repeats its mistakes, so after each node alone all alike are tried together. */
static oxp_status try_each(search *s)
{
    for (int pass = 0; pass < 2 * PRIORITIES; pass++) {
        for (size_t i = 0; i < s->variants.count; i++) {
            const variant *v = &s->variants.items[i];
            if (v->priority == pass / 2 && goes_on(s))
                OXP_TRY(try_change(s, &(change){{v, v + 1}, 1 + v->with_next, pass % 2}));
        }
    }
    return OXP_OK;
}

static oxp_status try_pairs(search *s)
{
    const variant *v = s->variants.items;
    for (int all = 0; all < 2; all++)
        for (size_t i = 0; i < s->variants.count; i++)
            for (size_t k = i + 1; k < s->variants.count && v[k].node == v[i].node; k++)
                if (variants_combine(&v[i], &v[k]) && goes_on(s))
                    OXP_TRY(try_change(s, &(change){{&v[i], &v[k]}, 2, all}));
    return OXP_OK;
}

static oxp_status drop_idle_parts(search *s)
{
    for (size_t i = s->best.count; i-- > 0 && s->best.count > 1;) {
        change fewer = s->best;
        memmove(&fewer.parts[i], &fewer.parts[i + 1], (--fewer.count - i) * sizeof *fewer.parts);
        OXP_TRY(try_change(s, &fewer));
    }
    return OXP_OK;
}

static oxp_status report_best(cure *out, const search *s)
{
    check_findings *found = s->c->found;
    const window *w = &s->region->window;
    bool spelled = true;
    for (size_t n = 0; n < w->count; n++) {
        bool changed = false;
        for (size_t i = 0; i < s->best.count; i++) {
            if (!applies(&s->best, i, w->nodes[n]))
                continue;
            changed = true;
            OXP_TRY(variant_spell(&spelled, &out->remedy, &found->memory, s->best.parts[i],
                                  w->nodes[n]));
        }
        if (changed)
            OXP_TRY(VEC_PUSH(&found->memory, &out->nodes, w->nodes[n]));
    }
    out->remedy.edit.count = spelled ? out->remedy.edit.count : 0;
    out->one_size = !s->sizes_held && sizes_are_free(s->c);
    buffer text = {0};
    for (size_t i = 0; i < s->best.count; i++) {
        buffer_puts(&text, i ? " and " : "");
        variant_describe(&text, s->best.parts[i]);
        if (!s->best.all && out->nodes.count > 1)
            buffer_printf(&text, " in %.*s", STR_ARG(node_label(s->best.parts[i]->node)));
    }
    return finding_text(&out->change, found, &text);
}

static oxp_status run_search(cure *out, search *s)
{
    OXP_TRY(list_variants(s));
    OXP_TRY(try_borrowed(s));
    OXP_TRY(try_each(s));
    OXP_TRY(try_pairs(s));
    OXP_TRY(drop_idle_parts(s));
    return s->best.count ? report_best(out, s) : OXP_OK;
}

oxp_status cure_search(cure *out, checker *c, const cure_goal *goal)
{
    search s = {c, goal, goal->region, {.outer = goal->region->scope}, .allowance = budget_open(c)};
    *out = (cure){0};
    oxp_status status = goes_on(&s) ? run_search(out, &s) : OXP_OK;
    out->out_of_time = s.allowance.out_of_time || s.allowance.out_of_work;
    frame_clear(&s.values);
    frame_clear(&s.constants);
    other_sizes_free(&s.sizes);
    arena_free(&s.memory);
    return status ? status : budget_close(&s.allowance);
}

oxp_status cure_prescribe(checker *c, finding *f, const cure *found)
{
    buffer text = {0};
    f->remedy = found->remedy;
    buffer_printf(&text, "use %s", found->change);
    if (found->nodes.count == 1 && f->nodes.count > 1)
        buffer_printf(&text, " in %.*s", STR_ARG(node_label(found->nodes.items[0])));
    OXP_TRY(finding_text(&f->fix, c->found, &text));
    return found->one_size ? checker_append(c, f, "the cure could be tried at this input size only")
                           : OXP_OK;
}

oxp_status cure_explain_runtime(checker *c, finding *f, const envelope *region, oxp_value *value,
                                const oxp_tensor *got)
{
    if (c->options->recording)
        OXP_TRY(saturation_recognise(c, f, region, value, got));
    if (f->cause)
        return OXP_OK;
    envelope e = {region->referee, region->model, region->window, region->scope};
    frame wanted = {0};
    cure found = {0};
    oxp_status status = envelope_add_targets(&e, &value, 1);
    if (!status)
        status = frame_put(&wanted, value, got);
    if (!status)
        status = cure_search(&found, c, &(cure_goal){&e, &wanted, NULL});
    frame_clear(&wanted);
    envelope_free(&e);
    if (status || !found.nodes.count)
        return status;
    if (f->nodes.count > 1)
        f->nodes = found.nodes;
    return checker_append(c, f, "the result is that of %s", found.change);
}
