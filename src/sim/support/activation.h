/* The activation functions, by name, for their own operators and for those that fuse them. */
#ifndef OXP_SIM_SUPPORT_ACTIVATION_H
#define OXP_SIM_SUPPORT_ACTIVATION_H

#include "sim/support/elementwise.h"

/* The standard's activations by their operators' names, with the default parameters in `alpha` and
 * `beta`: Selu's gamma is `beta`, Shrink takes lambd and bias, and Clip its two limits. "GeluTanh"
 * is Gelu's approximation. False for an unknown name. */
bool activation_find(unary *out, str name);
/* For any count. `y` may be `x`. */
void activation_apply(const unary *f, double *y, const double *x, size_t count);
/* The function's own scale where it takes `x` to `y`. An error in `x` comes on top. */
double activation_scale(const unary *f, double x, double y);

#endif
