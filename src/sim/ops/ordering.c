/* Operators that rank elements: ArgMax, ArgMin, TopK and Unique. */
#include "sim/support/leeway.h"
#include "sim/support/operands.h"
#include "sim/support/views.h"
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define TOP_BIT ((uint64_t)1 << 63)
#define WHY_UNSORTED "without sorted=1 the order is open"
#define WHY_TIE "equal values tie for this place"

/* Unsigned numbers in the order of the values, with NaN above all, as NumPy sorts. */
static uint64_t float_key(double x)
{
    uint64_t bits;
    x = x == 0 ? 0 : x;
    memcpy(&bits, &x, sizeof bits);
    return isnan(x) ? UINT64_MAX : bits & TOP_BIT ? ~bits : bits | TOP_BIT;
}

typedef struct ranking {
    op_call *call;
    const oxp_tensor *x;
    lanes l;
    bool floating, largest;
} ranking;

/* The element that comes first has the lowest key. */
static uint64_t key_at(const ranking *r, size_t at)
{
    uint64_t key = r->floating               ? float_key(r->x->f[at])
                   : r->x->type == DT_UINT64 ? (uint64_t)r->x->i[at]
                                             : (uint64_t)r->x->i[at] ^ TOP_BIT;
    return r->largest ? ~key : key;
}

/* The position of a lane's first NaN, or its length. */
static size_t first_nan(const ranking *r, size_t start)
{
    for (size_t i = 0; r->floating && i < r->l.length; i++)
        if (isnan(r->x->f[start + i * r->l.stride]))
            return i;
    return r->l.length;
}

static oxp_status start_ranking(ranking *out, int *axis, op_call *call, int64_t default_axis)
{
    const oxp_tensor *x = op_input(call, 0);
    OXP_TRY(op_axis(axis, call, "axis", default_axis, x->rank));
    *out = (ranking){call, x, lanes_along(x, *axis), dtype_is_float(x->type)};
    return OXP_OK;
}

typedef struct extreme_job {
    ranking r;
    bool last;
    int64_t *y;
} extreme_job;

static void find_extremes(void *context, size_t begin, size_t end, size_t worker)
{
    (void)worker;
    const extreme_job *job = context;
    const ranking *r = &job->r;
    for (size_t lane = begin; lane < end; lane++) {
        size_t start = lane_start(r->l, lane), best = 0, nan = first_nan(r, start);
        uint64_t best_key = key_at(r, start);
        for (size_t i = 1; i < r->l.length; i++) {
            uint64_t key = key_at(r, start + i * r->l.stride);
            if (key < best_key || (job->last && key == best_key)) {
                best = i;
                best_key = key;
            }
        }
        job->y[lane] = (int64_t)(nan < r->l.length ? nan : best);
        if (nan < r->l.length)
            op_allow(r->call, (leeway){0, lane, 1, 0, (double)r->l.length - 1, WHY_NAN});
    }
}

static oxp_status arg_extreme(op_call *call)
{
    extreme_job job = {.last = node_int(call->node, "select_last_index", 0)};
    int axis, rank = 0;
    OXP_TRY(start_ranking(&job.r, &axis, call, 0));
    job.r.largest = node_is(call->node, "ArgMax");
    const oxp_tensor *x = job.r.x;
    if (job.r.l.length == 0 && job.r.l.count > 0)
        return op_invalid("axis %d of shape %s is empty", axis, SHAPE_OF(x));
    int64_t dims[MAX_RANK] = {0};
    for (int k = 0; k < x->rank; k++)
        if (k != axis || node_int(call->node, "keepdims", 1))
            dims[rank++] = k == axis ? 1 : x->dims[k];
    oxp_tensor *y;
    OXP_TRY(op_output(&y, call, 0, DT_INT64, rank, dims));
    job.y = y->i;
    pool_for(call->pool, y->count, lane_grain(job.r.l.length), find_extremes, &job);
    return OXP_OK;
}

typedef struct entry {
    uint64_t key;
    size_t index;
} entry;

static int compare_entries(const void *left, const void *right)
{
    const entry *a = left, *b = right;
    if (a->key != b->key)
        return a->key < b->key ? -1 : 1;
    return (a->index > b->index) - (a->index < b->index);
}

typedef struct top_job {
    ranking r;
    lanes out;
    bool sorted;
    oxp_tensor *values, *indices;
    entry *spare; /* `room` a worker */
    size_t room;
} top_job;

/* Gathers what could still be among the first k, and sorts whenever the room is full. */
static void select_top(const top_job *job, entry *best, size_t start)
{
    const ranking *r = &job->r;
    size_t k = job->out.length, held = 0;
    bool full = false;
    for (size_t i = 0; i < r->l.length; i++) {
        uint64_t key = key_at(r, start + i * r->l.stride);
        if (full && key >= best[k - 1].key)
            continue;
        best[held++] = (entry){key, i};
        if (held == job->room) {
            qsort(best, held, sizeof *best, compare_entries);
            held = k;
            full = true;
        }
    }
    qsort(best, held, sizeof *best, compare_entries);
}

static void allow_ties(const top_job *job, const entry *best, size_t lane)
{
    const ranking *r = &job->r;
    size_t k = job->out.length, start = lane_start(r->l, lane), at = lane_start(job->out, lane);
    for (size_t first = 0, end; first < k; first = end) {
        for (end = first + 1; end < k && best[end].key == best[first].key;)
            end++;
        size_t low = best[first].index, high = best[end - 1].index;
        for (size_t i = high + 1; end == k && i < r->l.length; i++)
            if (key_at(r, start + i * r->l.stride) == best[first].key)
                high = i;
        for (size_t i = first; low < high && i < end; i++)
            op_allow(r->call,
                     (leeway){1, at + i * job->out.stride, 1, (double)low, (double)high, WHY_TIE});
    }
}

static void allow_any_order(const top_job *job, size_t lane)
{
    size_t k = job->out.length, at = lane_start(job->out, lane), stride = job->out.stride;
    double first = tensor_double_at(job->values, at);
    double last = tensor_double_at(job->values, at + (k - 1) * stride);
    for (size_t i = 0; k > 1 && i < k; i++, at += stride) {
        op_allow(job->r.call, (leeway){0, at, 1, MIN(first, last), MAX(first, last), WHY_UNSORTED});
        op_allow(job->r.call, (leeway){1, at, 1, 0, (double)job->r.l.length - 1, WHY_UNSORTED});
    }
}

static void find_tops(void *context, size_t begin, size_t end, size_t worker)
{
    const top_job *job = context;
    const ranking *r = &job->r;
    entry *best = job->spare + worker * job->room;
    for (size_t lane = begin; lane < end; lane++) {
        size_t start = lane_start(r->l, lane), at = lane_start(job->out, lane);
        select_top(job, best, start);
        for (size_t i = 0; i < job->out.length; i++, at += job->out.stride) {
            tensor_read(wide_element(job->values, at), r->x, start + best[i].index * r->l.stride,
                        1);
            job->indices->i[at] = (int64_t)best[i].index;
        }
        if (!r->call->bounds)
            continue;
        if (first_nan(r, start) < r->l.length) {
            allow_lane(r->call, 0, job->out, lane, WHY_NAN);
            allow_lane(r->call, 1, job->out, lane, WHY_NAN);
        } else if (job->sorted || job->out.length == 1) {
            allow_ties(job, best, lane);
        } else {
            allow_any_order(job, lane);
        }
    }
}

static oxp_status top_k(op_call *call)
{
    top_job job = {.sorted = node_int(call->node, "sorted", 1)};
    int axis;
    OXP_TRY(start_ranking(&job.r, &axis, call, -1));
    job.r.largest = node_int(call->node, "largest", 1);
    const oxp_tensor *x = job.r.x;
    int64_t k, dims[MAX_RANK];
    OXP_TRY(op_scalar_int(&k, call, 1, node_int(call->node, "k", -1)));
    if (k < 0 || k > x->dims[axis])
        return op_invalid("k is %" PRId64 ", but axis %d has size %" PRId64, k, axis,
                          x->dims[axis]);
    memcpy(dims, x->dims, x->rank * sizeof *dims);
    dims[axis] = k;
    OXP_TRY(op_output(&job.values, call, 0, x->type, x->rank, dims));
    OXP_TRY(op_output(&job.indices, call, 1, DT_INT64, x->rank, dims));
    if (job.values->count == 0)
        return OXP_OK;
    job.out = lanes_along(job.values, axis);
    job.room = MIN(2 * (size_t)k + 16, job.r.l.length + 1);
    OXP_TRY(ARENA_NEW(&job.spare, call->scratch, job.room * pool_size(call->pool)));
    pool_for(call->pool, job.out.count, lane_grain(job.r.l.length), find_tops, &job);
    return OXP_OK;
}

/* Unique compares whole slices along its axis. */
typedef struct slice_set {
    row_view rows;
    dtype type;
} slice_set;

typedef struct slice_ref {
    const slice_set *set;
    size_t index;
} slice_ref;

static int compare_values(const slice_set *set, size_t a, size_t b)
{
    if (set->type == DT_STRING)
        return str_compare(((const str *)set->rows.data)[a], ((const str *)set->rows.data)[b]);
    if (dtype_is_integer(set->type)) {
        const int64_t *values = set->rows.data;
        return integer_less(set->type, values[b], values[a]) -
               integer_less(set->type, values[a], values[b]);
    }
    const double *values = set->rows.data;
    size_t parts = dtype_wide_size(set->type) / sizeof(double);
    for (size_t k = 0; k < parts; k++) {
        uint64_t left = float_key(values[a * parts + k]), right = float_key(values[b * parts + k]);
        if (left != right)
            return left < right ? -1 : 1;
    }
    return 0;
}

static int compare_slices(const slice_ref *a, const slice_ref *b)
{
    size_t length = a->set->rows.length;
    int order = 0;
    for (size_t i = 0; order == 0 && i < length; i++)
        order = compare_values(a->set, a->index * length + i, b->index * length + i);
    return order;
}

static int compare_slices_stably(const void *left, const void *right)
{
    const slice_ref *a = left, *b = right;
    int order = compare_slices(a, b);
    return order ? order : (a->index > b->index) - (a->index < b->index);
}

/* Numbers each slice by its place among the distinct ones. */
static oxp_status number_slices(int64_t *numbers, int64_t *distinct, op_call *call,
                                const slice_set *set)
{
    size_t count = set->rows.count;
    slice_ref *order;
    OXP_TRY(ARENA_NEW(&order, call->scratch, count));
    for (size_t i = 0; i < count; i++)
        order[i] = (slice_ref){set, i};
    qsort(order, count, sizeof *order, compare_slices_stably);
    *distinct = 0;
    for (size_t i = 0; i < count; i++) {
        *distinct += i == 0 || compare_slices(&order[i - 1], &order[i]) != 0;
        numbers[order[i].index] = *distinct - 1;
    }
    if (node_int(call->node, "sorted", 1))
        return OXP_OK;
    int64_t *appearance, seen = 0;
    OXP_TRY(ARENA_NEW(&appearance, call->scratch, *distinct));
    for (size_t i = 0; i < count; i++) {
        if (!appearance[numbers[i]])
            appearance[numbers[i]] = ++seen;
        numbers[i] = appearance[numbers[i]] - 1;
    }
    return OXP_OK;
}

static oxp_status output_slices(op_call *call, const oxp_tensor *x, int axis,
                                const oxp_tensor *chosen)
{
    int64_t dims[MAX_RANK];
    memcpy(dims, x->dims, x->rank * sizeof *dims);
    dims[axis] = (int64_t)chosen->count;
    oxp_tensor *y;
    OXP_TRY(op_output(&y, call, 0, x->type, x->rank, dims));
    size_t size = shape_span(x, axis + 1, x->rank);
    for (size_t i = 0; i * size < y->count; i++)
        tensor_read(wide_element(y, i * size), x,
                    (i / chosen->count * x->dims[axis] + chosen->i[i % chosen->count]) * size,
                    size);
    return OXP_OK;
}

static oxp_status unique(op_call *call)
{
    const oxp_tensor *x = op_input(call, 0);
    int axis = 0;
    if (node_attr(call->node, "axis")) {
        OXP_TRY(op_axis(&axis, call, "axis", 0, x->rank));
    } else {
        oxp_tensor *flat;
        OXP_TRY(tensor_reshaped(&flat, x, 1, (int64_t[]){(int64_t)x->count}));
        OXP_TRY(op_keep(call, flat));
        x = flat;
    }
    slice_set set = {.type = x->type};
    OXP_TRY(rows_over_axes(&set.rows, call, x, all_axes(x->rank) & ~((axis_set)1 << axis)));
    oxp_tensor *firsts, *inverse, *counts;
    int64_t distinct;
    OXP_TRY(op_output(&inverse, call, 2, DT_INT64, 1, &x->dims[axis]));
    OXP_TRY(number_slices(inverse->i, &distinct, call, &set));
    OXP_TRY(op_output(&firsts, call, 1, DT_INT64, 1, &distinct));
    OXP_TRY(op_output(&counts, call, 3, DT_INT64, 1, &distinct));
    fill_elements(counts->data, NULL, sizeof *counts->i, counts->count);
    for (size_t i = 0; i < inverse->count; i++)
        if (counts->i[inverse->i[i]]++ == 0)
            firsts->i[inverse->i[i]] = (int64_t)i;

    bool has_nan = false;
    for (size_t i = 0; call->bounds && dtype_is_float(x->type) && i < x->count; i++)
        has_nan |= isnan(x->f[i]);
    for (size_t slot = 0; has_nan && slot < call->output_count; slot++)
        allow_any(call, slot, 0, SIZE_MAX, WHY_NAN);
    return output_slices(call, x, axis, firsts);
}

const op_def ordering_ops[] = {
    {"ArgMax", arg_extreme, ROUNDING_EXACT},
    {"ArgMin", arg_extreme, ROUNDING_EXACT},
    {"TopK", top_k, ROUNDING_EXACT},
    {"Unique", unique, ROUNDING_EXACT, OP_STRINGS},
    {0},
};
