/* Matrix products and convolutions. */
#include "sim/support/linear.h"

#include <inttypes.h>
#include <string.h>

static sums result_like_input(const op_call *call)
{
    return (sums){.slot = 0, .type = op_input(call, 0)->type, .final = true};
}

static oxp_status matmul(op_call *call)
{
    sums y = result_like_input(call);
    return op_matmul(&y, call, op_input(call, 0), op_input(call, 1), 0);
}

static oxp_status gemm(op_call *call)
{
    sums y = result_like_input(call);
    return op_gemm(&y, call, op_input(call, 0), op_input(call, 1), op_input(call, 2));
}

static oxp_status conv(op_call *call)
{
    sums y = result_like_input(call);
    return op_conv(&y, call, op_input(call, 0), op_input(call, 1), op_input(call, 2));
}

static oxp_status conv_transpose(op_call *call)
{
    sums y = result_like_input(call);
    return op_conv_transpose(&y, call, op_input(call, 0), op_input(call, 1), op_input(call, 2));
}

/* Sorts the selections by group: those of group g are order[ends[g - 1]] to order[ends[g] - 1]. */
static oxp_status sort_by_group(size_t **order, size_t **ends, op_call *call,
                                const oxp_tensor *indices, int64_t groups)
{
    OXP_TRY(ARENA_NEW(order, call->scratch, indices->count));
    OXP_TRY(ARENA_NEW(ends, call->scratch, groups + 1));
    for (size_t i = 0; i < indices->count; i++) {
        if (indices->i[i] < 0 || indices->i[i] >= groups)
            return op_invalid("group index %" PRId64 " is out of range for %" PRId64 " groups",
                              indices->i[i], groups);
        (*ends)[indices->i[i] + 1]++;
    }
    for (int64_t g = 0; g < groups; g++)
        (*ends)[g + 1] += (*ends)[g];
    for (size_t i = 0; i < indices->count; i++)
        (*order)[(*ends)[indices->i[i]]++] = i;
    return OXP_OK;
}

/* `p` holds all the weights and biases. Each group multiplies the rows that chose it, at once. */
static oxp_status multiply_by_groups(sums *y, op_call *call, product p)
{
    const oxp_tensor *x = op_input(call, 0), *indices = op_input(call, 2);
    const double *biases = p.column_bias;
    int64_t groups = p.b.source->dims[0];
    size_t *order, *ends;
    double *rows;
    OXP_TRY(sort_by_group(&order, &ends, call, indices, groups));
    OXP_TRY(op_doubles(&rows, call, x->count * indices->dims[1]));
    OXP_TRY(op_doubles(&p.c, call, y->values->count));
    if (y->scale)
        OXP_TRY(op_doubles(&p.magnitude, call, y->values->count));
    for (size_t g = 0; g < (size_t)groups; order += p.m, g++) {
        p.m = ends[g] - (g ? ends[g - 1] : 0);
        for (size_t i = 0; i < p.m; i++)
            tensor_read_doubles(rows + i * p.k, x, order[i] / indices->dims[1] * p.k, p.k);
        p.a = matrix_of_doubles(rows, p.m, p.k);
        p.b.at.first = g * p.b.at.batch_stride;
        p.c_at = layout_dense(p.m, p.n);
        p.column_bias = biases ? biases + g * p.n : NULL;
        OXP_TRY(op_product(call, &p));
        for (size_t i = 0; i < p.m; i++) {
            memcpy(y->values->f + order[i] * p.n, p.c + i * p.n, p.n * sizeof *p.c);
            if (y->scale)
                memcpy(y->scale + order[i] * p.n, p.magnitude + i * p.n, p.n * sizeof *p.c);
        }
    }
    return OXP_OK;
}

/* output[m, i] = input[m] @ weights[group_indices[m, i]] + bias[group_indices[m, i]] */
static oxp_status grouped_matmul(op_call *call)
{
    const oxp_tensor *x = op_input(call, 0), *w = op_input(call, 1);
    const oxp_tensor *indices = op_input(call, 2), *bias = op_input(call, 3);
    bool transposed = node_int(call->node, "transB", 0) != 0;
    if (!dtype_is_float(x->type) || !dtype_is_integer(indices->type))
        return op_unsupported("the simulator runs it on floating inputs and integer indices");
    if (x->rank != 2 || w->rank != 3 || indices->rank != 2 || indices->dims[0] != x->dims[0] ||
        w->dims[transposed ? 2 : 1] != x->dims[1])
        return op_invalid("input %s, weights %s and group_indices %s do not fit together",
                          SHAPE_OF(x), SHAPE_OF(w), SHAPE_OF(indices));
    int64_t dims[] = {x->dims[0], indices->dims[1], w->dims[transposed ? 1 : 2]};
    if (bias && (bias->rank != 2 || bias->dims[0] != w->dims[0] || bias->dims[1] != dims[2]))
        return op_invalid("bias %s does not fit the weights %s", SHAPE_OF(bias), SHAPE_OF(w));
    size_t selected;
    OXP_TRY(shape_count(&selected, 3, (int64_t[]){dims[0], dims[1], x->dims[1]}));

    sums y = {.slot = 0, .type = x->type};
    OXP_TRY(sums_make(&y, call, 3, dims));
    product p = {.batches = 1, .n = dims[2], .k = x->dims[1]};
    p.b = matrix_of_tensor(w, w->dims[1], w->dims[2]);
    p.b = transposed ? matrix_transposed(p.b) : p.b;
    OXP_TRY(op_as_doubles(&p.column_bias, call, bias));
    return y.values->count ? multiply_by_groups(&y, call, p) : OXP_OK;
}

const op_def linear_ops[] = {
    {"MatMul", matmul, ROUNDING_SCALED, OP_AUDITS, .unwidened = OP_ALL_INPUTS,
     .on_device = OP_ALL_INPUTS},
    {"Gemm", gemm, ROUNDING_SCALED, OP_AUDITS, .unwidened = OP_ALL_INPUTS,
     .on_device = OP_ALL_INPUTS},
    {"Conv", conv, ROUNDING_SCALED, OP_AUDITS, .unwidened = OP_INPUT(0) | OP_INPUT(1),
     .on_device = OP_ALL_INPUTS},
    {"ConvTranspose", conv_transpose, ROUNDING_SCALED, .unwidened = OP_INPUT(1),
     .on_device = OP_ALL_INPUTS},
    {"GroupedMatMul", grouped_matmul, ROUNDING_SCALED, .unwidened = OP_INPUT(1), .required = 3},
    {0},
};
