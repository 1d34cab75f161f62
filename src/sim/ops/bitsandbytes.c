/* ONNX Runtime's MatMulBnb4: weights of four bits, which index a table of values in [-1, 1]. */
#include "sim/support/netop.h"
#include "sim/support/panels.h"
#include "sim/support/quantization.h"

#include <string.h>

/* By quant_type: FP4, and the quantiles of a normal distribution (NF4; Dettmers et al., 2023). */
static const float code_values[2][16] = {
    {0, 1.0F / 192, 2.0F / 3, 1, 1.0F / 3, 0.5F, 1.0F / 6, 0.25F, -0.0F, -1.0F / 192, -2.0F / 3, -1,
     -1.0F / 3, -0.5F, -1.0F / 6, -0.25F},
    {-1, -0.6961928F, -0.52507305F, -0.39491749F, -0.28444138F, -0.18477343F, -0.091050036F, 0,
     0.0795803F, 0.1609302F, 0.2461123F, 0.33791524F, 0.44070983F, 0.562617F, 0.72295684F, 1},
};

/* The weight is [N, K], flattened; the first code of a byte is in its high bits. */
typedef struct table_weight {
    const uint8_t *codes;
    const float *values;
    const double *largest; /* of each block */
    size_t block_size;
    size_t row_stride, stride, length; /* of the rows that the product reads */
} table_weight;

static void read_row(double *row, const void *context, size_t index)
{
    const table_weight *w = context;
    for (size_t i = 0, at = index * w->row_stride; i < w->length; i++, at += w->stride)
        row[i] =
            w->values[w->codes[at / 2] >> (at % 2 ? 0 : 4) & 15] * w->largest[at / w->block_size];
}

static oxp_status read_weight(packed_rows *out, table_weight *w, op_call *call)
{
    int64_t k, n, block_size, kind = node_int(call->node, "quant_type", -1);
    size_t count;
    OXP_TRY(positive_attribute(&k, call, "K", 0));
    OXP_TRY(positive_attribute(&n, call, "N", 0));
    OXP_TRY(positive_attribute(&block_size, call, "block_size", 0));
    if (kind != 0 && kind != 1)
        return op_invalid("quant_type must be 0 for FP4 or 1 for NF4");
    OXP_TRY(shape_count(&count, 2, (int64_t[]){n, k}));
    OXP_TRY(check_count(op_input(call, 1), "B", (count + 1) / 2));
    OXP_TRY(check_count(op_input(call, 2), "absmax", (count - 1) / (size_t)block_size + 1));

    bool flipped = node_int(call->node, "transB", 1) != 0;
    *w = (table_weight){NULL,           code_values[kind], op_input(call, 2)->f,
                        block_size,     flipped ? k : 1,   flipped ? 1 : k,
                        flipped ? k : n};
    *out = (packed_rows){flipped ? n : k, w->length, read_row, w};
    OXP_TRY(stored_bytes(&w->codes, call, op_input(call, 1)));
    return w->codes ? OXP_OK : op_invalid("B must be uint8");
}

static oxp_status matmul_bnb4(op_call *call)
{
    const char *attributes = "K N block_size quant_type training_mode transB";
    OXP_TRY(check_signature(call, (signature){"FIF", 1, attributes}));
    const oxp_tensor *a = op_input(call, 0);
    table_weight w;
    panel_product p = {.a = a->f};
    OXP_TRY(read_weight(&p.weight, &w, call));
    if (a->rank < 1 || (size_t)a->dims[a->rank - 1] != p.weight.k)
        return op_invalid("A has shape %s, but its rows need %zu values", SHAPE_OF(a), p.weight.k);

    int64_t dims[MAX_RANK];
    memcpy(dims, a->dims, (size_t)a->rank * sizeof *dims);
    dims[a->rank - 1] = (int64_t)p.weight.n;
    sums y = {0, a->type};
    OXP_TRY(sums_make(&y, call, a->rank, dims));
    p.m = a->count / p.weight.k;
    p.y = y.values->f;
    p.scale = y.scale;
    /* A 16-bit kernel rounds each unpacked weight, which errs as a rounding of A would. */
    double weight = narrow_rounding_weight(a->type), *variances;
    if (y.scale && weight > 0) {
        OXP_TRY(op_doubles(&variances, call, a->count));
        for (size_t i = 0; i < a->count; i++)
            variances[i] = weight * a->f[i] * weight * a->f[i];
        p.a_variances = variances;
    }
    OXP_TRY(op_doubles(&p.room, call, panel_room(p.m, &p.weight)));
    return multiply_in_panels(call, &p);
}

const op_def bitsandbytes_ops[] = {
    {"MatMulBnb4", matmul_bnb4, ROUNDING_SCALED, .unwidened = OP_INPUT(1),
     .domain = DOMAIN_MICROSOFT},
    {0},
};
