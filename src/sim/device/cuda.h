/* One CUDA GPU: its memory, our kernels, and float64 products on cuBLAS. The libraries are loaded
 * at run time. All work goes to one queue, in order. Each call leaves the thread with the context
 * that it had, which may be PyTorch's. */
#ifndef OXP_SIM_DEVICE_CUDA_H
#define OXP_SIM_DEVICE_CUDA_H

#include "base/error.h"
#include "sim/device/kernels.h"

typedef struct cuda cuda;

/* A batch of row-major matrices of doubles; `transposed` when their columns are the lines. */
typedef struct gpu_matrices {
    double *first;
    size_t line_stride, batch_stride; /* in elements */
    bool transposed;
} gpu_matrices;

/* c[i] = a[i] * b[i]. No size is 0, and `c` is not transposed. */
typedef struct gpu_product {
    size_t batches, m, n, k;
    gpu_matrices a, b, c;
} gpu_product;

/* OXP_E_NO_RUNTIME says what is missing. */
OXP_CHECKED oxp_status cuda_open(cuda **out, int ordinal);
void cuda_close(cuda *gpu); /* accepts NULL */
const char *cuda_name(const cuda *gpu);

/* OXP_E_MEMORY says what to lower. */
OXP_CHECKED oxp_status cuda_allocate(void **out, cuda *gpu, size_t bytes);
void cuda_release(cuda *gpu, void *memory);
OXP_CHECKED oxp_status cuda_upload(cuda *gpu, void *to, const void *from, size_t bytes);
/* These two wait for the work before them, and report its failure. */
OXP_CHECKED oxp_status cuda_download(cuda *gpu, void *to, const void *from, size_t bytes);
OXP_CHECKED oxp_status cuda_wait(cuda *gpu);
OXP_CHECKED oxp_status cuda_multiply(cuda *gpu, const gpu_product *p);
/* `arguments` are the kernel's, and start with their count, which may be 0. */
OXP_CHECKED oxp_status cuda_launch(cuda *gpu, gpu_kernel kernel, const void *arguments);

#endif
