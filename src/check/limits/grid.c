#include "check/limits/grid.h"

#include "check/limits/roles.h"
#include <math.h>

quant_grid grid_at(const oxp_node *node, size_t slot, dtype type, const frame *scope)
{
    const oxp_value *zero_point = node_input(node, slot + 1);
    const oxp_tensor *scale = frame_get(scope, node_input(node, slot));
    const oxp_tensor *zero = frame_get(scope, zero_point);
    type = zero ? zero->type : type;
    if (!dtype_is_integer(type) || dtype_bits(type) > 16 || !scale || scale->count != 1 ||
        !dtype_is_float(scale->type) || (zero_point && !(zero && zero->count == 1)))
        return (quant_grid){0};
    double step = tensor_double_at(scale, 0);
    return (quant_grid){step > 0 && isfinite(step) ? step : 0, zero ? tensor_double_at(zero, 0) : 0,
                        type};
}

/* An operand of a quantised operator is followed by its scale and its zero point. */
static quant_grid of_operand(const oxp_node *node, size_t slot, const frame *scope)
{
    const oxp_tensor *integers = frame_get(scope, node_input(node, slot));
    return integers && dtype_is_integer(integers->type)
               ? grid_at(node, slot + 1, integers->type, scope)
               : (quant_grid){0};
}

quant_grid grid_of_integers(const oxp_value *value, const frame *scope)
{
    for (size_t i = 0; i < value->uses.count; i++) {
        const value_use *use = &value->uses.items[i];
        if (node_has_trait(use->node, TRAIT_QLINEAR))
            return of_operand(use->node, use->slot, scope);
    }
    return (quant_grid){0};
}

quant_grid grid_of_reals(const oxp_value *value, const frame *scope)
{
    if (!value->producer || !node_has_trait(value->producer, TRAIT_DEQUANTISES))
        return (quant_grid){0};
    const oxp_tensor *input = frame_get(scope, node_input(value->producer, 0));
    bool unrounded = input && dtype_is_float(input->type) && dtype_bits(input->type) >= 16;
    return input ? grid_at(value->producer, 1, unrounded ? DT_UINT8 : input->type, scope)
                 : (quant_grid){0};
}

oxp_status grid_to_reals(oxp_tensor **out, quant_grid q, const oxp_tensor *integers)
{
    OXP_TRY(tensor_new(out, NULL, DT_FLOAT32, FORM_WIDE, integers->rank, integers->dims));
    double *reals = (*out)->f;
    tensor_read_doubles(reals, integers, 0, integers->count);
    for (size_t i = 0; i < integers->count; i++)
        reals[i] = (float)((reals[i] - q.zero) * q.step);
    return OXP_OK;
}

oxp_status grid_clamp(oxp_tensor **out, quant_grid q, const oxp_tensor *reals)
{
    OXP_TRY(tensor_new(out, NULL, reals->type, FORM_WIDE, reals->rank, reals->dims));
    double low = ((double)dtype_min(q.type) - q.zero) * q.step, *values = (*out)->f;
    double high = ((double)dtype_max(q.type) - q.zero) * q.step;
    tensor_read_doubles(values, reals, 0, reals->count);
    for (size_t i = 0; i < reals->count; i++)
        values[i] = values[i] < low ? low : values[i] > high ? high : values[i];
    dtype_round_all(reals->type, values, reals->count);
    return OXP_OK;
}

oxp_status grid_to_integers(oxp_tensor **out, quant_grid q, const oxp_tensor *reals)
{
    OXP_TRY(tensor_new(out, NULL, q.type, FORM_WIDE, reals->rank, reals->dims));
    int64_t low = dtype_min(q.type), high = dtype_max(q.type);
    for (size_t i = 0; i < reals->count; i++) {
        int64_t steps = double_to_int(nearbyint(tensor_double_at(reals, i) / q.step) + q.zero);
        (*out)->i[i] = steps < low ? low : MIN(steps, high);
    }
    return OXP_OK;
}
