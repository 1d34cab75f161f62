#include "sim/support/indices.h"

#include "sim/support/broadcast.h"
#include "sim/support/operands.h"
#include <inttypes.h>

static oxp_status reserve_blocks(addressed *out, op_call *call, size_t count)
{
    oxp_tensor *blocks;
    OXP_TRY(op_temporary(&blocks, call, DT_INT64, 1, (int64_t[]){(int64_t)count}));
    out->blocks = blocks->i;
    out->count = count;
    return OXP_OK;
}

static void note_offsets(void *context, const stretch *s)
{
    int64_t *offsets = context;
    for (ptrdiff_t i = 0; i < s->count; i++)
        offsets[s->at + i] = s->from[0] + i * s->step[0];
}

oxp_status address_elements(addressed *out, op_call *call, int axis)
{
    const oxp_tensor *data = op_input(call, 0), *indices = op_input(call, 1);
    OXP_TRY(require_integer(indices, "indices"));
    bool fits = indices->rank == data->rank;
    for (int k = 0; fits && k < data->rank; k++)
        fits = k == axis || indices->dims[k] <= data->dims[k];
    if (!fits)
        return op_invalid("indices of shape %s do not fit data of shape %s", SHAPE_OF(indices),
                          SHAPE_OF(data));
    *out = (addressed){.size = 1, .rank = indices->rank};
    for (int k = 0; k < indices->rank; k++)
        out->dims[k] = indices->dims[k];
    OXP_TRY(reserve_blocks(out, call, indices->count));

    walk w;
    OXP_TRY(walk_over(&w, indices->rank, indices->dims));
    dense_strides(w.strides[0], data->rank, data->dims);
    int64_t stride = w.strides[0][axis];
    w.strides[0][axis] = 0;
    walk_each(call->pool, &w, note_offsets, out->blocks);
    for (size_t i = 0; i < indices->count; i++) {
        int64_t index;
        OXP_TRY(resolve_index(&index, indices->i[i], data->dims[axis]));
        out->blocks[i] += index * stride;
    }
    return OXP_OK;
}

oxp_status address_tuples(addressed *out, op_call *call, int64_t batch_dims)
{
    const oxp_tensor *data = op_input(call, 0), *indices = op_input(call, 1);
    OXP_TRY(require_integer(indices, "indices"));
    OXP_TRY(require_rank(indices, 1, "indices"));
    if (batch_dims < 0 || batch_dims >= MIN(indices->rank, MAX(data->rank, 1)))
        return op_invalid("batch_dims is %" PRId64 ", but must be below both ranks", batch_dims);
    int batch = (int)batch_dims, leading = indices->rank - 1;
    int64_t length = indices->dims[leading];
    bool fits = length <= data->rank - batch && leading + data->rank - batch - length <= MAX_RANK;
    for (int k = 0; fits && k < batch; k++)
        fits = indices->dims[k] == data->dims[k];
    if (!fits)
        return op_invalid("indices of shape %s do not fit data of shape %s", SHAPE_OF(indices),
                          SHAPE_OF(data));
    int sliced = batch + (int)length;
    *out = (addressed){.size = shape_span(data, sliced, data->rank)};
    for (int k = 0; k < leading; k++)
        out->dims[out->rank++] = indices->dims[k];
    for (int k = sliced; k < data->rank; k++)
        out->dims[out->rank++] = data->dims[k];
    OXP_TRY(reserve_blocks(out, call, shape_span(indices, 0, leading)));

    size_t per_batch = shape_span(indices, batch, leading);
    for (size_t i = 0; i < out->count; i++) {
        int64_t position = (int64_t)(i / per_batch), index;
        for (int k = 0; k < length; k++) {
            OXP_TRY(resolve_index(&index, indices->i[i * length + k], data->dims[batch + k]));
            position = position * data->dims[batch + k] + index;
        }
        out->blocks[i] = position;
    }
    return OXP_OK;
}
