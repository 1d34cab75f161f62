/* The description of a batch of matrix products. Operators run one with op_product. */
#ifndef OXP_SIM_KERNELS_PRODUCT_H
#define OXP_SIM_KERNELS_PRODUCT_H

#include "sim/kernels/sliding.h"
#include "tensor/tensor.h"

/* Where the matrices of a batch lie among the elements of an array. Element (row, column) of
 * matrix `i` has the index first + start + row * row_stride + column * column_stride, where start
 * is starts[i], or i * batch_stride when `starts` is NULL. */
typedef struct matrix_layout {
    size_t first;
    size_t row_stride, column_stride, batch_stride;
    const size_t *starts;
} matrix_layout;

/* Elements of any floating or integer type, in either form. They are read as doubles. */
typedef struct matrix {
    const void *data;
    dtype type;
    tensor_form form;
    matrix_layout at;
    const oxp_tensor *source; /* or NULL */
    bool constant; /* the source never changes, so a device may keep its copy; op_product sets it */
} matrix;

/* Row-major matrices of one size, one after the other. */
static inline matrix_layout layout_dense(size_t rows, size_t columns)
{
    return (matrix_layout){
        .row_stride = columns, .column_stride = 1, .batch_stride = rows * columns};
}

static inline size_t layout_start(const matrix_layout *at, size_t batch)
{
    return at->first + (at->starts ? at->starts[batch] : batch * at->batch_stride);
}

static inline matrix matrix_of_tensor(const oxp_tensor *t, size_t rows, size_t columns)
{
    return (matrix){t->data, t->type, t->form, layout_dense(rows, columns), t};
}

static inline matrix matrix_of_doubles(const double *data, size_t rows, size_t columns)
{
    return (matrix){data, DT_FLOAT64, FORM_WIDE, layout_dense(rows, columns), NULL};
}

static inline matrix matrix_transposed(matrix m)
{
    size_t row_stride = m.at.row_stride;
    m.at.row_stride = m.at.column_stride;
    m.at.column_stride = row_stride;
    return m;
}

/* c[i] = a[i] * b[i] for each i below `batches`, where a is m by k and b is k by n. Any size may be
 * 0. The results must not overlap each other or an operand. */
typedef struct product {
    size_t batches, m, n, k;
    matrix a, b;
    double *c;
    double *magnitude;         /* NULL, or gets |a| * |b|, to a few digits; laid out as `c` is */
    matrix_layout c_at;        /* its column_stride is 1; layout_dense(m, n) for the usual case */
    const double *row_bias;    /* NULL, or m values, each added to its row of every result */
    const double *column_bias; /* NULL, or n values. A magnitude gets their absolute values. */
    size_t bias_groups; /* above 1: row_bias has so many sets, and result i takes i % bias_groups */
    bool round_float32; /* rounds `c`, while it is in the cache */
    /* NULL, or makes the product a convolution: each b[i] is then an image of wide doubles (or
     * floats, to audit), [channels, input...], that stands for its patches, [channels * taps,
     * outputs]. */
    const sliding *patches;
    /* Operands, biases and dense results are all doubles on the GPU. No size is 0, and there is no
     * magnitude. op_product sets it. */
    bool on_device;
} product;

static inline const double *product_row_bias(const product *p, size_t batch)
{
    return p->row_bias && p->bias_groups > 1 ? p->row_bias + batch % p->bias_groups * p->m
                                             : p->row_bias;
}

#endif
