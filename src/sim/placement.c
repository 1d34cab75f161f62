/* Which calls run on the device, and bringing their inputs to where they run. */
#include "sim/device/device.h"
#include "sim/internal.h"

/* Sizes and scales are computed from so few numbers that they are best left with the host. */
static bool is_worth_moving(const oxp_tensor *t)
{
    return t->form == FORM_DEVICE || (dtype_is_float(t->type) && t->count > GPU_LITERALS);
}

static bool runs_on_device(const op_call *call)
{
    const op_def *def = call->state->def;
    bool worth_it = false;
    for (size_t i = 0; i < call->input_count; i++) {
        const oxp_tensor *t = op_input(call, i);
        if (!t || !inputs_include(def->on_device, i))
            continue;
        if (t->kind != KIND_TENSOR || t->count == 0 || !device_holds(t->type) ||
            (t->type == DT_BOOL && !(def->flags & OP_DEVICE_BOOLS)))
            return false;
        worth_it |= is_worth_moving(t);
    }
    return worth_it && (!def->suits_device || def->suits_device(call));
}

oxp_status copy_across(const oxp_tensor **out, simulator *sim, frame *copies,
                       const oxp_value *value, const oxp_tensor *tensor)
{
    if (tensor == value_constant(value))
        return device_resident(out, sim->device, tensor, false);
    *out = frame_own(copies, value);
    if (*out)
        return OXP_OK;
    oxp_tensor *copy;
    OXP_TRY(tensor->form == FORM_DEVICE ? device_download(&copy, sim->device, sim->cache, tensor)
                                        : device_upload(&copy, sim->device, tensor));
    oxp_status status = frame_put(copies, value, copy);
    *out = status ? NULL : copy;
    tensor_unref(copy);
    return status;
}

oxp_status op_input_on_device(const oxp_tensor **out, op_call *call, size_t slot)
{
    const struct call_state *state = call->state;
    const oxp_value *value = node_input(call->node, slot);
    *out = frame_get(state->scope, value);
    return (*out)->form == FORM_DEVICE ? OXP_OK
                                       : copy_across(out, state->sim, state->copies, value, *out);
}

oxp_status place_inputs(op_call *call)
{
    struct call_state *state = call->state;
    call->on_device = runs_on_device(call);
    for (size_t i = 0; i < call->input_count; i++) {
        const oxp_tensor *t = state->inputs[i];
        bool belongs = call->on_device && inputs_include(state->def->on_device, i);
        if (t && !inputs_include(state->def->unread, i) && belongs != (t->form == FORM_DEVICE))
            OXP_TRY(copy_across(&state->inputs[i], state->sim, state->copies,
                                node_input(call->node, i), t));
    }
    return OXP_OK;
}
