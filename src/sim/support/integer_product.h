/* Products of quantised matrices. The sums are exact, and the scales are applied to them. */
#ifndef OXP_SIM_SUPPORT_INTEGER_PRODUCT_H
#define OXP_SIM_SUPPORT_INTEGER_PRODUCT_H

#include "sim/support/linear.h"

/* In either form. A parameter is NULL, one value, a vector with one for each row of the left
 * operand or column of the right, or a tensor that broadcasts. */
typedef struct quantized {
    const oxp_tensor *values, *scale, *zero;
} quantized;

typedef enum adjustment {
    ADJUST_ADD,
    ADJUST_SUBTRACT,
    ADJUST_MULTIPLY
} adjustment;

/* Combines each element of the wide floating `y` with its `parameter`, which may be NULL. A vector
 * lies along `axis`, and any other shape is broadcast. */
OXP_CHECKED oxp_status adjust(oxp_tensor *y, op_call *call, adjustment how,
                              const oxp_tensor *parameter, int axis);

/* x - zero. That is `x` itself when the zero points are all 0. */
OXP_CHECKED oxp_status centred(const oxp_tensor **out, op_call *call, const oxp_tensor *x,
                               const oxp_tensor *zero, int axis);

/* ((a - zero) * (b - zero) + c) * scales, as a float64 tensor that ends with the call. */
OXP_CHECKED oxp_status quantized_matmul(oxp_tensor **out, op_call *call, quantized a, quantized b,
                                        const oxp_tensor *c, unsigned transpose);

/* Makes `out` the product times `alpha`, plus a floating `bias` for each column, if any. */
OXP_CHECKED oxp_status finish_product(sums *out, op_call *call, const oxp_tensor *products,
                                      double alpha, const oxp_tensor *bias);

#endif
