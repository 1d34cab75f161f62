/* Pad and CenterCropPad. A negative pad crops, and the padding then sees only what is left. */
#include "sim/support/lanes.h"
#include "sim/support/on_device.h"
#include "sim/support/operands.h"
#include "sim/support/views.h"
#include <inttypes.h>

typedef struct pad_job {
    const oxp_tensor *x;
    oxp_tensor *y;
    pad_mode mode;
    const void *value; /* a wide element, or NULL for zero */
    int64_t before[MAX_RANK], after[MAX_RANK];
} pad_job;

/* How many positions of the input survive the cropping; below 0 when the crops overlap. */
static int64_t kept_size(const pad_job *job, int axis)
{
    return job->x->dims[axis] + MIN(job->before[axis], 0) + MIN(job->after[axis], 0);
}

static int64_t source_position(const pad_job *job, int axis, int64_t position)
{
    return pad_source(job->mode, kept_size(job, axis), job->before[axis], position);
}

/* The first element of the input's row behind a row of the output, or -1 for the constant. */
static int64_t source_row(const pad_job *job, size_t row)
{
    int last = job->x->rank - 1;
    int64_t offset = 0, stride = job->x->dims[last];
    for (int axis = last - 1; axis >= 0; axis--) {
        int64_t position = source_position(job, axis, (int64_t)(row % job->y->dims[axis]));
        if (position < 0)
            return -1;
        offset += position * stride;
        stride *= job->x->dims[axis];
        row /= job->y->dims[axis];
    }
    return offset;
}

static void pad_rows(void *context, size_t begin, size_t end, size_t worker)
{
    (void)worker;
    const pad_job *job = context;
    int last = job->x->rank - 1;
    int64_t width = job->y->dims[last], kept = kept_size(job, last);
    size_t size = dtype_wide_size(job->y->type);
    for (size_t row = begin; row < end; row++) {
        char *y = wide_element(job->y, row * width);
        int64_t from = source_row(job, row);
        if (job->mode == PAD_CONSTANT)
            fill_elements(y, job->value, size, width);
        for (int64_t i = 0, count; from >= 0 && i < width; i += count) {
            int64_t position = source_position(job, last, i);
            count = i == MAX(job->before[last], 0) && kept > 0 ? kept : 1;
            if (position >= 0)
                tensor_read(y + i * size, job->x, from + position, count);
        }
    }
}

static oxp_status pad_on_device(op_call *call, const pad_job *job)
{
    const double *value = job->value;
    pad_arguments k = {(int64_t)job->y->count, job->y->f, job->x->f,
                       value ? *value : 0,     job->mode, job->x->rank};
    for (int axis = 0; axis < job->x->rank; axis++) {
        k.axes[axis].input = job->x->dims[axis];
        k.axes[axis].output = job->y->dims[axis];
        k.axes[axis].kept = kept_size(job, axis);
        k.axes[axis].before = job->before[axis];
    }
    return device_launch(call->device, pad, &k);
}

static oxp_status output_padded(op_call *call, pad_job *job)
{
    const oxp_tensor *x = job->x;
    if (x->rank == 0)
        return op_forward(call, 0, x);
    int64_t dims[MAX_RANK], limit = (int64_t)MAX_ELEMENTS;
    bool nothing_kept = false;
    for (int axis = 0; axis < x->rank; axis++) {
        int64_t before = job->before[axis], after = job->after[axis];
        if (MIN(before, after) < -limit || MAX(before, after) > limit ||
            x->dims[axis] + before + after < 0)
            return op_invalid("pads %" PRId64 " and %" PRId64 " do not fit axis %d of shape %s",
                              before, after, axis, SHAPE_OF(x));
        dims[axis] = x->dims[axis] + before + after;
        nothing_kept |= kept_size(job, axis) < 1;
    }
    OXP_TRY(op_output(&job->y, call, 0, x->type, x->rank, dims));
    if (job->y->count == 0)
        return OXP_OK;
    if (nothing_kept && job->mode != PAD_CONSTANT)
        return op_invalid("no elements are left to pad with; only mode constant can do that");
    if (call->on_device)
        return pad_on_device(call, job);
    size_t width = dims[x->rank - 1];
    pool_for(call->pool, job->y->count / width, lane_grain(width), pad_rows, job);
    return OXP_OK;
}

static oxp_status read_mode(pad_mode *out, const op_call *call)
{
    static const char *const names[PAD_MODES] = {"constant", "reflect", "edge", "wrap"};
    str mode = node_string(call->node, "mode", "constant");
    for (*out = 0; *out < PAD_MODES; ++*out)
        if (str_is(mode, names[*out]))
            return OXP_OK;
    return op_invalid("mode is \"%.*s\", but must be constant, reflect, edge or wrap",
                      STR_ARG(mode));
}

static oxp_status pad(op_call *call)
{
    pad_job job = {op_input(call, 0)};
    OXP_TRY(read_mode(&job.mode, call));
    int_list pads, listed;
    OXP_TRY(require_int_list(&pads, call, 1, call->opset < 2 ? "paddings" : "pads"));
    OXP_TRY(op_int_list(&listed, call, 3, NULL));
    size_t count = listed.given ? listed.count : (size_t)job.x->rank;
    if (pads.count != 2 * count)
        return op_invalid("there are %zu pads for %zu axes, but each needs two", pads.count, count);
    int axes[MAX_RANK];
    OXP_TRY(listed_axes(axes, listed, count, job.x->rank));
    for (size_t i = 0; i < count; i++) {
        job.before[axes[i]] = pads.items[i];
        job.after[axes[i]] = pads.items[count + i];
    }

    const oxp_tensor *value = op_input(call, 2);
    double attribute;
    if (value && value->count) {
        OXP_TRY(require_same_type(job.x, value));
        if (value->count != 1)
            return op_invalid("the constant has shape %s, but must be a scalar", SHAPE_OF(value));
        job.value = value->data;
    } else if (dtype_is_float(job.x->type)) {
        attribute = dtype_round(job.x->type, node_float(call->node, "value", 0));
        job.value = &attribute;
    }
    return output_padded(call, &job);
}

static oxp_status center_crop_pad(op_call *call)
{
    pad_job job = {op_input(call, 0)};
    int_list sizes, listed;
    OXP_TRY(require_int_list(&sizes, call, 1, NULL));
    OXP_TRY(op_int_list(&listed, call, SIZE_MAX, "axes"));
    int axes[MAX_RANK];
    OXP_TRY(
        listed_axes(axes, listed, listed.given ? sizes.count : (size_t)job.x->rank, job.x->rank));
    if (!listed.given && sizes.count != (size_t)job.x->rank)
        return op_invalid("there are %zu sizes for shape %s", sizes.count, SHAPE_OF(job.x));
    for (size_t i = 0; i < sizes.count; i++) {
        if (sizes.items[i] < 0)
            return op_invalid("size %" PRId64 " is negative", sizes.items[i]);
        int64_t growth = sizes.items[i] - job.x->dims[axes[i]];
        job.before[axes[i]] = growth / 2;
        job.after[axes[i]] = growth - growth / 2;
    }
    return output_padded(call, &job);
}

const op_def padding_ops[] = {
    {"CenterCropPad", center_crop_pad, ROUNDING_EXACT, OP_STRINGS, OP_INPUT(0),
     .on_device = OP_INPUT(0)},
    {"Pad", pad, ROUNDING_EXACT, OP_STRINGS, OP_INPUT(0), .on_device = OP_INPUT(0)},
    {0},
};
