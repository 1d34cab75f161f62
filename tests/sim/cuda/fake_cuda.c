/* The driver's devices, contexts and memory. */
#include "fake_parts.h"

#include <stdio.h>

fake_slot fake_slots[SLOTS];
fake_cuda_counts counts;

fake_cuda_counts fake_cuda_now(void)
{
    return counts;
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

CUresult cuDriverGetVersion(int *out)
{
    *out = (int)setting("FAKE_CUDA_VERSION", 13000);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *out, CUdevice_attribute attribute, CUdevice device)
{
    (void)device;
    bool major = attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR;
    *out = major ? architecture() / 10 : architecture() % 10;
    return major || attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR ? CUDA_SUCCESS
                                                                              : INVALID_VALUE;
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

CUresult cuCtxSynchronize(void)
{
    return counts.depth ? CUDA_SUCCESS : INVALID_CONTEXT;
}

CUresult cuMemAlloc_v2(CUdeviceptr *out, size_t size)
{
    if (!counts.depth || size == 0)
        return INVALID_VALUE;
    size_t slot = 1;
    while (slot < SLOTS && fake_slots[slot].bytes)
        slot++;
    if (slot == SLOTS || counts.allocated + size > setting("FAKE_CUDA_MEMORY", SIZE_MAX))
        return CUDA_ERROR_OUT_OF_MEMORY;
    fake_slots[slot].bytes = malloc(size);
    if (!fake_slots[slot].bytes)
        return CUDA_ERROR_OUT_OF_MEMORY;
    memset(fake_slots[slot].bytes, 0xff, size); /* NaN */
    fake_slots[slot].size = size;
    counts.allocated += size;
    counts.allocations++;
    *out = (CUdeviceptr)slot << SLOT_SHIFT;
    return CUDA_SUCCESS;
}

CUresult cuMemFree_v2(CUdeviceptr address)
{
    size_t slot = address >> SLOT_SHIFT;
    if (!resolve(address, 1, 1) || address != (CUdeviceptr)slot << SLOT_SHIFT)
        return INVALID_VALUE;
    free(fake_slots[slot].bytes);
    fake_slots[slot].bytes = NULL;
    counts.allocated -= fake_slots[slot].size;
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
    counts.uploads++;
    counts.uploaded += size;
    return copy(resolve(to, size, 1), from, size);
}

CUresult cuMemcpyDtoH_v2(void *to, CUdeviceptr from, size_t size)
{
    counts.downloads++;
    counts.downloaded += size;
    return copy(to, resolve(from, size, 1), size);
}

/* The real NVRTC asks the driver for its cache of compiled code. */
CUresult cuGetExportTable(const void **out, const void *id);
CUresult cuGetExportTable(const void **out, const void *id)
{
    (void)id;
    *out = NULL;
    return NOT_FOUND;
}
