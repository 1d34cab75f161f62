/* The grid of real numbers that a quantised tensor can hold. */
#ifndef OXP_CHECK_QUANTUM_H
#define OXP_CHECK_QUANTUM_H

#include "model/frame.h"

typedef struct quantum {
    double step; /* 0 when the value is on no such grid, or has one for each channel */
    double zero;
    dtype type; /* of the integers */
} quantum;

/* For integers that a quantised operator reads. Those that are only dequantised have none. */
quantum quantum_of_integers(const oxp_value *value, const frame *scope);
/* For the result of a DequantizeLinear of activations. */
quantum quantum_of_reals(const oxp_value *value, const frame *scope);

OXP_CHECKED oxp_status quantum_to_reals(oxp_tensor **out, quantum q, const oxp_tensor *integers);
OXP_CHECKED oxp_status quantum_to_integers(oxp_tensor **out, quantum q, const oxp_tensor *reals);
/* Holds the values within the grid's ends, without rounding them. */
OXP_CHECKED oxp_status quantum_clamp(oxp_tensor **out, quantum q, const oxp_tensor *reals);

#endif
