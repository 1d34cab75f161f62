#include "check/limits/excuses.h"

#include "model/traits.h"
#include "tensor/stats.h"
#include <math.h>

/* The roundings of a running sum of n terms walk at random, to sqrt(n) units; this is two sigmas.
 */
#define RUNNING_SUM_SIGMAS 2
/* Winograd's F(6, 3) works on tiles of 8, and each result takes its share of the whole tile's
 * errors. In float32 they measure up to twice the usual units, of the tile's largest scale. */
#define WINOGRAD_FACTOR 2.0
enum {
    WINOGRAD_REACH = 5,
    /* A calibrated range cuts off a few outliers: this allows one value in so many, and one. */
    VALUES_A_CLIPPED = 50,
};

typedef struct judged_pair {
    const oxp_tensor *got, *wanted; /* numbers */
    const expectation *expected;
} judged_pair;

/* With no reason, it is one that a grid has cut off. */
static void excuse(judgement *out, size_t at, const char *why)
{
    out->marks[at] = MARK_EXCUSED;
    out->excused += why != NULL;
    out->clipped += why == NULL;
    out->excuse = why ? why : out->excuse;
}

void excuse_by_leeway(judgement *out, const oxp_tensor *got, const expectation *expected)
{
    for (size_t n = 0; expected->origin && n < expected->origin->leeways.count; n++) {
        const leeway *allowed = &expected->origin->leeways.items[n];
        if (allowed->output != expected->slot || allowed->first >= out->count)
            continue;
        size_t end = allowed->first + MIN(allowed->count, out->count - allowed->first);
        bool anything = allowed->low == -INFINITY && allowed->high == INFINITY;
        double slack = STORED_UNITS * dtype_roundoff(got->type);
        for (size_t i = allowed->first; i < end; i++) {
            if (out->marks[i] != MARK_WRONG)
                continue;
            double value = tensor_double_at(got, i), room = isinf(value) ? 0 : slack * fabs(value);
            if (anything || (value + room >= allowed->low && value - room <= allowed->high))
                excuse(out, i, allowed->why);
        }
    }
}

/* A running sum of n terms loses about sqrt(n) units where a pairwise one loses a few. */
static void apply_long_sum(judgement *out, const judged_pair *c)
{
    const node_result *origin = c->expected->origin;
    if (!origin || !origin->terms)
        return;
    expectation longer = *c->expected;
    longer.model.units += RUNNING_SUM_SIGMAS * sqrt((double)origin->terms);
    for (size_t i = 0; i < out->count; i++) {
        if (out->marks[i] != MARK_WRONG)
            continue;
        double wanted = tensor_double_at(c->wanted, i), limit;
        expectation_limits(&limit, &longer, &wanted, i, 1);
        if (fabs(tensor_double_at(c->got, i) - wanted) <= limit)
            excuse(out, i, "a long running sum loses more digits than a pairwise sum would");
    }
}

static bool takes_winograd(const judged_pair *c)
{
    const expectation *expected = c->expected;
    const oxp_node *node = expected->node;
    if (!expected->model.winograd || !node_among(node, "Conv ms:FusedConv") || !expected->origin ||
        !expected->origin->scales[expected->slot] || c->wanted->rank != 4)
        return false;
    const oxp_attr *strides = node_typed_attr(node, "strides", ATTR_INTS);
    const oxp_tensor *weight = node_input(node, 1) ? value_constant(node_input(node, 1)) : NULL;
    for (size_t i = 0; strides && i < strides->count; i++)
        if (strides->ints[i] != 1)
            return false;
    return weight && weight->rank == 4 && weight->dims[2] * weight->dims[3] > 1;
}

static double largest_nearby(const double *scales, size_t at, size_t height, size_t width)
{
    size_t x = at % width, y = at / width % height;
    const double *plane = scales + (at - y * width - x);
    double largest = 0;
    for (size_t row = y - MIN(y, WINOGRAD_REACH); row < MIN(y + WINOGRAD_REACH + 1, height); row++)
        for (size_t k = x - MIN(x, WINOGRAD_REACH); k < MIN(x + WINOGRAD_REACH + 1, width); k++)
            largest = fmax(largest, plane[row * width + k]);
    return isfinite(largest) ? largest : 0;
}

/* It stops at the first element that this does not explain, since the tensor is then wrong. */
static void apply_winograd(judgement *out, const judged_pair *c)
{
    if (!takes_winograd(c))
        return;
    const double *scales = c->expected->origin->scales[c->expected->slot]->f;
    double share = WINOGRAD_FACTOR * c->expected->model.units * dtype_roundoff(DT_FLOAT32);
    for (size_t i = 0; c->wanted->type != DT_FLOAT64 && i < out->count; i++) {
        if (out->marks[i] != MARK_WRONG)
            continue;
        double wanted = tensor_double_at(c->wanted, i), limit;
        expectation_limits(&limit, c->expected, &wanted, i, 1);
        limit += share *
                 largest_nearby(scales, i, (size_t)c->wanted->dims[2], (size_t)c->wanted->dims[3]);
        if (!(fabs(tensor_double_at(c->got, i) - wanted) <= limit))
            return;
        excuse(out, i, "a Winograd or FFT convolution errs in proportion to the neighbouring sums");
    }
}

/* The ends of an 8-bit grid are not known, but the tensor's own extremes may be them. */
static void apply_saturation(judgement *out, const judged_pair *c)
{
    const arithmetic *model = &c->expected->model;
    if (!model->int8 || !dtype_is_float(c->got->type))
        return;
    tensor_stats ends = tensor_statistics(c->got);
    size_t allowed = model->saturates ? SIZE_MAX : out->count / VALUES_A_CLIPPED + 1;
    for (size_t i = 0; ends.min < ends.max && i < out->count; i++) {
        if (out->marks[i] != MARK_WRONG)
            continue;
        double got = tensor_double_at(c->got, i), wanted = tensor_double_at(c->wanted, i);
        bool below = got == ends.min && wanted < got, above = got == ends.max && wanted > got;
        bool rectified = model->rectified && below && got <= 0;
        if (rectified || ((below || above) && allowed && allowed--))
            excuse(out, i, NULL);
    }
}

static void apply_own_excuse(judgement *out, const judged_pair *c)
{
    const expectation *expected = c->expected;
    for (size_t i = 0; expected->excuse && i < out->count; i++) {
        if (out->marks[i] != MARK_WRONG)
            continue;
        double wanted = tensor_double_at(c->wanted, i), limit;
        expectation_limits(&limit, expected, &wanted, i, 1);
        const char *why = expected->excuse(expected->excuse_context, i, tensor_double_at(c->got, i),
                                           wanted, limit);
        if (why)
            excuse(out, i, why);
    }
}

void excuse_numbers(judgement *out, const oxp_tensor *got, const oxp_tensor *wanted,
                    const expectation *expected)
{
    judged_pair c = {got, wanted, expected};
    excuse_by_leeway(out, got, expected);
    apply_long_sum(out, &c);
    apply_winograd(out, &c);
    apply_saturation(out, &c);
    apply_own_excuse(out, &c);
}
