/* The vector conversions of the 16-bit types, on every bit pattern and every tie. */
#include "tensor/dtype.h"

#include <math.h>
#include <setjmp.h>

#include <cmocka.h>

#define PATTERNS 65536

static double value_by_definition(unsigned bits, int mantissa)
{
    int top = (1 << (15 - mantissa)) - 1, exponent = (int)(bits >> mantissa) & top;
    double fraction = ldexp(bits & ((1U << mantissa) - 1), -mantissa);
    double size = exponent == top ? (fraction != 0 ? NAN : INFINITY)
                  : exponent      ? ldexp(1 + fraction, exponent - top / 2)
                                  : ldexp(fraction, 1 - top / 2);
    return bits & 0x8000 ? -size : size;
}

static bool same(double a, double b)
{
    return isnan(a) ? isnan(b) : a == b && !signbit(a) == !signbit(b);
}

/* `values` round to the patterns in `expected`. */
static void assert_round_to(double *values, const uint16_t *expected, size_t count, dtype type,
                            int mantissa)
{
    static uint16_t stored[PATTERNS];
    dtype_narrow(stored, type, values, 0, count);
    assert_memory_equal(stored, expected, count * sizeof *stored);
    dtype_round_all(type, values, count);
    for (size_t i = 0; i < count; i++)
        assert_true(same(values[i], value_by_definition(expected[i], mantissa)));
}

static void check_type(dtype type, int mantissa)
{
    static uint16_t patterns[PATTERNS];
    static double values[PATTERNS];
    uint16_t infinity = 0x8000 - (1 << mantissa), nan = infinity | 1 << (mantissa - 1);
    for (unsigned i = 0; i < PATTERNS; i++)
        patterns[i] = (uint16_t)i;
    dtype_widen(values, type, patterns, 0, PATTERNS);
    for (unsigned i = 0; i < PATTERNS; i++) {
        assert_true(same(values[i], value_by_definition(i, mantissa)));
        patterns[i] = isnan(values[i]) ? (i & 0x8000) | nan : i;
    }
    assert_round_to(values, patterns, PATTERNS, type, mantissa);

    for (int side = -1; side <= 1; side++) {
        for (unsigned i = 0; i < infinity; i++) {
            double low = value_by_definition(i, mantissa);
            double step = i + 1 < infinity ? value_by_definition(i + 1, mantissa) - low
                                           : low - value_by_definition(i - 1, mantissa);
            values[i] = (low + step / 2) * (1 + side * 0x1p-51) * (i % 3 ? 1 : -1);
            patterns[i] = (i + (side ? side > 0 : i % 2)) | (i % 3 ? 0 : 0x8000);
        }
        assert_round_to(values, patterns, infinity, type, mantissa);
    }
    assert_round_to((double[]){1e308, -1e40, 5e-324, -1e-300},
                    (uint16_t[]){infinity, 0x8000 | infinity, 0, 0x8000}, 4, type, mantissa);
}

static void conversions_are_exact_and_round_to_even(void **state)
{
    (void)state;
    check_type(DT_FLOAT16, 10);
    check_type(DT_BFLOAT16, 7);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(conversions_are_exact_and_round_to_even)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
