/* What the files of the stand-in share. */
#ifndef OXP_TESTS_FAKE_PARTS_H
#define OXP_TESTS_FAKE_PARTS_H

#include "fake_cuda.h"
#include "sim/device/cuda_api.h"
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define DECLARE(result, name, parameters) result name parameters;
DRIVER_CALLS(DECLARE)
CUBLAS_CALLS(DECLARE)
NVRTC_CALLS(DECLARE)

enum {
    INVALID_VALUE = 1,
    NO_DEVICE = 100,
    INVALID_CONTEXT = 201,
    NO_BINARY_FOR_GPU = 209,
    NOT_FOUND = 500,
    ILLEGAL_ADDRESS = 700,
    SLOTS = 1 << 14,
    SLOT_SHIFT = 48, /* an address is a slot and an offset, so the host cannot follow it */
};

typedef struct fake_slot {
    char *bytes;
    size_t size;
} fake_slot;

extern __attribute__((visibility("hidden"))) fake_slot fake_slots[SLOTS];
extern __attribute__((visibility("hidden"))) fake_cuda_counts counts;

static inline size_t setting(const char *name, size_t fallback)
{
    const char *text = getenv(name);
    return text ? strtoull(text, NULL, 10) : fallback;
}

static inline int architecture(void)
{
    return (int)setting("FAKE_CUDA_ARCHITECTURE", 80);
}

static inline bool has_fault(const char *fault)
{
    const char *text = getenv("FAKE_CUDA_FAULT");
    return text && strcmp(text, fault) == 0;
}

/* NULL unless the whole range lies in one allocation, and a context is current. */
static inline void *resolve(CUdeviceptr address, size_t size, size_t alignment)
{
    size_t slot = address >> SLOT_SHIFT, offset = address - ((CUdeviceptr)slot << SLOT_SHIFT);
    bool valid = counts.depth && slot < SLOTS && fake_slots[slot].bytes && offset % alignment == 0;
    return valid && offset + size <= fake_slots[slot].size ? fake_slots[slot].bytes + offset : NULL;
}

#endif
