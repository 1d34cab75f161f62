/* What operators are made of in a call that is `on_device`. Every pointer is an address there.
 * Each result is rounded to `type`; DT_FLOAT64 leaves it as it is. */
#ifndef OXP_SIM_SUPPORT_ON_DEVICE_H
#define OXP_SIM_SUPPORT_ON_DEVICE_H

#include "sim/device/device.h"
#include "sim/support/broadcast.h"
#include "sim/support/lanes.h"

/* The formula of that name. */
OXP_CHECKED oxp_status formula_named(formula *out, str name);

/* y = f(a, b, c), where `w` walks those of the three that are arrays. `y` may be one of them. */
OXP_CHECKED oxp_status device_map(op_call *call, double *y, dtype type, formula f, const walk *w,
                                  gpu_operand a, gpu_operand b, gpu_operand c);
/* The same for a dense array and two numbers. */
OXP_CHECKED oxp_status device_apply(op_call *call, double *y, dtype type, formula f,
                                    const double *x, size_t count, double b, double c);
OXP_CHECKED oxp_status device_round(op_call *call, oxp_tensor *y);

/* A walk over the lanes' elements, in which operand 0 is dense and the others have a number for
 * each lane. */
walk walk_of_lanes(lanes l);
/* A number for each lane, which ends with the call. See reduce_arguments. */
OXP_CHECKED oxp_status device_reduce_lanes(double **out, op_call *call, const double *x, lanes l,
                                           formula term, formula join, const double *centres);

/* Fills `y`, the call's only output, from the windows of `x`. */
OXP_CHECKED oxp_status device_slide(op_call *call, oxp_tensor *y, const double *x,
                                    const struct sliding *s, slide_arguments k);

#endif
