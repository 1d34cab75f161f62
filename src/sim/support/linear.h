/* Matrix products and convolutions, for every operator that holds one. Operands may come in either
 * form, so leave weights unwidened. Each function checks shapes, uses the call's threads (so do not
 * call it from a pool task), and raises call->terms to the length of its sums. */
#ifndef OXP_SIM_SUPPORT_LINEAR_H
#define OXP_SIM_SUPPORT_LINEAR_H

#include "sim/kernels/product.h"
#include "sim/op.h"

#define SUMS_TEMPORARY SIZE_MAX

/* The result of a product: set the fields above `values`, and the function sets the rest.
 *
 *     sums y = {.slot = 0, .type = x->type};
 *     OXP_TRY(op_conv(&y, call, x, w, bias)); */
typedef struct sums {
    size_t slot; /* the output to make, or SUMS_TEMPORARY for a tensor that ends with the call */
    dtype type;
    bool final; /* the values are the node's only output, as they are, so they may be rounded */
    oxp_tensor *values; /* wide; unless `final`, the caller may go on to change them */
    /* The sum of the absolute terms of each element; for an output, its op_scale. NULL when
     * call->bounds is off or `type` is an integer type. */
    double *scale;
} sums;

OXP_CHECKED oxp_status sums_make(sums *out, op_call *call, int rank, const int64_t *dims);

OXP_CHECKED oxp_status op_product(op_call *call, const product *p);
/* Runs a product whose results are the whole of `out`, dense, or audits it for the call. An image
 * may be any tensor here. */
OXP_CHECKED oxp_status sums_fill(sums *out, op_call *call, product p);
/* The elements of a numeric tensor as doubles, until the call ends. NULL for NULL. */
OXP_CHECKED oxp_status op_as_doubles(const double **out, op_call *call, const oxp_tensor *t);

enum {
    TRANSPOSE_A = 1, /* swaps the last two axes; no effect on a vector */
    TRANSPOSE_B = 2,
};

/* As numpy.matmul. With an integer out->type the operands must be integers, and it computes in 64
 * bits, wrapping. With a floating one they may be of any numeric type: 8-bit integers less their
 * zero points give exact sums that way, and much faster. */
OXP_CHECKED oxp_status op_matmul(sums *out, op_call *call, const oxp_tensor *a, const oxp_tensor *b,
                                 unsigned transpose);
/* Gemm, with the node's transA, transB, alpha and beta. `c` may be NULL. */
OXP_CHECKED oxp_status op_gemm(sums *out, op_call *call, const oxp_tensor *a, const oxp_tensor *b,
                               const oxp_tensor *c);

/* Conv and ConvTranspose, with the node's attributes. `bias` may be NULL. The operands may be of
 * any numeric type, and padding is zero; out->type must be floating. */
OXP_CHECKED oxp_status op_conv(sums *out, op_call *call, const oxp_tensor *x, const oxp_tensor *w,
                               const oxp_tensor *bias);
OXP_CHECKED oxp_status op_conv_transpose(sums *out, op_call *call, const oxp_tensor *x,
                                         const oxp_tensor *w, const oxp_tensor *bias);

#endif
