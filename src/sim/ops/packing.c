/* Small codes packed into words, and the block formats of GGUF files. */
#include "sim/support/gguf.h"
#include "sim/support/netop.h"

#include <string.h>

/* Groups of digits lie end to end as numbers of `width` bits, the least significant first. */
typedef struct packing {
    int axis;
    uint64_t radix;
    size_t group, width, word_bits;
    size_t codes, words, inner; /* the first two along the axis */
} packing;

static oxp_status read_packing(packing *p, const op_call *call, dtype word_type)
{
    const oxp_tensor *x = op_input(call, 0);
    *p = (packing){.radix = 2, .group = 1, .word_bits = 8, .inner = 1};
    int64_t bits = node_int(call->node, "bits", 0), radix = node_int(call->node, "radix", 0);
    int64_t group = node_int(call->node, "group_size", 0), combinations = 1;
    if (bits >= 1 && bits <= 8 && radix == 0 && group == 0) {
        radix = 1 << bits;
        group = 1;
    } else if (bits != 0 || radix < 2 || radix > 256 || group < 1) {
        return op_invalid("it needs bits from 1 to 8, or a radix from 2 to 256 and a group_size");
    }
    for (int64_t k = 0; k < group; k++)
        if (!checked_mul(&combinations, combinations, radix))
            return op_invalid("radix to the power of group_size does not fit in 63 bits");
    if (word_type != DT_UINT8 && word_type != DT_UINT32)
        return op_invalid("the words are %s, not uint8 or uint32", dtype_name(word_type));
    *p = (packing){0, radix, group, 64 - __builtin_clzll(combinations - 1), dtype_bits(word_type)};
    OXP_TRY(op_axis(&p->axis, call, "axis", -1, x->rank));
    p->inner = shape_span(x, p->axis + 1, x->rank);
    return OXP_OK;
}

static void set_code_count(packing *p, size_t codes)
{
    p->codes = codes;
    p->words = ((codes + p->group - 1) / p->group * p->width + p->word_bits - 1) / p->word_bits;
}

static oxp_status output_with_length(oxp_tensor **y, op_call *call, dtype type, int axis,
                                     size_t length)
{
    const oxp_tensor *x = op_input(call, 0);
    int64_t dims[MAX_RANK];
    memcpy(dims, x->dims, x->rank * sizeof *dims);
    dims[axis] = length;
    return op_output(y, call, 0, type, x->rank, dims);
}

static size_t row_start(const packing *p, size_t lane, size_t length)
{
    return lane / p->inner * length * p->inner + lane % p->inner;
}

static void pack_lane(int64_t *words, const int64_t *codes, const packing *p)
{
    for (size_t first = 0, bit = 0; first < p->codes; first += p->group) {
        uint64_t number = 0;
        for (size_t k = MIN(first + p->group, p->codes); k-- > first;)
            number = number * p->radix + (uint64_t)codes[k * p->inner];
        for (size_t k = 0; k < p->width; k++, bit++)
            words[bit / p->word_bits * p->inner] |= (int64_t)(number >> k & 1)
                                                    << bit % p->word_bits;
    }
}

static void unpack_lane(int64_t *codes, const int64_t *words, const packing *p)
{
    for (size_t first = 0, bit = 0; first < p->codes; first += p->group) {
        uint64_t number = 0;
        for (size_t k = 0; k < p->width; k++, bit++)
            number |= ((uint64_t)words[bit / p->word_bits * p->inner] >> bit % p->word_bits & 1)
                      << k;
        for (size_t k = first; k < MIN(first + p->group, p->codes); k++, number /= p->radix)
            codes[k * p->inner] = (int64_t)(number % p->radix);
    }
}

static oxp_status pack(op_call *call)
{
    OXP_TRY(check_signature(call, (signature){"I", 1}));
    const oxp_tensor *x = op_input(call, 0);
    dtype type = dtype_from_number(node_int(call->node, "output_type", DT_UINT8));
    packing p;
    OXP_TRY(read_packing(&p, call, type));
    set_code_count(&p, x->dims[p.axis]);
    for (size_t i = 0; i < x->count; i++)
        if ((uint64_t)x->i[i] >= p.radix)
            return op_invalid("the code %lld is not below %d", (long long)x->i[i], (int)p.radix);
    oxp_tensor *y;
    OXP_TRY(output_with_length(&y, call, type, p.axis, p.words));
    for (size_t i = 0; i < y->count; i++)
        y->i[i] = 0;
    for (size_t lane = 0; lane * p.codes < x->count; lane++)
        pack_lane(y->i + row_start(&p, lane, p.words), x->i + row_start(&p, lane, p.codes), &p);
    return OXP_OK;
}

static oxp_status unpack(op_call *call)
{
    OXP_TRY(check_signature(call, (signature){"II", 1}));
    const oxp_tensor *x = op_input(call, 0);
    packing p;
    int64_t count;
    OXP_TRY(read_packing(&p, call, x->type));
    OXP_TRY(op_scalar_int(&count, call, 1, 0));
    set_code_count(&p, MIN((uint64_t)count, MAX_ELEMENTS));
    if ((int64_t)p.codes != count || p.words != (size_t)x->dims[p.axis])
        return op_invalid("%lld codes are not what %lld words hold", (long long)count,
                          (long long)x->dims[p.axis]);
    oxp_tensor *y;
    OXP_TRY(output_with_length(&y, call, DT_UINT8, p.axis, p.codes));
    for (size_t lane = 0; lane * p.codes < y->count; lane++)
        unpack_lane(y->i + row_start(&p, lane, p.codes), x->i + row_start(&p, lane, p.words), &p);
    return OXP_OK;
}

typedef struct decoding {
    const gguf_format *format;
    const uint8_t *bytes;
    double *y;
} decoding;

static void decode_blocks(void *context, size_t begin, size_t end, size_t worker)
{
    (void)worker;
    const decoding *job = context;
    const gguf_format *format = job->format;
    for (size_t k = begin; k < end; k++)
        for (unsigned i = 0; i < format->elements; i++)
            job->y[k * format->elements + i] = format->decode(job->bytes + k * format->bytes, i);
}

static oxp_status dequantize_packed(op_call *call)
{
    str name = node_string(call->node, "format", "");
    const gguf_format *format = gguf_format_named(name);
    if (!format)
        return op_unsupported("the format \"%.*s\" is not implemented", STR_ARG(name));
    const oxp_attr *shape = node_typed_attr(call->node, "shape", ATTR_INTS);
    if (!shape || shape->count < 1 || shape->count > MAX_RANK ||
        shape->ints[shape->count - 1] % format->elements != 0)
        return op_invalid("shape must end in a multiple of %u", format->elements);
    dtype type = dtype_from_number(node_int(call->node, "output_dtype", DT_FLOAT32));
    if (op_input(call, 0)->type != DT_UINT8 || !dtype_is_float(type))
        return op_invalid("the input must be uint8, and output_dtype a floating type");

    size_t count;
    oxp_tensor *x, *y;
    OXP_TRY(shape_count(&count, (int)shape->count, shape->ints));
    OXP_TRY(CHECK_SHAPE(op_input(call, 0), "the input", count / format->elements * format->bytes));
    OXP_TRY(tensor_to_form(&x, call->cache, op_input(call, 0), FORM_STORED));
    OXP_TRY(op_keep(call, x));
    OXP_TRY(op_output(&y, call, 0, type, (int)shape->count, shape->ints));
    pool_for(call->pool, count / format->elements, 64, decode_blocks,
             &(decoding){format, x->data, y->f});
    return OXP_OK;
}

const op_def packing_ops[] = {
    {"Pack", pack, ROUNDING_EXACT},
    {"Unpack", unpack, ROUNDING_EXACT},
    {"DequantizePacked", dequantize_packed, .unwidened = OP_INPUT(0)},
    {0},
};
