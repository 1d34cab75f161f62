#include "check/limits/storage.h"

#include "check/limits/similarity.h"
#include "tensor/stats.h"
#include <math.h>

enum {
    PIECE = 512,
    PLACES = 64,
    MOST_STEPS = 255,
    /* A float32 fraction fits float16 once in 8,192 times. */
    FEWEST_FRACTIONS = 2,
    /* Each value besides the extremes lies on one of 255 lattices by a chance of 2 * ON_LATTICE. */
    FEWEST_ON_LATTICE = 5,
};

/* Of a step: 255 steps in float32, each rounded twice, are off by 3e-5 of one. */
#define ON_LATTICE 1e-3

static bool holds_floats(const oxp_tensor *t)
{
    return tensor_holds_numbers(t) && dtype_is_float(t->type);
}

bool storage_fits(const oxp_tensor *t, dtype type)
{
    if (!holds_floats(t) || t->type == type)
        return holds_floats(t);
    for (size_t first = 0; first < t->count; first += PIECE) {
        double values[PIECE];
        size_t count = MIN(t->count - first, PIECE);
        tensor_read_doubles(values, t, first, count);
        for (size_t i = 0; i < count; i++)
            if (dtype_round(type, values[i]) != values[i] && !isnan(values[i]))
                return false;
    }
    return true;
}

bool storage_shows(const oxp_tensor *t)
{
    size_t fractions = 0;
    for (size_t k = 0; holds_floats(t) && k < MIN(t->count, PLACES); k++) {
        double value = tensor_double_at(t, scattered_place(k, PLACES, t->count));
        int exponent;
        double sixteenths = 16 * frexp(value, &exponent);
        fractions += isfinite(value) && value != floor(value) && sixteenths != floor(sixteenths);
    }
    return fractions && fractions >= MIN(t->count, FEWEST_FRACTIONS);
}

dtype storage_type(const oxp_tensor *t)
{
    if (holds_floats(t) && dtype_bits(t->type) == 16)
        return t->type;
    return storage_fits(t, DT_BFLOAT16)  ? DT_BFLOAT16
           : storage_fits(t, DT_FLOAT16) ? DT_FLOAT16
                                         : DT_UNKNOWN;
}

static bool is_multiple(double value, double step)
{
    return fabs(value / step - nearbyint(value / step)) <= ON_LATTICE;
}

static bool lies_on(const oxp_tensor *t, double step)
{
    for (size_t k = 0; k < MIN(t->count, PLACES); k++)
        if (!is_multiple(tensor_double_at(t, scattered_place(k, PLACES, t->count)), step))
            return false;
    for (size_t i = 0; i < t->count; i++)
        if (!is_multiple(tensor_double_at(t, i), step))
            return false;
    return true;
}

lattice storage_lattice(const oxp_tensor *t)
{
    if (!holds_floats(t))
        return (lattice){0};
    tensor_stats stats = tensor_statistics(t);
    lattice found = {0, stats.min, stats.max};
    /* Every 8-bit grid holds 0. */
    double span = fmax(stats.max, 0) - fmin(stats.min, 0);
    bool telling =
        t->count >= FEWEST_ON_LATTICE && stats.max > stats.min && !stats.nan && !stats.inf;
    for (int steps = 1; telling && !found.step && steps <= MOST_STEPS; steps++)
        if (is_multiple(stats.max, span / steps) && lies_on(t, span / steps))
            found.step = span / steps;
    return found;
}

double storage_tightest_step(const oxp_tensor *t)
{
    tensor_stats stats = tensor_statistics(t);
    return fmax(fmax(stats.max, -stats.min), 0) / INT8_MAX;
}
