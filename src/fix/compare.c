#include "fix/compare.h"

#include "inputs/inputs.h"
#include "tensor/stats.h"
#include <math.h>

double relative_error(const oxp_tensor *ours, const oxp_tensor *right)
{
    if (ours->kind != right->kind || ours->count != right->count)
        return INFINITY;
    if (ours->kind != KIND_TENSOR) {
        double worst = 0;
        for (size_t i = 0; i < ours->count; i++)
            worst = fmax(worst, relative_error(ours->items[i], right->items[i]));
        return worst;
    }
    if (!shape_equal(ours, right))
        return INFINITY;
    if (!dtype_is_float(right->type) && !dtype_is_integer(right->type))
        return tensor_equal(ours, right) ? 0 : INFINITY;
    tensor_distance distance = tensor_distance_between(ours, right);
    if (!distance.differing)
        return 0;
    if (dtype_is_integer(right->type))
        return (double)distance.differing / (double)right->count;
    return isfinite(distance.max_abs) && !isnan(distance.relative_rms) ? distance.relative_rms
                                                                       : INFINITY;
}

oxp_status inputs_copy(frame *out, const oxp_model *model, const oxp_model *other,
                       const frame *inputs)
{
    const value_list *ours = &model->graph->inputs;
    for (size_t i = 0, position = 0; i < ours->count; i++) {
        const oxp_value *input = ours->items[i];
        const oxp_value *twin = graph_find_value(other->graph, input->name);
        if ((!twin || !twin->is_input) && !input->initializer)
            twin = inputs_at(other, position);
        position += !input->initializer;
        const oxp_tensor *given = twin ? frame_own(inputs, twin) : NULL;
        oxp_tensor *converted = NULL;
        if (given && given->kind == KIND_TENSOR && input->type.dtype &&
            given->type != input->type.dtype)
            OXP_TRY(tensor_convert(&converted, given, input->type.dtype));
        oxp_status status = given ? frame_put(out, input, converted ? converted : given) : OXP_OK;
        tensor_unref(converted);
        OXP_TRY(status);
    }
    return OXP_OK;
}

oxp_status forgive_refusal(oxp_status status)
{
    if (error_is(status, OXP_E_MEMORY) || error_is(status, OXP_E_CANCELLED))
        return status;
    oxp_error_free(status);
    return OXP_OK;
}
