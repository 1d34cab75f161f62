#include "check/runtime/state.h"

#include "check/runtime/declared.h"

enum {
    /* A session packs a copy of its weights. Up to this, keeping them all costs less memory than
     * the runtime itself takes. */
    KEPT_WEIGHT_BYTES = 32 << 20,
    MOST_KEPT_NODES = 2048,
};

typedef struct kept_session {
    size_t count; /* of the window's nodes */
    engine_plan *plan;
    struct kept_session *next; /* of a window with the same first node */
} kept_session;

oxp_status runtime_open(checker *c)
{
    OXP_TRY(ARENA_NEW(&c->runtime, &c->referee.memory, 1));
    c->runtime->keeps_sessions = !c->options->max_memory &&
                                 c->model->node_count <= MOST_KEPT_NODES &&
                                 graph_weight_bytes(c->model->graph) <= KEPT_WEIGHT_BYTES;
    return OXP_OK;
}

bool runtime_works_ahead(const checker *c)
{
    return !c->runtime->keeps_sessions && !c->options->max_memory &&
           engine_can(c->referee.runtime).prepares_ahead;
}

static void drop_sessions(runtime_state *state)
{
    for (size_t i = 0; i < state->sessions.count; i++)
        engine_plan_free(state->sessions.items[i]->plan);
    state->sessions.count = 0;
    state->session_of = (pointer_map){0};
    engine_plan_free(state->deployed);
    state->deployed = NULL;
}

void runtime_close(checker *c)
{
    if (!c->runtime)
        return;
    drop_sessions(c->runtime);
    arena_free(&c->runtime->memory);
}

void runtime_end_sample(checker *c)
{
    runtime_state *state = c->runtime;
    if (!state->keeps_sessions)
        drop_sessions(state);
    state->inputs_bound = false;
    state->symbols = (str_map){0};
    state->incomplete_run = state->unproved = state->outlasted = false;
    state->fails_before = state->hidden_nodes = 0;
    state->suspect_regions = (region_list){0};
    state->out_of_sight = (node_list){0};
    state->suspect_bodies = (pointer_map){0};
    c->deployment.deviated = state->deviates.count > 0;
}

/* *out has no plan if the window makes nothing but constants. */
static oxp_status find_session(kept_session **out, checker *c, const window *w, const frame *seen)
{
    runtime_state *state = c->runtime;
    kept_session *first = pointer_get(&state->session_of, w->nodes[0]);
    for (*out = first; *out; *out = (*out)->next)
        if ((*out)->count == w->count)
            return OXP_OK;
    value_list wanted = {0};
    OXP_TRY(exposed_values(&wanted, &state->memory, w));
    OXP_TRY(ARENA_NEW(out, &state->memory, 1));
    **out = (kept_session){w->count, NULL, first};
    OXP_TRY(VEC_PUSH(&state->memory, &state->sessions, *out));
    engine_request request = {.window = *w, .wanted = wanted.items, .wanted_count = wanted.count};
    if (wanted.count)
        OXP_TRY(engine_prepare(&(*out)->plan, c->referee.runtime, &request, seen));
    return pointer_put(&state->memory, &state->session_of, w->nodes[0], *out);
}

oxp_status runtime_run_kept(frame *seen, checker *c, const window *w)
{
    kept_session *session;
    OXP_TRY(find_session(&session, c, w, seen));
    oxp_status status =
        session->plan ? engine_plan_run(session->plan, seen, frame_sink(seen)) : OXP_OK;
    if (!error_is(status, OXP_E_RUNTIME) && !error_is(status, OXP_E_ARGUMENT))
        return status;
    /* A value that a loop carries may have changed its rank. */
    oxp_error_free(status);
    return run_exposed(seen, c->referee.runtime, w, seen);
}

oxp_status runtime_conclude(checker *c)
{
    if (c->runtime && c->runtime->search_runs > MOST_COSTLY_RUNS)
        OXP_TRY(findings_note(c->found, NULL,
                              "the search ended after %d runs, since each is costly: a culprit may "
                              "hold more nodes than it needs, and there may be more culprits",
                              MOST_COSTLY_RUNS));
    return c->runtime ? declared_shape_note(c) : OXP_OK;
}
