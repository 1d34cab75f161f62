#include "check/explain/cure.h"

#include "check/explain/saturation.h"
#include "check/explain/variants.h"
#include "check/limits/similarity.h"

enum {
    PRIORITIES = 4
};

typedef struct search {
    checker *c;
    const cure_goal *goal;
    const envelope *region;
    frame values;       /* all that the unchanged region makes */
    value_list targets; /* those with a wanted tensor */
    double gap;         /* of the unchanged region */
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

/* Changes the variant's own node, or with `all` each node that has the same setting. */
static oxp_status try_variant(cure *out, search *s, const variant *v, bool all, arena *scratch)
{
    const window *original = &s->region->window;
    oxp_node **nodes = arena_copy(scratch, original->nodes, original->count * sizeof *nodes);
    if (!nodes)
        return error_memory();
    node_list changed_nodes = {0};
    for (size_t n = 0; n < original->count; n++) {
        if (all ? !variant_fits(v, nodes[n]) : nodes[n] != v->node)
            continue;
        OXP_TRY(VEC_PUSH(scratch, &changed_nodes, nodes[n]));
        OXP_TRY(variant_apply(&nodes[n], scratch, v, nodes[n]));
    }
    if (all && (changed_nodes.count < 2 || changed_nodes.items[0] != v->node))
        return OXP_OK;

    window w = {original->graph, nodes, original->count};
    frame changed = {.outer = &s->values};
    bool cures = false;
    oxp_status status = run_changed(&changed, s, &w);
    if (!status && total_gap(s, &changed) < s->gap / 4)
        status = confirm(&cures, s, &w);
    frame_clear(&changed);
    if (simulator_declined(status) || runtime_failed(status)) {
        oxp_error_free(status);
        return OXP_OK;
    }
    if (status || !cures)
        return status;
    check_findings *found = s->c->found;
    for (size_t i = 0; i < changed_nodes.count; i++)
        OXP_TRY(VEC_PUSH(&found->memory, &out->nodes, changed_nodes.items[i]));
    for (size_t i = 0; i < changed_nodes.count; i++)
        OXP_TRY(variant_spell(&out->remedy, &found->memory, v, changed_nodes.items[i]));
    buffer text = {0};
    variant_describe(&text, v);
    return finding_text(&out->change, found, &text);
}

static const oxp_node *model_for(const search *s, const oxp_node *node)
{
    for (size_t i = 0; s->goal->models && i < s->goal->models->count; i++)
        if (str_equal(s->goal->models->nodes[i]->op_type, node->op_type))
            return s->goal->models->nodes[i];
    return NULL;
}

static oxp_status list_variants(variant_list *out, search *s)
{
    const envelope *region = s->region;
    for (size_t i = 0; i < region->values.count; i++)
        if (frame_own(s->goal->wanted, region->values.items[i]))
            OXP_TRY(VEC_PUSH(&s->memory, &s->targets, region->values.items[i]));
    OXP_TRY(referee_simulate_all(&s->values, region->referee, &region->window));
    s->gap = total_gap(s, &s->values);
    for (size_t n = 0; n < region->window.count; n++) {
        const oxp_node *node = region->window.nodes[n];
        if (roles_computes(&region->referee->roles, node))
            OXP_TRY(variants_of(out, &s->memory, node, &s->values, model_for(s, node)));
    }
    return OXP_OK;
}

static oxp_status run_search(cure *out, search *s, double deadline)
{
    variant_list variants = {0};
    OXP_TRY(list_variants(&variants, s));
    /* A converter repeats its mistakes, so after each node alone all alike are tried together. */
    for (int pass = 0; pass < 2 * PRIORITIES; pass++) {
        for (size_t i = 0; i < variants.count && !out->nodes.count; i++) {
            if (variants.items[i].priority != pass / 2)
                continue;
            out->out_of_time = clock_seconds() > deadline;
            if (out->out_of_time)
                return OXP_OK;
            OXP_TRY(monitor_tick(s->c->options->watcher, "trying other attributes", 0, 0));
            arena scratch = {0};
            oxp_status status = try_variant(out, s, &variants.items[i], pass % 2, &scratch);
            arena_free(&scratch);
            OXP_TRY(status);
        }
    }
    return OXP_OK;
}

oxp_status cure_search(cure *out, checker *c, const cure_goal *goal)
{
    double start = clock_seconds(), left = c->options->search_seconds - c->search_spent;
    *out = (cure){.out_of_time = left <= 0};
    if (out->out_of_time)
        return OXP_OK;
    search s = {c, goal, goal->region, {.outer = goal->region->scope}};
    oxp_status status = run_search(out, &s, start + left);
    frame_clear(&s.values);
    arena_free(&s.memory);
    c->search_spent += clock_seconds() - start;
    return status;
}

oxp_status cure_prescribe(checker *c, finding *f, const cure *found)
{
    buffer text = {0};
    f->remedy = found->remedy;
    buffer_printf(&text, "use %s", found->change);
    if (found->nodes.count == 1 && f->nodes.count > 1)
        buffer_printf(&text, " in %.*s", STR_ARG(node_label(found->nodes.items[0])));
    return finding_text(&f->fix, c->found, &text);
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
