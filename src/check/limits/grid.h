/* The grid of real numbers that a quantised tensor can hold. */
#ifndef OXP_CHECK_LIMITS_GRID_H
#define OXP_CHECK_LIMITS_GRID_H

#include "model/frame.h"

typedef struct quant_grid {
    double step; /* 0 when the value is on no such grid, or has one for each channel */
    double zero;
    dtype type; /* of the integers */
} quant_grid;

/* From the node's scale in `slot` and the zero point after it. `type` serves where it has none. */
quant_grid grid_at(const oxp_node *node, size_t slot, dtype type, const frame *scope);
/* For integers that a quantised operator reads. Those that are only dequantised have none. */
quant_grid grid_of_integers(const oxp_value *value, const frame *scope);
/* For the result of a DequantizeLinear of activations. */
quant_grid grid_of_reals(const oxp_value *value, const frame *scope);

OXP_CHECKED oxp_status grid_to_reals(oxp_tensor **out, quant_grid q, const oxp_tensor *integers);
OXP_CHECKED oxp_status grid_to_integers(oxp_tensor **out, quant_grid q, const oxp_tensor *reals);
/* Holds the values within the grid's ends, without rounding them. */
OXP_CHECKED oxp_status grid_clamp(oxp_tensor **out, quant_grid q, const oxp_tensor *reals);

#endif
