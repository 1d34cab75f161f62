#include "check/limits/element.h"

#include "base/vectorised.h"
#include "check/limits/excuses.h"
#include "check/limits/roles.h"
#include "check/limits/similarity.h"
#include "check/limits/storage.h"
#include "sim/allowance.h"
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    PIECE = 512,
    GRAIN = 32 * PIECE,
};

/* Two operands, each rounded to 11 bits. */
#define TF32_LOSS 0x1p-10
/* Each partial sum in a 16-bit accumulator is rounded, by 0.4 roundoffs of itself on average. Over
 * n terms that adds up to a deviation of half a roundoff of the scale where their signs vary, and
 * of sqrt(n) / 4 roundoffs of the sum where they do not. These are six such deviations. */
#define ACCUMULATOR_UNITS 3.0
#define ACCUMULATOR_DRIFT 1.5
/* Softmax and Tanh are quotients of two approximations. */
#define FUNCTION_UNITS 2.0
enum {
    /* A grid with fewer steps over the tensor's values is no 8-bit rounding of them. */
    FEWEST_STEPS = 8,
    /* How many times wider than a tensor its calibrated range is taken to be, where its values are
     * too few to show the step. */
    UNSEEN_RANGE = 4,
};

bool dtype_is_coarse(dtype type)
{
    return dtype_is_float(type) && dtype_bits(type) < 32;
}

double accumulation_roundoff(dtype type)
{
    return dtype_roundoff(type == DT_FLOAT64 || type == DT_COMPLEX128 ? DT_FLOAT64 : DT_FLOAT32);
}

size_t count_numbers(const oxp_tensor *t)
{
    if (t->kind == KIND_TENSOR)
        return t->type == DT_STRING ? 0 : t->count * (dtype_wide_size(t->type) / sizeof(double));
    size_t count = 0;
    for (size_t i = 0; i < t->count; i++)
        count += count_numbers(t->items[i]);
    return count;
}

static double *copy_numbers(double *out, const oxp_tensor *t)
{
    if (t->kind != KIND_TENSOR) {
        for (size_t i = 0; i < t->count; i++)
            out = copy_numbers(out, t->items[i]);
        return out;
    }
    if (dtype_class_of(t->type) == CLASS_COMPLEX)
        tensor_read(out, t, 0, t->count);
    else if (t->type != DT_STRING)
        tensor_read_doubles(out, t, 0, t->count);
    return out + count_numbers(t);
}

oxp_status numbers_of(oxp_tensor **out, const oxp_tensor *t)
{
    if (t->kind == KIND_TENSOR && dtype_wide_size(t->type) == sizeof(double)) {
        *out = tensor_ref(t);
        return OXP_OK;
    }
    int64_t count = (int64_t)count_numbers(t);
    OXP_TRY(tensor_new(out, NULL, DT_FLOAT64, FORM_WIDE, 1, &count));
    copy_numbers((*out)->f, t);
    return OXP_OK;
}

bool same_structure(const oxp_tensor *a, const oxp_tensor *b)
{
    if (a->kind != b->kind || a->count != b->count)
        return false;
    if (a->kind == KIND_TENSOR)
        return shape_equal(a, b) && (a->type == DT_STRING) == (b->type == DT_STRING) &&
               dtype_wide_size(a->type) == dtype_wide_size(b->type);
    for (size_t i = 0; i < a->count; i++)
        if (!same_structure(a->items[i], b->items[i]))
            return false;
    return true;
}

/* The strings and integers inside containers, which no rounding touches. */
static bool exact_parts_equal(const oxp_tensor *a, const oxp_tensor *b)
{
    if (a->kind == KIND_TENSOR)
        return a->type == DT_STRING || (a->type == b->type && dtype_is_integer(a->type))
                   ? tensor_equal(a, b)
                   : true;
    for (size_t i = 0; i < a->count; i++)
        if (!exact_parts_equal(a->items[i], b->items[i]))
            return false;
    return true;
}

/* The type that sets the precision of a value's numbers. */
static dtype number_type(const oxp_tensor *t)
{
    if (t->kind != KIND_TENSOR)
        return t->count ? number_type(t->items[t->count - 1]) : DT_UNKNOWN;
    return t->type == DT_COMPLEX64 ? DT_FLOAT32 : t->type == DT_COMPLEX128 ? DT_FLOAT64 : t->type;
}

typedef struct limit_rule {
    allowance allowed; /* a spread comes on top */
    double largest;    /* of the stored type */
} limit_rule;

static limit_rule rule_for(const expectation *expected)
{
    dtype type = number_type(expected->value), stored = type;
    if (!dtype_is_float(type))
        return (limit_rule){.largest = INFINITY};
    if (dtype_roundoff(expected->model.coarsest) > dtype_roundoff(type))
        stored = expected->model.coarsest;
    limit_rule rule = {.largest = dtype_largest(stored)};
    bool exact = expected->origin && expected->origin->rounding == ROUNDING_EXACT;
    const arithmetic *model = &expected->model;
    if (exact && stored == type && !expected->spread && !model->step)
        return rule;

    /* Runtimes flush float32 subnormals to zero; the 16-bit types keep theirs. */
    double step = dtype_smallest_normal(stored);
    rule.allowed.least =
        STORED_UNITS *
        (stored == DT_FLOAT16 || dtype_bits(stored) < 16 ? step * dtype_roundoff(stored) : step);
    if (stored == DT_FLOAT32 && expected->origin)
        rule.allowed.least *=
            (double)MAX(expected->origin->terms, 1); /* each term may be flushed */
    rule.allowed.of_value = STORED_UNITS * dtype_roundoff(stored);
    if (!exact)
        rule.allowed.of_scale = expected->model.units * accumulation_roundoff(stored);
    if (model->tf32 && type == DT_FLOAT32 && node_has_trait(expected->node, TRAIT_PRODUCT))
        rule.allowed.of_scale += TF32_LOSS;
    if (model->functions && node_has_trait(expected->node, TRAIT_TRANSCENDENTAL))
        rule.allowed.of_scale += FUNCTION_UNITS * model->functions;
    if (model->sums && expected->origin && expected->origin->terms && !exact) {
        double roundoff = dtype_roundoff(model->sums);
        rule.allowed.of_scale += ACCUMULATOR_UNITS * roundoff;
        rule.allowed.of_value +=
            ACCUMULATOR_DRIFT * sqrt((double)expected->origin->terms) * roundoff;
    }
    /* Half a step for the grid, and half for a table or a rescaling on the way. */
    rule.allowed.least += model->step;
    return rule;
}

VECTORISED static void apply_rule(double *restrict out, limit_rule rule,
                                  const expectation *expected, const double *values, size_t first,
                                  size_t count)
{
    const oxp_tensor *scales = expected->origin ? expected->origin->scales[expected->slot] : NULL;
    const double *scale = scales ? scales->f + first : values;
    for (size_t i = 0; i < count; i++)
        out[i] = allowed_at(rule.allowed, values[i], scale[i]);
    const double *spread = expected->spread;
    for (size_t i = 0; spread && i < count; i++)
        out[i] += spread[first + i];
}

void expectation_limits(double *out, const expectation *expected, const double *values,
                        size_t first, size_t count)
{
    apply_rule(out, rule_for(expected), expected, values, first, count);
}

/* The slope of the limits over the magnitudes, by least squares. A factor further from 1 than that
 * takes some element past its limit, and one weak draw of the spread does not lower it. */
static double sensitivity_of(limit_rule rule, const expectation *expected,
                             const oxp_tensor *numbers)
{
    double limits = 0, values = 0;
    for (size_t k = 0; k < MIN(numbers->count, SENSITIVITY_PLACES); k++) {
        size_t at = scattered_place(k, SENSITIVITY_PLACES, numbers->count);
        double value = fabs(tensor_double_at(numbers, at)), limit;
        apply_rule(&limit, rule, expected, &value, at, 1);
        if (value < FLT_MAX) {
            limits += limit * value;
            values += value * value;
        }
    }
    return values > 0 ? limits / values : 0;
}

double expectation_sensitivity(const expectation *expected)
{
    return tensor_holds_numbers(expected->value)
               ? sensitivity_of(rule_for(expected), expected, expected->value)
               : 0;
}

/* Values that are not finite must match in kind, except within rounding of an overflow. */
static double error_between(double got, double wanted, double largest)
{
    double error = fabs(got - wanted);
    if (error <= DBL_MAX)
        return error;
    if (got == wanted || (isnan(got) && isnan(wanted)))
        return 0;
    if (isnan(got) || isnan(wanted) || (isinf(got) && isinf(wanted)))
        return INFINITY;
    double finite = isinf(got) ? wanted : got, infinite = isinf(got) ? got : wanted;
    return finite * infinite > 0 ? fmax(largest - fabs(finite), 0) : INFINITY;
}

typedef struct tally {
    size_t wrong, worst;
    double error, limit, ratio;
} tally;

typedef struct comparison {
    const oxp_tensor *got, *wanted, *alternative; /* numbers */
    const expectation *expected;
    limit_rule rule;
    unsigned char *marks; /* NULL in the first pass */
    tally *tallies;       /* one a worker */
} comparison;

/* Doubles cannot tell large integers apart. */
static bool needs_integers(const oxp_tensor *got, const oxp_tensor *against)
{
    return dtype_bits(against->type) == 64 && dtype_is_integer(against->type) &&
           dtype_is_integer(got->type);
}

static void measure_errors(double *errors, const comparison *c, const oxp_tensor *against,
                           const double *got, const double *wanted, size_t first, size_t count)
{
    for (size_t i = 0; i < count; i++)
        errors[i] = error_between(got[i], wanted[i], c->rule.largest);
    if (!needs_integers(c->got, against))
        return;
    int64_t x[PIECE], y[PIECE];
    tensor_read(x, c->got, first, count);
    tensor_read(y, against, first, count);
    for (size_t i = 0; i < count; i++)
        if (errors[i] == 0 && x[i] != y[i])
            errors[i] = (double)((uint64_t)MAX(x[i], y[i]) - (uint64_t)MIN(x[i], y[i]));
}

/* Whether every error is within `share` of its limit. A difference that is NaN is not. */
VECTORISED static bool all_within(double share, const double *got, const double *wanted,
                                  const double *limits, size_t count)
{
    int64_t outside = 0;
    for (size_t i = 0; i < count; i++)
        outside |= fabs(got[i] - wanted[i]) <= share * limits[i] ? 0 : 1;
    return !outside;
}

/* As the results of a node that only moves data have. */
static bool have_same_bytes(const oxp_tensor *a, const oxp_tensor *b, size_t first, size_t count)
{
    size_t size = dtype_bits(a->type) / 8;
    return a->form == FORM_STORED && b->form == FORM_STORED && a->type == b->type &&
           dtype_bits(a->type) % 8 == 0 &&
           memcmp((const char *)a->data + first * size, (const char *)b->data + first * size,
                  count * size) == 0;
}

static void compare_piece(const comparison *c, tally *t, size_t first, size_t count)
{
    if (!c->marks && have_same_bytes(c->got, c->wanted, first, count))
        return;
    double got_room[PIECE], wanted_room[PIECE], limits[PIECE], errors[PIECE];
    const double *got = tensor_doubles_at(got_room, c->got, first, count);
    const double *wanted = tensor_doubles_at(wanted_room, c->wanted, first, count);
    apply_rule(limits, c->rule, c->expected, wanted, first, count);
    /* Nearly every piece holds neither a wrong element nor one that is worse than the worst. */
    if (!c->marks && !needs_integers(c->got, c->wanted) &&
        all_within(MIN(t->ratio, 1), got, wanted, limits, count))
        return;
    measure_errors(errors, c, c->wanted, got, wanted, first, count);
    if (c->alternative) {
        double second[PIECE];
        wanted = tensor_doubles_at(wanted_room, c->alternative, first, count);
        measure_errors(second, c, c->alternative, got, wanted, first, count);
        for (size_t i = 0; i < count; i++)
            errors[i] = MIN(errors[i], second[i]);
    }
    for (size_t i = 0; i < count; i++) {
        if (c->marks && c->marks[first + i] == MARK_EXCUSED)
            continue;
        bool wrong = errors[i] > limits[i];
        t->wrong += wrong;
        if (c->marks)
            c->marks[first + i] = wrong ? MARK_WRONG : MARK_RIGHT;
        /* Among elements that have no limit at all, the largest error is the worst. */
        bool worse = isinf(t->ratio) ? (limits[i] == 0 || isinf(errors[i])) && errors[i] > t->error
                                     : errors[i] > t->ratio * limits[i];
        if (worse)
            *t = (tally){t->wrong, first + i, errors[i], limits[i], errors[i] / limits[i]};
    }
}

static void compare_range(void *context, size_t begin, size_t end, size_t worker)
{
    const comparison *c = context;
    tally t = c->tallies[worker];
    for (size_t first = begin; first < end; first += PIECE)
        compare_piece(c, &t, first, MIN(end - first, PIECE));
    c->tallies[worker] = t;
}

static void compare_all(judgement *out, thread_pool *pool, comparison *c)
{
    size_t workers = pool_size(pool);
    memset(c->tallies, 0, workers * sizeof *c->tallies);
    pool_for(pool, c->wanted->count, GRAIN, compare_range, c);
    tally best = c->tallies[0];
    out->wrong = 0;
    for (size_t w = 0; w < workers; w++) {
        const tally *t = &c->tallies[w];
        out->wrong += t->wrong;
        bool level = t->ratio == best.ratio;
        if (t->ratio > best.ratio || (level && t->error > best.error) ||
            (level && t->error == best.error && t->worst < best.worst))
            best = *t;
    }
    out->worst = best.worst;
    out->worst_error = best.error;
    out->worst_limit = best.limit;
    out->ratio = best.ratio;
}

static oxp_status judge_numbers(judgement *out, thread_pool *pool, comparison *c)
{
    out->count = c->wanted->count;
    out->sensitivity = sensitivity_of(c->rule, c->expected, c->wanted);
    c->tallies = calloc(pool_size(pool), sizeof *c->tallies);
    if (!c->tallies)
        return error_memory();
    compare_all(out, pool, c);
    if (out->wrong)
        c->marks = out->marks = bulk_new(out->count, 1);
    if (out->marks) {
        compare_all(out, pool, c);
        excuse_numbers(out, c->got, c->wanted, c->expected);
        if (out->excused || out->clipped)
            compare_all(out, pool, c);
    }
    free(c->tallies);
    return out->wrong && !out->marks ? error_memory() : OXP_OK;
}

static oxp_status judge_strings(judgement *out, const oxp_tensor *got, const expectation *expected)
{
    out->count = got->count;
    if (tensor_equal(got, expected->value) ||
        (expected->alternative && tensor_equal(got, expected->alternative)))
        return OXP_OK;
    out->marks = bulk_new(out->count, 1);
    if (!out->marks)
        return error_memory();
    for (size_t i = 0; i < out->count; i++)
        if (!str_equal(got->s[i], expected->value->s[i]))
            out->marks[i] = MARK_WRONG;
    excuse_by_leeway(out, got, expected);
    for (size_t i = out->count; i-- > 0;) {
        if (out->marks[i] == MARK_WRONG) {
            out->wrong++;
            out->worst = i;
            out->worst_error = out->ratio = INFINITY;
        }
    }
    return OXP_OK;
}

static void judge_other_shape(judgement *out, const oxp_tensor *got, const expectation *expected)
{
    out->misshapen = true;
    out->worst_error = out->ratio = INFINITY;
    for (size_t n = 0; expected->origin && n < expected->origin->leeways.count; n++) {
        const leeway *allowed = &expected->origin->leeways.items[n];
        bool only_empty = allowed->low > allowed->high;
        if (allowed->output == expected->slot && allowed->count == SIZE_MAX &&
            !(only_empty && got->count))
            *out = (judgement){.excused = 1, .excuse = allowed->why};
    }
}

double grid_step_of(const oxp_tensor *candidate, const oxp_tensor *right)
{
    if (!tensor_holds_numbers(right) || !dtype_is_float(right->type))
        return 0;
    double tightest = storage_tightest_step(right), step = storage_lattice(candidate).step;
    if (step > 0 && step * FEWEST_STEPS <= fmax(tightest * INT8_MAX, 1))
        return step;
    return tensor_tells_little(right) ? 0 : UNSEEN_RANGE * tightest;
}

oxp_status judge(judgement *out, thread_pool *pool, const oxp_tensor *candidate,
                 const expectation *expected)
{
    *out = (judgement){0};
    expectation used = *expected;
    if (used.alternative && !same_structure(candidate, used.alternative))
        used.alternative = NULL;
    if (!same_structure(candidate, used.value)) {
        if (!used.alternative) {
            judge_other_shape(out, candidate, expected);
            return OXP_OK;
        }
        used = (expectation){.value = used.alternative, .model = used.model};
    }
    if (candidate->kind == KIND_TENSOR && candidate->type == DT_STRING)
        return judge_strings(out, candidate, &used);
    if (candidate->kind != KIND_TENSOR && !exact_parts_equal(candidate, used.value) &&
        !(used.alternative && exact_parts_equal(candidate, used.alternative))) {
        judge_other_shape(out, candidate, expected);
        return OXP_OK;
    }
    if (dtype_roundoff(number_type(candidate)) > dtype_roundoff(used.model.coarsest))
        used.model.coarsest = number_type(candidate);
    if (used.model.int8 && !used.model.step)
        used.model.step = grid_step_of(candidate, used.value);

    oxp_tensor *got = NULL, *wanted = NULL, *alternative = NULL;
    oxp_status status = numbers_of(&got, candidate);
    if (!status)
        status = numbers_of(&wanted, used.value);
    if (!status && used.alternative)
        status = numbers_of(&alternative, used.alternative);
    if (!status) {
        comparison c = {got, wanted, alternative, &used, rule_for(&used)};
        status = judge_numbers(out, pool, &c);
    }
    tensor_unref(got);
    tensor_unref(wanted);
    tensor_unref(alternative);
    return status;
}

void judgement_free(judgement *j)
{
    bulk_free(j->marks);
    j->marks = NULL;
}

bool judgement_passes(const judgement *j)
{
    return !j->misshapen && j->wrong == 0;
}

void judgement_take_if_it_passes(judgement *failed, judgement *other)
{
    bool passes = judgement_passes(other);
    judgement_free(passes ? failed : other);
    if (passes)
        *failed = *other;
}
