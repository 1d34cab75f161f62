/* The device's products against the CPU's. It is built twice: on the stand-in for CUDA, and for
 * `make test-gpu`. */
#include "../kernels/product_case.h"
#include "fake_cuda.h"
#include "sim/device/internal.h"

#include <setjmp.h>

#include <cmocka.h>

static device *open_device(const cpu *host)
{
    device *d;
    oxp_status status = device_open(&d, host, "cuda");
    if (status)
        fail_msg("%s", oxp_error_message(status));
    return d;
}

/* The caller drops the reference. */
static oxp_tensor *make_constant(matrix *m, size_t count)
{
    oxp_tensor *t;
    assert_null(tensor_view(&t, NULL, m->data, m->type, m->form, 1, &(int64_t){(int64_t)count}));
    m->source = t;
    m->constant = true;
    return t;
}

static void check_case(device *d, const cpu *host, uint64_t seed)
{
    product_case c;
    case_make(&c, seed);
    oxp_tensor *a = pick(&c, 0, 1) ? make_constant(&c.p.a, c.a_count) : NULL;
    oxp_tensor *b = pick(&c, 0, 1) ? make_constant(&c.p.b, c.b_count) : NULL;
    d->piece_doubles = (size_t)1 << pick(&c, 6, 20);

    product exact = c.p;
    exact.c = case_result(&c);
    exact.magnitude = case_result(&c);
    exact.round_float32 = false;
    assert_null(cpu_product(host, &exact));
    c.p.c = case_result(&c);
    c.p.magnitude = pick(&c, 0, 1) ? case_result(&c) : NULL;
    oxp_status status = device_product(d, host, &c.p);
    if (status)
        fail_msg("seed %zu: %s", (size_t)seed, oxp_error_message(status));
    size_t wrong = case_first_wrong(&c, exact.c, exact.magnitude);
    if (wrong != SIZE_MAX)
        fail_msg("seed %zu: element %zu is %g, not %g", (size_t)seed, wrong, c.p.c[wrong],
                 exact.c[wrong]);
    free(c.p.c);
    free(c.p.magnitude);
    free(exact.c);
    free(exact.magnitude);
    tensor_unref(a);
    tensor_unref(b);
    case_free(&c);
}

static void products_match_the_cpu(void **state)
{
    (void)state;
    cpu host = {kernels_active()};
    assert_null(pool_new(&host.pool, 2));
    device *d = open_device(&host);
    for (uint64_t seed = 0; seed < 400; seed++)
        check_case(d, &host, seed);
    device_close(d);
    pool_free(host.pool);
}

#ifdef FAKE_CUDA
enum {
    SIDE = 512,
    WEIGHT_BYTES = sizeof(float) * SIDE * SIDE
};

static oxp_status apply_weight(device *d, const cpu *host, const oxp_tensor *weight)
{
    static double x[SIDE], y[SIDE];
    product p = {1,
                 1,
                 SIDE,
                 SIDE,
                 matrix_of_doubles(x, 1, SIDE),
                 matrix_of_tensor(weight, SIDE, SIDE),
                 y,
                 .c_at = layout_dense(1, SIDE)};
    p.b.constant = true;
    return device_product(d, host, &p);
}

static oxp_tensor *new_weight(void)
{
    oxp_tensor *t;
    assert_null(tensor_new(&t, NULL, DT_FLOAT32, FORM_STORED, 2, (int64_t[]){SIDE, SIDE}));
    memset(t->data, 0, tensor_bytes(t));
    return t;
}

static void a_weight_stays_until_its_model_goes(void **state)
{
    (void)state;
    cpu host = {kernels_active()};
    device *d = open_device(&host);
    oxp_tensor *first = new_weight(), *second = new_weight();
    size_t before = fake_cuda_now().uploaded;
    for (int run = 0; run < 3; run++)
        assert_null(apply_weight(d, &host, first));
    assert_int_equal(fake_cuda_now().uploaded - before, WEIGHT_BYTES + sizeof(double) * 3 * SIDE);

    setenv("FAKE_CUDA_MEMORY", "4000000", 1);
    oxp_status status = apply_weight(d, &host, second);
    assert_true(error_is(status, OXP_E_MEMORY));
    oxp_error_free(status);
    tensor_unref(first);
    assert_null(apply_weight(d, &host, second));
    unsetenv("FAKE_CUDA_MEMORY");
    tensor_unref(second);
    device_close(d);
}

static void a_device_that_computes_in_float32_is_refused(void **state)
{
    (void)state;
    device *d;
    setenv("FAKE_CUDA_FAULT", "float32", 1);
    oxp_status status = device_open(&d, &(cpu){kernels_active()}, "cuda:0");
    unsetenv("FAKE_CUDA_FAULT");
    assert_non_null(status);
    assert_non_null(strstr(oxp_error_message(status), "self-check"));
    assert_null(d);
    oxp_error_free(status);
}

static void nothing_is_left_on_the_device(void **state)
{
    (void)state;
    fake_cuda_counts left = fake_cuda_now();
    assert_true(left.uploaded > 0);
    assert_int_equal(left.allocated | left.contexts | left.handles | left.modules | left.depth, 0);
}
#endif

int main(void)
{
#ifdef FAKE_CUDA
    setenv("ONNXPROBE_CUBLAS_LIBRARY", FAKE_CUDA, 1);
    setenv("ONNXPROBE_NVRTC_LIBRARY", FAKE_CUDA, 1);
#endif
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(products_match_the_cpu),
#ifdef FAKE_CUDA
        cmocka_unit_test(a_weight_stays_until_its_model_goes),
        cmocka_unit_test(a_device_that_computes_in_float32_is_refused),
        cmocka_unit_test(nothing_is_left_on_the_device),
#endif
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
