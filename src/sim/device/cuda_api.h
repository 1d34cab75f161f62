/* The few calls of the CUDA driver, cuBLAS and NVRTC that are used, so that building needs no
 * toolkit. With OXP_CUDA_HEADERS the real headers stand in, and each declaration is held against
 * them. */
#ifndef OXP_SIM_DEVICE_CUDA_API_H
#define OXP_SIM_DEVICE_CUDA_API_H

#include <stddef.h>

#define CUDA_CONSTANTS(X)                               \
    X(CUDA_SUCCESS, 0)                                  \
    X(CUDA_ERROR_OUT_OF_MEMORY, 2)                      \
    X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75) \
    X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76) \
    X(NVRTC_SUCCESS, 0)                                 \
    X(CUBLAS_STATUS_SUCCESS, 0)                         \
    X(CUBLAS_STATUS_ALLOC_FAILED, 3)                    \
    X(CUBLAS_OP_N, 0)                                   \
    X(CUBLAS_OP_T, 1)

#define CUDA_TYPES(X)                       \
    X(CUresult, unsigned)                   \
    X(CUdevice, int)                        \
    X(CUdeviceptr, unsigned long long)      \
    X(CUcontext, struct CUctx_st *)         \
    X(CUdevice_attribute, unsigned)         \
    X(CUmodule, struct CUmod_st *)          \
    X(CUfunction, struct CUfunc_st *)       \
    X(CUstream, struct CUstream_st *)       \
    X(nvrtcResult, unsigned)                \
    X(nvrtcProgram, struct _nvrtcProgram *) \
    X(cublasStatus_t, unsigned)             \
    X(cublasOperation_t, unsigned)          \
    X(cublasHandle_t, struct cublasContext *)

#define DRIVER_CALLS(X)                                                                            \
    X(CUresult, cuInit, (unsigned))                                                                \
    X(CUresult, cuGetErrorString, (CUresult, const char **))                                       \
    X(CUresult, cuDeviceGetCount, (int *))                                                         \
    X(CUresult, cuDeviceGet, (CUdevice *, int))                                                    \
    X(CUresult, cuDeviceGetName, (char *, int, CUdevice))                                          \
    X(CUresult, cuDevicePrimaryCtxRetain, (CUcontext *, CUdevice))                                 \
    X(CUresult, cuDevicePrimaryCtxRelease_v2, (CUdevice))                                          \
    X(CUresult, cuCtxPushCurrent_v2, (CUcontext))                                                  \
    X(CUresult, cuCtxPopCurrent_v2, (CUcontext *))                                                 \
    X(CUresult, cuCtxSynchronize, (void))                                                          \
    X(CUresult, cuDriverGetVersion, (int *))                                                       \
    X(CUresult, cuDeviceGetAttribute, (int *, CUdevice_attribute, CUdevice))                       \
    X(CUresult, cuModuleLoadData, (CUmodule *, const void *))                                      \
    X(CUresult, cuModuleUnload, (CUmodule))                                                        \
    X(CUresult, cuModuleGetFunction, (CUfunction *, CUmodule, const char *))                       \
    X(CUresult, cuLaunchKernel,                                                                    \
      (CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, CUstream, \
       void **, void **))                                                                          \
    X(CUresult, cuMemAlloc_v2, (CUdeviceptr *, size_t))                                            \
    X(CUresult, cuMemFree_v2, (CUdeviceptr))                                                       \
    X(CUresult, cuMemcpyHtoD_v2, (CUdeviceptr, const void *, size_t))                              \
    X(CUresult, cuMemcpyDtoH_v2, (void *, CUdeviceptr, size_t))

#define CUBLAS_CALLS(X)                                                                          \
    X(cublasStatus_t, cublasCreate_v2, (cublasHandle_t *))                                       \
    X(cublasStatus_t, cublasDestroy_v2, (cublasHandle_t))                                        \
    X(const char *, cublasGetStatusString, (cublasStatus_t))                                     \
    X(cublasStatus_t, cublasDgemmStridedBatched,                                                 \
      (cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, int, const double *,      \
       const double *, int, long long, const double *, int, long long, const double *, double *, \
       int, long long, int))

#define NVRTC_CALLS(X)                                                                             \
    X(const char *, nvrtcGetErrorString, (nvrtcResult))                                            \
    X(nvrtcResult, nvrtcCreateProgram,                                                             \
      (nvrtcProgram *, const char *, const char *, int, const char *const *, const char *const *)) \
    X(nvrtcResult, nvrtcDestroyProgram, (nvrtcProgram *))                                          \
    X(nvrtcResult, nvrtcCompileProgram, (nvrtcProgram, int, const char *const *))                  \
    X(nvrtcResult, nvrtcGetProgramLogSize, (nvrtcProgram, size_t *))                               \
    X(nvrtcResult, nvrtcGetProgramLog, (nvrtcProgram, char *))                                     \
    X(nvrtcResult, nvrtcGetCUBINSize, (nvrtcProgram, size_t *))                                    \
    X(nvrtcResult, nvrtcGetCUBIN, (nvrtcProgram, char *))

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and parameter lists
#ifdef OXP_CUDA_HEADERS
#include <cublas_v2.h>
#include <cuda.h>
#include <nvrtc.h>
#define SAME_CONSTANT(name, value) _Static_assert(name == value, #name);
#define SAME_TYPE(name, type) _Static_assert(__builtin_types_compatible_p(name, type), #name);
#define SAME_CALL(result, name, parameters) SAME_TYPE(__typeof__(name), result parameters)
CUDA_CONSTANTS(SAME_CONSTANT)
CUDA_TYPES(SAME_TYPE)
DRIVER_CALLS(SAME_CALL)
CUBLAS_CALLS(SAME_CALL)
NVRTC_CALLS(SAME_CALL)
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
    NVRTC_CALLS(DECLARE_POINTER)
} cuda_api;

#endif
