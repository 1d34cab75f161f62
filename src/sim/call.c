/* One node: preparing its inputs, calling its operator, and finishing its outputs. */
#include "model/validate.h"
#include "sim/internal.h"

#include "base/random.h"
#include "sim/support/on_device.h"

enum {
    ROUNDING_GRAIN = 1 << 14,
    /* In multiply-adds of a large product. */
    WORK_OF_A_CALL = 20000,
    WORK_TO_WRITE = 16,
    WORK_TO_READ = 4,
};

void node_result_free(node_result *result)
{
    for (size_t i = 0; i < result->count; i++) {
        tensor_unref(result->outputs[i]);
        tensor_unref(result->scales[i]);
    }
    arena_free(&result->memory);
    *result = (node_result){0};
}

static bool is_only_holder(const oxp_tensor *t)
{
    return t->owner && !t->owner->path && atomic_load(&t->references) == 1 &&
           atomic_load(&t->owner->references) == 1;
}

static oxp_status gather_inputs(op_call *call)
{
    struct call_state *state = call->state;
    for (size_t i = 0; i < call->input_count; i++) {
        const oxp_value *value = call->node->inputs.items[i];
        state->inputs[i] = frame_get(state->scope, value);
        if (value && !state->inputs[i])
            return error_new(OXP_E_ARGUMENT, "its input \"%.*s\" has no value",
                             STR_ARG(value->name));
    }
    for (size_t i = 0; i < state->def->required; i++)
        if (!op_input(call, i))
            return op_invalid("it needs %u inputs", state->def->required);
    return call->node->body ? OXP_OK : node_check_call(call->node, state->inputs);
}

static audit *audit_of(const op_call *call)
{
    const struct call_state *state = call->state;
    audit *wanted = state->hooks && (state->def->flags & OP_AUDITS) ? state->hooks->audit : NULL;
    const oxp_tensor *first = op_input(call, 0);
    return wanted && !call->device && first && first->type == DT_FLOAT32 ? wanted : NULL;
}

static oxp_status prepare_inputs(op_call *call, const bool *last_read)
{
    struct call_state *state = call->state;
    const op_def *def = state->def;
    for (size_t i = 0; i < call->input_count; i++) {
        const oxp_tensor *given = state->inputs[i];
        if (!given)
            continue;
        if (given->kind != KIND_TENSOR && !(def->flags & OP_CONTAINERS))
            return op_invalid("its input %zu is not a tensor", i);
        if (given->kind == KIND_TENSOR && dtype_wide_size(given->type) != sizeof(double) &&
            !(def->flags & OP_STRINGS))
            return op_unsupported("the simulator does not run it on %s", dtype_name(given->type));
        bool stored = given->kind != KIND_TENSOR || given->form == FORM_STORED;
        if (stored && !inputs_include(def->unwidened, i) &&
            !(call->audit && given->type == DT_FLOAT32))
            OXP_TRY(op_widen(&state->inputs[i], call, given));
        /* Bounds are computed from the inputs, so then they must stay. */
        state->expendable[i] = !call->bounds && (def->flags & OP_IN_PLACE) &&
                               (state->inputs[i] != given || (last_read && last_read[i])) &&
                               is_only_holder(state->inputs[i]);
    }
    return OXP_OK;
}

static void round_range(void *context, size_t begin, size_t end, size_t worker)
{
    (void)worker;
    oxp_tensor *t = context;
    dtype_round_all(t->type, (char *)t->data + begin * dtype_wide_size(t->type), end - begin);
}

static oxp_status finish_outputs(op_call *call)
{
    struct call_state *state = call->state;
    if (state->leeway_lost)
        return error_memory();
    for (size_t i = 0; i < call->output_count; i++) {
        oxp_tensor *output = state->result->outputs[i];
        if (!output && op_wants(call, i))
            return op_invalid("it has no output %zu with these attributes and inputs", i);
        if (!output || state->forwarded[i])
            continue;
        OXP_TRY(tensor_own_strings(output));
        if (state->def->rounding == ROUNDING_EXACT || call->rounded)
            continue;
        if (call->on_device)
            OXP_TRY(device_round(call, output));
        else
            pool_for(call->pool, output->count, ROUNDING_GRAIN, round_range, output);
    }
    state->result->terms = call->terms;
    return OXP_OK;
}

static double work_of(const op_call *call)
{
    const struct call_state *state = call->state;
    double work = WORK_OF_A_CALL;
    for (size_t i = 0; state->def->rounding != ROUNDING_EXACT && i < call->input_count; i++)
        work += state->inputs[i] ? WORK_TO_READ * (double)state->inputs[i]->count : 0;
    for (size_t i = 0; i < call->output_count; i++)
        if (state->result->outputs[i] && !state->forwarded[i])
            work +=
                (double)state->result->outputs[i]->count * (double)(WORK_TO_WRITE + call->terms);
    return work;
}

static oxp_status run_call(op_call *call, const bool *last_read)
{
    struct call_state *state = call->state;
    node_result *result = state->result;
    OXP_TRY(ARENA_NEW(&state->inputs, call->scratch, call->input_count));
    OXP_TRY(ARENA_NEW(&state->expendable, call->scratch, call->input_count));
    OXP_TRY(ARENA_NEW(&state->forwarded, call->scratch, call->output_count));
    result->rounding = state->def->rounding;

    OXP_TRY(gather_inputs(call));
    if (state->copies)
        OXP_TRY(place_inputs(call));
    call->audit = audit_of(call);
    OXP_TRY(prepare_inputs(call, last_read));
    OXP_TRY(state->def->run(call));
    return finish_outputs(call);
}

static oxp_status call_operator(node_result *out, simulator *sim, const oxp_node *node,
                                const frame *scope, const sim_hooks *hooks, window_place place)
{
    const op_def *def = registry_find(sim, node);
    if (!def)
        return node_error_context(
            op_unsupported("the simulator has no operator %.*s%s%.*s", STR_ARG(node->domain),
                           node->domain.size ? "::" : "", STR_ARG(node->op_type)),
            node);
    arena scratch = {0};
    struct call_state state = {.sim = sim,
                               .def = def,
                               .scope = scope,
                               .hooks = hooks,
                               .copies = place.copies,
                               .result = out};
    sim->draws += def->rounding == ROUNDING_RANDOM;
    op_call call = {
        .node = node,
        .opset = node->opset,
        .input_count = node->inputs.count,
        .output_count = node->outputs.count,
        .pool = sim->pool,
        .cache = sim->cache,
        .device = sim->device,
        .scratch = &scratch,
        .seed = rng_mix(rng_mix(sim->seed + node->id) + sim->draws),
        .bounds = hooks &&
                  (hooks->bounds || (hooks->bounds_for && hooks->bounds_for(hooks->context, node))),
        .saturates_pairs = hooks && hooks->saturates_pairs,
        .state = &state,
    };
    oxp_status status = run_call(&call, place.last_read);
    sim->work += status || (call.audit && call.audit->gave_up) ? WORK_OF_A_CALL : work_of(&call);
    for (size_t i = 0; i < state.kept.count; i++)
        tensor_unref(state.kept.items[i]);
    arena_free(&scratch);
    /* A failure inside a body names its own node already. */
    return !status || state.body_failed || error_is(status, OXP_E_CANCELLED)
               ? status
               : node_error_context(status, node);
}

static oxp_status fill_result(node_result *out, simulator *sim, const oxp_node *node,
                              const frame *scope, const sim_hooks *hooks, window_place place)
{
    OXP_TRY(ARENA_NEW(&out->outputs, &out->memory, node->outputs.count));
    OXP_TRY(ARENA_NEW(&out->scales, &out->memory, node->outputs.count));
    out->count = node->outputs.count;
    bool done = false;
    if (hooks && hooks->stand_in)
        OXP_TRY(hooks->stand_in(hooks->context, &done, out->outputs, node, scope));
    return done ? OXP_OK : call_operator(out, sim, node, scope, hooks, place);
}

oxp_status call_node(node_result *out, simulator *sim, const oxp_node *node, const frame *scope,
                     const sim_hooks *hooks, window_place place)
{
    *out = (node_result){0};
    oxp_status status = fill_result(out, sim, node, scope, hooks, place);
    if (status)
        node_result_free(out);
    return status;
}

oxp_status sim_run_node(node_result *out, simulator *sim, const oxp_node *node, const frame *scope,
                        const sim_hooks *hooks)
{
    return call_node(out, sim, node, scope, hooks, (window_place){0});
}
