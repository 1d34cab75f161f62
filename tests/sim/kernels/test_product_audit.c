/* An audit may prove only what is true, on every tier. Right values are sums in long double. */
#include "base/random.h"
#include "sim/kernels/product_audit.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

#define U 0x1p-24
#define UNITS 64

typedef struct claim {
    product p;
    float *a, *b, *claimed;
    double *right, *scales;
    size_t count;
} claim;

static claim claim_new(size_t m, size_t n, size_t k, bool transposed)
{
    claim c = {{1, m, n, k},
               calloc(m * k, sizeof(float)),
               calloc(k * n, sizeof(float)),
               calloc(m * n, sizeof(float)),
               calloc(m * n, sizeof(double)),
               calloc(m * n, sizeof(double)),
               m * n};
    c.p.a = (matrix){c.a, DT_FLOAT32, FORM_STORED, layout_dense(m, k)};
    c.p.b = (matrix){c.b, DT_FLOAT32, FORM_STORED,
                     transposed ? layout_dense(n, k) : layout_dense(k, n)};
    c.p.b = transposed ? matrix_transposed(c.p.b) : c.p.b;
    rng random = {m * n + k};
    for (size_t i = 0; i < m * k; i++)
        c.a[i] = (float)rng_normal(&random);
    for (size_t i = 0; i < k * n; i++)
        c.b[i] = (float)rng_normal(&random);
    return c;
}

static void claim_rightly(claim *c)
{
    const product *p = &c->p;
    for (size_t i = 0; i < c->count; i++) {
        long double sum = 0, scale = 0;
        for (size_t t = 0; t < p->k; t++) {
            double term = (double)c->a[i / p->n * p->k + t] *
                          c->b[t * p->b.at.row_stride + i % p->n * p->b.at.column_stride];
            sum += term;
            scale += fabs(term);
        }
        c->right[i] = (double)sum;
        c->scales[i] = (double)scale;
        c->claimed[i] = (float)sum;
    }
}

static void claim_free(claim *c)
{
    free(c->a);
    free(c->b);
    free(c->claimed);
    free(c->right);
    free(c->scales);
}

/* Whether it came to an end. It must then list each element that is past its limit. */
static bool audit_on(const claim *c, cpu_tier tier, thread_pool *pool, size_t *listed)
{
    const size_t places[] = {c->count - 1, 0, c->count / 3, 0};
    oxp_tensor claimed = {.type = DT_FLOAT32, .count = c->count, .data = c->claimed};
    audit a = {&claimed, UNITS, 0, places, COUNT_OF(places)};
    assert_true(audit_applies(&a, &c->p));
    assert_null(audit_product(&a, &(cpu){kernels_of_tier(tier), pool}, &c->p));
    if (!a.exact)
        return false;
    bool *known = calloc(c->count + 1, sizeof *known);
    for (size_t i = 0; i < a.exact_count; i++) {
        exact_element e = a.exact[i];
        assert_true(i >= COUNT_OF(places) || e.at == places[i]);
        assert_true(fabs(e.value - c->right[e.at]) <= U * fabs(e.value) + 1e-14 * e.scale);
        assert_true(fabs(e.scale - c->scales[e.at]) <= 1e-12 * e.scale);
        known[e.at] = true;
    }
    for (size_t i = 0; i < c->count; i++)
        assert_true(known[i] || fabs(c->claimed[i] - c->right[i]) <= UNITS * U * c->scales[i]);
    *listed = a.exact_count;
    free(known);
    free(a.exact);
    return true;
}

static void assert_audits(const claim *c, bool ends)
{
    thread_pool *pool;
    assert_null(pool_new(&pool, 3));
    for (cpu_tier tier = TIER_PORTABLE; tier <= tier_best(NULL); tier++) {
        size_t alone = 0, together = 0;
        assert_int_equal(audit_on(c, tier, NULL, &alone), ends);
        assert_int_equal(audit_on(c, tier, pool, &together), ends);
        assert_int_equal(alone, together);
    }
    pool_free(pool);
}

static void each_wrong_element_is_listed(void **state)
{
    (void)state;
    static const size_t shapes[][3] = {{8, 1030, 16},  {1030, 8, 17},  {129, 97, 33},
                                       {137, 65, 257}, {2100, 49, 70}, {33, 290, 1000},
                                       {90, 113, 2500}};
    for (size_t s = 0; s < 2 * COUNT_OF(shapes); s++) {
        claim c = claim_new(shapes[s / 2][0], shapes[s / 2][1], shapes[s / 2][2], s % 2);
        claim_rightly(&c);
        assert_audits(&c, true);
        for (size_t i = c.count - 1; i < c.count; i -= 211)
            c.claimed[i] = (float)(c.right[i] + (i % 2 ? 1 : -1) * (UNITS + 2) * U * c.scales[i]);
        c.claimed[1] = NAN;
        c.claimed[2] = INFINITY;
        assert_audits(&c, true);
        for (size_t i = 0; i < c.count; i += 50)
            c.claimed[i] += 1;
        assert_audits(&c, false);
        claim_free(&c);
    }
}

/* After a 1, float32 drops each of these terms, and so does the draft within a run. The claim errs
 * the same way, by just more than it may. */
static void the_drafts_own_rounding_hides_nothing(void **state)
{
    (void)state;
    static const size_t depths[] = {16, 40, 200, 256, 4000};
    for (size_t s = 0; s < COUNT_OF(depths); s++) {
        claim c = claim_new(100, 100, depths[s], false);
        for (size_t t = 0; t < c.p.k; t++) {
            c.a[t] = t == 0 ? 1 : t < 32 || t % 32 == 0 ? 0x1.fp-25F : 0;
            for (size_t j = 0; j < 10; j++)
                c.b[t * c.p.n + j] = 1;
        }
        claim_rightly(&c);
        for (size_t j = 0; j < 10; j++)
            c.claimed[j] = (float)(c.right[j] - (UNITS + 2) * U * c.scales[j]);
        assert_audits(&c, true);
        claim_free(&c);
    }
}

/* The draft's sizes are infinite there, which must not excuse everything. */
static void an_overflow_proves_nothing(void **state)
{
    (void)state;
    claim c = claim_new(100, 100, 64, false);
    for (size_t t = 0; t < c.p.k; t++) {
        c.a[t] = t / 8 % 2 ? 1e19F : -1e19F;
        for (size_t j = 0; j < 10; j++)
            c.b[t * c.p.n + j] = 3e18F;
    }
    claim_rightly(&c);
    for (size_t j = 0; j < 10; j++)
        c.claimed[j] = 1e37F;
    assert_audits(&c, true);
    claim_free(&c);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_wrong_element_is_listed),
        cmocka_unit_test(the_drafts_own_rounding_hides_nothing),
        cmocka_unit_test(an_overflow_proves_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
