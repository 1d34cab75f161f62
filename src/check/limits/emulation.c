#include "check/limits/emulation.h"

#include "check/limits/similarity.h"
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    TF32_DROPPED = 0x1fff /* the last 13 bits of a float32 */
};

typedef struct emulated_run {
    const referee *referee;
    emulation how;
} emulated_run;

static double to_tf32(double value, bool nearest)
{
    float single = (float)value;
    uint32_t bits;
    memcpy(&bits, &single, sizeof bits);
    bits = (bits + (nearest ? TF32_DROPPED / 2 + 1 : 0)) & ~(uint32_t)TF32_DROPPED;
    memcpy(&single, &bits, sizeof bits);
    return isfinite(value) ? single : value;
}

static int channel_axis(const oxp_node *node, const oxp_tensor *weight)
{
    if (node_is(node, "ConvTranspose"))
        return 1;
    bool leading = node_among(node, "Conv ms:FusedConv") || node_int(node, "transB", 0);
    return leading ? 0 : weight->rank - 1;
}

/* `axis` is negative for one scale throughout. */
static oxp_status round_to_int8(oxp_tensor *t, int axis)
{
    bool along = axis >= 0 && axis < t->rank;
    size_t channels = along ? (size_t)t->dims[axis] : 1;
    size_t inner = along ? shape_span(t, axis + 1, t->rank) : 1;
    double *largest = calloc(channels + 1, sizeof *largest);
    if (!largest)
        return error_memory();
    for (size_t i = 0; i < t->count; i++)
        largest[i / inner % channels] = fmax(largest[i / inner % channels], fabs(t->f[i]));
    for (size_t i = 0; i < t->count; i++) {
        double step = (float)(largest[i / inner % channels] / INT8_MAX);
        t->f[i] = step > 0 ? (float)(nearbyintf((float)(t->f[i] / step)) * step) : t->f[i];
    }
    free(largest);
    return OXP_OK;
}

static oxp_status round_operand(oxp_tensor *t, const oxp_node *node, operand_rounding rounding)
{
    if (rounding == TO_INT8 || rounding == TO_INT8_CHANNELS)
        return round_to_int8(t, rounding == TO_INT8 ? -1 : channel_axis(node, t));
    if (rounding == TO_FLOAT16 || rounding == TO_BFLOAT16) {
        dtype_round_all(rounding == TO_FLOAT16 ? DT_FLOAT16 : DT_BFLOAT16, t->f, t->count);
        return OXP_OK;
    }
    double least = rounding == TO_FLOAT16_FLUSHED ? dtype_smallest_normal(DT_FLOAT16) : 0;
    for (size_t i = 0; i < t->count; i++)
        t->f[i] = fabs(t->f[i]) < least ? 0 : to_tf32(t->f[i], rounding != TO_TF32_TRUNCATED);
    return OXP_OK;
}

static bool is_rounded(const emulated_run *run, const oxp_node *node, size_t slot)
{
    const oxp_value *value = node->inputs.items[slot];
    const value_roles *roles = &run->referee->roles;
    if (run->how.operands == ALL_CONSTANTS)
        return value && value_constant(value) && !roles_have(roles, value, ROLE_SIZING);
    return slot < product_factors(node) &&
           (run->how.operands == BOTH_FACTORS || !roles_have(roles, value, ROLE_DATA));
}

static oxp_status put_rounded(frame *rounded, const emulated_run *run, const oxp_node *node)
{
    for (size_t slot = 0; slot < node->inputs.count; slot++) {
        const oxp_tensor *given = frame_get(rounded->outer, node->inputs.items[slot]);
        if (!tensor_holds_numbers(given) || given->type != DT_FLOAT32 ||
            !is_rounded(run, node, slot))
            continue;
        oxp_tensor *copy;
        OXP_TRY(tensor_new(&copy, NULL, given->type, FORM_WIDE, given->rank, given->dims));
        tensor_read_doubles(copy->f, given, 0, given->count);
        oxp_status status = round_operand(copy, node, run->how.rounding);
        if (!status)
            status = frame_put(rounded, node->inputs.items[slot], copy);
        tensor_unref(copy);
        OXP_TRY(status);
    }
    return OXP_OK;
}

static oxp_status stand_in(void *context, bool *done, oxp_tensor **outputs, const oxp_node *node,
                           const frame *scope)
{
    const emulated_run *run = context;
    frame rounded = {.outer = scope};
    node_result result = {0};
    oxp_status status = node_has_body(node) ? OXP_OK : put_rounded(&rounded, run, node);
    *done = rounded.count > 0;
    if (!status)
        status = *done ? referee_run(&result, run->referee, node, &rounded)
                       : referee_stand_in(done, outputs, run->referee, node, scope);
    for (size_t i = 0; i < result.count; i++)
        outputs[i] = tensor_ref(result.outputs[i]);
    node_result_free(&result);
    frame_clear(&rounded);
    return status;
}

size_t emulations_of_weights(const emulation **out, dtype type)
{
    static const emulation halves[] = {
        {TO_FLOAT16, WEIGHTS}, {TO_FLOAT16_FLUSHED, WEIGHTS}, {TO_FLOAT16, ALL_CONSTANTS}};
    static const emulation brains[] = {{TO_BFLOAT16, WEIGHTS}};
    *out = type == DT_FLOAT16 ? halves : brains;
    return type == DT_FLOAT16 ? COUNT_OF(halves) : type == DT_BFLOAT16 ? COUNT_OF(brains) : 0;
}

oxp_status emulate(oxp_tensor **out, const envelope *e, oxp_value *value, emulation how)
{
    emulated_run run = {e->referee, how};
    sim_hooks hooks = {.stand_in = stand_in, .context = &run};
    frame results = {0};
    oxp_status status = sim_run_window(e->referee->sim, &e->window, e->scope, &value, 1,
                                       frame_sink(&results), &hooks);
    *out = status ? NULL : tensor_ref(frame_own(&results, value));
    frame_clear(&results);
    return status;
}
