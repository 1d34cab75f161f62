/* The Reduce operators. The reduced axes become rows, and each row gives one element. */
#include "sim/kernels/vmath.h"
#include "sim/support/leeway.h"
#include "sim/support/on_device.h"
#include "sim/support/operands.h"
#include "sim/support/rows.h"
#include "sim/support/running_sum.h"
#include "sim/support/views.h"
#include <math.h>

#define WHY_EMPTY "the specification leaves this undefined for an empty set"

typedef struct row {
    union {
        const double *f;
        const int64_t *i;
    };
    size_t length;
    dtype type;
    bool bounds;
} row;

typedef struct reduced {
    union {
        double f;
        int64_t i;
    };
    double scale;
    const char *open; /* why any value is allowed, or NULL */
} reduced;

typedef reduced (*row_reducer)(row r);

static reduced sum_floats(row r)
{
    double sizes = r.bounds ? row_sum_abs(r.f, r.length) : 0;
    bool overflows = isfinite(sizes) && sizes > dtype_largest(working_type(r.type));
    return (reduced){{vmath_sum(r.f, r.length)}, sizes, overflows ? WHY_PARTIAL : NULL};
}

static reduced mean_floats(row r)
{
    reduced sum = sum_floats(r);
    double n = (double)r.length;
    return (reduced){{sum.f / n}, sum.scale / n, r.length ? sum.open : WHY_EMPTY};
}

static reduced l1_floats(row r)
{
    double sum = row_sum_abs(r.f, r.length);
    return (reduced){{sum}, sum};
}

static reduced sum_square_floats(row r)
{
    double sum = row_sum_squares(r.f, r.length, 0);
    return (reduced){{sum}, sum};
}

static reduced l2_floats(row r)
{
    double sum = row_sum_squares(r.f, r.length, 0);
    bool open = squares_leave_range(r.type, sum, r.length);
    return (reduced){{sqrt(sum)}, sqrt(sum), open ? WHY_SQUARES : NULL};
}

static reduced log_sum_floats(row r)
{
    reduced sum = sum_floats(r);
    double y = log(sum.f), relative = sum.scale / fabs(sum.f);
    bool cancels = relative * dtype_roundoff(working_type(r.type)) > 0x1p-6;
    return (reduced){{y}, fabs(y) + relative, cancels ? "the sum cancels to rounding" : sum.open};
}

static reduced log_sum_exp_floats(row r)
{
    double largest = vmath_max(r.f, r.length);
    if (!isfinite(largest))
        return (reduced){{largest}, 0, isnan(largest) ? WHY_NAN : r.length ? WHY_INFINITY : NULL};
    inexact y = inexact_add(inexact_of(largest), row_log_sum_exp(r.f, r.length, largest));
    return (reduced){{y.value}, y.scale};
}

/* Every factor adds a relative error of its own, whatever the order. */
static reduced product_floats(row r)
{
    double product = 1, most = 1, least = 1;
    for (size_t i = 0; i < r.length; i++) {
        product *= r.f[i];
        most = MAX(most, fabs(product));
        least = MIN(least, fabs(product));
    }
    dtype working = working_type(r.type);
    double largest = dtype_largest(working), smallest = dtype_smallest_normal(working);
    bool open = (most > largest && fabs(product) <= largest) ||
                (least < smallest && fabs(product) >= smallest);
    return (reduced){{product}, fabs(product) * sqrt((double)r.length), open ? WHY_PARTIAL : NULL};
}

static reduced max_floats(row r)
{
    double y = vmath_max(r.f, r.length);
    return (reduced){{y}, 0, isnan(y) ? WHY_NAN : NULL};
}

static reduced min_floats(row r)
{
    double y = INFINITY;
    for (size_t i = 0; i < r.length; i++)
        y = min_or_nan(r.f[i], y);
    return (reduced){{y}, 0, isnan(y) ? WHY_NAN : NULL};
}

static reduced wrapped(dtype type, exact_integer value, bool overflowed)
{
    int64_t y = dtype_wrap(type, (int64_t)value);
    return (reduced){.i = y,
                     .open = overflowed || integer_exact(type, y) != value ? WHY_OVERFLOW : NULL};
}

static exact_integer exact_sum(row r, bool sizes)
{
    exact_integer sum = 0;
    for (size_t i = 0; i < r.length; i++) {
        exact_integer x = integer_exact(r.type, r.i[i]);
        sum += sizes && x < 0 ? -x : x;
    }
    return sum;
}

static reduced sum_integers(row r)
{
    return wrapped(r.type, exact_sum(r, false), false);
}

static reduced l1_integers(row r)
{
    return wrapped(r.type, exact_sum(r, true), false);
}

static reduced mean_integers(row r)
{
    if (r.length == 0)
        return (reduced){.open = WHY_EMPTY};
    exact_integer sum = exact_sum(r, false);
    return (reduced){.i = (int64_t)(sum / r.length), .open = wrapped(r.type, sum, false).open};
}

static reduced sum_square_integers(row r)
{
    exact_integer sum = 0;
    bool overflowed = false;
    for (size_t i = 0; i < r.length; i++) {
        exact_integer x = integer_exact(r.type, r.i[i]), square;
        overflowed |= __builtin_mul_overflow(x, x, &square);
        overflowed |= __builtin_add_overflow(sum, square, &sum);
    }
    return wrapped(r.type, sum, overflowed);
}

static reduced product_integers(row r)
{
    exact_integer product = 1;
    bool overflowed = false;
    for (size_t i = 0; i < r.length; i++) {
        overflowed |= __builtin_mul_overflow(product, integer_exact(r.type, r.i[i]), &product);
        overflowed &= r.i[i] != 0;
    }
    return wrapped(r.type, product, overflowed);
}

static reduced max_integers(row r)
{
    int64_t y = dtype_min(r.type);
    for (size_t i = 0; i < r.length; i++)
        y = integer_less(r.type, y, r.i[i]) ? r.i[i] : y;
    return (reduced){.i = y};
}

static reduced min_integers(row r)
{
    int64_t y = dtype_max(r.type);
    for (size_t i = 0; i < r.length; i++)
        y = integer_less(r.type, r.i[i], y) ? r.i[i] : y;
    return (reduced){.i = y};
}

/* The next three are functions of real numbers, whose result is truncated. */
static reduced truncated(row r, double value, const char *open)
{
    if (!isfinite(value))
        return (reduced){.i = dtype_min(r.type), .open = "the result is not finite"};
    return (reduced){.i = dtype_wrap(r.type, double_to_int(value)), .open = open};
}

static reduced l2_integers(row r)
{
    double sum = 0;
    for (size_t i = 0; i < r.length; i++)
        sum += integer_value(r.type, r.i[i]) * integer_value(r.type, r.i[i]);
    return truncated(r, sqrt(sum), sum_square_integers(r).open);
}

static reduced log_sum_integers(row r)
{
    return truncated(r, log((double)exact_sum(r, false)), sum_integers(r).open);
}

static reduced log_sum_exp_integers(row r)
{
    double largest = integer_value(r.type, max_integers(r).i), sum = 0;
    for (size_t i = 0; i < r.length; i++)
        sum += exp(integer_value(r.type, r.i[i]) - largest);
    return truncated(r, largest + log(sum),
                     "the specification does not say where integers are truncated here");
}

typedef struct reducer {
    const char *op_type;
    row_reducer floats, integers;
    bool picks;               /* one of the elements, so that nothing is lost */
    formula term, join, last; /* on the device; `last` also gets the length of a row */
} reducer;

static const reducer reducers[] = {
    {"ReduceL1", l1_floats, l1_integers, false, FORMULA_Abs, FORMULA_Add, FORMULA_Identity},
    {"ReduceL2", l2_floats, l2_integers, false, FORMULA_squared_distance, FORMULA_Add,
     FORMULA_Sqrt},
    {"ReduceLogSum", log_sum_floats, log_sum_integers, false, FORMULA_Identity, FORMULA_Add,
     FORMULA_Log},
    {"ReduceLogSumExp", log_sum_exp_floats, log_sum_exp_integers},
    {"ReduceMax", max_floats, max_integers, true, FORMULA_Identity, FORMULA_Max, FORMULA_Identity},
    {"ReduceMean", mean_floats, mean_integers, false, FORMULA_Identity, FORMULA_Add, FORMULA_Div},
    {"ReduceMin", min_floats, min_integers, true, FORMULA_Identity, FORMULA_Min, FORMULA_Identity},
    {"ReduceProd", product_floats, product_integers},
    {"ReduceSum", sum_floats, sum_integers, false, FORMULA_Identity, FORMULA_Add, FORMULA_Identity},
    {"ReduceSumSquare", sum_square_floats, sum_square_integers, false, FORMULA_squared_distance,
     FORMULA_Add, FORMULA_Identity},
};

typedef struct reduce_job {
    op_call *call;
    row_view rows;
    row_reducer reduce;
    oxp_tensor *y;
    double *scale;
} reduce_job;

static void reduce_range(void *context, size_t begin, size_t end, size_t worker)
{
    (void)worker;
    const reduce_job *job = context;
    size_t length = job->rows.length;
    for (size_t at = begin; at < end; at++) {
        const double *first = length ? (const double *)job->rows.data + at * length : NULL;
        reduced result = job->reduce((row){{first}, length, job->y->type, job->call->bounds});
        if (dtype_is_float(job->y->type))
            job->y->f[at] = result.f;
        else
            job->y->i[at] = result.i;
        if (job->scale)
            job->scale[at] = result.scale;
        if (result.open)
            allow_any(job->call, 0, at, 1, result.open);
    }
}

static oxp_status reduced_axes(axis_set *out, op_call *call, int rank)
{
    int_list axes;
    OXP_TRY(op_int_list(&axes, call, 1, "axes"));
    OXP_TRY(axis_set_of(out, axes, rank));
    if (axes.count == 0 && !node_int(call->node, "noop_with_empty_axes", 0))
        *out = all_axes(rank);
    return OXP_OK;
}

static oxp_status reduce_on_device(const reduce_job *job, const reducer *how)
{
    lanes l = {job->rows.count, job->rows.length, 1};
    double *joined;
    OXP_TRY(device_reduce_lanes(&joined, job->call, job->rows.data, l, how->term, how->join, NULL));
    job->call->rounded = true;
    return device_apply(job->call, job->y->f, job->y->type, how->last, joined, l.count,
                        (double)l.length, 0);
}

static oxp_status reduce_with(op_call *call, const reducer *how)
{
    const oxp_tensor *x = op_input(call, 0);
    axis_set axes;
    OXP_TRY(reduced_axes(&axes, call, x->rank));
    bool keep = node_int(call->node, "keepdims", 1);
    int rank = 0;
    int64_t dims[MAX_RANK] = {0};
    for (int axis = 0; axis < x->rank; axis++)
        if (keep || !axis_in(axes, axis))
            dims[rank++] = axis_in(axes, axis) ? 1 : x->dims[axis];

    reduce_job job = {call, .reduce = dtype_is_float(x->type) ? how->floats : how->integers};
    OXP_TRY(rows_over_axes(&job.rows, call, x, axes));
    OXP_TRY(op_output(&job.y, call, 0, x->type, rank, dims));
    if (call->on_device)
        return reduce_on_device(&job, how);
    if (!how->picks) {
        OXP_TRY(op_scale(&job.scale, call, 0));
        call->terms = job.rows.length;
    }
    pool_for(call->pool, job.rows.count, lane_grain(job.rows.length), reduce_range, &job);
    size_t length = job.rows.length;
    bool mean = node_is(call->node, "ReduceMean"), sums = mean || node_is(call->node, "ReduceSum");
    for (size_t i = 0; sums && x->type == DT_FLOAT32 && i < job.rows.count; i++)
        allow_running_sum(call, i, (const double *)job.rows.data + i * length, length,
                          mean ? (double)length : 1);
    return OXP_OK;
}

static oxp_status reduce(op_call *call)
{
    for (size_t i = 0; i < COUNT_OF(reducers); i++)
        if (str_is(call->node->op_type, reducers[i].op_type))
            return reduce_with(call, &reducers[i]);
    return op_unsupported("no reduction %.*s", STR_ARG(call->node->op_type));
}

const op_def reduction_ops[] = {
    {"ReduceL1", reduce, ROUNDING_SCALED, .on_device = OP_INPUT(0)},
    {"ReduceL2", reduce, ROUNDING_SCALED, .on_device = OP_INPUT(0)},
    {"ReduceLogSum", reduce, ROUNDING_SCALED, .on_device = OP_INPUT(0)},
    {"ReduceLogSumExp", reduce, ROUNDING_SCALED},
    {"ReduceMax", reduce, ROUNDING_EXACT, .on_device = OP_INPUT(0)},
    {"ReduceMean", reduce, ROUNDING_SCALED, .on_device = OP_INPUT(0)},
    {"ReduceMin", reduce, ROUNDING_EXACT, .on_device = OP_INPUT(0)},
    {"ReduceProd", reduce, ROUNDING_SCALED},
    {"ReduceSum", reduce, ROUNDING_SCALED, .on_device = OP_INPUT(0)},
    {"ReduceSumSquare", reduce, ROUNDING_SCALED, .on_device = OP_INPUT(0)},
    {0},
};
