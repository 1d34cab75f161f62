/* What a fused operator does to its sums before it stores them. */
#ifndef OXP_SIM_SUPPORT_FUSION_H
#define OXP_SIM_SUPPORT_FUSION_H

#include "sim/support/activation.h"
#include "sim/support/linear.h"

/* Without a name, `apply` stays NULL. */
OXP_CHECKED oxp_status named_activation(unary *out, str name);
/* From a convolution's attributes `activation` and `activation_params`. */
OXP_CHECKED oxp_status conv_activation(unary *out, const op_call *call);

/* Adds a wide `term`, which is broadcast, or NULL. */
OXP_CHECKED oxp_status sums_add(const sums *y, op_call *call, const oxp_tensor *term);
/* Applies `f`, unless its `apply` is NULL, and carries the scales through it. */
void sums_activate(const sums *y, op_call *call, const unary *f);
/* The same for the first `count` of them. */
void sums_activate_first(const sums *y, op_call *call, const unary *f, size_t count);

#endif
