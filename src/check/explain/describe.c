#include "check/explain/describe.h"

#include "tensor/stats.h"
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    LONGEST_SORTED = 1 << 22
};

/* A limit below this only allows for subnormal numbers. */
#define NO_LIMIT 1e-35

typedef struct wrong_tensor {
    const oxp_tensor *got, *right;
    const judgement *j;
} wrong_tensor;

static bool is_wrong(const wrong_tensor *w, size_t at)
{
    return w->j->marks[at] == MARK_WRONG;
}

short_text describe_share(size_t part, size_t whole)
{
    short_text out;
    size_t percent = (200 * part + whole) / (2 * MAX(whole, 1));
    if (part == whole)
        snprintf(out.text, sizeof out.text, "100%%");
    else if (percent == 0)
        snprintf(out.text, sizeof out.text, "under 1%%");
    else
        snprintf(out.text, sizeof out.text, "%zu%%", MIN(percent, 99));
    return out;
}

static void describe_structure(buffer *out, const oxp_tensor *got, const oxp_tensor *right)
{
    if (got->kind == KIND_TENSOR && right->kind == KIND_TENSOR && !shape_equal(got, right))
        buffer_printf(out, "the shape is %s, where %s is right", SHAPE_OF(got), SHAPE_OF(right));
    else if (got->kind == KIND_TENSOR && right->kind == KIND_TENSOR)
        buffer_printf(out, "it holds %s, where %s is right", dtype_name(got->type),
                      dtype_name(right->type));
    else if (got->kind == KIND_SEQUENCE && right->kind == KIND_SEQUENCE &&
             got->count != right->count)
        buffer_printf(out, "the sequence has %zu items, where %zu is right", got->count,
                      right->count);
    else
        buffer_puts(out, "it holds other items than it should");
}

static bool has_plain_elements(const oxp_tensor *t)
{
    return t->kind == KIND_TENSOR && dtype_wide_size(t->type) == sizeof(double);
}

/* The element that is furthest past its limit need not be the one with the largest error. */
static void describe_excess(buffer *out, const oxp_tensor *got, const oxp_tensor *right,
                            const judgement *j)
{
    double largest = has_plain_elements(got) ? tensor_distance_between(got, right).max_abs : 0;
    if (largest > 1.005 * j->worst_error)
        buffer_printf(out, "errors of up to %.3g, such as %.3g", largest, j->worst_error);
    else
        buffer_printf(out, "an error of %.3g,", j->worst_error);
    if (j->worst_limit < NO_LIMIT)
        buffer_puts(out, " in a value that no rounding can change");
    else
        buffer_printf(out, " where rounding explains %.2g", j->worst_limit);
}

void describe_briefly(buffer *out, const oxp_tensor *got, const oxp_tensor *right,
                      const judgement *j)
{
    if (j->misshapen)
        describe_structure(out, got, right);
    else if (isinf(j->worst_error) && has_plain_elements(got))
        buffer_printf(out, "%g where %g is right", tensor_double_at(got, j->worst),
                      tensor_double_at(right, j->worst));
    else if (isinf(j->worst_error))
        buffer_printf(out, "%zu of %zu elements differ", j->wrong, j->count);
    else
        describe_excess(out, got, right, j);
}

static size_t coordinate(const oxp_tensor *t, size_t at, int axis)
{
    return at / shape_span(t, axis + 1, t->rank) % (size_t)t->dims[axis];
}

/* Whether each wrong element lies near an end of a spatial axis, and some elements do not. */
static bool lies_on_border(const wrong_tensor *w)
{
    const oxp_tensor *t = w->got;
    bool has_inside = t->rank >= 3;
    for (int axis = 2; axis < t->rank; axis++)
        has_inside &= t->dims[axis] >= 3;
    for (size_t at = 0; has_inside && at < t->count; at++) {
        bool near_end = !is_wrong(w, at);
        for (int axis = 2; !near_end && axis < t->rank; axis++) {
            size_t size = (size_t)t->dims[axis], index = coordinate(t, at, axis);
            near_end = MIN(index, size - 1 - index) < MIN(MAX(size / 8, 1), 4);
        }
        if (!near_end)
            return false;
    }
    return has_inside;
}

static void describe_place(buffer *out, const wrong_tensor *w)
{
    const oxp_tensor *t = w->got;
    if (w->j->wrong < 2 || w->j->wrong == t->count)
        return;
    for (int axis = 0; axis < t->rank; axis++) {
        size_t index = coordinate(t, w->j->worst, axis), at = 0;
        while (at < t->count && (!is_wrong(w, at) || coordinate(t, at, axis) == index))
            at++;
        if (t->dims[axis] < 2 || at < t->count)
            continue;
        if (axis == 1 && t->rank >= 4)
            buffer_printf(out, ", all in channel %zu", index);
        else
            buffer_printf(out, ", all at index %zu of axis %d", index, axis);
        return;
    }
    if (lies_on_border(w))
        buffer_puts(out, ", all on the border");
}

/* Whether got = right * factor + offset fits nearly all wrong elements, as far as the error goes.
 */
static bool fits_line(const wrong_tensor *w, double factor, double offset)
{
    size_t fitting = 0;
    for (size_t at = 0; at < w->got->count; at++) {
        double got = tensor_double_at(w->got, at), right = tensor_double_at(w->right, at);
        fitting +=
            is_wrong(w, at) && fabs(right * factor + offset - got) <= 0.02 * fabs(got - right);
    }
    return fitting >= w->j->wrong - w->j->wrong / 20;
}

static bool is_transposed(const wrong_tensor *w)
{
    const oxp_tensor *t = w->got;
    if (t->rank < 2 || t->dims[t->rank - 1] != t->dims[t->rank - 2])
        return false;
    size_t side = (size_t)t->dims[t->rank - 1];
    for (size_t at = 0; at < t->count; at++) {
        size_t row = at / side % side, column = at % side;
        size_t mirrored = at - row * side - column + column * side + row;
        double miss = fabs(tensor_double_at(t, at) - tensor_double_at(w->right, mirrored));
        if (!(miss <= 1e-3 * w->j->worst_error))
            return false;
    }
    return true;
}

static int by_value(const void *a, const void *b)
{
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

static bool is_reordered(const wrong_tensor *w)
{
    size_t count = w->got->count;
    double *both = count <= LONGEST_SORTED ? malloc(2 * count * sizeof *both) : NULL;
    bool same = both != NULL;
    if (same) {
        tensor_read_doubles(both, w->got, 0, count);
        tensor_read_doubles(both + count, w->right, 0, count);
        qsort(both, count, sizeof *both, by_value);
        qsort(both + count, count, sizeof *both, by_value);
    }
    for (size_t i = 0; same && i < count; i++)
        same = fabs(both[i] - both[count + i]) <= 1e-4 * w->j->worst_error;
    free(both);
    return same;
}

static void describe_kind(buffer *out, const wrong_tensor *w)
{
    double got = tensor_double_at(w->got, w->j->worst);
    double right = tensor_double_at(w->right, w->j->worst);
    if (w->j->wrong < 4 || !isfinite(got) || !isfinite(right))
        return;
    if (fits_line(w, 0, got))
        buffer_printf(out, "; they are all %.6g", got);
    else if (fits_line(w, -1, 0))
        buffer_puts(out, "; they have the wrong sign");
    else if (right != 0 && fits_line(w, got / right, 0))
        buffer_printf(out, "; they are off by a constant factor of %.5g", got / right);
    else if (fits_line(w, 1, got - right))
        buffer_printf(out, "; they are off by a constant %+.4g", got - right);
    else if (is_transposed(w))
        buffer_puts(out, "; the last two axes are transposed");
    else if (is_reordered(w))
        buffer_puts(out, "; the values are right but in another order");
}

static void describe_element(buffer *out, const oxp_tensor *t, size_t at)
{
    if (dtype_is_integer(t->type) && t->type != DT_UINT64)
        buffer_printf(out, "%" PRId64, tensor_int_at(t, at));
    else
        buffer_printf(out, "%.7g", tensor_double_at(t, at));
}

void describe_error(buffer *out, const oxp_tensor *got, const oxp_tensor *right, const judgement *j)
{
    if (j->misshapen || !j->marks || !has_plain_elements(got) || !shape_equal(got, right)) {
        describe_briefly(out, got, right, j);
        return;
    }
    wrong_tensor w = {got, right, j};
    if (j->count == 1)
        buffer_puts(out, "its value is ");
    else if (j->wrong == 1)
        buffer_printf(out, "1 of %zu elements is wrong", j->count);
    else if (j->wrong == j->count)
        buffer_printf(out, "all %zu elements are wrong", j->count);
    else
        buffer_printf(out, "%s of the elements are wrong", describe_share(j->wrong, j->count).text);
    describe_place(out, &w);
    describe_kind(out, &w);

    int64_t position[MAX_RANK];
    for (int axis = 0; axis < got->rank; axis++)
        position[axis] = (int64_t)coordinate(got, j->worst, axis);
    if (j->count > 1)
        buffer_printf(out, "; at %s it is ", shape_text(got->rank, position).text);
    describe_element(out, got, j->worst);
    buffer_puts(out, " instead of ");
    describe_element(out, right, j->worst);
    if (j->worst_limit >= NO_LIMIT && isfinite(j->worst_error))
        buffer_printf(out, ", where rounding explains %.2g", j->worst_limit);
}
