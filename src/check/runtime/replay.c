/* Working through a graph in windows, each run on the runtime with everything exposed. */
#include "check/runtime/replay.h"

#include "check/limits/similarity.h"
#include "check/runtime/declared.h"
#include "check/runtime/opaque.h"

enum {
    /* Small windows reuse the same pages, and keep the runtime's set-up time linear. */
    WINDOW_BYTES = 40 << 20,
    WINDOW_NODES = 512,
    /* Where each run is costly. A window's file must stay under protobuf's 2 GB. */
    COSTLY_WINDOW_BYTES = 1 << 30,
    /* Under --max-memory, where tensors that suddenly grow must not fill a long window. */
    FRUGAL_NODES = 16,
};

typedef struct replay {
    checker *c;
    bool main;
    frame seen;  /* the runtime's tensors that are still needed */
    frame clean; /* the same for the whole simulation */
    pointer_map last_reader;
    size_t next;        /* the first node that is not done */
    size_t largest;     /* bytes, of the tensors seen lately */
    footprint *sizes;   /* NULL in a body */
    size_t held;        /* bytes in `seen` */
    size_t carried;     /* those of them that came from earlier windows */
    window ahead;       /* the part that will probably come next */
    engine_plan *ready; /* its session, or NULL */
    size_t faults;
    arena memory;
} replay;

static oxp_status take_clean(void *context, const oxp_value *value, const oxp_tensor *tensor)
{
    replay *r = context;
    layer_finding *layer = pointer_get(&r->c->sample.layer_of, value);
    const oxp_tensor *seen = frame_own(&r->seen, value);
    if (layer && seen)
        layer->accumulated = estimate_relative_rms(seen, tensor);
    const oxp_node *last = pointer_get(&r->last_reader, value);
    return last && last->order >= r->next ? frame_put(&r->clean, value, tensor) : OXP_OK;
}

static void release(replay *r, const oxp_value *value)
{
    const oxp_node *last = value ? pointer_get(&r->last_reader, value) : NULL;
    if (!value || (last && last->order >= r->next))
        return;
    frame_drop(&r->clean, value);
    const oxp_tensor *seen = value->is_output ? NULL : frame_own(&r->seen, value);
    if (seen) {
        r->held -= MIN(r->held, tensor_bytes(seen));
        frame_drop(&r->seen, value);
    }
    /* Working ahead, the deployed session holds a copy of every weight meanwhile. */
    bool frugal = r->c->options->max_memory || (r->main && runtime_works_ahead(r->c));
    const oxp_tensor *weight = frugal ? value_constant(value) : NULL;
    if (weight)
        block_evict(weight->owner, weight->data, tensor_bytes(weight));
}

/* Brings the whole simulation up to the end of `done`, and lets go of what is needed no more. */
static oxp_status finish_part(replay *r, const window *done)
{
    checker *c = r->c;
    r->next = done->nodes[done->count - 1]->order + 1;
    if (r->main && !c->sample.stopped) {
        value_list made = {0};
        OXP_TRY(window_products(&made, &r->memory, done));
        oxp_status status = envelope_simulate_part(&c->sample.whole, done, &r->clean, &made,
                                                   (tensor_sink){take_clean, r});
        if (status && c->sample.whole.running)
            status = checker_declined(c, c->sample.whole.running, &r->clean, status, false);
        OXP_TRY(status);
    }
    for (size_t n = 0; n < done->count; n++) {
        const oxp_node *node = done->nodes[n];
        for (size_t i = 0; i < node_read_count(node); i++)
            release(r, node_read(node, i));
        for (size_t i = 0; i < node->outputs.count; i++)
            release(r, node->outputs.items[i]);
    }
    r->carried = r->held;
    return OXP_OK;
}

static oxp_status look_at_outputs(replay *r, const oxp_node *node)
{
    size_t made = 0;
    for (size_t i = 0; i < node->outputs.count; i++) {
        const oxp_value *value = node->outputs.items[i];
        const oxp_tensor *tensor = frame_own(&r->seen, value);
        if (!tensor)
            continue;
        made += tensor_bytes(tensor);
        OXP_TRY(checker_declared_type(r->c, value, tensor));
        if (!findings_accuse(r->c->found, node))
            OXP_TRY(declared_shape_review(r->c, value, tensor));
        /* From here on both runs go on from the deployed run's draw. */
        const oxp_tensor *drawn = frame_own(&r->c->referee.draws, value);
        if (drawn || (r->main && node_is_random(node)))
            OXP_TRY(drawn ? frame_put(&r->seen, value, drawn)
                          : frame_put(&r->c->referee.draws, value, tensor));
    }
    r->held += made;
    if (r->sizes)
        footprint_add(r->sizes, node, made, r->carried);
    return OXP_OK;
}

static void note_largest(replay *r, const window *part)
{
    r->largest /= 2;
    for (size_t n = 0; n < part->count; n++)
        for (size_t i = 0; i < part->nodes[n]->outputs.count; i++) {
            const oxp_tensor *tensor = frame_own(&r->seen, node_output(part->nodes[n], i));
            r->largest = MAX(r->largest, tensor ? tensor_bytes(tensor) : 0);
        }
}

/* The sizes of tensors are not known before they are made; those before them are the best guess. */
static window part_from(const replay *r, const oxp_graph *graph, size_t first)
{
    size_t limit = r->c->options->max_memory, bytes = 0;
    size_t room = limit ? MIN(limit / 8, WINDOW_BYTES) : WINDOW_BYTES;
    size_t most = limit ? FRUGAL_NODES : WINDOW_NODES;
    if (runtime_is_costly(r->c)) {
        room = limit ? MIN(limit / 8, COSTLY_WINDOW_BYTES) : COSTLY_WINDOW_BYTES;
        most = limit ? most : SIZE_MAX;
    }
    window part = {graph, graph->nodes.items + first, 0};
    if (engine_can(r->c->referee.runtime).whole_model_only)
        return (window){graph, part.nodes, graph->nodes.count - first};
    while (first + part.count < graph->nodes.count) {
        const oxp_node *node = part.nodes[part.count++];
        if (roles_computes(&r->c->referee.roles, node))
            bytes += r->largest / 2;
        bytes += node_weight_bytes(node);
        if (r->main ? bytes >= room || part.count == most || node_is_random(node)
                    : limit && bytes >= room)
            break;
    }
    return part;
}

/* Lets the runtime make the next part's session while this one is judged. */
static oxp_status look_ahead(replay *r, const window *part)
{
    size_t first = part->nodes[part->count - 1]->order + 1;
    if (!r->main || first == part->graph->nodes.count || !runtime_works_ahead(r->c))
        return OXP_OK;
    r->ahead = part_from(r, part->graph, first);
    value_list wanted = {0};
    OXP_TRY(exposed_values(&wanted, &r->memory, &r->ahead));
    engine_request request = {r->ahead, wanted.items, wanted.count, .ahead = true};
    oxp_status status = engine_prepare(&r->ready, r->c->referee.runtime, &request, &r->seen);
    if (!runtime_failed(status))
        return status;
    oxp_error_free(status);
    return OXP_OK;
}

static oxp_status run_part(replay *r, const window *part)
{
    checker *c = r->c;
    bool recurs = r->main ? c->runtime->keeps_sessions : part->count == part->graph->nodes.count;
    bool foreseen = r->ready && r->ahead.nodes == part->nodes && r->ahead.count == part->count;
    oxp_status status = foreseen ? engine_plan_run(r->ready, &r->seen, frame_sink(&r->seen))
                        : recurs ? runtime_run_kept(&r->seen, c, part)
                                 : run_exposed(&r->seen, c->referee.runtime, part, &r->seen);
    engine_plan_free(r->ready);
    r->ready = NULL;
    return status;
}

static oxp_status replay_opaque_part(replay *r, window part)
{
    replay_result result = {0};
    OXP_TRY(opaque_replay(&result, r->c, &part, &r->seen));
    note_largest(r, &part);
    for (size_t i = 0; i < part.count; i++)
        OXP_TRY(look_at_outputs(r, part.nodes[i]));
    r->faults += result.faults;
    return finish_part(r, &part);
}

/* Replays the first nodes of `part`, at least one, and moves r->next past them. */
static oxp_status replay_part(replay *r, window part)
{
    checker *c = r->c;
    if (runtime_is_opaque(c))
        return replay_opaque_part(r, part);
    oxp_status failure;
    while (runtime_failed(failure = run_part(r, &part)) && part.count > 1) {
        oxp_error_free(failure);
        part.count /= 2;
    }
    if (failure && !runtime_failed(failure))
        return failure;
    note_largest(r, &part);
    OXP_TRY(failure ? OXP_OK : look_ahead(r, &part));
    replay_result result = {0};
    size_t done = 0;
    for (; done < part.count && !result.cut; done++) {
        const oxp_node *node = part.nodes[done];
        if (failure)
            OXP_TRY(replay_failed_node(&result, c, node, &r->seen, failure));
        else
            OXP_TRY(replay_node(&result, c, node, &r->seen));
        OXP_TRY(look_at_outputs(r, node));
        OXP_TRY(monitor_tick(c->options->watcher, r->main ? "replaying nodes" : NULL, node->order,
                             part.graph->nodes.count));
    }
    part.count = done;
    if (result.cut)
        r->ahead.count = 0; /* one of its inputs was replaced */
    r->faults += result.faults;
    return finish_part(r, &part);
}

static oxp_status replay_graph(replay *r, const oxp_graph *graph)
{
    for (size_t n = 0; n < graph->nodes.count; n++) {
        const oxp_node *node = graph->nodes.items[n];
        for (size_t i = 0; i < node_read_count(node); i++)
            if (node_read(node, i))
                OXP_TRY(pointer_put(&r->memory, &r->last_reader, node_read(node, i), node));
    }
    while (r->next < graph->nodes.count && !r->c->sample.stopped)
        OXP_TRY(replay_part(r, part_from(r, graph, r->next)));
    return OXP_OK;
}

static void replay_free(replay *r)
{
    engine_plan_free(r->ready);
    frame_clear(&r->seen);
    frame_clear(&r->clean);
    arena_free(&r->memory);
}

oxp_status replay_body(void *context, oxp_tensor **outputs, const oxp_graph *graph,
                       const frame *scope)
{
    body_replay *body = context;
    replay r = {.c = body->c, .seen = {.outer = scope}};
    oxp_status status = replay_graph(&r, graph);
    body->faults += r.faults;
    if (!status && r.c->sample.stopped)
        status = error_new(OXP_E_INVALID, "a node of its body cannot be run");
    for (size_t i = 0; !status && i < graph->outputs.count; i++)
        outputs[i] = tensor_ref(frame_get(&r.seen, graph->outputs.items[i]));
    replay_free(&r);
    return status;
}

static oxp_status hand_over_outputs(frame *outputs, replay *r)
{
    checker *c = r->c;
    const oxp_graph *graph = c->model->graph;
    window none = {graph, NULL, 0};
    value_list given = {0};
    for (size_t i = 0; i < graph->outputs.count; i++) {
        oxp_value *output = graph->outputs.items[i];
        OXP_TRY(frame_put(outputs, output, frame_get(&r->seen, output)));
        if (!output->producer)
            OXP_TRY(VEC_PUSH(&r->memory, &given, output));
    }
    OXP_TRY(envelope_simulate_part(&c->sample.whole, &none, &c->sample.inputs, &given,
                                   (tensor_sink){0}));
    c->sample.simulated = true;
    return OXP_OK;
}

oxp_status replay_model(frame *outputs, footprint *sizes, checker *c)
{
    replay r = {.c = c,
                .main = true,
                .sizes = sizes,
                .seen = {.outer = &c->sample.inputs},
                .clean = {.outer = &c->sample.inputs}};
    const oxp_graph *graph = c->model->graph;
    *sizes = (footprint){0};
    OXP_TRY(ARENA_NEW(&sizes->made, &c->sample.memory, graph->nodes.count));
    for (size_t i = 0; i < graph->inputs.count; i++) {
        const oxp_tensor *input = frame_own(&c->sample.inputs, graph->inputs.items[i]);
        r.largest = MAX(r.largest, input ? 8 * tensor_bytes(input) : 0);
    }
    oxp_status status = replay_graph(&r, graph);
    if (!status && !c->sample.stopped)
        status = hand_over_outputs(outputs, &r);
    replay_free(&r);

    return status;
}
