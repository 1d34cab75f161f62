/* One CUDA GPU: its memory, and float64 products on cuBLAS. The libraries are loaded at run time.
 */
#ifndef OXP_SIM_DEVICE_CUDA_H
#define OXP_SIM_DEVICE_CUDA_H

#include "base/error.h"

typedef struct cuda cuda;
typedef uint64_t gpu_address;

/* A batch of row-major matrices of doubles; `transposed` when their columns are the lines. */
typedef struct gpu_matrices {
    gpu_address first;
    size_t line_stride, batch_stride; /* in elements */
    bool transposed;
} gpu_matrices;

/* c[i] = a[i] * b[i], with dense results. No size is 0. */
typedef struct gpu_product {
    size_t batches, m, n, k;
    gpu_matrices a, b;
    gpu_address c;
} gpu_product;

/* OXP_E_NO_RUNTIME says what is missing. */
OXP_CHECKED oxp_status cuda_open(cuda **out, int ordinal);
void cuda_close(cuda *gpu); /* accepts NULL */
const char *cuda_name(const cuda *gpu);

/* The calls below work only between these two, on the same thread. The thread then gets back the
 * context that it had, which may be PyTorch's. */
OXP_CHECKED oxp_status cuda_enter(cuda *gpu);
void cuda_leave(cuda *gpu);

/* OXP_E_MEMORY says what to lower. */
OXP_CHECKED oxp_status cuda_allocate(gpu_address *out, cuda *gpu, size_t doubles);
void cuda_release(cuda *gpu, gpu_address memory); /* accepts 0 */
OXP_CHECKED oxp_status cuda_upload(cuda *gpu, gpu_address to, const double *from, size_t count);
/* Waits for the products before it. */
OXP_CHECKED oxp_status cuda_download(cuda *gpu, double *to, gpu_address from, size_t count);
OXP_CHECKED oxp_status cuda_multiply(cuda *gpu, const gpu_product *p);

#endif
