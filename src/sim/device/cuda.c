#include "sim/device/cuda.h"

#include "os/library.h"
#include "sim/device/cuda_api.h"
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define USE_THE_CPU "; --device cpu needs no GPU"
#define WHAT_TO_LOWER                                                                            \
    "lower the batch or the input size (--dim, --shape), end other programs on the GPU, or use " \
    "--device cpu"

struct cuda {
    cuda_api api;
    os_library *driver, *cublas;
    CUdevice device;
    CUcontext context;
    cublasHandle_t handle;
    char name[128];
};

static const char *driver_words(const cuda *gpu, CUresult result)
{
    const char *words = NULL;
    return gpu->api.cuGetErrorString(result, &words) || !words ? "unknown error" : words;
}

static oxp_status out_of_memory(const cuda *gpu)
{
    return error_new(OXP_E_MEMORY, "the GPU (%s) ran out of memory: " WHAT_TO_LOWER, gpu->name);
}

static oxp_status driver_status(const cuda *gpu, CUresult result, const char *doing)
{
    if (result == CUDA_SUCCESS)
        return OXP_OK;
    if (result == CUDA_ERROR_OUT_OF_MEMORY)
        return out_of_memory(gpu);
    return error_new(OXP_E_NO_RUNTIME, "CUDA could not %s: %s (%u)" USE_THE_CPU, doing,
                     driver_words(gpu, result), (unsigned)result);
}

static oxp_status cublas_status(const cuda *gpu, cublasStatus_t result, const char *doing)
{
    if (result == CUBLAS_STATUS_SUCCESS)
        return OXP_OK;
    if (result == CUBLAS_STATUS_ALLOC_FAILED)
        return out_of_memory(gpu);
    return error_new(OXP_E_NO_RUNTIME, "cuBLAS could not %s on %s: %s" USE_THE_CPU, doing,
                     gpu->name, gpu->api.cublasGetStatusString(result));
}

typedef struct symbol {
    const char *name;
    size_t offset;
} symbol;

#define SYMBOL(result, name, parameters) {#name, offsetof(cuda_api, name)},

static oxp_status bind(cuda *gpu, os_library *library, const char *title, const symbol *symbols)
{
    for (; symbols->name; symbols++) {
        if (!os_library_function((char *)&gpu->api + symbols->offset, library, symbols->name))
            return error_new(OXP_E_NO_RUNTIME, "%s lacks %s: it must be of CUDA 11.5 or later",
                             title, symbols->name);
    }
    return OXP_OK;
}

static oxp_status load_driver(cuda *gpu)
{
    static const symbol symbols[] = {DRIVER_CALLS(SYMBOL){0}};
    gpu->driver = os_library_open("libcuda.so.1");
    if (!gpu->driver)
        return error_new(OXP_E_NO_RUNTIME,
                         "no CUDA GPU: the NVIDIA driver does not load (%s)" USE_THE_CPU,
                         os_library_error());
    return bind(gpu, gpu->driver, "the NVIDIA driver", symbols);
}

static os_library *load_under(const char *folder, const char *pattern)
{
    os_path full, newest;
    if (!folder || !*folder ||
        snprintf(full.text, sizeof full.text, "%s/%s/libcublas.so.[1-9][0-9]", folder, pattern) >=
            (int)sizeof full.text)
        return NULL;
    return os_newest_match(&newest, full.text, NULL, NULL) ? os_library_open(newest.text) : NULL;
}

static os_library *find_cublas(void)
{
    static const char *const names[] = {"libcublas.so.13", "libcublas.so.12", "libcublas.so.11"};
    static const char *const roots[] = {"VIRTUAL_ENV", "CONDA_PREFIX", "CUDA_HOME", "CUDA_PATH"};
    os_library *library = NULL;
    /* One that is loaded already, by PyTorch for instance, is known to suit the driver. */
    for (size_t i = 0; !library && i < COUNT_OF(names); i++)
        library = os_library_find(names[i]);
    for (size_t i = 0; !library && i < COUNT_OF(roots); i++) {
        library = load_under(getenv(roots[i]), "lib/python3*/site-packages/nvidia/*/lib");
        library = library ? library : load_under(getenv(roots[i]), "lib*");
    }
    for (size_t i = 0; !library && i < COUNT_OF(names); i++)
        library = os_library_open(names[i]);
    return library ? library : load_under("/usr/local/cuda", "lib64");
}

static oxp_status load_cublas(cuda *gpu)
{
    static const symbol symbols[] = {CUBLAS_CALLS(SYMBOL){0}};
    const char *path = getenv("ONNXPROBE_CUBLAS_LIBRARY");
    bool named = path && *path;
    gpu->cublas = named ? os_library_open(path) : find_cublas();
    if (!gpu->cublas && named)
        return error_new(OXP_E_NO_RUNTIME, "ONNXPROBE_CUBLAS_LIBRARY: %s", os_library_error());
    if (!gpu->cublas)
        return error_new(OXP_E_NO_RUNTIME,
                         "cuBLAS was not found: install the CUDA toolkit, or `pip install "
                         "nvidia-cublas` in the active environment, or set "
                         "ONNXPROBE_CUBLAS_LIBRARY to its file");
    return bind(gpu, gpu->cublas, "cuBLAS", symbols);
}

static oxp_status find_device(cuda *gpu, int ordinal)
{
    const cuda_api *api = &gpu->api;
    int count = 0;
    CUresult result = api->cuInit(0);
    if (result == CUDA_SUCCESS)
        result = api->cuDeviceGetCount(&count);
    if (result != CUDA_SUCCESS)
        return error_new(OXP_E_NO_RUNTIME, "no CUDA GPU: %s" USE_THE_CPU,
                         driver_words(gpu, result));
    if (ordinal >= count)
        return error_new(OXP_E_NO_RUNTIME, "no CUDA GPU has the number %d: the driver counts %d",
                         ordinal, count);
    OXP_TRY(driver_status(gpu, api->cuDeviceGet(&gpu->device, ordinal), "open the GPU"));
    return driver_status(gpu, api->cuDeviceGetName(gpu->name, sizeof gpu->name - 1, gpu->device),
                         "name the GPU");
}

static oxp_status start(cuda *gpu, int ordinal)
{
    OXP_TRY(load_driver(gpu));
    OXP_TRY(find_device(gpu, ordinal));
    OXP_TRY(load_cublas(gpu));
    CUcontext context;
    OXP_TRY(driver_status(gpu, gpu->api.cuDevicePrimaryCtxRetain(&context, gpu->device),
                          "open the GPU"));
    gpu->context = context;
    OXP_TRY(cuda_enter(gpu));
    cublasHandle_t handle;
    oxp_status status = cublas_status(gpu, gpu->api.cublasCreate_v2(&handle), "start");
    gpu->handle = status ? NULL : handle;
    cuda_leave(gpu);
    return status;
}

oxp_status cuda_open(cuda **out, int ordinal)
{
    cuda *gpu = calloc(1, sizeof *gpu);
    if (!gpu)
        return error_memory();
    oxp_status status = start(gpu, ordinal);
    if (status)
        cuda_close(gpu);
    else
        *out = gpu;
    return status;
}

void cuda_close(cuda *gpu)
{
    if (!gpu)
        return;
    if (gpu->handle && gpu->api.cuCtxPushCurrent_v2(gpu->context) == CUDA_SUCCESS) {
        gpu->api.cublasDestroy_v2(gpu->handle);
        cuda_leave(gpu);
    }
    if (gpu->context)
        gpu->api.cuDevicePrimaryCtxRelease_v2(gpu->device);
    os_library_close(gpu->cublas);
    os_library_close(gpu->driver);
    free(gpu);
}

const char *cuda_name(const cuda *gpu)
{
    return gpu->name;
}

oxp_status cuda_enter(cuda *gpu)
{
    return driver_status(gpu, gpu->api.cuCtxPushCurrent_v2(gpu->context), "select the GPU");
}

void cuda_leave(cuda *gpu)
{
    CUcontext ours;
    gpu->api.cuCtxPopCurrent_v2(&ours);
}

oxp_status cuda_allocate(gpu_address *out, cuda *gpu, size_t doubles)
{
    CUdeviceptr memory;
    OXP_TRY(driver_status(gpu, gpu->api.cuMemAlloc_v2(&memory, doubles * sizeof(double)),
                          "allocate memory"));
    *out = memory;
    return OXP_OK;
}

void cuda_release(cuda *gpu, gpu_address memory)
{
    if (memory)
        gpu->api.cuMemFree_v2(memory);
}

oxp_status cuda_upload(cuda *gpu, gpu_address to, const double *from, size_t count)
{
    return driver_status(gpu, gpu->api.cuMemcpyHtoD_v2(to, from, count * sizeof *from),
                         "copy to the GPU");
}

oxp_status cuda_download(cuda *gpu, double *to, gpu_address from, size_t count)
{
    return driver_status(gpu, gpu->api.cuMemcpyDtoH_v2(to, from, count * sizeof *to),
                         "copy from the GPU");
}

static double *as_pointer(gpu_address address)
{
    return (double *)(uintptr_t)address; // NOLINT(performance-no-int-to-ptr)
}

/* cuBLAS is column-major, so it sees each matrix transposed, and is asked for c' = b' * a'. */
oxp_status cuda_multiply(cuda *gpu, const gpu_product *p)
{
    if ((p->batches | p->m | p->n | p->k | p->a.line_stride | p->b.line_stride) > INT_MAX)
        return error_new(OXP_E_LIMIT, "cuBLAS takes no matrix with a side of 2^31" USE_THE_CPU);
    const double one = 1, zero = 0;
    cublasStatus_t result = gpu->api.cublasDgemmStridedBatched(
        gpu->handle, p->b.transposed ? CUBLAS_OP_T : CUBLAS_OP_N,
        p->a.transposed ? CUBLAS_OP_T : CUBLAS_OP_N, (int)p->n, (int)p->m, (int)p->k, &one,
        as_pointer(p->b.first), (int)p->b.line_stride, (long long)p->b.batch_stride,
        as_pointer(p->a.first), (int)p->a.line_stride, (long long)p->a.batch_stride, &zero,
        as_pointer(p->c), (int)p->n, (long long)p->m * (long long)p->n, (int)p->batches);
    return cublas_status(gpu, result, "multiply");
}
