#include "check/limits/referee.h"

#include <string.h>

/* Optimising costs a few times what an unoptimised session and its run do, but not this many. */
#define HANG_FACTOR 8.0
#define SESSION_SECONDS 0.05 /* that a new worker may need for its first session */

oxp_status referee_init(referee *out, const oxp_model *model, simulator *sim, engine *runtime)
{
    *out = (referee){.sim = sim, .runtime = runtime};
    return roles_find(&out->roles, &out->memory, model);
}

void referee_free(referee *r)
{
    frame_clear(&r->draws);
    arena_free(&r->memory);
}

oxp_status referee_hand_over(referee *r, const oxp_node *node)
{
    return pointer_put(&r->memory, &r->foreign, node, node);
}

window window_of_node(const oxp_node *node)
{
    return (window){node->graph, &node->graph->nodes.items[node->order], 1};
}

oxp_node node_as(const oxp_node *node, str op_type, int opset)
{
    oxp_node copy = *node;
    copy.op_type = op_type;
    copy.domain = str_of(NULL);
    copy.opset = opset;
    copy.schema = NULL;
    return copy;
}

oxp_status run_on_tensors(oxp_tensor **out, simulator *sim, const oxp_node *node,
                          const oxp_tensor *const *inputs, size_t count)
{
    oxp_value values[MOST_OPERANDS + 1] = {0}, *ports[MOST_OPERANDS + 1];
    for (size_t i = 0; i < count; i++) {
        values[i].initializer = (oxp_tensor *)inputs[i];
        ports[i] = inputs[i] ? &values[i] : NULL;
    }
    ports[count] = &values[count];
    oxp_node wired = *node;
    wired.inputs = (value_list){ports, count, count};
    wired.outputs = (value_list){ports + count, 1, 1};
    node_result result;
    OXP_TRY(sim_run_node(&result, sim, &wired, NULL, NULL));
    *out = tensor_ref(result.outputs[0]);
    node_result_free(&result);
    return OXP_OK;
}

oxp_status exposed_values(value_list *out, arena *memory, const window *w)
{
    value_list all = {0};
    OXP_TRY(window_products(&all, memory, w));
    for (size_t i = 0; i < all.count; i++)
        if (!value_constant(all.items[i]))
            OXP_TRY(VEC_PUSH(memory, out, all.items[i]));
    return OXP_OK;
}

oxp_status run_exposed(frame *out, engine *runtime, const window *w, const frame *scope)
{
    arena memory = {0};
    value_list wanted = {0};
    oxp_status status = exposed_values(&wanted, &memory, w);
    engine_request request = {.window = *w, .wanted = wanted.items, .wanted_count = wanted.count};
    if (!status && wanted.count)
        status = engine_run(runtime, &request, scope, frame_sink(out));
    arena_free(&memory);
    return status;
}

static bool copy_outputs(oxp_tensor **outputs, const oxp_node *node, const frame *from)
{
    bool any = false;
    for (size_t i = 0; i < node->outputs.count; i++) {
        if (node->outputs.items[i] && !frame_own(from, node->outputs.items[i]))
            return false;
        any |= node->outputs.items[i] != NULL;
    }
    for (size_t i = 0; i < node->outputs.count; i++)
        outputs[i] = tensor_ref(frame_own(from, node->outputs.items[i]));
    return any;
}

oxp_status referee_stand_in(bool *done, oxp_tensor **outputs, const referee *r,
                            const oxp_node *node, const frame *scope)
{
    *done = copy_outputs(outputs, node, &r->draws);
    if (*done || !r->runtime || !pointer_get(&r->foreign, node))
        return OXP_OK;
    window alone = window_of_node(node);
    frame results = {0};
    oxp_status status = run_exposed(&results, r->runtime, &alone, scope);
    *done = !status && copy_outputs(outputs, node, &results);
    frame_clear(&results);
    return status;
}

static oxp_status stand_in(void *context, bool *done, oxp_tensor **outputs, const oxp_node *node,
                           const frame *scope)
{
    return referee_stand_in(done, outputs, context, node, scope);
}

oxp_status referee_run(node_result *out, const referee *r, const oxp_node *node, const frame *scope)
{
    sim_hooks hooks = {.stand_in = stand_in, .context = (void *)r};
    return sim_run_node(out, r->sim, node, scope, &hooks);
}

static oxp_status keep_stored(void *context, const oxp_value *value, const oxp_tensor *tensor)
{
    return frame_put_stored(context, value, tensor);
}

oxp_status referee_simulate_all(frame *values, const referee *r, const window *w)
{
    sim_hooks hooks = {.stand_in = stand_in, .context = (void *)r};
    arena memory = {0};
    value_list made = {0};
    oxp_status status = exposed_values(&made, &memory, w);
    if (!status)
        status = sim_run_window(r->sim, w, values, made.items, made.count,
                                (tensor_sink){keep_stored, values}, &hooks);
    arena_free(&memory);
    return status;
}

bool runtime_failed(const oxp_error *status)
{
    return error_is(status, OXP_E_RUNTIME) || error_is(status, OXP_E_CRASH) ||
           error_is(status, OXP_E_TIMEOUT);
}

bool timeout_is_hang(const referee *r, double seconds)
{
    return engine_timeout(r->runtime) > HANG_FACTOR * (seconds + SESSION_SECONDS);
}

bool simulator_declined(const oxp_error *status)
{
    return error_is(status, OXP_E_UNSUPPORTED) || error_is(status, OXP_E_INVALID) ||
           error_is(status, OXP_E_LIMIT);
}

const char *bare_message(const oxp_error *error, const oxp_node *node)
{
    const char *message = oxp_error_message(error);
    oxp_status empty = node_error_context(error_new(OXP_E_INVALID, "%s", ""), node);
    const char *prefix = oxp_error_message(empty), *path = node->graph->model->path;
    if (str_starts_with(str_of(message), prefix))
        message += strlen(prefix);
    else if (str_starts_with(str_of(message), path) &&
             str_starts_with(str_of(message + strlen(path)), ": "))
        message += strlen(path) + 2;
    oxp_error_free(empty);
    return message;
}
