#include "check/sources/habits.h"

#include "check/limits/similarity.h"
#include "check/limits/storage.h"
#include <math.h>

const habit habits[] = {
    {{.tf32 = true}, HABIT_PRODUCTS, {TO_TF32, BOTH_FACTORS}},
    {{.tf32 = true}, HABIT_PRODUCTS, {TO_TF32_TRUNCATED, BOTH_FACTORS}, true},
    {{.weights = DT_FLOAT16}, HABIT_PRODUCTS, {TO_FLOAT16, WEIGHTS}, true},
    {{.weights = DT_FLOAT16}, HABIT_PRODUCTS, {TO_FLOAT16, ALL_CONSTANTS}, true},
    {{.weights = DT_FLOAT16}, HABIT_PRODUCTS, {TO_FLOAT16_FLUSHED, WEIGHTS}, true},
    {{.coarsest = DT_FLOAT16}, HABIT_PRODUCTS, {TO_FLOAT16, BOTH_FACTORS}},
    {{.weights = DT_BFLOAT16}, HABIT_PRODUCTS, {TO_BFLOAT16, WEIGHTS}, true},
    {{.coarsest = DT_BFLOAT16}, HABIT_PRODUCTS, {TO_BFLOAT16, BOTH_FACTORS}, true},
    {{.weights = DT_INT8}, HABIT_PRODUCTS, {TO_INT8_CHANNELS, WEIGHTS}, true},
    {{.weights = DT_INT8}, HABIT_PRODUCTS, {TO_INT8, WEIGHTS}, true},
    {{.functions = 1e-4}, HABIT_FUNCTIONS},
    {{.functions = 1e-3}, HABIT_FUNCTIONS},
    {{.coarsest = DT_FLOAT16}, HABIT_STORAGE},
    {{.coarsest = DT_BFLOAT16}, HABIT_STORAGE},
    {{.sums = DT_FLOAT16}, HABIT_SUMS},
    {{.sums = DT_BFLOAT16}, HABIT_SUMS},
    {{.weights = DT_INT8, .saturates = true}, HABIT_SATURATION},
};
const size_t habit_count = COUNT_OF(habits);

/* The share of the error's norm that emulation may leave, and still confirm a habit. */
#define CONFIRMING_REST 0.25
/* In a deep network the flips of later roundings cascade, and only the weights' half of the error's
 * energy is repeated: the two errors are about as large, and have a cosine of 0.5. */
#define SUGGESTING_COSINE 0.4
#define LARGEST_RATIO 1.7
/* Standard deviations of the cosine between unrelated errors. */
#define BEYOND_CHANCE 2.5
/* Made-up errors are about twice the real ones, and one far from that has another cause. */
#define MOST_EXCESS 1.0
#define LEAST_EXCESS 0.1
/* A deep network drifts by some ten roundoffs. This only saves looking at gross errors. */
#define MOST_ROUNDOFFS 100
/* The cosine between the error and the values at which a factor explains half of its energy. */
#define FACTOR_COSINE 0.707
/* An approximation may err to one side throughout, but not by the same share: a parabola of errors
 * has a cosine of 0.91. */
#define SHEER_FACTOR_COSINE 0.97
/* Roundoffs: one for each factor of a product, and one for the result. */
#define PLAIN_FACTOR 3.0

static bool any_node(const oxp_node *node, bool (*holds)(const oxp_node *))
{
    const oxp_graph *body;
    for (size_t at = 0; (body = node_body_at(node, at)); at++)
        for (size_t i = 0; i < body->nodes.count; i++)
            if (any_node(body->nodes.items[i], holds))
                return true;
    return holds(node);
}

static bool is_product(const oxp_node *node)
{
    return node_has_trait(node, TRAIT_PRODUCT);
}

bool node_multiplies(const oxp_node *node)
{
    return any_node(node, is_product);
}

static bool is_exponential(const oxp_node *node)
{
    return node_has_trait(node, TRAIT_TRANSCENDENTAL);
}

static bool any_in(const window *w, bool (*holds)(const oxp_node *))
{
    for (size_t i = 0; i < w->count; i++)
        if (any_node(w->nodes[i], holds))
            return true;
    return false;
}

bool habit_applies(const habit *h, const envelope *e, double gap)
{
    const arithmetic *base = &e->model;
    if (!base->int8 && !e->decides && gap > MOST_ROUNDOFFS * arithmetic_roundoff(&h->adds))
        return false;
    switch (h->kind) {
    case HABIT_PRODUCTS:
        return (h->adds.weights == DT_INT8 || !(base->coarsest || base->int8)) &&
               (h->how.operands == ALL_CONSTANTS || any_in(&e->window, is_product));
    case HABIT_FUNCTIONS:
        return h->adds.functions > base->functions && any_in(&e->window, is_exponential);
    case HABIT_STORAGE:
        return !base->coarsest && !base->int8;
    case HABIT_SUMS:
        return h->adds.sums == base->coarsest && !base->sums;
    default:
        return base->int8;
    }
}

typedef struct likeness {
    double cosine;
    double ratio;    /* of the first norm to the second */
    double elements; /* that effectively count: few, if a few dominate */
} likeness;

static double error_at(const oxp_tensor *t, const oxp_tensor *right, double factor, size_t at)
{
    return tensor_double_at(t, at) - factor * tensor_double_at(right, at);
}

/* Of `a - factors[0] * right` and `b - factors[1] * right`. */
static likeness errors_alike(const oxp_tensor *a, const oxp_tensor *b, const oxp_tensor *right,
                             const double *factors)
{
    double both = 0, first = 0, second = 0, fourth = 0;
    for (size_t i = 0; i < right->count; i++) {
        double x = error_at(a, right, factors[0], i), y = error_at(b, right, factors[1], i);
        if (!isfinite(x * y))
            continue;
        both += x * y;
        first += x * x;
        second += y * y;
        fourth += y * y * y * y;
    }
    /* Normal values have a kurtosis of 3. */
    return both == 0 ? (likeness){0}
                     : (likeness){both / sqrt(first * second), sqrt(first / second),
                                  fmin(3 * second * second / fourth, (double)right->count)};
}

static likeness error_like_values(const oxp_tensor *t, const oxp_tensor *right)
{
    return errors_alike(t, right, right, (const double[]){1, 0});
}

/* Truncation shrinks a result, and so does many a fault. That likeness must not count. */
static likeness alike_but_for_factors(const oxp_tensor *a, const oxp_tensor *b,
                                      const oxp_tensor *right)
{
    likeness x = error_like_values(a, right), y = error_like_values(b, right);
    return errors_alike(a, b, right,
                        (const double[]){1 + x.cosine * x.ratio, 1 + y.cosine * y.ratio});
}

static bool is_significant(likeness l, double cosine, double deviations)
{
    return l.cosine >= cosine && l.cosine * sqrt(l.elements) >= deviations;
}

static habit_evidence weigh_emulation(const oxp_tensor *theirs, const oxp_tensor *emulated,
                                      const oxp_tensor *right, bool passes)
{
    likeness whole = errors_alike(theirs, emulated, right, (const double[]){1, 1});
    if (passes && whole.cosine > 0)
        return HABIT_EXACT;
    if (!(fabs(log(whole.ratio)) <= log(LARGEST_RATIO)))
        return HABIT_UNLIKELY;
    likeness rest = alike_but_for_factors(theirs, emulated, right);
    double left = 1 - 2 * whole.cosine / whole.ratio + 1 / (whole.ratio * whole.ratio);
    if (!is_significant(rest, SUGGESTING_COSINE, BEYOND_CHANCE))
        return HABIT_UNLIKELY;
    return left <= CONFIRMING_REST * CONFIRMING_REST ? HABIT_CONFIRMED : HABIT_SUGGESTED;
}

oxp_status habit_emulate(habit_evidence *out, judgement *j, const habit *h, const envelope *e,
                         oxp_value *value, const oxp_tensor *theirs)
{
    expectation expected = envelope_expects(e, envelope_find(e, value));
    const oxp_tensor *right = expected.value;
    oxp_tensor *emulated = NULL;
    *out = HABIT_UNLIKELY;
    *j = (judgement){0};
    if (!tensor_holds_numbers(right) || !dtype_is_float(right->type) ||
        !same_structure(right, theirs))
        return OXP_OK;
    oxp_status status = emulate(&emulated, e, value, h->how);
    if (simulator_declined(status) || (emulated && !same_structure(right, emulated))) {
        oxp_error_free(status);
        tensor_unref(emulated);
        return OXP_OK;
    }
    OXP_TRY(status);
    expected.value = emulated;
    if (h->adds.coarsest && storage_fits(theirs, h->adds.coarsest))
        expected.model.coarsest = h->adds.coarsest;
    status = judge(j, sim_pool(e->referee->sim), theirs, &expected);
    *out = weigh_emulation(theirs, emulated, right, judgement_passes(j));
    tensor_unref(emulated);
    return status;
}

/* Whether a common factor explains most of the error. Rounded inputs may mimic a small one where
 * there are few elements. */
static bool is_off_by_factor(const habit *h, const oxp_tensor *theirs, const oxp_tensor *right)
{
    likeness l = error_like_values(theirs, right);
    l.cosine = fabs(l.cosine);
    if (h->kind == HABIT_FUNCTIONS)
        return is_significant(l, SHEER_FACTOR_COSINE, BEYOND_CHANCE);
    double roundoffs = l.cosine * l.ratio / arithmetic_roundoff(&h->adds);
    return is_significant(l, FACTOR_COSINE,
                          roundoffs > PLAIN_FACTOR ? BEYOND_CHANCE : 2 * BEYOND_CHANCE);
}

oxp_status habit_resembles(bool *out, const habit *h, envelope *e, const oxp_value *value,
                           const oxp_tensor *theirs, const judgement *j)
{
    const oxp_tensor *right = envelope_find(e, value)->right;
    *out = h->kind != HABIT_STORAGE ||
           (storage_shows(theirs) && storage_fits(theirs, h->adds.coarsest));
    if (h->kind == HABIT_STORAGE || h->kind == HABIT_SATURATION || !tensor_holds_numbers(right) ||
        !same_structure(right, theirs))
        return OXP_OK;
    *out = !is_off_by_factor(h, theirs, right);
    if (!*out || e->model.int8)
        return OXP_OK;
    OXP_TRY(envelope_accepts_norm(out, e, value, theirs, j, MOST_EXCESS));
    *out &= h->kind == HABIT_FUNCTIONS || !(envelope_excess(e, value, theirs, j) < LEAST_EXCESS);
    return OXP_OK;
}
