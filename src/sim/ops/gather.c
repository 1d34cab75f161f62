/* Operators that pick elements by index or by condition. A table is read in its stored form. */
#include "sim/support/indices.h"
#include "sim/support/lanes.h"
#include "sim/support/leeway.h"
#include "sim/support/on_device.h"
#include "sim/support/operands.h"
#include <string.h>

typedef struct gather_job {
    const oxp_tensor *data;
    oxp_tensor *y;
    const addressed *picked;
    size_t period; /* the same blocks are picked from every so many */
} gather_job;

static void gather_range(void *context, size_t begin, size_t end, size_t worker)
{
    (void)worker;
    const gather_job *job = context;
    size_t count = job->picked->count, size = job->picked->size;
    size_t bytes = size * dtype_wide_size(job->y->type);
    size_t base = begin / count * job->period, k = begin % count;
    bool single = bytes == sizeof(int64_t) && job->data->form == FORM_WIDE;
    for (size_t i = begin; i < end; i++) {
        size_t from = base + job->picked->blocks[k];
        char *to = (char *)job->y->data + i * bytes;
        if (single)
            memcpy(to, job->data->i + from, sizeof(int64_t));
        else
            tensor_read(to, job->data, from * size, size);
        if (++k == count) {
            k = 0;
            base += job->period;
        }
    }
}

static oxp_status output_picked(op_call *call, const addressed *picked, size_t period)
{
    gather_job job = {op_input(call, 0), NULL, picked, period};
    OXP_TRY(op_output(&job.y, call, 0, job.data->type, picked->rank, picked->dims));
    if (job.y->count)
        pool_for(call->pool, job.y->count / picked->size, lane_grain(picked->size), gather_range,
                 &job);
    return OXP_OK;
}

/* The shape of `data` with one axis replaced by several. */
static oxp_status replace_axis(addressed *picked, const oxp_tensor *data, int axis, int rank,
                               const int64_t *dims)
{
    if (data->rank - 1 + rank > MAX_RANK)
        return op_invalid("rank %d is above the limit of %d", data->rank - 1 + rank, MAX_RANK);
    picked->size = shape_span(data, axis + 1, data->rank);
    picked->rank = 0;
    for (int k = 0; k < data->rank; k++)
        for (int part = 0; part < (k == axis ? rank : 1); part++)
            picked->dims[picked->rank++] = k == axis ? dims[part] : data->dims[k];
    return OXP_OK;
}

static oxp_status gather_on_device(op_call *call, const addressed *picked, int64_t length)
{
    const oxp_tensor *data = op_input(call, 0), *indices;
    oxp_tensor *y;
    OXP_TRY(op_input_on_device(&indices, call, 1));
    OXP_TRY(op_output(&y, call, 0, data->type, picked->rank, picked->dims));
    gather_arguments k = {(int64_t)y->count,    y->f,   data->f,
                          indices->f,           length, (int64_t)picked->count,
                          (int64_t)picked->size};
    return device_launch(call->device, gather, &k);
}

static oxp_status gather(op_call *call)
{
    const oxp_tensor *data = op_input(call, 0), *indices = op_input(call, 1);
    OXP_TRY(require_integer(indices, "indices"));
    int axis;
    OXP_TRY(op_axis(&axis, call, "axis", 0, data->rank));
    addressed picked = {.count = indices->count};
    OXP_TRY(replace_axis(&picked, data, axis, indices->rank, indices->dims));
    OXP_TRY(ARENA_NEW(&picked.blocks, call->scratch, picked.count));
    for (size_t i = 0; i < picked.count; i++)
        OXP_TRY(resolve_index(&picked.blocks[i], indices->i[i], data->dims[axis]));
    return call->on_device ? gather_on_device(call, &picked, data->dims[axis])
                           : output_picked(call, &picked, data->dims[axis]);
}

static oxp_status gather_elements(op_call *call)
{
    int axis;
    addressed picked;
    OXP_TRY(op_axis(&axis, call, "axis", 0, op_input(call, 0)->rank));
    OXP_TRY(address_elements(&picked, call, axis));
    return output_picked(call, &picked, 0);
}

static oxp_status gather_nd(op_call *call)
{
    addressed picked;
    OXP_TRY(address_tuples(&picked, call, node_int(call->node, "batch_dims", 0)));
    return output_picked(call, &picked, 0);
}

static oxp_status compress(op_call *call)
{
    const oxp_tensor *data = op_input(call, 0), *condition = op_input(call, 1);
    OXP_TRY(require_integer(condition, "the condition"));
    bool flat = !node_attr(call->node, "axis");
    int axis = 0;
    if (!flat)
        OXP_TRY(op_axis(&axis, call, "axis", 0, data->rank));
    size_t size = flat ? data->count : (size_t)data->dims[axis];
    addressed picked = {.size = 1, .rank = 1};
    OXP_TRY(ARENA_NEW(&picked.blocks, call->scratch, condition->count));
    for (size_t i = 0; i < MIN(size, condition->count); i++)
        if (condition->i[i])
            picked.blocks[picked.count++] = (int64_t)i;
    int64_t chosen = picked.dims[0] = (int64_t)picked.count;
    if (!flat)
        OXP_TRY(replace_axis(&picked, data, axis, 1, &chosen));
    return output_picked(call, &picked, size);
}

static bool is_nonzero(const oxp_tensor *t, size_t i)
{
    switch (dtype_class_of(t->type)) {
    case CLASS_FLOAT:
        return t->f[i] != 0;
    case CLASS_STRING:
        return t->s[i].size > 0;
    case CLASS_COMPLEX:
        return t->f[2 * i] != 0 || t->f[2 * i + 1] != 0;
    default:
        return t->i[i] != 0;
    }
}

static oxp_status nonzero(op_call *call)
{
    const oxp_tensor *x = op_input(call, 0);
    int64_t found = 0;
    for (size_t i = 0; i < x->count; i++)
        found += is_nonzero(x, i);
    oxp_tensor *y;
    OXP_TRY(op_output(&y, call, 0, DT_INT64, 2, (int64_t[]){x->rank, found}));
    if (x->rank == 0)
        allow_other_shape(call, 0, "runtimes treat a scalar as a vector here, as NumPy did");
    for (size_t i = 0, column = 0; i < x->count; i++) {
        if (!is_nonzero(x, i))
            continue;
        size_t rest = i;
        for (int axis = x->rank - 1; axis >= 0; axis--) {
            y->i[axis * found + column] = (int64_t)(rest % x->dims[axis]);
            rest /= x->dims[axis];
        }
        column++;
    }
    return OXP_OK;
}

static oxp_status one_hot(op_call *call)
{
    const oxp_tensor *indices = op_input(call, 0), *sizes = op_input(call, 1);
    const oxp_tensor *values = op_input(call, 2);
    if (sizes->count != 1 || values->count != 2)
        return op_invalid("depth must have one element, and values two");
    if (dtype_wide_size(indices->type) != sizeof(double) || indices->rank == MAX_RANK)
        return op_invalid("the indices must be numbers, of a rank below %d", MAX_RANK);
    int axis;
    OXP_TRY(op_axis(&axis, call, "axis", -1, indices->rank + 1));
    int64_t depth = tensor_int_at(sizes, 0), dims[MAX_RANK];
    for (int k = 0; k <= indices->rank; k++)
        dims[k] = k == axis ? depth : indices->dims[k - (k > axis)];
    oxp_tensor *y;
    OXP_TRY(op_output(&y, call, 0, values->type, indices->rank + 1, dims));
    fill_elements(y->data, values->data, dtype_wide_size(y->type), y->count);
    lanes l = lanes_along(y, axis);
    for (size_t lane = 0; y->count && lane < l.count; lane++) {
        int64_t index = tensor_int_at(indices, lane);
        bool from_end = index < 0 && index >= -depth && indices->type != DT_UINT64;
        if (from_end && call->opset < 11)
            allow_lane(call, 0, l, lane, "a negative index counts from the end only from opset 11");
        else if (from_end)
            index += depth;
        if (index >= 0 && index < depth)
            tensor_read(wide_element(y, lane_start(l, lane) + index * l.stride), values, 1, 1);
    }
    return OXP_OK;
}

const op_def gather_ops[] = {
    {"Compress", compress, ROUNDING_EXACT, OP_STRINGS, OP_INPUT(0)},
    {"Gather", gather, ROUNDING_EXACT, OP_STRINGS | OP_DEVICE_BOOLS, OP_INPUT(0),
     .on_device = OP_INPUT(0)},
    {"GatherElements", gather_elements, ROUNDING_EXACT, OP_STRINGS, OP_INPUT(0)},
    {"GatherND", gather_nd, ROUNDING_EXACT, OP_STRINGS, OP_INPUT(0)},
    {"NonZero", nonzero, ROUNDING_EXACT, OP_STRINGS},
    {"OneHot", one_hot, ROUNDING_EXACT, OP_STRINGS},
    {0},
};
