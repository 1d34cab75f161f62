#include "check/limits/similarity.h"

#include "base/random.h"
#include "base/spill.h"
#include "base/vectorised.h"
#include "os/memory.h"
#include <float.h>

enum {
    PIECE = 512,
    ESTIMATE_PIECES = 64,
};

bool tensor_holds_numbers(const oxp_tensor *t)
{
    return t && t->kind == KIND_TENSOR && (dtype_is_float(t->type) || dtype_is_integer(t->type));
}

size_t scattered_place(size_t k, size_t most, size_t count)
{
    if (count >= OS_HUGE_PAGE)
        spill_before_jump();
    double turns = (double)k * 0.6180339887;
    return count <= most ? k : (size_t)((turns - (double)(int64_t)turns) * (double)count);
}

static bool comparable(const oxp_tensor *a, const oxp_tensor *b)
{
    return tensor_holds_numbers(a) && tensor_holds_numbers(b) && a->count == b->count;
}

static bool same_number(double x, double y)
{
    return x == y || (isnan(x) && isnan(y));
}

/* Of a whole piece. Adds nothing unless all is finite. */
VECTORISED static bool add_finite_squares(double *difference, double *norm, const double *x,
                                          const double *y)
{
    enum {
        PARTS = 8
    };
    double differences[PARTS] = {0}, norms[PARTS] = {0};
    for (size_t i = 0; i < PIECE; i += PARTS) {
        for (size_t k = 0; k < PARTS; k++) {
            differences[k] += (x[i + k] - y[i + k]) * (x[i + k] - y[i + k]);
            norms[k] += y[i + k] * y[i + k];
        }
    }
    for (size_t k = 1; k < PARTS; k++) {
        differences[0] += differences[k];
        norms[0] += norms[k];
    }
    if (!(differences[0] <= DBL_MAX))
        return false;
    *difference += differences[0];
    *norm += norms[0];
    return true;
}

double estimate_relative_rms(const oxp_tensor *got, const oxp_tensor *right)
{
    if (!comparable(got, right))
        return NAN;
    double rooms[2][PIECE], difference = 0, norm = 0;
    size_t stride = MAX(right->count / ESTIMATE_PIECES, PIECE);
    for (size_t first = 0; first < right->count; first += stride) {
        size_t count = MIN(right->count - first, PIECE);
        const double *x = tensor_doubles_at(rooms[0], got, first, count);
        const double *y = tensor_doubles_at(rooms[1], right, first, count);
        if (count == PIECE && add_finite_squares(&difference, &norm, x, y))
            continue;
        for (size_t i = 0; i < count; i++) {
            double error = x[i] - y[i];
            if (fabs(error) <= DBL_MAX) {
                difference += error * error;
                norm += y[i] * y[i];
            } else if (!same_number(x[i], y[i])) {
                return INFINITY;
            }
        }
    }
    return difference > 0 ? sqrt(difference / norm) : 0;
}

fingerprint fingerprint_of(const oxp_tensor *t)
{
    fingerprint print = {0};
    float sorted[PROBES];
    size_t nonzero = 0;
    for (size_t k = 0; t->count && k < PROBES; k++) {
        size_t at = t->count <= PROBES ? k % t->count : rng_mix(k + 1) % t->count;
        print.values[k] = (float)tensor_double_at(t, at);
        float magnitude = fabsf(print.values[k]);
        if (!(magnitude > 0 && magnitude <= FLT_MAX))
            continue;
        size_t place = nonzero++;
        for (; place > 0 && sorted[place - 1] > magnitude; place--)
            sorted[place] = sorted[place - 1];
        sorted[place] = magnitude;
    }
    print.small = nonzero ? sorted[nonzero / 8] : 0;
    return print;
}

static double element_gap(double x, double y, double small)
{
    double gap = fabs(x - y) / (fabs(x) + fabs(y) + small + DBL_MIN);
    return gap <= 1 ? gap : !same_number(x, y);
}

double fingerprint_gap(const fingerprint *got, const fingerprint *right, double enough)
{
    double sum = 0;
    for (size_t k = 0; k < PROBES && sum <= enough * PROBES; k++)
        sum += element_gap(got->values[k], right->values[k], right->small);
    return sum / PROBES;
}

double tensor_gap(const oxp_tensor *got, const oxp_tensor *right)
{
    if (!comparable(got, right))
        return got && right && tensor_equal(got, right) ? 0 : 1;
    double x[PIECE], y[PIECE], sum = 0, small = fingerprint_of(right).small;
    for (size_t first = 0; first < right->count; first += PIECE) {
        size_t count = MIN(right->count - first, PIECE);
        tensor_read_doubles(x, got, first, count);
        tensor_read_doubles(y, right, first, count);
        for (size_t i = 0; i < count; i++)
            sum += element_gap(x[i], y[i], small);
    }
    return sum / (double)MAX(right->count, 1);
}

bool tensors_close(const oxp_tensor *got, const oxp_tensor *right, double share)
{
    if (got == right || tensor_equal(got, right))
        return true;
    if (!comparable(got, right) || !dtype_is_float(got->type) || !dtype_is_float(right->type))
        return false;
    double x[PIECE], y[PIECE], small = fingerprint_of(right).small;
    bool close = true;
    for (size_t first = 0; close && first < right->count; first += PIECE) {
        size_t count = MIN(right->count - first, PIECE);
        tensor_read_doubles(x, got, first, count);
        tensor_read_doubles(y, right, first, count);
        for (size_t i = 0; i < count; i++)
            close &= isfinite(y[i]) ? fabs(x[i] - y[i]) <= share * (fabs(y[i]) + fmin(small, 1))
                                    : same_number(x[i], y[i]);
    }
    return close;
}

bool tensor_is_uniform(const oxp_tensor *t)
{
    if (!tensor_holds_numbers(t) || t->count == 0)
        return true;
    double first = tensor_double_at(t, 0);
    for (size_t i = 1; i < t->count; i++)
        if (!same_number(tensor_double_at(t, i), first))
            return false;
    return t->count > 1 || first == 0 || first == 1;
}

bool tensor_tells_little(const oxp_tensor *t)
{
    if (!tensor_holds_numbers(t))
        return t->kind == KIND_TENSOR && t->type == DT_STRING;
    for (size_t i = 0; dtype_is_float(t->type) && i < t->count; i++) {
        double value = tensor_double_at(t, i);
        if (!isnan(value) && value != floor(value))
            return tensor_is_uniform(t);
    }
    return true;
}

bool tensor_is_finite(const oxp_tensor *t)
{
    bool finite = true;
    double values[PIECE];
    for (size_t first = 0; finite && tensor_holds_numbers(t) && first < t->count; first += PIECE) {
        size_t count = MIN(t->count - first, PIECE);
        tensor_read_doubles(values, t, first, count);
        for (size_t i = 0; i < count; i++)
            finite &= fabs(values[i]) <= DBL_MAX;
    }
    return finite;
}
