#include "fake_parts.h"

#include "base/vectorised.h"

enum {
    BLAS_INVALID_VALUE = 7,
    BLAS_EXECUTION_FAILED = 13,
    SELF_CHECK_PRODUCTS = 9,
    BAND = 32, /* rows of the result that are summed together */
};

static size_t products;

cublasStatus_t cublasCreate_v2(cublasHandle_t *out)
{
    *out = (cublasHandle_t)&products;
    counts.handles++;
    return counts.depth ? CUBLAS_STATUS_SUCCESS : BLAS_INVALID_VALUE;
}

cublasStatus_t cublasDestroy_v2(cublasHandle_t handle)
{
    counts.handles -= handle == (cublasHandle_t)&products && counts.depth;
    return CUBLAS_STATUS_SUCCESS;
}

const char *cublasGetStatusString(cublasStatus_t status)
{
    return status == BLAS_EXECUTION_FAILED ? "the function failed to launch on the GPU"
                                           : "an unsupported value or parameter was passed";
}

/* A column-major operand, after its transpose. */
typedef struct operand {
    double *data; /* NULL when the arguments are wrong */
    size_t row_step, column_step;
} operand;

static operand operand_of(const double *address, cublasOperation_t op, size_t rows, size_t columns,
                          size_t leading, size_t offset)
{
    bool plain = op == CUBLAS_OP_N;
    operand x = {NULL, plain ? 1 : leading, plain ? leading : 1};
    size_t count = (rows - 1) * x.row_step + (columns - 1) * x.column_step + 1;
    if (leading >= (plain ? rows : columns))
        x.data = resolve((uintptr_t)address + offset * sizeof(double), count * sizeof(double),
                         sizeof(double));
    return x;
}

VECTORISED static void multiply_band(operand x, operand y, operand z, size_t first, size_t rows,
                                     size_t n, size_t k, double *band, bool narrow)
{
    for (size_t t = 0; t < k; t++)
        for (size_t i = 0; i < rows; i++)
            band[t * BAND + i] = x.data[(first + i) * x.row_step + t * x.column_step];
    for (size_t j = 0; j < n; j++) {
        double sums[BAND] = {0};
        for (size_t t = 0; t < k; t++) {
            double factor = y.data[t * y.row_step + j * y.column_step];
#pragma omp simd
            for (size_t i = 0; i < BAND; i++)
                sums[i] += band[t * BAND + i] * factor;
        }
        for (size_t i = 0; i < rows; i++)
            z.data[first + i + j * z.column_step] = narrow ? (float)sums[i] : sums[i];
    }
}

cublasStatus_t cublasDgemmStridedBatched(cublasHandle_t handle, cublasOperation_t op_a,
                                         cublasOperation_t op_b, int m, int n, int k,
                                         const double *alpha, const double *a, int lda,
                                         long long stride_a, const double *b, int ldb,
                                         long long stride_b, const double *beta, double *c, int ldc,
                                         long long stride_c, int batches)
{
    if (handle != (cublasHandle_t)&products || m < 1 || n < 1 || k < 1 || *alpha != 1 || *beta != 0)
        return BLAS_INVALID_VALUE;
    if (++products > SELF_CHECK_PRODUCTS && has_fault("late"))
        return BLAS_EXECUTION_FAILED;
    bool narrow = has_fault("float32");
    double *band = calloc(k, BAND * sizeof *band);
    bool valid = band != NULL;
    for (int batch = 0; valid && batch < batches; batch++) {
        operand x = operand_of(a, op_a, m, k, lda, batch * stride_a);
        operand y = operand_of(b, op_b, k, n, ldb, batch * stride_b);
        operand z = operand_of(c, CUBLAS_OP_N, m, n, ldc, batch * stride_c);
        valid = x.data && y.data && z.data;
        for (int first = 0; valid && first < m; first += BAND)
            multiply_band(x, y, z, first, m - first < BAND ? m - first : BAND, n, k, band, narrow);
    }
    free(band);
    return valid ? CUBLAS_STATUS_SUCCESS : BLAS_INVALID_VALUE;
}
