/* Every tier's array functions against libm in long double. */
#include "base/error.h"
#include "base/random.h"
#include "sim/kernels/kernels.h"

#include <float.h>
#include <setjmp.h>
#include <string.h>

#include <cmocka.h>

enum {
    COUNT = 40003
};

static long double sigmoid(long double x)
{
    return 1 / (1 + expl(-x));
}

static void fill_arguments(double *x)
{
    static const double edges[] = {
        0,
        INFINITY,
        NAN,
        DBL_MAX,
        DBL_MIN,
        DBL_TRUE_MIN,
        1,
        6,
        20,
        709.78,
        709.79,
        710,
        708.39,
        745.1,
        745.14,
        745.2,
        745.3,
        1e9,
        0x1.fffffffffffffp-1,
    };
    static const double ranges[] = {0.5, 2, 7, 40, 750};
    rng random = {1};
    for (size_t i = 0; i < COUNT; i++) {
        double u = rng_uniform(&random);
        double size = i / 2 < COUNT_OF(edges) ? edges[i / 2]
                      : i % 7 < 5             ? u * ranges[i % 7]
                                              : exp(-40 * u);
        x[i] = i % 2 ? -size : size;
    }
}

static void assert_within(double got, long double exact, double ulps, double x)
{
    double rounded = (double)exact, spacing = nextafter(fabs(rounded), INFINITY) - fabs(rounded);
    bool right = isnan(rounded)   ? isnan(got)
                 : isinf(rounded) ? got == rounded
                                  : fabsl(got - exact) <= (long double)ulps * spacing &&
                                        !signbit(got) == !signbit(rounded);
    if (!right)
        fail_msg("at %.17g: %.17g, not %.17g", x, got, rounded);
}

static void check_function(size_t member, long double (*exact)(long double), double ulps)
{
    static double x[COUNT], y[TIER_COUNT][COUNT], pieces[COUNT];
    fill_arguments(x);
    for (cpu_tier tier = TIER_PORTABLE; tier <= tier_best(NULL); tier++) {
        vmath_function function;
        memcpy((void *)&function, (const char *)kernels_of_tier(tier) + member, sizeof function);
        function(y[tier], x, COUNT);
        for (size_t i = 0; i < COUNT; i++)
            assert_within(y[tier][i], exact(x[i]), ulps, x[i]);

        memcpy(pieces, x, sizeof x);
        for (size_t i = 0, size = 1; i + size <= COUNT; i += size, size = size % 19 + 1) {
            function(pieces + i, pieces + i, size);
            for (size_t j = i; j < i + size; j++)
                assert_true(isnan(x[j]) || pieces[j] == y[tier][j]);
        }
        for (size_t i = 0; tier == TIER_AVX512 && i < COUNT; i++)
            assert_true(isnan(x[i]) || y[tier][i] == y[TIER_AVX2][i]);
    }
}

static void functions_are_within_a_few_ulp(void **state)
{
    (void)state;
    check_function(offsetof(kernel_set, exp), expl, 1.5);
    check_function(offsetof(kernel_set, erf), erfl, 2);
    check_function(offsetof(kernel_set, tanh), tanhl, 3);
    check_function(offsetof(kernel_set, sigmoid), sigmoid, 3);
}

static void sums_and_maxima_see_every_element(void **state)
{
    (void)state;
    for (cpu_tier tier = TIER_PORTABLE; tier <= tier_best(NULL); tier++) {
        const kernel_set *kernels = kernels_of_tier(tier);
        double x[40];
        assert_true(kernels->max(x, 0) == -INFINITY && kernels->sum(x, 0) == 0);
        for (size_t count = 1; count <= COUNT_OF(x); count++) {
            for (size_t odd = 0; odd < count; odd++) {
                for (size_t i = 0; i < count; i++)
                    x[i] = i == odd ? -1 : -2;
                assert_true(kernels->max(x, count) == -1);
                assert_true(kernels->sum(x, count) == 1 - 2.0 * (double)count);
                x[odd] = NAN;
                assert_true(isnan(kernels->max(x, count)));
            }
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(functions_are_within_a_few_ulp),
        cmocka_unit_test(sums_and_maxima_see_every_element),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
