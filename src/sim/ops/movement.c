/* Operators that reorder, cut, join or repeat elements. Most are one strided walk. */
#include "sim/support/lanes.h"
#include "sim/support/on_device.h"
#include "sim/support/operands.h"
#include "sim/support/views.h"
#include <inttypes.h>
#include <string.h>

static oxp_status transpose(op_call *call)
{
    const oxp_tensor *x = op_input(call, 0);
    int_list listed;
    OXP_TRY(op_int_list(&listed, call, SIZE_MAX, "perm"));
    int perm[MAX_RANK] = {0};
    for (int axis = 0; axis < x->rank; axis++)
        perm[axis] = x->rank - 1 - axis;
    if (listed.given && listed.count != (size_t)x->rank)
        return op_invalid("perm has %zu axes, but the input has shape %s", listed.count,
                          SHAPE_OF(x));
    if (listed.given)
        OXP_TRY(listed_axes(perm, listed, x->rank, x->rank));
    walk w;
    OXP_TRY(walk_permuted(&w, x->rank, x->dims, perm));
    return output_walked(call, 0, x, &w, w.rank, w.dims);
}

static oxp_status walk_whole(walk *out, const oxp_tensor *x)
{
    OXP_TRY(walk_over(out, x->rank, x->dims));
    dense_strides(out->strides[0], x->rank, x->dims);
    return OXP_OK;
}

/* Keeps `count` positions of an axis, which all lie inside it. */
static oxp_status narrow_walk(walk *w, int axis, int64_t start, int64_t count, int64_t step)
{
    w->origin[0] += count > 0 ? start * w->strides[0][axis] : 0;
    w->strides[0][axis] *= count > 1 ? step : 1;
    w->dims[axis] = count;
    return shape_count(&w->count, w->rank, w->dims);
}

static int64_t clamped_position(int64_t position, int64_t size, int64_t low, int64_t high)
{
    int64_t from_start = position < 0 ? position + size : position;
    return MIN(MAX(from_start, low), high);
}

static oxp_status slice_axis(walk *w, int axis, int64_t start, int64_t end, int64_t step)
{
    if (step == 0)
        return op_invalid("the step along axis %d is 0", axis);
    int64_t size = w->dims[axis], back = step < 0;
    start = clamped_position(start, size, 0, size - back);
    end = clamped_position(end, size, -back, size - back);
    int64_t span = back ? start - end : end - start;
    uint64_t pace = back ? 0 - (uint64_t)step : (uint64_t)step;
    return narrow_walk(w, axis, start, span > 0 ? (int64_t)((span - 1) / pace) + 1 : 0, step);
}

static oxp_status slice(op_call *call)
{
    const oxp_tensor *x = op_input(call, 0);
    int_list starts, ends, listed, steps;
    OXP_TRY(require_int_list(&starts, call, 1, "starts"));
    OXP_TRY(require_int_list(&ends, call, 2, "ends"));
    OXP_TRY(op_int_list(&listed, call, 3, "axes"));
    OXP_TRY(op_int_list(&steps, call, 4, NULL));
    if (ends.count != starts.count || (steps.given && steps.count != starts.count))
        return op_invalid("starts, ends and steps must have one length");
    int axes[MAX_RANK];
    OXP_TRY(listed_axes(axes, listed, starts.count, x->rank));
    walk w;
    OXP_TRY(walk_whole(&w, x));
    for (size_t i = 0; i < starts.count; i++)
        OXP_TRY(slice_axis(&w, axes[i], starts.items[i], ends.items[i],
                           steps.given ? steps.items[i] : 1));
    return output_walked(call, 0, x, &w, w.rank, w.dims);
}

static oxp_status check_split(const op_call *call, int_list sizes, int64_t size)
{
    int64_t parts = (int64_t)call->output_count;
    if (sizes.count == 0) {
        if (node_int(call->node, "num_outputs", parts) != parts || parts == 0)
            return op_invalid("num_outputs differs from the node's %" PRId64 " outputs", parts);
        if (call->opset < 18 && size % parts)
            return op_invalid("a size of %" PRId64 " does not split evenly into %" PRId64, size,
                              parts);
        return OXP_OK;
    }
    if (sizes.count != call->output_count)
        return op_invalid("split has %zu sizes, but the node has %zu outputs", sizes.count,
                          call->output_count);
    int64_t left = size;
    for (size_t i = 0; i < sizes.count && left >= 0; i++)
        left = sizes.items[i] < 0 ? -1 : left - sizes.items[i];
    return left == 0 ? OXP_OK : op_invalid("the sizes in split do not add up to %" PRId64, size);
}

static oxp_status split(op_call *call)
{
    const oxp_tensor *x = op_input(call, 0);
    int axis;
    int_list sizes;
    OXP_TRY(op_axis(&axis, call, "axis", 0, x->rank));
    OXP_TRY(op_int_list(&sizes, call, 1, "split"));
    int64_t size = x->dims[axis], parts = (int64_t)call->output_count, start = 0;
    OXP_TRY(check_split(call, sizes, size));
    for (int64_t slot = 0; slot < parts; slot++) {
        int64_t count =
            sizes.count ? sizes.items[slot] : MIN((size + parts - 1) / parts, size - start);
        walk w;
        OXP_TRY(walk_whole(&w, x));
        OXP_TRY(narrow_walk(&w, axis, start, count, 1));
        OXP_TRY(output_walked(call, slot, x, &w, w.rank, w.dims));
        start += count;
    }
    return OXP_OK;
}

typedef struct concat_job {
    const oxp_tensor *part;
    oxp_tensor *y;
    size_t part_row, row, offset; /* in elements, from the axis on */
} concat_job;

static void place_part(void *context, size_t begin, size_t end, size_t worker)
{
    (void)worker;
    const concat_job *job = context;
    size_t row = begin / job->part_row, column = begin % job->part_row;
    for (size_t at = begin; at < end; row++, column = 0) {
        size_t count = MIN(job->part_row - column, end - at);
        tensor_read(wide_element(job->y, row * job->row + job->offset + column), job->part, at,
                    count);
        at += count;
    }
}

static oxp_status place_part_on_device(op_call *call, const concat_job *job)
{
    map_arguments k = {
        .count = (int64_t)job->part->count,
        .y = job->y->f + job->offset,
        .row = (int64_t)job->part_row,
        .row_stride = (int64_t)job->row,
        .rank = 1,
        .operands = {{job->part->f}},
        .strides = {{1}},
    };
    return device_launch(call->device, map, &k);
}

static oxp_status concat(op_call *call)
{
    OXP_TRY(require_uniform_inputs(call));
    const oxp_tensor *first = op_input(call, 0);
    int axis;
    OXP_TRY(op_axis(&axis, call, "axis", 1, first->rank));
    int64_t dims[MAX_RANK];
    memcpy(dims, first->dims, first->rank * sizeof *dims);
    for (size_t slot = 1; slot < call->input_count; slot++) {
        const oxp_tensor *part = op_input(call, slot);
        bool fits = part->rank == first->rank;
        for (int k = 0; fits && k < first->rank; k++)
            fits = k == axis || part->dims[k] == dims[k];
        if (!fits || !checked_add(&dims[axis], dims[axis], part->dims[axis]))
            return op_invalid("shapes %s and %s cannot be joined along axis %d", SHAPE_OF(first),
                              SHAPE_OF(part), axis);
    }
    concat_job job = {0};
    OXP_TRY(op_output(&job.y, call, 0, first->type, first->rank, dims));
    job.row = shape_span(job.y, axis, first->rank);
    for (size_t slot = 0; slot < call->input_count; slot++) {
        job.part = op_input(call, slot);
        job.part_row = shape_span(job.part, axis, first->rank);
        if (call->on_device)
            OXP_TRY(place_part_on_device(call, &job));
        else if (job.part->count)
            pool_for(call->pool, job.part->count, 2 * lane_grain(1), place_part, &job);
        job.offset += job.part_row;
    }
    return OXP_OK;
}

static oxp_status expand(op_call *call)
{
    const oxp_tensor *x = op_input(call, 0);
    int_list wanted;
    OXP_TRY(require_int_list(&wanted, call, 1, NULL));
    int rank = 0;
    int64_t dims[MAX_RANK] = {0};
    OXP_TRY(broadcast_shape(&rank, dims, x->rank, x->dims));
    OXP_TRY(broadcast_shape(&rank, dims, (int)MIN(wanted.count, INT32_MAX), wanted.items));
    walk w;
    OXP_TRY(walk_over(&w, rank, dims));
    OXP_TRY(walk_attach(&w, 0, x->rank, x->dims));
    return output_walked(call, 0, x, &w, rank, dims);
}

/* Each axis becomes two: the repeats, which do not advance, and the axis itself. */
static oxp_status tile(op_call *call)
{
    const oxp_tensor *x = op_input(call, 0);
    if (call->opset < 6)
        return op_unsupported("Tile is implemented from opset 6");
    int_list repeats;
    OXP_TRY(require_int_list(&repeats, call, 1, NULL));
    if (repeats.count != (size_t)x->rank)
        return op_invalid("there are %zu repeats, but the input has shape %s", repeats.count,
                          SHAPE_OF(x));
    int64_t dims[MAX_RANK] = {0}, strides[MAX_RANK];
    for (int axis = 0; axis < x->rank; axis++)
        if (repeats.items[axis] < 0 ||
            !checked_mul(&dims[axis], x->dims[axis], repeats.items[axis]))
            return op_invalid("an axis cannot be repeated %" PRId64 " times", repeats.items[axis]);
    walk w = {0};
    OXP_TRY(shape_count(&w.count, x->rank, dims));
    dense_strides(strides, x->rank, x->dims);
    for (int half = 0; w.count && half < 2 * x->rank; half++) {
        int64_t size = half % 2 ? x->dims[half / 2] : repeats.items[half / 2];
        if (size == 1)
            continue;
        if (w.rank == MAX_RANK)
            return op_unsupported("more than %d axes are tiled", MAX_RANK / 2);
        w.strides[0][w.rank] = half % 2 ? strides[half / 2] : 0;
        w.dims[w.rank++] = size;
    }
    return output_walked(call, 0, x, &w, x->rank, dims);
}

typedef struct blocking {
    int64_t size, area;
    bool depth_first; /* mode CRD */
} blocking;

static oxp_status read_blocking(blocking *out, const op_call *call)
{
    const oxp_tensor *x = op_input(call, 0);
    if (x->rank != 4)
        return op_invalid("the input has shape %s, but must have rank 4", SHAPE_OF(x));
    str mode = node_string(call->node, "mode", "DCR");
    if (!str_is(mode, "DCR") && !str_is(mode, "CRD"))
        return op_invalid("mode is \"%.*s\", but must be DCR or CRD", STR_ARG(mode));
    int64_t size = node_int(call->node, "blocksize", 0);
    if (size < 1 || size >= 1 << 11)
        return op_invalid("blocksize %" PRId64 " is out of range", size);
    *out = (blocking){size, size * size, str_is(mode, "CRD")};
    return OXP_OK;
}

static oxp_status depth_to_space(op_call *call)
{
    const oxp_tensor *x = op_input(call, 0);
    blocking b = {1, 1};
    OXP_TRY(read_blocking(&b, call));
    if (x->dims[1] % b.area)
        return op_invalid("%" PRId64 " channels do not fill blocks of %" PRId64, x->dims[1],
                          b.area);
    int64_t n = x->dims[0], c = x->dims[1] / b.area, h = x->dims[2], v = x->dims[3];
    walk w;
    if (b.depth_first)
        OXP_TRY(walk_permuted(&w, 6, (int64_t[]){n, c, b.size, b.size, h, v},
                              (int[]){0, 1, 4, 2, 5, 3}));
    else
        OXP_TRY(walk_permuted(&w, 6, (int64_t[]){n, b.size, b.size, c, h, v},
                              (int[]){0, 3, 4, 1, 5, 2}));
    return output_walked(call, 0, x, &w, 4, (int64_t[]){n, c, h * b.size, v * b.size});
}

static oxp_status space_to_depth(op_call *call)
{
    const oxp_tensor *x = op_input(call, 0);
    blocking b = {1, 1};
    OXP_TRY(read_blocking(&b, call));
    if (x->dims[2] % b.size || x->dims[3] % b.size)
        return op_invalid("blocksize %" PRId64 " does not divide the height and width of %s",
                          b.size, SHAPE_OF(x));
    int64_t n = x->dims[0], c = x->dims[1], h = x->dims[2] / b.size, v = x->dims[3] / b.size;
    static const int orders[2][6] = {{0, 3, 5, 1, 2, 4}, {0, 1, 3, 5, 2, 4}};
    walk w;
    OXP_TRY(walk_permuted(&w, 6, (int64_t[]){n, c, h, b.size, v, b.size}, orders[b.depth_first]));
    return output_walked(call, 0, x, &w, 4, (int64_t[]){n, c * b.area, h, v});
}

static oxp_status triangle(op_call *call)
{
    const oxp_tensor *x = op_input(call, 0);
    OXP_TRY(require_rank(x, 2, "the input"));
    int64_t diagonal, height = x->dims[x->rank - 2], width = x->dims[x->rank - 1];
    OXP_TRY(op_scalar_int(&diagonal, call, 1, 0));
    diagonal = MIN(MAX(diagonal, -height), width);
    bool upper = node_int(call->node, "upper", 1);
    oxp_tensor *y;
    OXP_TRY(op_output_like(&y, call, 0, x));
    fill_elements(y->data, NULL, dtype_wide_size(y->type), y->count);
    for (size_t at = 0; at < x->count; at += width) {
        int64_t edge = (int64_t)(at / width % height) + diagonal + !upper;
        edge = MIN(MAX(edge, 0), width);
        size_t first = upper ? at + edge : at;
        tensor_read(wide_element(y, first), x, first, upper ? width - edge : edge);
    }
    return OXP_OK;
}

static oxp_status reverse_sequence(op_call *call)
{
    const oxp_tensor *x = op_input(call, 0);
    OXP_TRY(require_rank(x, 2, "the input"));
    int64_t time_axis = node_int(call->node, "time_axis", 0);
    if ((time_axis != 0 && time_axis != 1) || node_int(call->node, "batch_axis", 1) != !time_axis)
        return op_invalid("time_axis and batch_axis must be 0 and 1, in either order");
    int64_t steps = x->dims[time_axis], batch = x->dims[!time_axis];
    int_list lengths;
    OXP_TRY(require_int_list(&lengths, call, 1, NULL));
    if (lengths.count != (size_t)batch)
        return op_invalid("there are %zu lengths for a batch of %" PRId64, lengths.count, batch);
    oxp_tensor *y;
    OXP_TRY(op_output_like(&y, call, 0, x));
    int64_t strides[MAX_RANK];
    dense_strides(strides, x->rank, x->dims);
    for (int64_t b = 0; b < batch; b++) {
        int64_t length = lengths.items[b], base = b * strides[!time_axis];
        if (length < 0 || length > steps)
            return op_invalid("length %" PRId64 " is out of range for %" PRId64 " steps", length,
                              steps);
        for (int64_t t = 0; x->count && t < steps; t++)
            tensor_read(wide_element(y, base + t * strides[time_axis]), x,
                        base + (t < length ? length - 1 - t : t) * strides[time_axis], strides[1]);
    }
    return OXP_OK;
}

const op_def movement_ops[] = {
    {"Concat", concat, ROUNDING_EXACT, OP_STRINGS | OP_DEVICE_BOOLS, OP_ALL_INPUTS,
     .on_device = OP_ALL_INPUTS},
    {"DepthToSpace", depth_to_space, ROUNDING_EXACT, OP_STRINGS | OP_DEVICE_BOOLS, OP_INPUT(0),
     .on_device = OP_INPUT(0)},
    {"Expand", expand, ROUNDING_EXACT, OP_STRINGS | OP_DEVICE_BOOLS, .on_device = OP_INPUT(0)},
    {"ReverseSequence", reverse_sequence, ROUNDING_EXACT, OP_STRINGS, OP_INPUT(0)},
    {"Slice", slice, ROUNDING_EXACT, OP_STRINGS | OP_DEVICE_BOOLS, OP_INPUT(0),
     .on_device = OP_INPUT(0)},
    {"SpaceToDepth", space_to_depth, ROUNDING_EXACT, OP_STRINGS | OP_DEVICE_BOOLS, OP_INPUT(0),
     .on_device = OP_INPUT(0)},
    {"Split", split, ROUNDING_EXACT, OP_STRINGS | OP_DEVICE_BOOLS, OP_INPUT(0),
     .on_device = OP_INPUT(0)},
    {"Tile", tile, ROUNDING_EXACT, OP_STRINGS | OP_DEVICE_BOOLS, .on_device = OP_INPUT(0)},
    {"Transpose", transpose, ROUNDING_EXACT, OP_STRINGS | OP_DEVICE_BOOLS, OP_INPUT(0),
     .on_device = OP_INPUT(0)},
    {"Trilu", triangle, ROUNDING_EXACT, OP_STRINGS, OP_INPUT(0)},
    {0},
};
