#include "tensor/floats.h"

#include "base/vectorised.h"
#include <math.h>

typedef float loose_single __attribute__((aligned(1), may_alias));
typedef uint16_t loose_half __attribute__((aligned(1), may_alias));

typedef union single {
    float value;
    uint32_t bits;
} single;

#define SINGLE_INFINITY 0x7f800000U
#define HALF_TO_SINGLE_BIAS ((127U - 15U) << 23)

/* Adding 2^52 steps of the narrow type makes the hardware round to a whole step. */
static inline double round_to_steps(double value, double roundoff, double smallest, double largest)
{
    union {
        double value;
        uint64_t bits;
    } binade = {value};
    binade.bits &= 0x7ff0000000000000U;
    double base = binade.value > smallest ? binade.value : smallest;
    double shift = (base < largest ? base : largest) * (roundoff * 0x1p53);
    double magnitude = (fabs(value) + shift) - shift;
    return copysign(magnitude > largest ? INFINITY : magnitude, value);
}

static inline double round_half(double value)
{
    return round_to_steps(value, 0x1p-11, 0x1p-14, 65504);
}

static inline double round_brain(double value)
{
    return round_to_steps(value, 0x1p-8, 0x1p-126, 0x1.fep127);
}

/* A subnormal goes through an integer, since arithmetic on a subnormal float32 is slow. */
static inline float decode_half(uint32_t bits)
{
    uint32_t size = bits & 0x7fff;
    single tiny = {(float)(int32_t)size * 0x1p-24F};
    uint32_t normal = (size << 13) + HALF_TO_SINGLE_BIAS;
    uint32_t magnitude = size < 0x400    ? tiny.bits
                         : size < 0x7c00 ? normal
                                         : normal | SINGLE_INFINITY;
    return (single){.bits = magnitude | (bits & 0x8000) << 16}.value;
}

static inline uint16_t encode_half(float rounded)
{
    uint32_t bits = (single){rounded}.bits, size = bits & 0x7fffffff;
    /* Next to 0.5, the last bit of a float32 is worth float16's smallest step. */
    uint32_t tiny = (single){fabsf(rounded) + 0.5F}.bits & 0x3ff;
    uint32_t magnitude = size > SINGLE_INFINITY    ? 0x7e00
                         : size == SINGLE_INFINITY ? 0x7c00
                         : size < HALF_TO_SINGLE_BIAS + (1U << 23)
                             ? tiny
                             : (size - HALF_TO_SINGLE_BIAS) >> 13;
    return (uint16_t)(magnitude | (bits >> 16 & 0x8000));
}

static inline uint16_t encode_brain(float rounded)
{
    uint32_t bits = (single){rounded}.bits;
    return (uint16_t)((bits & 0x7fffffff) > SINGLE_INFINITY ? (bits >> 16 & 0x8000) | 0x7fc0
                                                            : bits >> 16);
}

VECTORISED static void round_all(double *wide, dtype type, size_t count)
{
    if (type == DT_FLOAT32)
        for (size_t i = 0; i < count; i++)
            wide[i] = (float)wide[i];
    else if (type == DT_FLOAT16)
        for (size_t i = 0; i < count; i++)
            wide[i] = round_half(wide[i]);
    else
        for (size_t i = 0; i < count; i++)
            wide[i] = round_brain(wide[i]);
}

VECTORISED static void widen_all(double *restrict wide, dtype type, const void *restrict stored,
                                 size_t count)
{
    const loose_single *singles = stored;
    const loose_half *halves = stored;
    if (type == DT_FLOAT32)
        for (size_t i = 0; i < count; i++)
            wide[i] = singles[i];
    else if (type == DT_FLOAT16)
        for (size_t i = 0; i < count; i++)
            wide[i] = decode_half(halves[i]);
    else
        for (size_t i = 0; i < count; i++)
            wide[i] = (single){.bits = (uint32_t)halves[i] << 16}.value;
}

VECTORISED static void narrow_all(void *restrict stored, dtype type, const double *restrict wide,
                                  size_t count)
{
    loose_single *singles = stored;
    loose_half *halves = stored;
    if (type == DT_FLOAT32)
        for (size_t i = 0; i < count; i++)
            singles[i] = (float)wide[i];
    else if (type == DT_FLOAT16)
        for (size_t i = 0; i < count; i++)
            halves[i] = encode_half((float)round_half(wide[i]));
    else
        for (size_t i = 0; i < count; i++)
            halves[i] = encode_brain((float)round_brain(wide[i]));
}

/* A function with clones would be exported from the library, so those above are static. */
void floats_round(double *wide, dtype type, size_t count)
{
    round_all(wide, type, count);
}

void floats_widen(double *restrict wide, dtype type, const void *restrict stored, size_t count)
{
    widen_all(wide, type, stored, count);
}

void floats_narrow(void *restrict stored, dtype type, const double *restrict wide, size_t count)
{
    narrow_all(stored, type, wide, count);
}
