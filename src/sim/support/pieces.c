#include "sim/support/pieces.h"

#include <string.h>

oxp_status require_kind(const oxp_tensor *value, tensor_kind kind, const char *what)
{
    static const char *const names[] = {
        [KIND_TENSOR] = "a tensor",
        [KIND_SEQUENCE] = "a sequence",
        [KIND_MAP] = "a map",
        [KIND_NONE] = "an empty optional",
    };
    if (!value)
        return op_invalid("%s is missing", what);
    if (value->kind != kind)
        return op_invalid("%s must be %s, but is %s", what, names[kind], names[value->kind]);
    return OXP_OK;
}

oxp_status piece_of(oxp_tensor **out, block_cache *cache, const oxp_tensor *whole, int axis,
                    int64_t first, int64_t length, bool keep_axis)
{
    int64_t dims[MAX_RANK];
    int rank = 0;
    for (int k = 0; k < whole->rank; k++)
        if (k != axis || keep_axis)
            dims[rank++] = k == axis ? length : whole->dims[k];

    oxp_tensor *piece;
    OXP_TRY(tensor_new(&piece, cache, whole->type, FORM_WIDE, rank, dims));
    size_t inner = shape_span(whole, axis + 1, whole->rank), run = (size_t)length * inner;
    size_t element = dtype_wide_size(whole->type);
    for (size_t row = 0; row * run < piece->count; row++)
        tensor_read((char *)piece->data + row * run * element, whole,
                    (row * (size_t)whole->dims[axis] + (size_t)first) * inner, run);

    oxp_status status = whole->type == DT_STRING ? tensor_own_strings(piece) : OXP_OK;
    if (status) {
        tensor_unref(piece);
        return status;
    }
    *out = piece;
    return OXP_OK;
}

/* `free_axis` may differ in size; -1 for none. */
static oxp_status require_alike(const oxp_tensor *first, const oxp_tensor *piece, size_t index,
                                int free_axis)
{
    OXP_TRY(require_kind(piece, KIND_TENSOR, "each piece"));
    if (piece->type != first->type)
        return op_invalid("piece %zu is %s, but the first is %s", index, dtype_name(piece->type),
                          dtype_name(first->type));
    bool fits = piece->rank == first->rank;
    for (int k = 0; fits && k < first->rank; k++)
        fits = k == free_axis || piece->dims[k] == first->dims[k];
    if (!fits)
        return op_invalid("piece %zu has shape %s, which does not fit the first one's %s", index,
                          SHAPE_OF(piece), SHAPE_OF(first));
    return OXP_OK;
}

oxp_status pieces_join(op_call *call, size_t slot, const oxp_tensor *const *pieces, size_t count,
                       int64_t axis, bool new_axis)
{
    const oxp_tensor *first = pieces[0];
    OXP_TRY(require_kind(first, KIND_TENSOR, "each piece"));
    int rank = first->rank + new_axis, along;
    OXP_TRY(op_resolve_axis(&along, axis, rank));

    int64_t dims[MAX_RANK + 1], total = 0;
    for (size_t n = 0; n < count; n++) {
        OXP_TRY(require_alike(first, pieces[n], n, new_axis ? -1 : along));
        if (!checked_add(&total, total, new_axis ? 1 : pieces[n]->dims[along]))
            return op_invalid("the joined axis is too long");
    }
    for (int k = 0; k < rank; k++)
        dims[k] = k == along ? total : first->dims[k - (new_axis && k > along)];

    oxp_tensor *joined;
    OXP_TRY(op_output(&joined, call, slot, first->type, rank, dims));
    if (joined->count == 0)
        return OXP_OK;
    size_t rows = shape_span(joined, 0, along), element = dtype_wide_size(first->type);
    char *next = joined->data;
    for (size_t row = 0; row < rows; row++) {
        for (size_t n = 0; n < count; n++) {
            size_t run = pieces[n]->count / rows;
            if (run)
                tensor_read(next, pieces[n], row * run, run);
            next += run * element;
        }
    }
    return OXP_OK;
}

oxp_status pieces_to_sequence(op_call *call, size_t slot, dtype type,
                              const oxp_tensor *const *items, size_t count)
{
    for (size_t n = 0; n < count; n++) {
        if (!items[n])
            return op_invalid("item %zu of the sequence is missing", n);
        if (items[n]->kind != items[0]->kind || items[n]->type != items[0]->type)
            return op_invalid("the items of a sequence must have one type, but item %zu is %s and "
                              "the first is %s",
                              n, dtype_name(items[n]->type), dtype_name(items[0]->type));
    }
    oxp_tensor *sequence;
    OXP_TRY(
        tensor_container(&sequence, KIND_SEQUENCE, count ? items[0]->type : type, items, count));
    OXP_TRY(op_keep(call, sequence));
    return op_forward(call, slot, sequence);
}
