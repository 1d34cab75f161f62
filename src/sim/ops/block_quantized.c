/* ONNX Runtime's operators on weights that are quantised in blocks and packed into bytes. */
#include "sim/support/linear.h"
#include "sim/support/netop.h"
#include "sim/support/quantization.h"

#include <math.h>
#include <string.h>

#define PANEL_ELEMENTS ((size_t)1 << 18)

/* MatMulNBits */

typedef struct packed_weight {
    size_t k, n, block_size, blocks;
    unsigned bits;
    const uint8_t *codes, *packed_zeros;
    const oxp_tensor *scales, *zeros, *groups;
    size_t first; /* the column of the result that the panel starts at */
    double *panel;
} packed_weight;

static oxp_status check_weight_counts(const packed_weight *w, const oxp_tensor *codes)
{
    size_t count;
    OXP_TRY(shape_count(&count, 3, (int64_t[]){w->n, w->blocks, w->block_size}));
    OXP_TRY(check_count(codes, "B", count * w->bits / 8));
    OXP_TRY(check_count(w->scales, "scales", w->n * w->blocks));
    size_t zeros = w->packed_zeros ? divide_up(w->blocks * w->bits, 8) : w->blocks;
    OXP_TRY(check_count(w->zeros, "zero_points", w->n * zeros));
    if (w->groups && w->groups->count < w->k)
        return op_invalid("g_idx has %zu values, and K is %zu", w->groups->count, w->k);
    for (size_t i = 0; w->groups && i < w->k; i++)
        if ((uint64_t)w->groups->i[i] >= w->blocks)
            return op_invalid("g_idx names block %lld of %zu", (long long)w->groups->i[i],
                              w->blocks);
    return OXP_OK;
}

static oxp_status read_packed_weight(packed_weight *w, op_call *call)
{
    int64_t k, n, block_size;
    OXP_TRY(positive_attribute(&k, call, "K", 0));
    OXP_TRY(positive_attribute(&n, call, "N", 0));
    OXP_TRY(positive_attribute(&block_size, call, "block_size", 0));
    *w = (packed_weight){k,
                         n,
                         block_size,
                         divide_up(k, block_size),
                         .scales = op_input(call, 2),
                         .zeros = op_input(call, 3),
                         .groups = op_input(call, 4)};
    OXP_TRY(code_width(&w->bits, node_int(call->node, "bits", 4)));
    const oxp_tensor *codes = op_input(call, 1);
    if (node_int(call->node, "weight_prepacked", 0) || codes->count == 0)
        return op_unsupported("weights that are prepacked or empty are not implemented");
    if (codes->type != DT_UINT8 || block_size % 8 != 0)
        return op_invalid("B must be uint8, and block_size a power of two from 16");
    OXP_TRY(stored_bytes(&w->codes, call, codes));
    OXP_TRY(stored_bytes(&w->packed_zeros, call, w->zeros));
    return check_weight_counts(w, codes);
}

static double zero_of_block(const packed_weight *w, size_t column, size_t index)
{
    if (w->packed_zeros)
        return packed_code(w->packed_zeros + column * divide_up(w->blocks * w->bits, 8), index,
                           w->bits);
    return w->zeros ? tensor_double_at(w->zeros, column * w->blocks + index) : 1 << (w->bits - 1);
}

static void unpack_columns(void *context, size_t begin, size_t end, size_t worker)
{
    (void)worker;
    const packed_weight *w = context;
    size_t run = w->groups ? 1 : w->block_size;
    for (size_t row = begin; row < end; row++) {
        size_t column = w->first + row;
        const uint8_t *codes = w->codes + column * w->blocks * w->block_size * w->bits / 8;
        for (size_t first = 0; first < w->k; first += run) {
            size_t index = w->groups ? (size_t)w->groups->i[first] : first / run;
            double scale = tensor_double_at(w->scales, column * w->blocks + index);
            double zero = zero_of_block(w, column, index);
            for (size_t i = first; i < MIN(first + run, w->k); i++)
                w->panel[row * w->k + i] = (packed_code(codes, i, w->bits) - zero) * scale;
        }
    }
}

/* What the precision that the node asks for does to A. */
typedef struct coarse_input {
    double *shifts;    /* from each element to its value in int8 */
    double *variances; /* of a rounding there, wherever it lands */
    double *products;  /* room for a panel of the result */
} coarse_input;

static oxp_status coarsen(coarse_input *out, op_call *call, const oxp_tensor *a,
                          const packed_weight *w, size_t panel_results)
{
    *out = (coarse_input){0};
    int64_t level = node_int(call->node, "accuracy_level", 0);
    double roundoff = fmax(dtype_bits(a->type) == 16 ? dtype_roundoff(a->type) : 0,
                           level < 2 ? 0 : dtype_roundoff(level == 3 ? DT_BFLOAT16 : DT_FLOAT16));
    if (!call->bounds || roundoff == 0)
        return OXP_OK;
    OXP_TRY(op_doubles(&out->shifts, call, a->count));
    OXP_TRY(op_doubles(&out->variances, call, a->count));
    for (size_t first = 0, end; first < a->count; first = end) {
        end = first + MIN(w->block_size, w->k - first % w->k);
        double step = 0;
        for (size_t i = first; level == 4 && i < end; i++)
            step = fmax(step, fabs(a->f[i]) / 127);
        for (size_t i = first; i < end; i++) {
            out->shifts[i] = step > 0 ? rint(a->f[i] / step) * step - a->f[i] : 0;
            out->variances[i] = step * step / 12 + a->f[i] * roundoff * a->f[i] * roundoff / 2;
        }
    }
    return op_doubles(&out->products, call, panel_results);
}

/* The sum of the largest shifts would accept nearly anything. This accepts what they do come to,
 * and six standard deviations for a kernel that rounds otherwise. It uses up the panel. */
static oxp_status widen_for_coarse_input(op_call *call, const coarse_input *coarse, product p,
                                         double *panel)
{
    double *scale = p.magnitude + p.c_at.first;
    size_t stride = p.c_at.row_stride;
    p = (product){1, p.m, p.n, p.k, p.a, p.b, coarse->products, .c_at = layout_dense(p.m, p.n)};
    p.a = matrix_of_doubles(coarse->shifts, p.m, p.k);
    OXP_TRY(op_product(call, &p));
    for (size_t i = 0; i < p.m * p.n; i++)
        scale[i / p.n * stride + i % p.n] += fabs(p.c[i]) / BOUND_WIDTH;

    for (size_t i = 0; i < p.n * p.k; i++)
        panel[i] *= panel[i];
    p.a = matrix_of_doubles(coarse->variances, p.m, p.k);
    OXP_TRY(op_product(call, &p));
    for (size_t i = 0; i < p.m * p.n; i++)
        scale[i / p.n * stride + i % p.n] += 6 * sqrt(p.c[i]) / BOUND_WIDTH;
    return OXP_OK;
}

static oxp_status matmul_nbits(op_call *call)
{
    const char *attributes = "K N accuracy_level bits block_size weight_prepacked";
    OXP_TRY(check_signature(call, (signature){"FIFnif", 1, attributes}));
    const oxp_tensor *a = op_input(call, 0), *bias = op_input(call, 5);
    packed_weight w;
    OXP_TRY(read_packed_weight(&w, call));
    OXP_TRY(check_count(bias, "the bias", w.n));
    if (a->rank < 1 || (size_t)a->dims[a->rank - 1] != w.k)
        return op_invalid("A has shape %s, and K is %zu", SHAPE_OF(a), w.k);

    int64_t dims[MAX_RANK];
    memcpy(dims, a->dims, a->rank * sizeof *dims);
    dims[a->rank - 1] = w.n;
    sums y = {0, a->type};
    OXP_TRY(sums_make(&y, call, a->rank, dims));
    size_t m = a->count / w.k, most = MIN(w.n, MAX(64, PANEL_ELEMENTS / w.k));
    coarse_input coarse;
    OXP_TRY(coarsen(&coarse, call, a, &w, m * most));
    OXP_TRY(op_doubles(&w.panel, call, most * w.k));
    for (; m > 0 && w.first < w.n; w.first += most) {
        size_t n = MIN(most, w.n - w.first);
        pool_for(call->pool, n, 8, unpack_columns, &w);
        product p = {1,
                     m,
                     n,
                     w.k,
                     matrix_of_doubles(a->f, m, w.k),
                     matrix_transposed(matrix_of_doubles(w.panel, n, w.k)),
                     y.values->f,
                     y.scale,
                     layout_dense(m, w.n),
                     .column_bias = bias ? bias->f + w.first : NULL};
        p.c_at.first = w.first;
        OXP_TRY(op_product(call, &p));
        if (coarse.products && y.scale)
            OXP_TRY(widen_for_coarse_input(call, &coarse, p, w.panel));
    }
    return OXP_OK;
}

/* GatherBlockQuantized */

/* With uint8 data, the last axis of the data and of the zero points holds several codes a byte. */
typedef struct packed_table {
    const oxp_tensor *data, *scales, *zeros;
    const uint8_t *codes, *packed_zeros;
    unsigned bits;
    int64_t dims[MAX_RANK];   /* in codes */
    int64_t blocks[MAX_RANK]; /* how many share a scale, on each axis */
} packed_table;

static oxp_status check_table_parameters(packed_table *t, const op_call *call)
{
    int rank = t->data->rank, axis;
    int64_t block_size = node_int(call->node, "block_size", 128), dims[MAX_RANK];
    OXP_TRY(op_axis(&axis, call, "quantize_axis", 1, rank));
    if (block_size < 0 || t->scales->rank != rank)
        return op_invalid("scales of shape %s do not fit data of shape %s in blocks of %lld",
                          SHAPE_OF(t->scales), SHAPE_OF(t->data), (long long)block_size);
    for (int d = 0; d < rank; d++) {
        bool whole = d == axis ? block_size == 0 : t->scales->dims[d] == 1;
        t->blocks[d] = whole ? MAX(t->dims[d], 1) : d == axis ? block_size : 1;
        dims[d] = divide_up(t->dims[d], t->blocks[d]);
    }
    OXP_TRY(check_shape(t->scales, "scales", rank, dims));
    if (t->packed_zeros)
        dims[rank - 1] = divide_up(dims[rank - 1] * t->bits, 8);
    return check_shape(t->zeros, "zero_points", rank, dims);
}

static oxp_status read_packed_table(packed_table *t, op_call *call)
{
    *t = (packed_table){op_input(call, 0), op_input(call, 2), op_input(call, 3)};
    int rank = t->data->rank;
    if (rank < 1 || (t->zeros && t->zeros->type != t->data->type))
        return op_invalid("data needs an axis, and zero points of its own type");
    memcpy(t->dims, t->data->dims, rank * sizeof *t->dims);
    if (t->data->type == DT_UINT8) {
        OXP_TRY(code_width(&t->bits, node_int(call->node, "bits", 4)));
        t->dims[rank - 1] *= 8 / t->bits;
    }
    OXP_TRY(stored_bytes(&t->codes, call, t->data));
    OXP_TRY(stored_bytes(&t->packed_zeros, call, t->zeros));
    return check_table_parameters(t, call);
}

static double table_value(const packed_table *t, size_t index)
{
    int rank = t->data->rank;
    size_t at = 0, stride = 1, rest = index;
    for (int d = rank - 1; d >= 0; d--) {
        at += rest % t->dims[d] / t->blocks[d] * stride;
        stride *= t->scales->dims[d];
        rest /= t->dims[d];
    }
    double scale = tensor_double_at(t->scales, at);
    if (!t->codes)
        return (tensor_double_at(t->data, index) -
                (t->zeros ? tensor_double_at(t->zeros, at) : 0)) *
               scale;
    size_t width = t->scales->dims[rank - 1];
    int zero = 1 << (t->bits - 1);
    if (t->packed_zeros)
        zero = packed_code(t->packed_zeros + at / width * t->zeros->dims[rank - 1], at % width,
                           t->bits);
    return (packed_code(t->codes, index, t->bits) - zero) * scale;
}

static oxp_status gather_block_quantized(op_call *call)
{
    OXP_TRY(
        check_signature(call, (signature){"NIFn", 1, "bits block_size gather_axis quantize_axis"}));
    const oxp_tensor *indices = op_input(call, 1);
    packed_table t;
    int axis;
    OXP_TRY(read_packed_table(&t, call));
    OXP_TRY(op_axis(&axis, call, "gather_axis", 0, t.data->rank));

    int64_t dims[2 * MAX_RANK], length = t.dims[axis];
    int after = t.data->rank - axis - 1, rank = axis + indices->rank + after;
    memcpy(dims, t.dims, axis * sizeof *dims);
    memcpy(dims + axis, indices->dims, indices->rank * sizeof *dims);
    memcpy(dims + rank - after, t.dims + axis + 1, after * sizeof *dims);
    oxp_tensor *y;
    OXP_TRY(op_output(&y, call, 0, t.scales->type, rank, dims));
    size_t inner = shape_span(y, rank - after, rank);
    for (size_t row = 0; row * inner < y->count; row++) {
        int64_t index = indices->i[row % indices->count];
        bool inside = index >= -length && index < length;
        size_t first = row / indices->count * length + (size_t)(index < 0 ? index + length : index);
        for (size_t i = 0; i < inner; i++)
            y->f[row * inner + i] = inside ? table_value(&t, first * inner + i) : 0;
    }
    return OXP_OK;
}

const op_def block_quantized_ops[] = {
    {"MatMulNBits", matmul_nbits, ROUNDING_SCALED,
     .unwidened = OP_INPUT(1) | OP_INPUT(2) | OP_INPUT(3), .domain = DOMAIN_MICROSOFT},
    {"GatherBlockQuantized", gather_block_quantized, .unwidened = ~OP_INPUT(1),
     .domain = DOMAIN_MICROSOFT},
    {0},
};
