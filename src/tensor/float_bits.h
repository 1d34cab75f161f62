/* One number to and from float16 and bfloat16, without branches. The GPU's kernels include it too,
 * so it must also be CUDA C++, which has no standard headers. */
#ifndef OXP_TENSOR_FLOAT_BITS_H
#define OXP_TENSOR_FLOAT_BITS_H

#ifdef __CUDACC_RTC__
typedef unsigned short uint16_t;
typedef int int32_t;
typedef unsigned uint32_t;
typedef long long int64_t;
typedef unsigned long long uint64_t;
#define INFINITY __longlong_as_double(0x7ff0000000000000)
#else
#include <math.h>
#include <stdint.h>
#endif

#define SINGLE_INFINITY 0x7f800000U
#define HALF_TO_SINGLE_BIAS ((127U - 15U) << 23)

static inline uint32_t bits_of_single(float value)
{
    union {
        float value;
        uint32_t bits;
    } number = {value};
    return number.bits;
}

static inline float single_of_bits(uint32_t bits)
{
    union {
        uint32_t bits;
        float value;
    } number = {bits};
    return number.value;
}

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
    uint32_t size = bits & 0x7fff, tiny = bits_of_single((float)(int32_t)size * 0x1p-24F);
    uint32_t normal = (size << 13) + HALF_TO_SINGLE_BIAS;
    uint32_t magnitude = size < 0x400 ? tiny : size < 0x7c00 ? normal : normal | SINGLE_INFINITY;
    return single_of_bits(magnitude | (bits & 0x8000) << 16);
}

static inline float decode_brain(uint32_t bits)
{
    return single_of_bits(bits << 16);
}

static inline uint16_t encode_half(float rounded)
{
    uint32_t bits = bits_of_single(rounded), size = bits & 0x7fffffff;
    /* Next to 0.5, the last bit of a float32 is worth float16's smallest step. */
    uint32_t tiny = bits_of_single(fabsf(rounded) + 0.5F) & 0x3ff;
    uint32_t magnitude = size > SINGLE_INFINITY    ? 0x7e00
                         : size == SINGLE_INFINITY ? 0x7c00
                         : size < HALF_TO_SINGLE_BIAS + (1U << 23)
                             ? tiny
                             : (size - HALF_TO_SINGLE_BIAS) >> 13;
    return (uint16_t)(magnitude | (bits >> 16 & 0x8000));
}

static inline uint16_t encode_brain(float rounded)
{
    uint32_t bits = bits_of_single(rounded);
    return (uint16_t)((bits & 0x7fffffff) > SINGLE_INFINITY ? (bits >> 16 & 0x8000) | 0x7fc0
                                                            : bits >> 16);
}

#endif
