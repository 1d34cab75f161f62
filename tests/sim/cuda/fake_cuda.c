#include "fake_cuda.h"

#include "sim/device/cuda_api.h"
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DECLARE(result, name, parameters) result name parameters;
DRIVER_CALLS(DECLARE)
CUBLAS_CALLS(DECLARE)

enum {
    INVALID_VALUE = 1,
    NO_DEVICE = 100,
    INVALID_CONTEXT = 201,
    BLAS_INVALID_VALUE = 7,
    BLAS_EXECUTION_FAILED = 13,
    SELF_CHECK_PRODUCTS = 8,
    SLOTS = 4096,
    SLOT_SHIFT = 48, /* an address is a slot and an offset, so the host cannot follow it */
};

static struct {
    char *bytes;
    size_t size;
} slots[SLOTS];
static fake_cuda_counts counts;
static size_t products;

fake_cuda_counts fake_cuda_now(void)
{
    return counts;
}

static size_t setting(const char *name, size_t fallback)
{
    const char *text = getenv(name);
    return text ? strtoull(text, NULL, 10) : fallback;
}

static bool has_fault(const char *fault)
{
    const char *text = getenv("FAKE_CUDA_FAULT");
    return text && strcmp(text, fault) == 0;
}

/* NULL unless the whole range lies in one allocation, and a context is current. */
static void *resolve(CUdeviceptr address, size_t size)
{
    size_t slot = address >> SLOT_SHIFT, offset = address - ((CUdeviceptr)slot << SLOT_SHIFT);
    bool valid = counts.depth && slot < SLOTS && slots[slot].bytes && offset % sizeof(double) == 0;
    return valid && offset + size <= slots[slot].size ? slots[slot].bytes + offset : NULL;
}

CUresult cuInit(unsigned flags)
{
    return flags ? INVALID_VALUE : setting("FAKE_CUDA_DEVICES", 1) ? CUDA_SUCCESS : NO_DEVICE;
}

CUresult cuGetErrorString(CUresult result, const char **out)
{
    *out = result == NO_DEVICE ? "no CUDA-capable device is detected" : "invalid argument";
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *out)
{
    *out = (int)setting("FAKE_CUDA_DEVICES", 1);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *out, int ordinal)
{
    *out = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *out, int size, CUdevice device)
{
    return snprintf(out, size, "Fake GPU %d", device) > 0 ? CUDA_SUCCESS : INVALID_VALUE;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *out, CUdevice device)
{
    (void)device;
    *out = (CUcontext)&counts;
    counts.contexts++;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device)
{
    (void)device;
    counts.contexts--;
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent_v2(CUcontext context)
{
    if (!counts.contexts || context != (CUcontext)&counts)
        return INVALID_CONTEXT;
    counts.depth++;
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent_v2(CUcontext *out)
{
    *out = (CUcontext)&counts;
    counts.depth--;
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc_v2(CUdeviceptr *out, size_t size)
{
    if (!counts.depth || size == 0)
        return INVALID_VALUE;
    size_t slot = 1;
    while (slot < SLOTS && slots[slot].bytes)
        slot++;
    if (slot == SLOTS || counts.allocated + size > setting("FAKE_CUDA_MEMORY", SIZE_MAX))
        return CUDA_ERROR_OUT_OF_MEMORY;
    slots[slot].bytes = malloc(size);
    if (!slots[slot].bytes)
        return CUDA_ERROR_OUT_OF_MEMORY;
    memset(slots[slot].bytes, 0xff, size); /* NaN */
    slots[slot].size = size;
    counts.allocated += size;
    *out = (CUdeviceptr)slot << SLOT_SHIFT;
    return CUDA_SUCCESS;
}

CUresult cuMemFree_v2(CUdeviceptr address)
{
    size_t slot = address >> SLOT_SHIFT;
    if (!resolve(address, 1) || address != (CUdeviceptr)slot << SLOT_SHIFT)
        return INVALID_VALUE;
    free(slots[slot].bytes);
    slots[slot].bytes = NULL;
    counts.allocated -= slots[slot].size;
    return CUDA_SUCCESS;
}

static CUresult copy(void *to, const void *from, size_t size)
{
    if (!to || !from)
        return INVALID_VALUE;
    memcpy(to, from, size);
    return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoD_v2(CUdeviceptr to, const void *from, size_t size)
{
    counts.uploaded += size;
    return copy(resolve(to, size), from, size);
}

CUresult cuMemcpyDtoH_v2(void *to, CUdeviceptr from, size_t size)
{
    return copy(to, resolve(from, size), size);
}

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
        x.data = resolve((uintptr_t)address + offset * sizeof(double), count * sizeof(double));
    return x;
}

cublasStatus_t cublasDgemmStridedBatched(cublasHandle_t handle, cublasOperation_t op_a,
                                         cublasOperation_t op_b, int m, int n, int k,
                                         const double *alpha, const double *a, int lda,
                                         long long stride_a, const double *b, int ldb,
                                         long long stride_b, const double *beta, double *c, int ldc,
                                         long long stride_c, int batches)
{
    if (handle != (cublasHandle_t)&products || m < 1 || n < 1 || k < 1 || *beta != 0)
        return BLAS_INVALID_VALUE;
    if (++products > SELF_CHECK_PRODUCTS && has_fault("late"))
        return BLAS_EXECUTION_FAILED;
    bool narrow = has_fault("float32");
    for (int batch = 0; batch < batches; batch++) {
        operand x = operand_of(a, op_a, m, k, lda, batch * stride_a);
        operand y = operand_of(b, op_b, k, n, ldb, batch * stride_b);
        operand z = operand_of(c, CUBLAS_OP_N, m, n, ldc, batch * stride_c);
        if (!x.data || !y.data || !z.data)
            return BLAS_INVALID_VALUE;
        for (int at = 0; at < m * n; at++) {
            int i = at % m, j = at / m;
            double sum = 0;
            for (int t = 0; t < k; t++)
                sum += x.data[i * x.row_step + t * x.column_step] *
                       y.data[t * y.row_step + j * y.column_step];
            z.data[i + j * z.column_step] = *alpha * (narrow ? (float)sum : sum);
        }
    }
    return CUBLAS_STATUS_SUCCESS;
}
