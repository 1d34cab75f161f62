#include "tensor/dtype.h"

#include "tensor/floats.h"
#include <float.h>
#include <math.h>
#include <string.h>

/* Which bit patterns of a small floating type are not numbers. */
typedef enum specials {
    SPECIALS_IEEE,     /* the top exponent: infinities and NaNs */
    SPECIALS_TOP_NAN,  /* all ones is NaN */
    SPECIALS_ZERO_NAN, /* negative zero is NaN */
    SPECIALS_NONE,
} specials;

typedef struct type_facts {
    const char *name;
    dtype_class wide;
    unsigned bits;
    bool is_signed;
    int mantissa; /* stored bits */
    int bias;
    specials special;
    double largest;
} type_facts;

static const type_facts facts[DT_COUNT] = {
    [DT_UNKNOWN] = {"unknown", CLASS_NONE, 8},
    [DT_FLOAT64] = {"float64", CLASS_FLOAT, 64, true, 52, 1023, SPECIALS_IEEE, DBL_MAX},
    [DT_FLOAT32] = {"float32", CLASS_FLOAT, 32, true, 23, 127, SPECIALS_IEEE, FLT_MAX},
    [DT_FLOAT16] = {"float16", CLASS_FLOAT, 16, true, 10, 15, SPECIALS_IEEE, 65504},
    [DT_BFLOAT16] = {"bfloat16", CLASS_FLOAT, 16, true, 7, 127, SPECIALS_IEEE, 0x1.fep127},
    [DT_FLOAT8E4M3FN] = {"float8_e4m3fn", CLASS_FLOAT, 8, true, 3, 7, SPECIALS_TOP_NAN, 448},
    [DT_FLOAT8E4M3FNUZ] = {"float8_e4m3fnuz", CLASS_FLOAT, 8, true, 3, 8, SPECIALS_ZERO_NAN, 240},
    [DT_FLOAT8E5M2] = {"float8_e5m2", CLASS_FLOAT, 8, true, 2, 15, SPECIALS_IEEE, 57344},
    [DT_FLOAT8E5M2FNUZ] = {"float8_e5m2fnuz", CLASS_FLOAT, 8, true, 2, 16, SPECIALS_ZERO_NAN,
                           57344},
    [DT_FLOAT8E8M0] = {"float8_e8m0fnu", CLASS_FLOAT, 8, false, 0, 128, SPECIALS_TOP_NAN, 0x1p127},
    [DT_FLOAT6E2M3] = {"float6_e2m3fn", CLASS_FLOAT, 6, true, 3, 1, SPECIALS_NONE, 7.5},
    [DT_FLOAT6E3M2] = {"float6_e3m2fn", CLASS_FLOAT, 6, true, 2, 3, SPECIALS_NONE, 28},
    [DT_FLOAT4E2M1] = {"float4_e2m1fn", CLASS_FLOAT, 4, true, 1, 1, SPECIALS_NONE, 6},
    [DT_BOOL] = {"bool", CLASS_INTEGER, 8},
    [DT_UINT2] = {"uint2", CLASS_INTEGER, 2},
    [DT_UINT4] = {"uint4", CLASS_INTEGER, 4},
    [DT_UINT8] = {"uint8", CLASS_INTEGER, 8},
    [DT_UINT16] = {"uint16", CLASS_INTEGER, 16},
    [DT_UINT32] = {"uint32", CLASS_INTEGER, 32},
    [DT_UINT64] = {"uint64", CLASS_INTEGER, 64},
    [DT_INT2] = {"int2", CLASS_INTEGER, 2, true},
    [DT_INT4] = {"int4", CLASS_INTEGER, 4, true},
    [DT_INT8] = {"int8", CLASS_INTEGER, 8, true},
    [DT_INT16] = {"int16", CLASS_INTEGER, 16, true},
    [DT_INT32] = {"int32", CLASS_INTEGER, 32, true},
    [DT_INT64] = {"int64", CLASS_INTEGER, 64, true},
    [DT_STRING] = {"string", CLASS_STRING, 8 * sizeof(str)},
    [DT_COMPLEX64] = {"complex64", CLASS_COMPLEX, 64, true},
    [DT_COMPLEX128] = {"complex128", CLASS_COMPLEX, 128, true},
};

dtype dtype_from_number(int64_t number)
{
    return number > 0 && number < DT_COUNT ? (dtype)number : DT_UNKNOWN;
}

static const type_facts *facts_of(dtype type)
{
    return &facts[dtype_from_number(type)];
}

dtype dtype_from_name(str name)
{
    for (int type = 1; type < DT_COUNT; type++)
        if (str_is(name, facts[type].name))
            return (dtype)type;
    return DT_UNKNOWN;
}

const char *dtype_name(dtype type)
{
    return facts_of(type)->name;
}

dtype_class dtype_class_of(dtype type)
{
    return facts_of(type)->wide;
}

bool dtype_is_float(dtype type)
{
    return facts_of(type)->wide == CLASS_FLOAT;
}

bool dtype_is_integer(dtype type)
{
    return facts_of(type)->wide == CLASS_INTEGER;
}

bool dtype_is_signed(dtype type)
{
    return facts_of(type)->is_signed;
}

unsigned dtype_bits(dtype type)
{
    return facts_of(type)->bits;
}

size_t dtype_stored_size(dtype type, size_t count)
{
    return (count * dtype_bits(type) + 7) / 8;
}

size_t dtype_wide_size(dtype type)
{
    dtype_class wide = dtype_class_of(type);
    return wide == CLASS_STRING || wide == CLASS_COMPLEX ? 16 : 8;
}

double dtype_roundoff(dtype type)
{
    return dtype_is_float(type) ? ldexp(1, -facts_of(type)->mantissa - 1) : 0;
}

double dtype_largest(dtype type)
{
    return facts_of(type)->largest;
}

double dtype_smallest_normal(dtype type)
{
    return ldexp(1, 1 - facts_of(type)->bias);
}

static uint64_t bits_of(double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static double power_of_two(int exponent)
{
    uint64_t bits = (uint64_t)(exponent + 1023) << 52;
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* The exponent of the type's binade that holds `magnitude`; subnormals share the lowest. */
static int binade(const type_facts *type, double magnitude)
{
    int exponent = (int)(bits_of(magnitude) >> 52) - 1023;
    return exponent < 1 - type->bias ? 1 - type->bias : exponent;
}

static double round_small(const type_facts *type, double value)
{
    if (isnan(value))
        return type->special == SPECIALS_NONE ? -0.0 : value;
    double magnitude = fabs(value);
    if (magnitude <= 2 * type->largest) {
        /* Adding 2^52 steps makes the hardware round to a whole step. */
        double shift = power_of_two(binade(type, magnitude) - type->mantissa + 52);
        magnitude = (magnitude + shift) - shift;
    }
    if (magnitude > type->largest) {
        if (type->special == SPECIALS_TOP_NAN || type->special == SPECIALS_ZERO_NAN)
            return NAN;
        magnitude = type->special == SPECIALS_IEEE ? INFINITY : type->largest;
    }
    if (!type->is_signed)
        return value < 0 ? NAN : fmax(magnitude, power_of_two(1 - type->bias));
    return magnitude == 0 && type->special == SPECIALS_ZERO_NAN ? 0 : copysign(magnitude, value);
}

double dtype_round(dtype type, double value)
{
    if (type == DT_FLOAT32)
        return (float)value;
    return type == DT_FLOAT64 || !dtype_is_float(type) ? value : round_small(&facts[type], value);
}

static double decode_small(const type_facts *type, uint32_t bits)
{
    if (!type->is_signed)
        return bits == 0xff ? NAN : power_of_two((int)bits - 127);
    uint32_t sign = 1U << (type->bits - 1), one = 1U << type->mantissa;
    uint32_t magnitude = bits & (sign - 1), fraction = bits & (one - 1);
    int exponent = (int)(magnitude >> type->mantissa);
    double value = exponent
                       ? (one + fraction) * power_of_two(exponent - type->bias - type->mantissa)
                       : fraction * power_of_two(1 - type->bias - type->mantissa);
    if (value > type->largest)
        value = type->special == SPECIALS_IEEE && !fraction ? INFINITY : NAN;
    if (bits == sign && type->special == SPECIALS_ZERO_NAN)
        return NAN;
    return bits & sign ? -value : value;
}

static uint32_t encode_small(const type_facts *type, double exact)
{
    double value = round_small(type, exact), magnitude = fabs(value);
    if (!type->is_signed)
        return isnan(value) ? 0xff : (uint32_t)(binade(type, value) + 127);
    uint32_t top = 1U << (type->bits - 1), one = 1U << type->mantissa;
    uint32_t sign = signbit(exact) ? top : 0;
    if (type->special == SPECIALS_ZERO_NAN && (isnan(value) || value == 0))
        return isnan(value) ? top : 0;
    if (isnan(value))
        return sign | (type->special == SPECIALS_IEEE ? top - one + one / 2 : top - 1);
    if (isinf(value))
        return sign | (top - one);
    int exponent = binade(type, magnitude);
    uint32_t steps = (uint32_t)(magnitude * power_of_two(type->mantissa - exponent));
    return (signbit(value) ? top : 0) | ((uint32_t)(exponent + type->bias - 1) * one + steps);
}

int64_t dtype_max(dtype type)
{
    const type_facts *f = facts_of(type);
    if (type == DT_BOOL || f->wide != CLASS_INTEGER)
        return type == DT_BOOL;
    return (int64_t)(UINT64_MAX >> (64 - f->bits + f->is_signed));
}

int64_t dtype_min(dtype type)
{
    return dtype_is_integer(type) && dtype_is_signed(type) ? -dtype_max(type) - 1 : 0;
}

int64_t dtype_wrap(dtype type, int64_t value)
{
    const type_facts *f = facts_of(type);
    if (type == DT_BOOL)
        return value != 0;
    if (f->bits >= 64)
        return value;
    uint64_t high = (uint64_t)value << (64 - f->bits);
    return f->is_signed ? (int64_t)high >> (64 - f->bits) : (int64_t)(high >> (64 - f->bits));
}

void dtype_round_all(dtype type, void *wide, size_t count)
{
    double *floats = wide;
    int64_t *integers = wide;
    if (floats_cover(type)) {
        floats_round(floats, type, count);
    } else if (type == DT_COMPLEX64) {
        floats_round(floats, DT_FLOAT32, 2 * count);
    } else if (dtype_is_float(type) && type != DT_FLOAT64) {
        for (size_t i = 0; i < count; i++)
            floats[i] = round_small(&facts[type], floats[i]);
    } else if (dtype_is_integer(type) && dtype_bits(type) < 64) {
        for (size_t i = 0; i < count; i++)
            integers[i] = dtype_wrap(type, integers[i]);
    }
}

/* Elements narrower than a byte form one stream of bits, the lowest first. */
static uint32_t load_bits(const unsigned char *stored, size_t index, unsigned bits)
{
    const unsigned char *at = stored + index * bits / 8;
    unsigned shift = index * bits % 8;
    uint32_t both = at[0] | (shift + bits > 8 ? (uint32_t)at[1] << 8 : 0);
    return (both >> shift) & ((1U << bits) - 1);
}

/* The bits above the element are cleared, so a tensor written in order has zero padding. */
static void store_bits(unsigned char *stored, size_t index, unsigned bits, uint32_t value)
{
    unsigned char *at = stored + index * bits / 8;
    unsigned shift = index * bits % 8;
    uint32_t below = shift ? at[0] & ((1U << shift) - 1) : 0;
    uint32_t both = below | (value & ((1U << bits) - 1)) << shift;
    at[0] = (unsigned char)both;
    if (shift + bits > 8)
        at[1] = (unsigned char)(both >> 8);
}

/* The integer types that C has, as (dtype, stored type, wide type). */
#define PLAIN_TYPES(X)              \
    X(DT_INT8, int8_t, int64_t)     \
    X(DT_UINT8, uint8_t, int64_t)   \
    X(DT_INT16, int16_t, int64_t)   \
    X(DT_UINT16, uint16_t, int64_t) \
    X(DT_INT32, int32_t, int64_t)   \
    X(DT_UINT32, uint32_t, int64_t)

#define WIDEN_CASE(name, stored_type, wide_type)                                    \
    case name:                                                                      \
        for (size_t i = 0; i < count; i++) {                                        \
            stored_type element;                                                    \
            memcpy(&element, bytes + (first + i) * sizeof element, sizeof element); \
            ((wide_type *)wide)[i] = (wide_type)element;                            \
        }                                                                           \
        return;

#define NARROW_CASE(name, stored_type, wide_type)                                   \
    case name:                                                                      \
        for (size_t i = 0; i < count; i++) {                                        \
            stored_type element = (stored_type)((const wide_type *)wide)[i];        \
            memcpy(bytes + (first + i) * sizeof element, &element, sizeof element); \
        }                                                                           \
        return;

void dtype_widen(void *wide, dtype type, const void *stored, size_t first, size_t count)
{
    if (type == DT_COMPLEX64) {
        dtype_widen(wide, DT_FLOAT32, stored, 2 * first, 2 * count);
        return;
    }
    const unsigned char *bytes = stored;
    const type_facts *f = facts_of(type);
    switch (type) {
        PLAIN_TYPES(WIDEN_CASE)
    default:
        break;
    }
    if (f->bits >= 64) {
        if (count)
            memcpy(wide, bytes + first * (f->bits / 8), count * (f->bits / 8));
    } else if (floats_cover(type)) {
        floats_widen(wide, type, bytes + first * (f->bits / 8), count);
    } else if (f->wide == CLASS_FLOAT) {
        for (size_t i = 0; i < count; i++)
            ((double *)wide)[i] = decode_small(f, load_bits(bytes, first + i, f->bits));
    } else {
        for (size_t i = 0; i < count; i++)
            ((int64_t *)wide)[i] = dtype_wrap(type, load_bits(bytes, first + i, f->bits));
    }
}

void dtype_narrow(void *stored, dtype type, const void *wide, size_t first, size_t count)
{
    if (type == DT_COMPLEX64) {
        dtype_narrow(stored, DT_FLOAT32, wide, 2 * first, 2 * count);
        return;
    }
    unsigned char *bytes = stored;
    const type_facts *f = facts_of(type);
    switch (type) {
        PLAIN_TYPES(NARROW_CASE)
    default:
        break;
    }
    if (f->bits >= 64) {
        if (count)
            memcpy(bytes + first * (f->bits / 8), wide, count * (f->bits / 8));
    } else if (floats_cover(type)) {
        floats_narrow(bytes + first * (f->bits / 8), type, wide, count);
    } else if (f->wide == CLASS_FLOAT) {
        for (size_t i = 0; i < count; i++)
            store_bits(bytes, first + i, f->bits, encode_small(f, ((const double *)wide)[i]));
    } else {
        for (size_t i = 0; i < count; i++)
            store_bits(bytes, first + i, f->bits,
                       (uint32_t)dtype_wrap(type, ((const int64_t *)wide)[i]));
    }
}
