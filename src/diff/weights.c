#include "diff/weights.h"

#include "align/content.h"
#include "base/vectorised.h"
#include <math.h>
#include <stdio.h>
#include <string.h>

enum {
    PIECE = 512,
    LANES = 8,
    FIRST_LOOK = 16, /* values: most guesses fail within them */
    HIGHEST_PERMUTED_RANK = 5,
    FEWEST_FOR_A_FIT = 4,
    FEWEST_FOR_CHANCE = 16,
    MOST_CHANNELS = 1 << 14,
    NOISE = 8, /* roundoffs, by which two ways to fold a normalisation differ */
};

/* Over the pairs of finite values. */
typedef struct sums {
    double differing, largest, a, b, aa, bb, ab, dd;
} sums;

typedef struct lane_sums {
    double differing[LANES], largest[LANES], a[LANES], b[LANES], aa[LANES], bb[LANES], ab[LANES],
        dd[LANES];
} lane_sums;

/* `size` is a multiple of LANES. A zero that changed its sign is not counted here. */
VECTORISED static void sum_lanes(lane_sums *restrict out, const double *restrict x,
                                 const double *restrict y, size_t size, double threshold)
{
    lane_sums s = {0};
    for (size_t i = 0; i < size; i += LANES) {
        for (size_t k = 0; k < LANES; k++) {
            double a = x[i + k], b = y[i + k], gap = fabs(b - a);
            s.differing[k] += gap > threshold ? 1.0 : 0.0;
            s.largest[k] = gap > s.largest[k] ? gap : s.largest[k];
            s.a[k] += a;
            s.b[k] += b;
            s.aa[k] += a * a;
            s.bb[k] += b * b;
            s.ab[k] += a * b;
            s.dd[k] += gap * gap;
        }
    }
    *out = s;
}

static bool lanes_are_finite(const lane_sums *lanes)
{
    double all = 0;
    for (size_t k = 0; k < LANES; k++)
        all += lanes->dd[k];
    return isfinite(all);
}

static void add_piece(sums *s, double *x, double *y, size_t size, double threshold)
{
    for (; size % LANES; size++)
        x[size] = y[size] = 0;
    lane_sums lanes;
    sum_lanes(&lanes, x, y, size, threshold);
    if (!lanes_are_finite(&lanes)) {
        for (size_t i = 0; i < size; i++) {
            if (isfinite(x[i]) && isfinite(y[i]))
                continue;
            if (!reals_identical(x[i], y[i])) {
                s->differing++;
                s->largest = INFINITY;
            }
            x[i] = y[i] = 0;
        }
        sum_lanes(&lanes, x, y, size, threshold);
    }
    for (size_t k = 0; k < LANES; k++) {
        s->differing += lanes.differing[k];
        s->largest = MAX(s->largest, lanes.largest[k]);
        s->a += lanes.a[k];
        s->b += lanes.b[k];
        s->aa += lanes.aa[k];
        s->bb += lanes.bb[k];
        s->ab += lanes.ab[k];
        s->dd += lanes.dd[k];
    }
}

static sums sum_all(const oxp_tensor *a, const oxp_tensor *b, double threshold)
{
    sums s = {0};
    double x[PIECE], y[PIECE];
    for (size_t done = 0; done < a->count; done += PIECE) {
        size_t size = MIN(a->count - done, (size_t)PIECE);
        tensor_read_doubles(x, a, done, size);
        tensor_read_doubles(y, b, done, size);
        add_piece(&s, x, y, size, threshold);
    }
    return s;
}

static bool holds_numbers(const oxp_tensor *t)
{
    return dtype_is_float(t->type) || dtype_is_integer(t->type);
}

/* Of element `i` of two tensors of one type; negative where they are identical. */
static double exact_gap(const oxp_tensor *a, const oxp_tensor *b, size_t i)
{
    if (a->type == DT_STRING)
        return str_equal(a->s[i], b->s[i]) ? -1 : INFINITY;
    if (dtype_is_integer(a->type)) {
        int64_t x = tensor_int_at(a, i), y = tensor_int_at(b, i);
        bool rises = a->type == DT_UINT64 ? (uint64_t)x < (uint64_t)y : x < y;
        uint64_t gap = rises ? (uint64_t)y - (uint64_t)x : (uint64_t)x - (uint64_t)y;
        return gap ? (double)gap : -1;
    }
    double x[2] = {0}, y[2] = {0};
    tensor_read(x, a, i, 1);
    tensor_read(y, b, i, 1);
    if (reals_identical(x[0], y[0]) && reals_identical(x[1], y[1]))
        return -1;
    double gap = hypot(y[0] - x[0], y[1] - x[1]);
    return isnan(gap) ? INFINITY : gap;
}

/* For what a double cannot tell apart: strings, complex numbers, long integers, and two zeros. */
static void count_exactly(weight_comparison *c, const oxp_tensor *a, const oxp_tensor *b,
                          double threshold)
{
    c->differing = 0;
    c->max_abs = 0;
    for (size_t i = 0; i < a->count; i++) {
        double gap = exact_gap(a, b, i);
        c->differing += gap > threshold || (gap == 0 && threshold == 0);
        c->max_abs = MAX(c->max_abs, gap);
    }
}

/* A guess at how each new value follows from the old one in its place. */
typedef struct guess {
    enum {
        GUESS_ROUNDED,
        GUESS_ZEROED,
        GUESS_LINEAR
    } form;
    dtype type;
    double factor, offset, slack;
} guess;

static bool value_fits(const guess *g, double x, double y)
{
    if (g->form == GUESS_ZEROED)
        return y == 0 || reals_identical(x, y);
    if (g->form == GUESS_LINEAR)
        return reals_identical(x * g->factor + g->offset, y) ||
               fabs(x * g->factor + g->offset - y) <= g->slack * (fabs(y) + fabs(g->offset));
    return reals_identical(x, y);
}

static bool fits(const guess *g, const oxp_tensor *a, const oxp_tensor *b)
{
    double x[PIECE], y[PIECE];
    for (size_t done = 0, size; done < a->count; done += size) {
        size = MIN(a->count - done, (size_t)(done ? PIECE : FIRST_LOOK));
        tensor_read_doubles(x, a, done, size);
        tensor_read_doubles(y, b, done, size);
        if (g->form == GUESS_ROUNDED && dtype_is_float(g->type))
            dtype_round_all(g->type, x, size);
        if (memcmp(x, y, size * sizeof *x) == 0 && g->form != GUESS_LINEAR)
            continue;
        for (size_t i = 0; i < size; i++) {
            /* Below its normal range a type has fewer digits than the slack allows for. */
            bool tiny = g->form == GUESS_LINEAR && dtype_is_float(b->type) &&
                        MAX(fabs(y[i]), fabs(x[i] * g->factor + g->offset)) <
                            dtype_smallest_normal(b->type);
            if (!tiny && !value_fits(g, x[i], y[i]))
                return false;
        }
    }
    return true;
}

/* Whether `b` is `a` read with these steps from `start`, rounded to its own type. */
static bool is_view(const oxp_tensor *a, const oxp_tensor *b, const int64_t *steps, int64_t start)
{
    int64_t position[MAX_RANK] = {0}, at = start;
    for (size_t i = 0; i < b->count; i++) {
        double x = tensor_double_at(a, (size_t)at);
        if (a->type != b->type && dtype_is_float(b->type))
            x = dtype_round(b->type, x);
        if (!reals_identical(x, tensor_double_at(b, i)))
            return false;
        for (int axis = b->rank - 1; axis >= 0; axis--) {
            at += steps[axis];
            if (++position[axis] < b->dims[axis])
                break;
            at -= steps[axis] * b->dims[axis];
            position[axis] = 0;
        }
    }
    return true;
}

static int64_t stride_of(const oxp_tensor *t, int axis)
{
    return (int64_t)shape_span(t, axis + 1, t->rank);
}

/* Fills in `perm` from `axis` on; `used` has a bit for each axis taken. */
static bool find_permutation(int64_t *perm, const oxp_tensor *a, const oxp_tensor *b, int axis,
                             unsigned used)
{
    if (axis == a->rank) {
        int64_t steps[HIGHEST_PERMUTED_RANK];
        for (int k = 0; k < a->rank; k++)
            steps[k] = stride_of(a, (int)perm[k]);
        return is_view(a, b, steps, 0);
    }
    for (int from = 0; from < a->rank; from++) {
        perm[axis] = from;
        if (!(used >> from & 1) && a->dims[from] == b->dims[axis] &&
            find_permutation(perm, a, b, axis + 1, used | 1U << from))
            return true;
    }
    return false;
}

static bool is_reversed(const oxp_tensor *a, const oxp_tensor *b, int axis)
{
    int64_t steps[MAX_RANK];
    for (int k = 0; k < a->rank; k++)
        steps[k] = k == axis ? -stride_of(a, k) : stride_of(a, k);
    return a->dims[axis] > 1 && is_view(a, b, steps, (a->dims[axis] - 1) * stride_of(a, axis));
}

/* As folding a normalisation into a layer leaves its weight: one factor for each position along
 * the axis. Each value is held against the largest of its channel's first few. */
static bool is_scaled_along(const oxp_tensor *a, const oxp_tensor *b, int axis, double slack)
{
    size_t channels = (size_t)a->dims[axis], inner = (size_t)stride_of(a, axis);
    size_t each = a->count / channels;
    if (channels < 2 || channels > MOST_CHANNELS || each < FEWEST_FOR_A_FIT)
        return false;
    for (size_t channel = 0; channel < channels; channel++) {
        guess g = {GUESS_LINEAR, .slack = slack};
        double largest = 0;
        for (size_t k = 0; k < each; k++) {
            size_t at = (k / inner * channels + channel) * inner + k % inner;
            double x = tensor_double_at(a, at), y = tensor_double_at(b, at);
            if ((largest > 0 || x == 0) && !value_fits(&g, x, y))
                return false;
            if (fabs(x) > largest) {
                largest = fabs(x);
                g.factor = y / x;
            }
        }
    }
    return true;
}

PRINTF_LIKE(3, 4)
static bool relate(weight_comparison *c, const char *relation, const char *format, ...)
{
    buffer text = {0};
    va_list args;
    va_start(args, format);
    buffer_vprintf(&text, format, args);
    va_end(args);
    c->relation = relation;
    snprintf(c->detail, sizeof c->detail, "%s", buffer_text(&text));
    buffer_free(&text);
    return true;
}

static bool relate_by_layout(weight_comparison *c, const oxp_tensor *a, const oxp_tensor *b)
{
    int64_t perm[HIGHEST_PERMUTED_RANK];
    if (a->rank == b->rank && a->rank >= 2 && a->rank <= HIGHEST_PERMUTED_RANK &&
        find_permutation(perm, a, b, 0, 0)) {
        c->relation = "transposed";
        return a->rank == 2 || relate(c, "transposed", "by %s", shape_text(a->rank, perm).text);
    }
    for (int axis = 0; axis < a->rank && shape_equal(a, b) && a->count > 2; axis++)
        if (is_reversed(a, b, axis))
            return relate(c, "reversed", "along axis %d", axis);
    return false;
}

static bool relate_by_rounding(weight_comparison *c, const oxp_tensor *a, const oxp_tensor *b)
{
    static const dtype narrow[] = {DT_FLOAT32, DT_FLOAT16, DT_BFLOAT16};
    if (a->type != b->type && fits(&(guess){GUESS_ROUNDED, b->type}, a, b))
        return relate(c, "cast", "to %s", dtype_name(b->type));
    for (size_t i = 0; i < COUNT_OF(narrow) && dtype_is_float(a->type); i++)
        if (fits(&(guess){GUESS_ROUNDED, narrow[i]}, a, b))
            return relate(c, "rounded", "to %s", dtype_name(narrow[i]));
    return false;
}

static bool relate_by_arithmetic(weight_comparison *c, const oxp_tensor *a, const oxp_tensor *b,
                                 const sums *s)
{
    if (a->count > 1 && s->bb < s->aa && fits(&(guess){GUESS_ZEROED}, a, b))
        return relate(c, s->bb == 0 ? "zeroed" : "partly zeroed", "%s", "");
    double slack = 4 * MAX(dtype_roundoff(a->type), dtype_roundoff(b->type));
    if (a->count < FEWEST_FOR_A_FIT || c->differing <= a->count / 16)
        return false;
    guess scaled = {GUESS_LINEAR, .factor = s->ab / s->aa, .slack = slack};
    if (s->aa > 0 && fits(&scaled, a, b))
        return relate(c, "scaled", "by %.6g", scaled.factor);
    guess shifted = {GUESS_LINEAR, .factor = 1, .offset = (s->b - s->a) / (double)a->count,
                     .slack = slack};
    if (fits(&shifted, a, b))
        return relate(c, "shifted", "by %.6g", shifted.offset);
    for (int axis = 0; axis < a->rank; axis++)
        if (is_scaled_along(a, b, axis, 2 * slack))
            return relate(c, "scaled", "along axis %d", axis);
    return false;
}

static void relate_by_correlation(weight_comparison *c, const oxp_tensor *a, const oxp_tensor *b,
                                  const sums *s)
{
    double n = (double)a->count;
    double spread_a = s->aa - s->a * s->a / n, spread_b = s->bb - s->b * s->b / n;
    double correlation = (s->ab - s->a * s->b / n) / sqrt(spread_a * spread_b);
    if (a->count < FEWEST_FOR_CHANCE || !(spread_a > 1e-12 * s->aa && spread_b > 1e-12 * s->bb))
        return;
    /* Independent values correlate by about 1 / sqrt(n). A few wild ones hide any likeness. */
    if (dtype_is_float(a->type) && dtype_is_integer(b->type) && correlation > 0.8)
        relate(c, "quantised", "to %s", dtype_name(b->type));
    else if (fabs(correlation) < MIN(0.7, 0.05 + 4 / sqrt(n)) && c->differing > a->count / 2)
        c->relation = "unrelated";
}

weight_comparison compare_weights(const oxp_tensor *a, const oxp_tensor *b, double threshold)
{
    weight_comparison c = {.identical = tensors_identical(a, b), .count = b->count};
    bool numbers = holds_numbers(a) && holds_numbers(b);
    c.measured = shape_equal(a, b) && (numbers || a->type == b->type);
    if (c.identical || a->count != b->count || !a->count)
        return c;
    if (!numbers) {
        c.relative = NAN;
        if (c.measured)
            count_exactly(&c, a, b, threshold);
        return c;
    }
    if (!c.measured) {
        if (fits(&(guess){GUESS_ROUNDED, b->type}, a, b))
            c.relation = "reshaped";
        else
            relate_by_layout(&c, a, b);
        return c;
    }
    sums s = sum_all(a, b, threshold);
    c.differing = (size_t)s.differing;
    c.max_abs = s.largest;
    c.relative = isinf(s.largest) ? INFINITY : s.dd > 0 ? sqrt(s.dd / s.aa) : 0;
    bool inexact = dtype_is_integer(a->type) && dtype_bits(a->type) == 64;
    if (a->type == b->type && (inexact || s.largest == 0)) {
        count_exactly(&c, a, b, threshold);
        if (s.largest == 0)
            return c;
    }
    if (a->type == b->type && !c.differing)
        return c;
    if (relate_by_rounding(&c, a, b) || relate_by_layout(&c, a, b))
        return c;
    double roundoff = MAX(dtype_roundoff(a->type), dtype_roundoff(b->type));
    if (c.relative <= NOISE * roundoff &&
        c.max_abs <= NOISE * NOISE * roundoff * sqrt(s.aa / (double)a->count)) {
        c.relation = "rounded differently";
        if (a->type != b->type)
            relate(&c, "cast", "to %s, but not by rounding alone", dtype_name(b->type));
    } else if (!relate_by_arithmetic(&c, a, b, &s)) {
        relate_by_correlation(&c, a, b, &s);
    }
    return c;
}
