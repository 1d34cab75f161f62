/* Every tier's products against the plain definition, and against each other bit for bit. */
#include "product_case.h"
#include "sim/kernels/gemm.h"

#include <setjmp.h>

#include <cmocka.h>

static void run_on(product_case *c, cpu_tier tier, thread_pool *pool, bool magnitude)
{
    c->p.c = case_result(c);
    c->p.magnitude = magnitude ? case_result(c) : NULL;
    assert_null(cpu_product(&(cpu){kernels_of_tier(tier), pool, NULL}, &c->p));
}

static void assert_same_bits(product_case *c, const product *earlier)
{
    assert_memory_equal(c->p.c, earlier->c, c->result_count * sizeof(double));
    if (c->p.magnitude)
        assert_memory_equal(c->p.magnitude, earlier->magnitude, c->result_count * sizeof(double));
    free(c->p.c);
    free(c->p.magnitude);
}

static void check_case(product_case *c, thread_pool *pool, uint64_t seed)
{
    double *sums = case_result(c), *sizes = case_result(c);
    case_expect(sums, sizes, c);
    for (cpu_tier tier = TIER_PORTABLE; tier <= tier_best(NULL); tier++) {
        run_on(c, tier, NULL, true);
        size_t wrong = case_first_wrong(c, sums, sizes);
        if (wrong != SIZE_MAX)
            fail_msg("seed %zu on %s: element %zu is %g of size %g, not %g of size %g",
                     (size_t)seed, tier_name(tier), wrong, c->p.c[wrong], c->p.magnitude[wrong],
                     sums[wrong], sizes[wrong]);
        product alone = c->p;
        run_on(c, tier, pool, seed % 4 < 2);
        assert_same_bits(c, &alone);
        if (tier == TIER_AVX512) {
            run_on(c, TIER_AVX2, NULL, true);
            assert_same_bits(c, &alone);
        }
        free(alone.c);
        free(alone.magnitude);
    }
    free(sums);
    free(sizes);
}

static void products_match_their_definition(void **state)
{
    (void)state;
    thread_pool *pool;
    assert_null(pool_new(&pool, 3));
    for (uint64_t seed = 0; seed < 500; seed++) {
        product_case c;
        case_make(&c, seed);
        check_case(&c, pool, seed);
        case_free(&c);
    }
    pool_free(pool);
}

/* In float32 these would come out as zero or infinity. */
static void magnitudes_keep_the_range_of_doubles(void **state)
{
    (void)state;
    static const double factors[] = {1e-200, 1e-30, 1e25, 1e140};
    for (size_t i = 0; i < 2 * COUNT_OF(factors); i++) {
        product_case c = {.p = {1, 19, 300, 270, .bias_groups = 1}, .random = {i}};
        product *p = &c.p;
        c.a = random_doubles(&c, p->m * p->k);
        c.b = random_doubles(&c, p->k * p->n);
        for (size_t t = 0; t < p->k; t++)
            *(i % 2 ? &c.a[17 * p->k + t] : &c.b[t * p->n + 290]) *= factors[i / 2];
        p->a = matrix_of_doubles(c.a, p->m, p->k);
        p->b = matrix_of_doubles(c.b, p->k, p->n);
        p->c_at = layout_dense(p->m, p->n);
        c.result_count = p->m * p->n;
        check_case(&c, NULL, i);
        case_free(&c);
    }
}

static void a_limit_lowers_the_tier(void **state)
{
    (void)state;
    for (cpu_tier tier = TIER_PORTABLE; tier < TIER_COUNT; tier++)
        assert_int_equal(tier_best(tier_name(tier)), MIN(tier, tier_best(NULL)));
    assert_int_equal(kernels_active()->tier, tier_best(getenv("ONNXPROBE_CPU")));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(products_match_their_definition),
        cmocka_unit_test(magnitudes_keep_the_range_of_doubles),
        cmocka_unit_test(a_limit_lowers_the_tier),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
