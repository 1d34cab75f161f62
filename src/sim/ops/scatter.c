/* Operators that write updates into a copy of their data. */
#include "sim/support/indices.h"
#include "sim/support/leeway.h"
#include "sim/support/operands.h"
#include <inttypes.h>
#include <math.h>
#include <string.h>

typedef enum merging {
    MERGE_NONE,
    MERGE_ADD,
    MERGE_MUL,
    MERGE_MAX,
    MERGE_MIN,
    MERGE_MEAN,
    MERGINGS
} merging;

typedef struct scatter_job {
    op_call *call;
    addressed targets;
    const oxp_tensor *updates;
    merging how;
    oxp_tensor *y;
    double *scale;
    size_t *hits;        /* updates to each block of the output; NULL when nothing needs them */
    exact_integer *sums; /* for the mean of integers */
} scatter_job;

static oxp_status read_merging(merging *out, const op_call *call, dtype type)
{
    static const char *const names[MERGINGS] = {"none", "add", "mul", "max", "min", "mean"};
    str name = node_string(call->node, "reduction", "none");
    for (*out = 0; *out < MERGINGS && !str_is(name, names[*out]);)
        ++*out;
    if (*out == MERGINGS)
        return op_invalid("there is no reduction \"%.*s\"", STR_ARG(name));
    if (*out != MERGE_NONE && !dtype_is_float(type) && !dtype_is_integer(type))
        return op_unsupported("reduction %s of %s is not implemented", names[*out],
                              dtype_name(type));
    return OXP_OK;
}

static void merge_float(const scatter_job *job, size_t at, double update)
{
    double *y = &job->y->f[at];
    if (job->how == MERGE_MUL)
        *y *= update;
    else if (job->how == MERGE_MAX)
        *y = max_or_nan(*y, update);
    else if (job->how == MERGE_MIN)
        *y = min_or_nan(*y, update);
    else {
        if (job->scale)
            job->scale[at] = MAX(job->scale[at], fabs(*y)) + fabs(update);
        *y += update;
    }
}

static void merge_integer(const scatter_job *job, size_t at, int64_t update)
{
    int64_t *y = &job->y->i[at];
    dtype type = job->y->type;
    if (job->how == MERGE_MEAN)
        job->sums[at] += integer_exact(type, update);
    else if (job->how == MERGE_ADD)
        *y = (int64_t)((uint64_t)*y + (uint64_t)update);
    else if (job->how == MERGE_MUL)
        *y = (int64_t)((uint64_t)*y * (uint64_t)update);
    else if (integer_less(type, *y, update) == (job->how == MERGE_MAX))
        *y = update;
}

static void merge_block(const scatter_job *job, size_t number)
{
    size_t size = job->targets.size, target = job->targets.blocks[number];
    size_t at = target * size, from = number * size, bytes = size * dtype_wide_size(job->y->type);
    bool repeated = job->hits && job->hits[target]++;
    if (job->how == MERGE_NONE) {
        if (repeated &&
            memcmp(wide_element(job->y, at), wide_element(job->updates, from), bytes) != 0)
            allow_any(job->call, 0, at, size, "repeated indices leave open which update wins");
        tensor_read(wide_element(job->y, at), job->updates, from, size);
        return;
    }
    for (size_t i = 0; i < size; i++)
        if (dtype_is_float(job->y->type))
            merge_float(job, at + i, job->updates->f[from + i]);
        else
            merge_integer(job, at + i, job->updates->i[from + i]);
}

/* Updates are merged one by one into the output, which rounds each partial result. */
static void finish_element(const scatter_job *job, size_t at, size_t hits)
{
    oxp_tensor *y = job->y;
    if (job->sums) {
        exact_integer sum = job->sums[at] + integer_exact(y->type, y->i[at]), terms = hits + 1;
        y->i[at] = (int64_t)(sum / terms - (sum % terms < 0));
    }
    if (!dtype_is_float(y->type))
        return;
    double terms = (double)hits + 1, divisor = job->how == MERGE_MEAN ? terms : 1;
    y->f[at] /= divisor;
    if ((job->how == MERGE_MAX || job->how == MERGE_MIN) && isnan(y->f[at]))
        allow_any(job->call, 0, at, 1, WHY_NAN);
    if (!job->scale)
        return;
    double size = job->how == MERGE_MUL ? fabs(y->f[at]) : job->scale[at] / divisor;
    job->scale[at] = size * (sqrt(terms) + narrow_rounding_weight(y->type) * sqrt(terms - 2));
}

static oxp_status output_copy(oxp_tensor **out, op_call *call, const oxp_tensor *data)
{
    OXP_TRY(op_output_like(out, call, 0, data));
    tensor_read((*out)->data, data, 0, data->count);
    return OXP_OK;
}

static oxp_status scatter(scatter_job *job)
{
    op_call *call = job->call;
    const oxp_tensor *data = op_input(call, 0), *updates = job->updates = op_input(call, 2);
    const addressed *targets = &job->targets;
    OXP_TRY(require_same_type(data, updates));
    if (updates->rank != targets->rank ||
        memcmp(updates->dims, targets->dims, targets->rank * sizeof *targets->dims) != 0)
        return op_invalid("updates has shape %s, but the indices call for %s", SHAPE_OF(updates),
                          SHAPE_OF(targets));
    OXP_TRY(read_merging(&job->how, call, data->type));
    OXP_TRY(output_copy(&job->y, call, data));
    OXP_TRY(op_scale(&job->scale, call, 0));
    if (job->scale)
        fill_elements(job->scale, NULL, sizeof *job->scale, data->count);
    if (data->count == 0)
        return OXP_OK;

    size_t blocks = data->count / targets->size;
    if (call->bounds || job->how == MERGE_MEAN)
        OXP_TRY(ARENA_NEW(&job->hits, call->scratch, blocks));
    if (job->how == MERGE_MEAN && dtype_is_integer(data->type))
        OXP_TRY(ARENA_NEW(&job->sums, call->scratch, data->count));
    for (size_t number = 0; number < targets->count; number++)
        merge_block(job, number);
    for (size_t k = 0; job->hits && job->how != MERGE_NONE && k < blocks; k++)
        for (size_t i = 0; job->hits[k] && i < targets->size; i++)
            finish_element(job, k * targets->size + i, job->hits[k]);
    call->rounded = job->how == MERGE_NONE;
    return OXP_OK;
}

static oxp_status scatter_elements(op_call *call)
{
    scatter_job job = {call};
    int axis;
    OXP_TRY(op_axis(&axis, call, "axis", 0, op_input(call, 0)->rank));
    OXP_TRY(address_elements(&job.targets, call, axis));
    return scatter(&job);
}

static oxp_status scatter_nd(op_call *call)
{
    scatter_job job = {call};
    OXP_TRY(address_tuples(&job.targets, call, 0));
    return scatter(&job);
}

static oxp_status tensor_scatter(op_call *call)
{
    const oxp_tensor *past = op_input(call, 0), *update = op_input(call, 1);
    OXP_TRY(require_same_type(past, update));
    int axis;
    OXP_TRY(op_axis(&axis, call, "axis", -2, past->rank));
    bool fits = axis > 0 && update->rank == past->rank;
    for (int k = 0; fits && k < past->rank; k++)
        fits = k == axis ? update->dims[k] <= past->dims[k] : update->dims[k] == past->dims[k];
    if (!fits)
        return op_invalid("an update of shape %s does not go into a cache of %s along axis %d",
                          SHAPE_OF(update), SHAPE_OF(past), axis);
    str mode = node_string(call->node, "mode", "linear");
    if (!str_is(mode, "linear") && !str_is(mode, "circular"))
        return op_invalid("mode is \"%.*s\", but must be linear or circular", STR_ARG(mode));
    int_list starts;
    OXP_TRY(op_int_list(&starts, call, 2, NULL));
    if (starts.given && starts.count != (size_t)past->dims[0])
        return op_invalid("there are %zu write indices for shape %s", starts.count, SHAPE_OF(past));

    oxp_tensor *y;
    OXP_TRY(output_copy(&y, call, past));
    int64_t capacity = past->dims[axis], length = update->dims[axis];
    size_t size = shape_span(past, axis + 1, past->rank), per_batch = shape_span(past, 1, axis);
    for (size_t lane = 0; update->count && lane < past->dims[0] * per_batch; lane++) {
        int64_t start = starts.given ? starts.items[lane / per_batch] : 0;
        if (start < 0 || (str_is(mode, "linear") && start > capacity - length))
            return op_invalid("write index %" PRId64 " leaves the cache", start);
        for (int64_t k = 0; k < length; k++)
            tensor_read(
                wide_element(y, (lane * capacity + (start % capacity + k) % capacity) * size),
                update, (lane * length + k) * size, size);
    }
    return OXP_OK;
}

const op_def scatter_ops[] = {
    {"Scatter", scatter_elements, ROUNDING_EXACT, OP_STRINGS, OP_INPUT(0), 3},
    {"ScatterElements", scatter_elements, ROUNDING_SCALED, OP_STRINGS, OP_INPUT(0)},
    {"ScatterND", scatter_nd, ROUNDING_SCALED, OP_STRINGS, OP_INPUT(0)},
    {"TensorScatter", tensor_scatter, ROUNDING_EXACT, OP_STRINGS, OP_INPUT(0) | OP_INPUT(1)},
    {0},
};
