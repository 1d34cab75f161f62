/* Opening a device, and holding it to the CPU before it is trusted. */
#include "sim/device/internal.h"

#include "base/random.h"
#include <limits.h>
#include <stdlib.h>

#define PIECE_DOUBLES ((size_t)1 << 22)

/* Odd sizes, and large enough for the kernels that cuBLAS picks for real layers. */
enum {
    TRIAL_BATCHES = 2,
    TRIAL_M = 131,
    TRIAL_N = 77,
    TRIAL_TAPS = 7,
    TRIAL_K = 37 * TRIAL_TAPS,
    TRIAL_OPERAND = TRIAL_BATCHES * TRIAL_M * TRIAL_K,
    TRIAL_RESULT = TRIAL_BATCHES * TRIAL_M * TRIAL_N,
};

typedef struct trial {
    double a[TRIAL_OPERAND], b[TRIAL_OPERAND];
    double expected[TRIAL_RESULT], magnitude[TRIAL_RESULT], found[TRIAL_RESULT];
} trial;

static matrix trial_matrices(const double *data, size_t rows, size_t columns, bool transposed)
{
    return transposed ? matrix_transposed(matrix_of_doubles(data, columns, rows))
                      : matrix_of_doubles(data, rows, columns);
}

/* The bits of `variant` choose the transposes, whether the left operand is a vector, and whether
 * the right one is an image that a kernel has to unfold. */
static oxp_status compare_with_cpu(device *d, const cpu *host, trial *t, unsigned variant)
{
    product p = {TRIAL_BATCHES, variant & 4 ? 1 : TRIAL_M, TRIAL_N,
                 TRIAL_K,       .c = t->expected,          .magnitude = t->magnitude};
    p.a = trial_matrices(t->a, p.m, p.k, variant & 1);
    p.b = trial_matrices(t->b, p.k, p.n, variant & 2);
    p.c_at = layout_dense(p.m, p.n);
    sliding s = {1,
                 {{TRIAL_N, TRIAL_N, TRIAL_TAPS, 1, 1, TRIAL_TAPS / 2, TRIAL_TAPS / 2}},
                 TRIAL_N,
                 TRIAL_N,
                 TRIAL_TAPS};
    p.patches = variant & 8 ? &s : NULL;
    OXP_TRY(cpu_product(host, &p));
    p.c = t->found;
    p.magnitude = NULL;
    OXP_TRY(device_product(d, host, &p));
    /* Each of two float64 sums loses at most k units, in whatever order it adds. */
    for (size_t i = 0; i < p.batches * p.m * p.n; i++)
        if (!(fabs(t->found[i] - t->expected[i]) <= 2 * TRIAL_K * 0x1p-53 * t->magnitude[i]))
            return error_new(OXP_E_NO_RUNTIME,
                             "the GPU (%s) failed its self-check, with %.17g where the CPU has "
                             "%.17g, so it cannot be the referee; use --device cpu",
                             device_name(d), t->found[i], t->expected[i]);
    return OXP_OK;
}

static oxp_status check_against_cpu(device *d, const cpu *host)
{
    trial *t = malloc(sizeof *t);
    if (!t)
        return error_memory();
    rng random = {1};
    for (size_t i = 0; i < TRIAL_OPERAND; i++) {
        t->a[i] = rng_uniform(&random) - 0.5;
        t->b[i] = rng_uniform(&random) - 0.5;
    }
    oxp_status status = OXP_OK;
    for (unsigned variant = 0; !status && variant <= 8; variant++)
        status = compare_with_cpu(d, host, t, variant);
    free(t);
    return status;
}

static oxp_status read_ordinal(int *out, const char *name)
{
    int64_t number = 0;
    str text = str_of(name);
    bool known = str_is(text, "cuda") ||
                 (str_starts_with(text, "cuda:") && str_to_int(&number, str_of(name + 5)));
    if (!known || number < 0 || number > INT_MAX)
        return error_new(OXP_E_ARGUMENT, "--device takes cpu, cuda or cuda:N, not \"%s\"", name);
    *out = (int)number;
    return OXP_OK;
}

oxp_status device_open(device **out, const cpu *host, const char *name)
{
    *out = NULL;
    if (!name || str_is(str_of(name), "cpu"))
        return OXP_OK;
    int ordinal = 0;
    OXP_TRY(read_ordinal(&ordinal, name));
    device *d = calloc(1, sizeof *d);
    if (!d)
        return error_memory();
    d->piece_doubles = PIECE_DOUBLES;
    oxp_status status = cuda_open(&d->gpu, ordinal);
    if (!status)
        status = check_against_cpu(d, host);
    if (status)
        device_close(d);
    else
        *out = d;
    return status;
}

void device_close(device *d)
{
    if (!d)
        return;
    device_release_all(d);
    cuda_close(d->gpu);
    free(d);
}

const char *device_name(const device *d)
{
    return cuda_name(d->gpu);
}
