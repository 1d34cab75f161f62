/* The few calls of the CUDA driver and of cuBLAS that are used, so that building needs no toolkit.
 * With OXP_CUDA_HEADERS the real headers stand in, and each declaration is held against them. */
#ifndef OXP_SIM_DEVICE_CUDA_API_H
#define OXP_SIM_DEVICE_CUDA_API_H

#include <stddef.h>

#define CUDA_CONSTANTS(X)            \
    X(CUDA_SUCCESS, 0)               \
    X(CUDA_ERROR_OUT_OF_MEMORY, 2)   \
    X(CUBLAS_STATUS_SUCCESS, 0)      \
    X(CUBLAS_STATUS_ALLOC_FAILED, 3) \
    X(CUBLAS_OP_N, 0)                \
    X(CUBLAS_OP_T, 1)

#define CUDA_TYPES(X)                  \
    X(CUresult, unsigned)              \
    X(CUdevice, int)                   \
    X(CUdeviceptr, unsigned long long) \
    X(CUcontext, struct CUctx_st *)    \
    X(cublasStatus_t, unsigned)        \
    X(cublasOperation_t, unsigned)     \
    X(cublasHandle_t, struct cublasContext *)

#define DRIVER_CALLS(X)                                               \
    X(CUresult, cuInit, (unsigned))                                   \
    X(CUresult, cuGetErrorString, (CUresult, const char **))          \
    X(CUresult, cuDeviceGetCount, (int *))                            \
    X(CUresult, cuDeviceGet, (CUdevice *, int))                       \
    X(CUresult, cuDeviceGetName, (char *, int, CUdevice))             \
    X(CUresult, cuDevicePrimaryCtxRetain, (CUcontext *, CUdevice))    \
    X(CUresult, cuDevicePrimaryCtxRelease_v2, (CUdevice))             \
    X(CUresult, cuCtxPushCurrent_v2, (CUcontext))                     \
    X(CUresult, cuCtxPopCurrent_v2, (CUcontext *))                    \
    X(CUresult, cuMemAlloc_v2, (CUdeviceptr *, size_t))               \
    X(CUresult, cuMemFree_v2, (CUdeviceptr))                          \
    X(CUresult, cuMemcpyHtoD_v2, (CUdeviceptr, const void *, size_t)) \
    X(CUresult, cuMemcpyDtoH_v2, (void *, CUdeviceptr, size_t))

#define CUBLAS_CALLS(X)                                                                          \
    X(cublasStatus_t, cublasCreate_v2, (cublasHandle_t *))                                       \
    X(cublasStatus_t, cublasDestroy_v2, (cublasHandle_t))                                        \
    X(const char *, cublasGetStatusString, (cublasStatus_t))                                     \
    X(cublasStatus_t, cublasDgemmStridedBatched,                                                 \
      (cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, int, const double *,      \
       const double *, int, long long, const double *, int, long long, const double *, double *, \
       int, long long, int))

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and parameter lists
#ifdef OXP_CUDA_HEADERS
#include <cublas_v2.h>
#include <cuda.h>
#define SAME_CONSTANT(name, value) _Static_assert(name == value, #name);
#define SAME_TYPE(name, type) _Static_assert(__builtin_types_compatible_p(name, type), #name);
#define SAME_CALL(result, name, parameters) SAME_TYPE(__typeof__(name), result parameters)
CUDA_CONSTANTS(SAME_CONSTANT)
CUDA_TYPES(SAME_TYPE)
DRIVER_CALLS(SAME_CALL)
CUBLAS_CALLS(SAME_CALL)
#else
#define DECLARE_CONSTANT(name, value) name = value,
#define DECLARE_TYPE(name, type) typedef type name;
enum {
    CUDA_CONSTANTS(DECLARE_CONSTANT)
};
CUDA_TYPES(DECLARE_TYPE)
#endif

#define DECLARE_POINTER(result, name, parameters) result(*name) parameters;
// NOLINTEND(bugprone-macro-parentheses)

typedef struct cuda_api {
    DRIVER_CALLS(DECLARE_POINTER)
    CUBLAS_CALLS(DECLARE_POINTER)
} cuda_api;

#endif
