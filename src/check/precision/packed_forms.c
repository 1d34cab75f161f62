/* Operators whose weights lie in blocks, or in a layout of their own, as plain ones. */
#include "check/precision/builder.h"

#include "check/limits/similarity.h"
#include "model/build.h"

/* The codes of a weight, and how to read them. It holds the tensors that had to be made. */
typedef struct unpacking {
    builder *b;
    const oxp_tensor *given[3]; /* codes, scales, zero points */
    oxp_tensor *made[3];
} unpacking;

/* `slots` has those three. Tells whether they are constant. */
static oxp_status find_parts(bool *found, unpacking *u, const size_t *slots)
{
    *found = true;
    for (size_t i = 0; i < COUNT_OF(u->given); i++) {
        const oxp_value *value = node_input(u->b->origin, slots[i]);
        OXP_TRY(builder_constant(&u->given[i], u->b, value));
        *found &= (tensor_holds_numbers(u->given[i]) && u->given[i]->count) || (i == 2 && !value);
    }
    return OXP_OK;
}

static const oxp_tensor *part(const unpacking *u, size_t i)
{
    return u->made[i] ? u->made[i] : u->given[i];
}

/* Leaves *out NULL if the parts do not fit. Codes of under 8 bits are bytes by now. */
static oxp_status make_weight(oxp_value **out, unpacking *u, size_t slot, int64_t axis,
                              int64_t block_size, int64_t bits)
{
    weight_coding coding;
    oxp_tensor *reals;
    if (!coding_along(&coding, part(u, 0), part(u, 1), part(u, 2), axis, block_size))
        return OXP_OK;
    coding.type = bits == 4 ? DT_UINT4 : bits == 2 ? DT_UINT2 : coding.type;
    OXP_TRY(coding_decode(&reals, &coding, part(u, 0)));
    return builder_weight(out, u->b, node_input(u->b->origin, slot), reals, &coding);
}

static oxp_status turn(oxp_tensor **out, const oxp_tensor *t, size_t rows)
{
    oxp_tensor *matrix;
    OXP_TRY(tensor_reshaped(&matrix, t, 2,
                            (const int64_t[]){(int64_t)rows, (int64_t)(t->count / rows)}));
    oxp_status status = tensor_transposed(out, matrix, (const int[]){1, 0});
    tensor_unref(matrix);
    return status;
}

/* Unpacks `rows` of `width` codes in blocks, and their zero points, which default to the middle. */
static oxp_status unpack_blocks(bool *fits, unpacking *u, size_t rows, size_t width,
                                size_t block_size, int64_t bits, bool turned)
{
    size_t blocks = (width + block_size - 1) / block_size;
    const oxp_tensor *zero = u->given[2];
    bool packed_zeros = zero && zero->type == DT_UINT8;
    *fits =
        (bits == 2 || bits == 4 || bits == 8) && u->given[0]->type == DT_UINT8 &&
        u->given[0]->count / rows * 8 / (size_t)bits >= width &&
        u->given[1]->count == rows * blocks &&
        (!zero || zero->count == rows * (packed_zeros ? (blocks * (size_t)bits + 7) / 8 : blocks));
    if (!*fits)
        return OXP_OK;
    OXP_TRY(codes_unpack(&u->made[0], u->given[0], rows, width, (unsigned)bits, turned));
    OXP_TRY(turned ? turn(&u->made[1], u->given[1], rows) : OXP_OK);
    if (packed_zeros)
        return codes_unpack(&u->made[2], zero, rows, blocks, (unsigned)bits, turned);
    if (zero)
        return turned ? turn(&u->made[2], zero, rows) : OXP_OK;
    OXP_TRY(tensor_new(&u->made[2], NULL, DT_UINT8, FORM_WIDE, 0, NULL));
    u->made[2]->i[0] = 1 << (bits - 1);
    return OXP_OK;
}

static bool is_size(int64_t size)
{
    return size > 0 && size <= INT32_MAX;
}

static oxp_status matmul_nbits(bool *done, unpacking *u)
{
    builder *b = u->b;
    const oxp_node *origin = b->origin;
    int64_t k = node_int(origin, "K", 0), n = node_int(origin, "N", 0),
            block_size = node_int(origin, "block_size", 0), bits = node_int(origin, "bits", 4);
    bool fits;
    OXP_TRY(find_parts(&fits, u, (const size_t[]){1, 2, 3}));
    if (!fits || !is_size(k) || !is_size(n) || !is_size(block_size) || node_input(origin, 4) ||
        node_int(origin, "weight_prepacked", 0))
        return OXP_OK;
    oxp_value *inputs[2] = {0};
    OXP_TRY(unpack_blocks(&fits, u, (size_t)n, (size_t)k, (size_t)block_size, bits, true));
    OXP_TRY(fits ? make_weight(&inputs[1], u, 1, 0, block_size, bits) : OXP_OK);
    if (!(*done = inputs[1] != NULL))
        return OXP_OK;
    oxp_node *node;
    const oxp_value *bias = node_input(origin, 5), *result = node_output(origin, 0);
    OXP_TRY(builder_read(&inputs[0], b, node_input(origin, 0)));
    OXP_TRY(builder_node(&node, b, "MatMul", inputs, 2));
    OXP_TRY(builder_result(&inputs[0], b, node, bias ? NULL : result));
    if (!bias)
        return OXP_OK;
    OXP_TRY(builder_read(&inputs[1], b, bias));
    OXP_TRY(builder_node(&node, b, "Add", inputs, 2));
    return builder_result(&inputs[0], b, node, result);
}

static oxp_status gather_blocks(bool *done, unpacking *u)
{
    builder *b = u->b;
    const oxp_node *origin = b->origin;
    int64_t block_size = node_int(origin, "block_size", 128), bits = 0,
            axis = node_int(origin, "quantize_axis", 1);
    bool fits;
    OXP_TRY(find_parts(&fits, u, (const size_t[]){0, 2, 3}));
    if (!fits || !is_size(block_size) || node_int(origin, "gather_axis", 0) != 0)
        return OXP_OK;
    if (u->given[0]->type == DT_UINT8) {
        bits = node_int(origin, "bits", 4);
        fits = u->given[0]->rank == 2 && (axis == 1 || axis == -1) && bits > 0;
        OXP_TRY(fits ? unpack_blocks(&fits, u, (size_t)u->given[0]->dims[0],
                                     (size_t)(u->given[0]->dims[1] * 8 / bits), (size_t)block_size,
                                     bits, false)
                     : OXP_OK);
    }
    oxp_value *inputs[2] = {0};
    OXP_TRY(fits ? make_weight(&inputs[0], u, 0, axis, block_size, bits) : OXP_OK);
    if (!(*done = inputs[0] != NULL))
        return OXP_OK;
    oxp_node *node;
    OXP_TRY(builder_read(&inputs[1], b, node_input(origin, 1)));
    OXP_TRY(builder_node(&node, b, "Gather", inputs, 2));
    return builder_result(&inputs[0], b, node, node_output(origin, 0));
}

/* Its weights are [directions, inputs, gates], with a scale for each direction or each gate. */
static oxp_status lstm_weight(oxp_value **out, unpacking *u, size_t slot)
{
    static const int64_t perm[] = {0, 2, 1};
    bool fits;
    *out = NULL;
    OXP_TRY(find_parts(&fits, u, (const size_t[]){slot, 6 + 2 * slot, 7 + 2 * slot}));
    if (!fits || u->given[0]->rank != 3)
        return OXP_OK;
    bool by_gate = u->given[1]->rank == 2;
    OXP_TRY(make_weight(out, u, slot, by_gate, by_gate ? u->given[0]->dims[1] : 0, 0));
    if (!*out)
        return OXP_OK;
    oxp_node *node;
    OXP_TRY(builder_node(&node, u->b, "Transpose", out, 1));
    OXP_TRY(VEC_PUSH(&u->b->u->model->memory, &node->attrs,
                     (oxp_attr){str_of("perm"), ATTR_INTS, COUNT_OF(perm), .ints = perm}));
    return builder_result(out, u->b, node, NULL);
}

static oxp_status dynamic_lstm(bool *done, unpacking *u)
{
    builder *b = u->b;
    oxp_value *inputs[8], *result;
    for (size_t i = 0; i < COUNT_OF(inputs); i++)
        OXP_TRY(i == 1 || i == 2 ? lstm_weight(&inputs[i], u, i)
                                 : builder_read(&inputs[i], b, node_input(b->origin, i)));
    if (!(*done = inputs[1] && inputs[2]))
        return OXP_OK;
    oxp_node *node;
    OXP_TRY(builder_node(&node, b, "LSTM", inputs, COUNT_OF(inputs)));
    for (size_t i = 0; i < b->origin->outputs.count; i++)
        OXP_TRY(node_output(b->origin, i)
                    ? builder_result(&result, b, node, node_output(b->origin, i))
                    : node_add_output(node, NULL));
    return OXP_OK;
}

oxp_status builder_packed_form(bool *done, bool *quantised, builder *b)
{
    static const struct {
        const char *operators;
        oxp_status (*lower)(bool *done, unpacking *u);
    } forms[] = {
        {"ms:MatMulNBits", matmul_nbits},
        {"ms:GatherBlockQuantized", gather_blocks},
        {"ms:DynamicQuantizeLSTM", dynamic_lstm},
        {"ms:MatMulBnb4 ms:QMoE ms:QEmbedLayerNormalization ms:QLinearReduceMean"},
    };
    unpacking u = {b};
    oxp_status status = OXP_OK;
    for (size_t i = 0; i < COUNT_OF(forms) && !*quantised; i++)
        if ((*quantised = node_among(b->origin, forms[i].operators)) && forms[i].lower)
            status = forms[i].lower(done, &u);
    for (size_t i = 0; i < COUNT_OF(u.made); i++)
        tensor_unref(u.made[i]);
    return status;
}
