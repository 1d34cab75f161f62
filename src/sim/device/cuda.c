#include "sim/device/cuda.h"

#include "sim/device/libraries.h"
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#define WHAT_TO_LOWER                                                                            \
    "lower the batch or the input size (--dim, --shape), end other programs on the GPU, or use " \
    "--device cpu"

enum {
    THREADS_A_BLOCK = 256
};

struct cuda {
    cuda_api api;
    CUdevice device;
    CUcontext context;
    cublasHandle_t handle;
    CUmodule module;
    CUfunction kernels[GPU_KERNEL_COUNT];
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

static oxp_status enter(cuda *gpu)
{
    return driver_status(gpu, gpu->api.cuCtxPushCurrent_v2(gpu->context), "select the GPU");
}

/* Passes `status` on. */
static oxp_status leave(cuda *gpu, oxp_status status)
{
    CUcontext ours;
    gpu->api.cuCtxPopCurrent_v2(&ours);
    return status;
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

static oxp_status read_attribute(int *out, const cuda *gpu, int attribute)
{
    return driver_status(gpu, gpu->api.cuDeviceGetAttribute(out, attribute, gpu->device),
                         "describe the GPU");
}

static oxp_status load_kernels(cuda *gpu, buffer *image)
{
#define ENTRY_NAME(name) "oxp_" #name,
    static const char *const names[] = {GPU_KERNELS(ENTRY_NAME)};
    int major, minor;
    CUmodule module;
    OXP_TRY(read_attribute(&major, gpu, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR));
    OXP_TRY(read_attribute(&minor, gpu, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR));
    OXP_TRY(cuda_compile(image, &gpu->api, 10 * major + minor));
    CUresult result = gpu->api.cuModuleLoadData(&module, image->data);
    gpu->module = result ? NULL : module;
    for (size_t i = 0; !result && i < GPU_KERNEL_COUNT; i++)
        result = gpu->api.cuModuleGetFunction(&gpu->kernels[i], module, names[i]);
    return driver_status(gpu, result, "load the kernels");
}

static oxp_status start(cuda *gpu, int ordinal)
{
    int version;
    CUcontext context;
    OXP_TRY(cuda_load_driver(&gpu->api));
    OXP_TRY(find_device(gpu, ordinal));
    OXP_TRY(driver_status(gpu, gpu->api.cuDriverGetVersion(&version), "tell its version"));
    OXP_TRY(cuda_load_toolkit(&gpu->api, version));
    OXP_TRY(driver_status(gpu, gpu->api.cuDevicePrimaryCtxRetain(&context, gpu->device),
                          "open the GPU"));
    gpu->context = context;
    OXP_TRY(enter(gpu));
    cublasHandle_t handle;
    oxp_status status = cublas_status(gpu, gpu->api.cublasCreate_v2(&handle), "start");
    gpu->handle = status ? NULL : handle;
    buffer image = {0};
    status = status ? status : load_kernels(gpu, &image);
    buffer_free(&image);
    return leave(gpu, status);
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

static oxp_status unload(cuda *gpu)
{
    OXP_TRY(enter(gpu));
    if (gpu->module)
        gpu->api.cuModuleUnload(gpu->module);
    gpu->api.cublasDestroy_v2(gpu->handle);
    return leave(gpu, OXP_OK);
}

void cuda_close(cuda *gpu)
{
    if (!gpu)
        return;
    if (gpu->handle)
        oxp_error_free(unload(gpu));
    if (gpu->context)
        gpu->api.cuDevicePrimaryCtxRelease_v2(gpu->device);
    free(gpu);
}

const char *cuda_name(const cuda *gpu)
{
    return gpu->name;
}

oxp_status cuda_allocate(void **out, cuda *gpu, size_t bytes)
{
    CUdeviceptr memory = 0;
    OXP_TRY(enter(gpu));
    CUresult result = gpu->api.cuMemAlloc_v2(&memory, bytes);
    *out = (void *)(uintptr_t)memory; // NOLINT(performance-no-int-to-ptr)
    return leave(gpu, driver_status(gpu, result, "allocate memory"));
}

/* If the context is lost, so is its memory. */
void cuda_release(cuda *gpu, void *memory)
{
    oxp_status status = enter(gpu);
    if (!status) {
        gpu->api.cuMemFree_v2((uintptr_t)memory);
        status = leave(gpu, OXP_OK);
    }
    oxp_error_free(status);
}

oxp_status cuda_upload(cuda *gpu, void *to, const void *from, size_t bytes)
{
    OXP_TRY(enter(gpu));
    CUresult result = gpu->api.cuMemcpyHtoD_v2((uintptr_t)to, from, bytes);
    return leave(gpu, driver_status(gpu, result, "copy to the GPU"));
}

oxp_status cuda_download(cuda *gpu, void *to, const void *from, size_t bytes)
{
    OXP_TRY(enter(gpu));
    CUresult result = gpu->api.cuMemcpyDtoH_v2(to, (uintptr_t)from, bytes);
    return leave(gpu, driver_status(gpu, result, "copy from the GPU"));
}

oxp_status cuda_wait(cuda *gpu)
{
    OXP_TRY(enter(gpu));
    return leave(gpu, driver_status(gpu, gpu->api.cuCtxSynchronize(), "finish its work"));
}

/* cuBLAS is column-major, so it sees each matrix transposed, and is asked for c' = b' * a'. */
oxp_status cuda_multiply(cuda *gpu, const gpu_product *p)
{
    if ((p->batches | p->m | p->n | p->k | p->a.line_stride | p->b.line_stride | p->c.line_stride) >
        INT_MAX)
        return error_new(OXP_E_LIMIT, "cuBLAS takes no matrix with a side of 2^31" USE_THE_CPU);
    const double one = 1, zero = 0;
    OXP_TRY(enter(gpu));
    cublasStatus_t result = gpu->api.cublasDgemmStridedBatched(
        gpu->handle, p->b.transposed ? CUBLAS_OP_T : CUBLAS_OP_N,
        p->a.transposed ? CUBLAS_OP_T : CUBLAS_OP_N, (int)p->n, (int)p->m, (int)p->k, &one,
        p->b.first, (int)p->b.line_stride, (long long)p->b.batch_stride, p->a.first,
        (int)p->a.line_stride, (long long)p->a.batch_stride, &zero, p->c.first,
        (int)p->c.line_stride, (long long)p->c.batch_stride, (int)p->batches);
    return leave(gpu, cublas_status(gpu, result, "multiply"));
}

oxp_status cuda_launch(cuda *gpu, gpu_kernel kernel, const void *arguments)
{
    int64_t blocks = (*(const int64_t *)arguments + THREADS_A_BLOCK - 1) / THREADS_A_BLOCK;
    if (blocks == 0)
        return OXP_OK;
    if (blocks > INT_MAX)
        return out_of_memory(gpu); /* the results alone would take 4 TB */
    void *parameters[] = {(void *)arguments};
    OXP_TRY(enter(gpu));
    CUresult result = gpu->api.cuLaunchKernel(gpu->kernels[kernel], (unsigned)blocks, 1, 1,
                                              THREADS_A_BLOCK, 1, 1, 0, NULL, parameters, NULL);
    return leave(gpu, driver_status(gpu, result, "run a kernel"));
}
