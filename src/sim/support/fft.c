/* Radix 2 for powers of two. Other lengths become a convolution with a chirp (Bluestein). */
#include "sim/support/fft.h"

#include <math.h>
#include <string.h>

static phasor times(phasor a, phasor b)
{
    return (phasor){a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

static phasor conjugate(phasor a)
{
    return (phasor){a.re, -a.im};
}

/* exp(-2 pi i k / n) for k below n, and exact on the axes. */
static phasor root_of_unity(size_t k, size_t n)
{
    double angle = M_PI_2 * (double)(4 * k % n) / (double)n;
    phasor root = {cos(angle), -sin(angle)};
    for (size_t quarter = 4 * k / n; quarter > 0; quarter--)
        root = (phasor){root.im, -root.re};
    return root;
}

static void radix_two(const fft_plan *plan, phasor *values)
{
    size_t n = plan->room;
    for (size_t at = 1, mirrored = 0; at < n; at++) {
        size_t bit = n >> 1;
        for (; mirrored & bit; bit >>= 1)
            mirrored ^= bit;
        mirrored |= bit;
        if (at < mirrored) {
            phasor held = values[at];
            values[at] = values[mirrored];
            values[mirrored] = held;
        }
    }
    for (size_t half = 1; half < n; half *= 2) {
        size_t stride = n / (2 * half);
        for (phasor *low = values; low < values + n; low += 2 * half) {
            for (size_t k = 0; k < half; k++) {
                phasor even = low[k], odd = times(low[half + k], plan->roots[k * stride]);
                low[k] = (phasor){even.re + odd.re, even.im + odd.im};
                low[half + k] = (phasor){even.re - odd.re, even.im - odd.im};
            }
        }
    }
}

static oxp_status make_phasors(phasor **out, op_call *call, size_t count)
{
    double *memory;
    OXP_TRY(op_doubles(&memory, call, 2 * count));
    *out = (phasor *)memory;
    return OXP_OK;
}

oxp_status fft_plan_new(fft_plan *out, op_call *call, size_t length)
{
    bool power_of_two = (length & (length - 1)) == 0;
    size_t room = 1;
    while (room < (power_of_two ? length : 2 * length - 1))
        room *= 2;
    *out = (fft_plan){.length = length, .room = room};
    OXP_TRY(make_phasors(&out->roots, call, room / 2 + 1));
    for (size_t k = 0; k < room / 2; k++)
        out->roots[k] = root_of_unity(k, room);
    if (power_of_two)
        return OXP_OK;

    OXP_TRY(make_phasors(&out->chirp, call, length));
    OXP_TRY(make_phasors(&out->filter, call, room));
    memset(out->filter, 0, room * sizeof(phasor));
    /* k squared is reduced as an integer: as an angle it would lose its low digits. */
    for (size_t k = 0, square = 0; k < length; square = (square + 2 * k + 1) % (2 * length), k++) {
        out->chirp[k] = root_of_unity(square, 2 * length);
        out->filter[k] = out->filter[k ? room - k : 0] = conjugate(out->chirp[k]);
    }
    radix_two(out, out->filter);
    return OXP_OK;
}

void fft_forward(const fft_plan *plan, phasor *values)
{
    if (!plan->chirp) {
        radix_two(plan, values);
        return;
    }
    for (size_t k = 0; k < plan->room; k++)
        values[k] = k < plan->length ? times(values[k], plan->chirp[k]) : (phasor){0, 0};
    radix_two(plan, values);
    for (size_t k = 0; k < plan->room; k++)
        values[k] = conjugate(times(values[k], plan->filter[k]));
    radix_two(plan, values);
    phasor shrink = {1 / (double)plan->room, 0};
    for (size_t k = 0; k < plan->length; k++)
        values[k] = times(times(conjugate(values[k]), shrink), plan->chirp[k]);
}
