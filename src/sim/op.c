/* The services that operators call. */
#include "sim/internal.h"

#include "sim/device/device.h"
#include <inttypes.h>

const oxp_tensor *op_input(const op_call *call, size_t slot)
{
    return slot < call->input_count ? call->state->inputs[slot] : NULL;
}

bool op_wants(const op_call *call, size_t slot)
{
    return node_output(call->node, slot) != NULL;
}

oxp_status op_keep(op_call *call, oxp_tensor *tensor)
{
    oxp_status status = VEC_PUSH(call->scratch, &call->state->kept, tensor);
    if (status)
        tensor_unref(tensor);
    return status;
}

/* Takes the reference. */
static oxp_status set_output(op_call *call, size_t slot, oxp_tensor *tensor, bool forwarded)
{
    if (!op_wants(call, slot))
        return op_keep(call, tensor);
    oxp_tensor *earlier = call->state->result->outputs[slot];
    call->state->result->outputs[slot] = tensor;
    call->state->forwarded[slot] = forwarded;
    return earlier ? op_keep(call, earlier) : OXP_OK;
}

static oxp_status new_tensor(oxp_tensor **out, op_call *call, dtype type, int rank,
                             const int64_t *dims)
{
    return call->on_device ? device_tensor(out, call->device, type, rank, dims)
                           : tensor_new(out, call->cache, type, FORM_WIDE, rank, dims);
}

oxp_status op_output(oxp_tensor **out, op_call *call, size_t slot, dtype type, int rank,
                     const int64_t *dims)
{
    OXP_TRY(new_tensor(out, call, type, rank, dims));
    return set_output(call, slot, *out, false);
}

oxp_status op_output_like(oxp_tensor **out, op_call *call, size_t slot, const oxp_tensor *like)
{
    return op_output(out, call, slot, like->type, like->rank, like->dims);
}

static bool is_expendable(const op_call *call, const oxp_tensor *input)
{
    bool expendable = false;
    for (size_t i = 0; i < call->input_count; i++) {
        if (call->state->inputs[i] != input)
            continue;
        if (!call->state->expendable[i])
            return false;
        expendable = true;
    }
    return expendable && input->form != FORM_STORED && atomic_load(&input->owner->references) == 1;
}

oxp_status op_output_over(oxp_tensor **out, op_call *call, size_t slot, const oxp_tensor *input)
{
    if (!is_expendable(call, input))
        return op_output_like(out, call, slot, input);
    OXP_TRY(tensor_reshaped(out, input, input->rank, input->dims));
    return set_output(call, slot, *out, false);
}

oxp_status op_forward(op_call *call, size_t slot, const oxp_tensor *tensor)
{
    return set_output(call, slot, tensor_ref(tensor), true);
}

oxp_status op_reshape_output(op_call *call, size_t slot, int rank, const int64_t *dims)
{
    if (!op_wants(call, slot))
        return OXP_OK;
    node_result *result = call->state->result;
    oxp_tensor **parts[] = {&result->outputs[slot], &result->scales[slot]};
    for (size_t i = 0; i < COUNT_OF(parts) && *parts[i]; i++) {
        oxp_tensor *earlier = *parts[i], *reshaped;
        OXP_TRY(tensor_reshaped(&reshaped, earlier, rank, dims));
        *parts[i] = reshaped;
        OXP_TRY(op_keep(call, earlier));
    }
    return OXP_OK;
}

oxp_status op_temporary(oxp_tensor **out, op_call *call, dtype type, int rank, const int64_t *dims)
{
    OXP_TRY(new_tensor(out, call, type, rank, dims));
    return op_keep(call, *out);
}

oxp_status op_doubles(double **out, op_call *call, size_t count)
{
    oxp_tensor *room;
    int64_t length = (int64_t)MIN(count, (size_t)INT64_MAX);
    OXP_TRY(op_temporary(&room, call, DT_FLOAT64, 1, &length));
    *out = room->f;
    return OXP_OK;
}

typedef struct widening {
    const oxp_tensor *from;
    double *to;
} widening;

static void widen_range(void *context, size_t begin, size_t end, size_t worker)
{
    (void)worker;
    const widening *job = context;
    tensor_read(job->to + begin, job->from, begin, end - begin);
}

static oxp_status widen(oxp_tensor **out, const op_call *call, const oxp_tensor *t)
{
    enum {
        GRAIN = 1 << 14
    };
    if (t->form == FORM_DEVICE) {
        *out = tensor_ref(t);
        return OXP_OK;
    }
    if (t->kind != KIND_TENSOR || t->form == FORM_WIDE || !dtype_is_float(t->type) ||
        t->type == DT_FLOAT64)
        return tensor_to_form(out, call->cache, t, FORM_WIDE);
    OXP_TRY(tensor_new(out, call->cache, t->type, FORM_WIDE, t->rank, t->dims));
    pool_for(call->pool, t->count, GRAIN, widen_range, &(widening){t, (*out)->f});
    return OXP_OK;
}

oxp_status op_widen(const oxp_tensor **out, op_call *call, const oxp_tensor *tensor)
{
    oxp_tensor *wide = NULL;
    if (tensor) {
        OXP_TRY(widen(&wide, call, tensor));
        OXP_TRY(op_keep(call, wide));
    }
    *out = wide;
    return OXP_OK;
}

oxp_status op_resolve_axis(int *out, int64_t axis, int rank)
{
    if (axis < -rank || axis >= rank)
        return op_invalid("axis %" PRId64 " is out of range for rank %d", axis, rank);
    *out = (int)(axis < 0 ? axis + rank : axis);
    return OXP_OK;
}

oxp_status op_axis(int *out, const op_call *call, const char *attribute, int64_t fallback, int rank)
{
    return op_resolve_axis(out, node_int(call->node, attribute, fallback), rank);
}

oxp_status op_int_list(int_list *out, op_call *call, size_t slot, const char *attribute)
{
    *out = (int_list){0};
    const oxp_tensor *input = op_input(call, slot);
    if (!input) {
        const oxp_attr *attr = attribute ? node_typed_attr(call->node, attribute, ATTR_INTS) : NULL;
        if (attr)
            *out = (int_list){attr->ints, attr->count, true};
        return OXP_OK;
    }
    if (input->kind != KIND_TENSOR || dtype_wide_size(input->type) != sizeof(int64_t))
        return op_invalid("its input %zu must be a list of integers", slot);
    int64_t *items;
    OXP_TRY(ARENA_NEW(&items, call->scratch, input->count));
    for (size_t i = 0; i < input->count; i++)
        items[i] = tensor_int_at(input, i);
    *out = (int_list){items, input->count, true};
    return OXP_OK;
}

static oxp_status require_scalar(const oxp_tensor *input, size_t slot)
{
    if (input && (input->kind != KIND_TENSOR || input->count != 1))
        return op_invalid("its input %zu must hold one value, but has the shape %s", slot,
                          SHAPE_OF(input));
    return OXP_OK;
}

oxp_status op_scalar_int(int64_t *out, const op_call *call, size_t slot, int64_t fallback)
{
    const oxp_tensor *input = op_input(call, slot);
    OXP_TRY(require_scalar(input, slot));
    *out = input ? tensor_int_at(input, 0) : fallback;
    return OXP_OK;
}

oxp_status op_scalar_double(double *out, const op_call *call, size_t slot, double fallback)
{
    const oxp_tensor *input = op_input(call, slot);
    OXP_TRY(require_scalar(input, slot));
    *out = input ? tensor_double_at(input, 0) : fallback;
    return OXP_OK;
}

oxp_status op_scale(double **out, op_call *call, size_t slot)
{
    *out = NULL;
    node_result *result = call->state->result;
    const oxp_tensor *output = call->bounds && op_wants(call, slot) ? result->outputs[slot] : NULL;
    if (!output || output->kind != KIND_TENSOR || !dtype_is_float(output->type))
        return OXP_OK;
    if (!result->scales[slot])
        OXP_TRY(tensor_new(&result->scales[slot], call->cache, DT_FLOAT64, FORM_WIDE, output->rank,
                           output->dims));
    *out = result->scales[slot]->f;
    return OXP_OK;
}

void op_allow(op_call *call, leeway allowed)
{
    if (!call->bounds)
        return;
    struct call_state *state = call->state;
    os_lock(&state->leeway_lock);
    oxp_status status = VEC_PUSH(&state->result->memory, &state->result->leeways, allowed);
    state->leeway_lost |= status != OXP_OK;
    os_unlock(&state->leeway_lock);
    oxp_error_free(status);
}

static oxp_status run_bound_graph(oxp_tensor **outputs, const op_call *call, const oxp_graph *graph,
                                  const frame *scope)
{
    const sim_hooks *hooks = call->state->hooks;
    if (hooks && hooks->run_body)
        return hooks->run_body(hooks->context, outputs, graph, scope);

    window whole = window_of_graph(graph);
    frame results = {0};
    simulator *sim = call->state->sim;
    const value_list *wanted = &graph->outputs;
    /* A function only passes its body's results on, so they need not come to the host. */
    oxp_status status = call->node->body && call->state->copies
                            ? sim_run_in_place(sim, &whole, scope, wanted->items, wanted->count,
                                               frame_sink(&results))
                            : sim_run_window(sim, &whole, scope, wanted->items, wanted->count,
                                             frame_sink(&results), hooks);
    for (size_t i = 0; !status && i < graph->outputs.count; i++)
        outputs[i] = tensor_ref(frame_own(&results, graph->outputs.items[i]));
    frame_clear(&results);
    return status;
}

oxp_status op_run_graph(oxp_tensor **outputs, op_call *call, const oxp_graph *graph,
                        const oxp_tensor *const *inputs)
{
    frame scope = {.outer = call->state->scope};
    oxp_status status = OXP_OK;
    for (size_t i = 0; !status && i < graph->inputs.count; i++)
        if (inputs[i] && graph->inputs.items[i])
            status = frame_put(&scope, graph->inputs.items[i], inputs[i]);
    if (!status)
        status = run_bound_graph(outputs, call, graph, &scope);
    frame_clear(&scope);
    call->state->body_failed = status != OXP_OK;
    return status;
}

const monitor *op_watcher(const op_call *call)
{
    return call->state->sim->watcher;
}

oxp_status op_tick(const op_call *call)
{
    return monitor_tick(op_watcher(call), NULL, 0, 0);
}
