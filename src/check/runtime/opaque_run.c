#include "check/runtime/opaque_run.h"

bool runtime_is_opaque(const checker *c)
{
    return !engine_can(c->referee.runtime).runs_unoptimised;
}

bool runtime_is_costly(const checker *c)
{
    return engine_can(c->referee.runtime).runs_are_costly;
}

/* Converters fold what does not depend on the data, and drop what nothing reads. */
bool opaque_wants(const checker *c, const oxp_value *value)
{
    return value && !value_constant(value) &&
           (value->is_output ||
            (value->uses.count && roles_have(&c->referee.roles, value, ROLE_DATA)));
}

bool value_leaves(const oxp_value *value, const window *w)
{
    bool leaves = value->is_output;
    for (size_t i = 0; !leaves && i < value->uses.count; i++)
        leaves = !window_has(w, node_within(value->uses.items[i].node, w->graph));
    return leaves;
}

bool value_is_alias(const oxp_value *value, const window *w)
{
    bool alias = node_among(value->producer, "Identity Dropout");
    for (size_t i = 0; !alias && i < value->uses.count; i++) {
        const oxp_node *reader = value->uses.items[i].node;
        alias = node_among(reader, "Identity Dropout") && window_has(w, reader) &&
                node_output(reader, 0) && value_leaves(node_output(reader, 0), w);
    }
    return alias;
}

static oxp_status choose_wanted(value_list *out, arena *memory, const checker *c, const window *w,
                                bool inner)
{
    value_list made = {0};
    OXP_TRY(window_products(&made, memory, w));
    for (size_t i = 0; i < made.count; i++) {
        oxp_value *value = made.items[i];
        if (opaque_wants(c, value) &&
            (value_leaves(value, w) || (inner && !value_is_alias(value, w))))
            OXP_TRY(VEC_PUSH(memory, out, value));
    }
    return OXP_OK;
}

static bool is_whole(const checker *c, const window *w)
{
    return w->graph == c->model->graph && w->count == w->graph->nodes.count;
}

static oxp_status run_for(frame *shown, checker *c, const window *w, const frame *scope,
                          const value_list *wanted)
{
    bool deployed = is_whole(c, w);
    for (size_t i = 0; deployed && i < wanted->count; i++)
        deployed = frame_own(&c->sample.candidate, wanted->items[i]) != NULL;
    for (size_t i = 0; deployed && i < wanted->count; i++)
        OXP_TRY(
            frame_put(shown, wanted->items[i], frame_own(&c->sample.candidate, wanted->items[i])));
    if (deployed || !wanted->count)
        return OXP_OK;
    engine_request request = {*w, wanted->items, wanted->count, .best_effort = true};
    return engine_run(c->referee.runtime, &request, scope, frame_sink(shown));
}

static oxp_status run(frame *shown, checker *c, const window *w, const frame *scope, bool inner)
{
    arena memory = {0};
    value_list wanted = {0};
    oxp_status status = choose_wanted(&wanted, &memory, c, w, inner);
    if (!status)
        status = run_for(shown, c, w, scope, &wanted);
    arena_free(&memory);
    return status;
}

oxp_status opaque_run_closed(frame *shown, checker *c, const window *w, const frame *scope)
{
    return run(shown, c, w, scope, false);
}

oxp_status opaque_show(frame *out, checker *c, const window *w, const frame *scope)
{
    oxp_status status = run(out, c, w, scope, !c->runtime->hides_inner);
    if (!runtime_failed(status))
        return status;
    oxp_error_free(status);
    return OXP_OK;
}

static size_t working_nodes(const checker *c, const window *w)
{
    size_t count = 0;
    for (size_t n = 0; n < w->count; n++) {
        bool works = false;
        for (size_t i = 0; i < w->nodes[n]->outputs.count; i++)
            works |= opaque_wants(c, node_output(w->nodes[n], i));
        count += works;
    }
    return count;
}

/* A runtime that runs the deployed model may still fail on so many outputs. Where runs are cheap,
 * halving finds the one that it cannot show, and keeps the others in sight. */
static oxp_status try_part(frame *shown, checker *c, const window *part, const frame *seen)
{
    runtime_state *state = c->runtime;
    oxp_status failure = run(shown, c, part, seen, !state->hides_inner);
    if (!runtime_failed(failure) || state->hides_inner || !c->sample.candidate.count ||
        !(runtime_is_costly(c) || engine_can(c->referee.runtime).whole_model_only))
        return failure;
    oxp_error_free(failure);
    failure = opaque_run_closed(shown, c, part, seen);
    state->hides_inner = !failure;
    return failure;
}

static const failed_node *failed_like(const runtime_state *state, const oxp_node *node)
{
    for (size_t i = 0; i < state->failed.count; i++) {
        const oxp_node *other = state->failed.items[i].node;
        if (str_equal(other->op_type, node->op_type) && str_equal(other->domain, node->domain))
            return &state->failed.items[i];
    }
    return NULL;
}

static bool same_attributes(const oxp_node *a, const oxp_node *b)
{
    bool same = a->attrs.count == b->attrs.count;
    for (size_t i = 0; same && i < a->attrs.count; i++)
        same = str_equal(a->attrs.items[i].name, b->attrs.items[i].name) &&
               attr_equal(&a->attrs.items[i], &b->attrs.items[i]);
    return same;
}

/* What is known to fail is not bisected for again: the part ends before an operator that has
 * failed, and halfway to the end of a window that has. */
static void avoid_failures(window *part, const runtime_state *state)
{
    size_t first = part->nodes[0]->order;
    if (first < state->fails_before)
        part->count = MIN(part->count, (state->fails_before - first + 1) / 2);
    for (size_t n = 0; n < part->count; n++)
        if (failed_like(state, part->nodes[n]))
            part->count = MAX(n, 1);
}

static oxp_status remember_failure(checker *c, const oxp_node *node, const oxp_error *failure)
{
    runtime_state *state = c->runtime;
    state->fails_before = 0;
    if (failed_like(state, node))
        return OXP_OK;
    failed_node entry = {node};
    if (error_is(failure, OXP_E_RUNTIME))
        entry.refusal = arena_printf(&state->memory, "%s", bare_message(failure, node));
    return VEC_PUSH(&state->memory, &state->failed, entry);
}

oxp_status opaque_run_first(frame *shown, oxp_status *failure, checker *c, window *part,
                            const frame *seen)
{
    runtime_state *state = c->runtime;
    *failure = OXP_OK;
    avoid_failures(part, state);
    const failed_node *known = failed_like(state, part->nodes[0]);
    if (known && known->refusal && runtime_is_costly(c) && working_nodes(c, part) &&
        same_attributes(known->node, part->nodes[0])) {
        *failure = error_new(OXP_E_RUNTIME, "not tried, since on %.*s, which is like it, %s",
                             STR_ARG(node_label(known->node)), known->refusal);
        return OXP_OK;
    }
    for (;; part->count = (part->count + 1) / 2) {
        oxp_status status = try_part(shown, c, part, seen);
        if (!runtime_failed(status))
            return status;
        frame_clear(shown);
        if (part->count == 1) {
            *failure = status;
            return remember_failure(c, part->nodes[0], status);
        }
        oxp_error_free(status);
        state->fails_before = part->nodes[part->count - 1]->order + 1;
    }
}
