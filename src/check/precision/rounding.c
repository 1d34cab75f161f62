#include "check/precision/rounding.h"

#include "base/random.h"
#include <float.h>
#include <math.h>

enum {
    PIECE = 512,
    GLANCE = 8,
    LIKENESS_SAMPLE = 256,
    ELEMENTS_AN_OUTLIER = 100, /* fewer outliers than that are isolated ones */
    /* Truncation sends every other element astray, and rounding with care one in ten. Where fewer
     * than one in so many go, the rest show that the nearest step was meant. */
    ELEMENTS_ASTRAY = 25,
    /* Too few for standard deviations. That all of them move outwards happens once in 256 times. */
    FEWEST_UNANIMOUS = 8,
    FEWEST_A_CHANNEL = 8, /* a factor would fit fewer elements by chance */
};

/* An original that was folded in float32 is itself this uncertain, as a share of its size. */
#define FOLDING_SLACK (16 * 0x1p-24)
/* Codes that are not the nearest go up or down alike. That they lean one way by this many standard
 * deviations happens to one weight in 150,000. */
#define SYSTEMATIC_SIGMAS 4.5
/* In steps. An 8-bit code that was made by way of float16 may lie 0.56 from its original. */
#define FAR_ASTRAY 0.6
/* Rounding leaves 0.29 steps rms, and a fitted factor a little more where it moves the grid. */
#define ROUNDING_RMS 0.45
/* Where ONNX Runtime's and onnxconverter-common's float16 converters clamp by default. */
#define CONVERTER_LARGEST 1e4
#define CONVERTER_SMALLEST 0x1p-23

static bool is_clamped(const weight_coding *coding, coded_element at, double value, double original)
{
    if (coding->type == DT_FLOAT16 && !coding->scale && value * original > 0 &&
        (fabs(value) == CONVERTER_LARGEST
             ? fabs(original) > fabs(value)
             : fabs(value) <= CONVERTER_SMALLEST && fabs(original) < fabs(value)))
        return true;
    double near = dtype_is_float(coding->type) ? 0 : at.step / 2;
    return (value >= at.high - near && original > at.high) ||
           (value <= at.low + near && original < at.low);
}

typedef struct tally {
    size_t outliers, astray, far; /* beyond a step, half of one, and FAR_ASTRAY */
    size_t outwards;              /* of those astray */
    double squares, steps;        /* the latter sums the elements' sizes */
    double lean, tilt,
        tilt_squares; /* of those astray: plain, and by the element's sign and size */
} tally;

/* `theirs` is the original's own step there. */
static void count_element(tally *t, const weight_coding *coding, coded_element at, double value,
                          double original, double theirs, double slack)
{
    double error = value - original;
    t->steps += at.step > 0 && isfinite(value) ? fabs(value) / at.step : 0;
    if (value == original || (isnan(value) && isnan(original)))
        return;
    /* Two roundings on one grid are the same rounding. */
    double step =
        theirs == at.step && !dtype_is_float(coding->type) ? at.step / 4 : at.step + theirs;
    if (fabs(error) <= step / 2 + slack && isfinite(error)) {
        t->squares += step > 0 ? error * error / (step * step) : 0;
        return;
    }
    if (is_clamped(coding, at, value, original))
        return;
    if (!(fabs(error) <= step + slack) || !isfinite(error)) {
        t->outliers++;
        return;
    }
    double sign = error > 0 ? 1 : -1, size = original / step;
    t->astray++;
    t->outwards += error * original > 0;
    t->far += fabs(error) > FAR_ASTRAY * step + slack;
    t->squares += error * error / (step * step);
    t->lean += sign;
    t->tilt += sign * size;
    t->tilt_squares += size * size;
}

static double slack_share(const rounded_weight *w)
{
    return FOLDING_SLACK + (w->coding.scale ? 2 * dtype_roundoff(w->coding.scale->type) : 0);
}

static double their_step(const weight_part *p, size_t at, double value)
{
    const rounded_weight *theirs = p->original->rounded;
    if (!theirs || theirs->state == WEIGHT_RESTORED)
        return 0;
    const oxp_tensor *t = p->original->tensor;
    if (p->turned) {
        size_t rows = (size_t)t->dims[t->rank - 2], columns = (size_t)t->dims[t->rank - 1],
               within = at % (rows * columns);
        at += within % rows * columns + within / rows - within;
    }
    coded_element element;
    coding_read(&element, &theirs->coding, &value, at, 1);
    return element.step;
}

static size_t place_in_weight(const weight_part *p, size_t at)
{
    return at / p->columns * p->width + p->first + at % p->columns;
}

/* A folded bias is a difference of terms about as large as its neighbours. */
static double typical_size(const weight_part *p)
{
    size_t count = p->original->tensor->count;
    double sum = 0;
    for (size_t k = 0; count > 1 && k < GLANCE; k++)
        sum += fmin(fabs(original_at(p->original, false, rng_mix(k) % count)), 1);
    return sum / GLANCE;
}

static bool passes_a_glance(const weight_part *p)
{
    const rounded_weight *w = p->weight;
    size_t count = p->original->tensor->count;
    tally t = {0};
    for (size_t k = 0; k < MIN(count, GLANCE) && !t.outliers; k++) {
        size_t at = count <= GLANCE ? k : rng_mix(k) % count;
        double value = tensor_double_at(w->values, place_in_weight(p, at)),
               original = original_at(p->original, p->turned, at);
        coded_element element;
        coding_read(&element, &w->coding, &value, place_in_weight(p, at), 1);
        count_element(&t, &w->coding, element, value, original, their_step(p, at, original),
                      slack_share(w) * (fabs(original) + (count > 1)));
    }
    return !t.outliers;
}

oxp_status rounding_test_run(rounding_test *out, const weight_part *p)
{
    const rounded_weight *w = p->weight;
    *out = (rounding_test){FIT_NONE};
    if (!passes_a_glance(p))
        return OXP_OK;
    OXP_TRY(original_read(&out->read, p->original, p->turned));
    tally t = {0};
    double share = slack_share(w), typical = typical_size(p);
    for (size_t first = 0, count; first < out->read->count && !t.outliers; first += count) {
        double values[PIECE], originals[PIECE];
        coded_element elements[PIECE];
        count = MIN(p->columns - first % p->columns, PIECE);
        tensor_read_doubles(values, w->values, place_in_weight(p, first), count);
        tensor_read_doubles(originals, out->read, first, count);
        coding_read(elements, &w->coding, values, place_in_weight(p, first), count);
        for (size_t i = 0; i < count; i++)
            count_element(&t, &w->coding, elements[i], values[i], originals[i],
                          p->original->rounded ? their_step(p, first + i, originals[i]) : 0,
                          share * fabs(originals[i]) + FOLDING_SLACK * typical);
    }
    /* A floating type's step is so fine that truncating to it is no other function. */
    bool leans = fabs(t.lean) > SYSTEMATIC_SIGMAS * sqrt((double)t.astray) ||
                 fabs(t.tilt) > SYSTEMATIC_SIGMAS * sqrt(t.tilt_squares) ||
                 (t.astray >= FEWEST_UNANIMOUS && (!t.outwards || t.outwards == t.astray));
    bool isolated = t.far && t.astray * ELEMENTS_ASTRAY < out->read->count;
    if (!t.outliers && (!(leans || isolated) ||
                        (dtype_is_float(w->coding.type) && dtype_bits(w->coding.type) >= 16))) {
        out->fit = t.astray ? FIT_NEAR : FIT_NEAREST;
        out->distance = t.squares;
        /* A factor of 1 + f sends each element astray with a chance of f times its size in steps.
         */
        out->blindness = dtype_is_float(w->coding.type) && dtype_bits(w->coding.type) >= 16
                             ? 2 * dtype_roundoff(w->coding.type)
                         : t.steps > 0
                             ? fmin(2 * FEWEST_UNANIMOUS, (double)out->read->count) / t.steps
                             : 0;
        return OXP_OK;
    }
    tensor_unref(out->read);
    out->read = NULL;
    return OXP_OK;
}

double rounding_likeness(const weight_part *whole)
{
    size_t count = whole->weight->values->count;
    double xy = 0, xx = 0, yy = 0;
    for (size_t k = 0; k < MIN(count, LIKENESS_SAMPLE); k++) {
        size_t at = count <= LIKENESS_SAMPLE ? k : rng_mix(k) % count;
        double x = tensor_double_at(whole->weight->values, at),
               y = original_at(whole->original, whole->turned, at);
        xy += x * y;
        xx += x * x;
        yy += y * y;
    }
    return xx > 0 && yy > 0 && isfinite(xx * yy) ? fabs(xy) / sqrt(xx * yy) : 0;
}

/* The weight and its original, in steps. */
typedef struct in_steps {
    const oxp_tensor *shape;
    float *ours, *theirs;
    double step_rms; /* 1, and more where the original was rounded too */
    double far;      /* an element beyond this is an outlier */
} in_steps;

/* Fits a factor for each place along `axis`, or with -1 one for all. Tells whether that leaves only
 * rounding, and gives the factor that lies farthest from 1, with its place. */
static oxp_status factors_fit(bool *fit, double *factor, size_t *place, arena *memory,
                              const in_steps *s, int axis)
{
    size_t size = axis < 0 ? 1 : (size_t)s->shape->dims[axis],
           inner = axis < 0 ? 1 : shape_span(s->shape, axis + 1, s->shape->rank);
    struct {
        double xx, xy, yy;
    } * sums;
    OXP_TRY(ARENA_NEW(&sums, memory, size));
    for (size_t i = 0; i < s->shape->count; i++) {
        double x = s->ours[i], y = s->theirs[i];
        size_t k = i / inner % size;
        sums[k].xx += x * x;
        sums[k].xy += x * y;
        sums[k].yy += y * y;
    }
    double left = 0, farthest = -1;
    for (size_t k = 0; k < size; k++) {
        double own = sums[k].yy > 0 ? sums[k].xy / sums[k].yy : 1;
        left += sums[k].xx - own * sums[k].xy;
        if (fabs(own - 1) * sqrt(sums[k].yy) > farthest) {
            farthest = fabs(own - 1) * sqrt(sums[k].yy);
            *factor = own;
            *place = k;
        }
    }
    *fit = sqrt(fmax(left, 0) / (double)s->shape->count) <= ROUNDING_RMS * s->step_rms &&
           (axis < 0 || s->shape->count >= size * FEWEST_A_CHANNEL);
    return OXP_OK;
}

/* The one place along `axis` at which all outliers lie; or SIZE_MAX. */
static size_t confined_to(const in_steps *s, int axis)
{
    size_t found = SIZE_MAX, size = (size_t)s->shape->dims[axis],
           inner = shape_span(s->shape, axis + 1, s->shape->rank);
    for (size_t i = 0; i < s->shape->count; i++) {
        if (fabsf(s->ours[i] - s->theirs[i]) <= s->far)
            continue;
        if (found != SIZE_MAX && found != i / inner % size)
            return SIZE_MAX;
        found = i / inner % size;
    }
    return size > 1 ? found : SIZE_MAX;
}

static oxp_status classify(rounded_weight *w, buffer *text, arena *scratch, const in_steps *s)
{
    size_t count = s->shape->count, outliers = 0, place = 0;
    for (size_t i = 0; i < count; i++)
        outliers += !(fabsf(s->ours[i] - s->theirs[i]) <= s->far);
    w->state = WEIGHT_ALTERED;
    for (int axis = 0; outliers > 1 && s->shape->rank > 1 && axis < s->shape->rank; axis++) {
        if ((place = confined_to(s, axis)) == SIZE_MAX)
            continue;
        buffer_printf(text, " only at index %zu of axis %d", place, axis);
        return OXP_OK;
    }
    bool fit;
    double factor = 1;
    OXP_TRY(factors_fit(&fit, &factor, &place, scratch, s, -1));
    bool isolated = outliers && (s->far < s->step_rms || outliers == 1) && count > 1;
    if (fit && !isolated && fabs(factor - 1) > 0) {
        buffer_printf(text, " by a factor of %.3g", factor);
        return OXP_OK;
    }
    if (isolated || (outliers && outliers <= count / ELEMENTS_AN_OUTLIER)) {
        buffer_printf(text, " in %zu of %zu values", outliers, count);
        return OXP_OK;
    }
    for (int axis = 0; axis < s->shape->rank; axis++) {
        OXP_TRY(factors_fit(&fit, &factor, &place, scratch, s, axis));
        if (!fit)
            continue;
        w->state = WEIGHT_RESCALED;
        buffer_printf(text, " by a factor for each index of axis %d, such as %.3g at %zu", axis,
                      factor, place);
        return OXP_OK;
    }
    w->state = WEIGHT_TUNED;
    buffer_printf(text, " all over, by more than a step in %zu of %zu values", outliers, count);
    return OXP_OK;
}

static oxp_status explain(rounded_weight *w, buffer *text, arena *scratch, const weight_part *whole)
{
    in_steps s = {w->values, .step_rms = whole->original->rounded ? 2 : 1};
    size_t astray = 0;
    OXP_TRY(ARENA_NEW(&s.ours, scratch, w->values->count));
    OXP_TRY(ARENA_NEW(&s.theirs, scratch, w->values->count));
    for (size_t i = 0; i < w->values->count; i++) {
        double value = tensor_double_at(w->values, i),
               original = original_at(whole->original, whole->turned, i);
        coded_element at;
        coding_read(&at, &w->coding, &value, i, 1);
        double step = at.step + slack_share(w) * fabs(original) + FLT_MIN;
        s.ours[i] = (float)(value / step);
        s.theirs[i] =
            (float)((is_clamped(&w->coding, at, value, original) && fabs(value - original) < step
                         ? value
                         : original) /
                    step);
        astray += fabsf(s.ours[i] - s.theirs[i]) > FAR_ASTRAY * s.step_rms;
    }
    s.far = s.step_rms * (astray * ELEMENTS_ASTRAY < w->values->count ? FAR_ASTRAY : 1);
    buffer_printf(text, "\"%.*s\" is no rounding of the reference's \"%.*s\": it differs",
                  STR_ARG(w->name), STR_ARG(whole->original->name));
    return classify(w, text, scratch, &s);
}

oxp_status rounding_explain(rounded_weight *weight, arena *memory, const weight_part *whole)
{
    arena scratch = {0};
    buffer text = {0};
    oxp_status status = explain(weight, &text, &scratch, whole);
    weight->remark = status || text.failed ? NULL : arena_copy(memory, text.data, text.size);
    arena_free(&scratch);
    buffer_free(&text);
    return status || weight->remark ? status : error_memory();
}
