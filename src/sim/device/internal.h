/* What the device's own files share. */
#ifndef OXP_SIM_DEVICE_INTERNAL_H
#define OXP_SIM_DEVICE_INTERNAL_H

#include "base/pointer_map.h"
#include "sim/device/cuda.h"
#include "sim/device/device.h"
#include "sim/kernels/gemm.h"

struct device {
    cuda *gpu;
    size_t piece_doubles; /* about the most that one piece of a product moves */
    struct allocation *idle;
    struct resident *residents;
    pointer_map resident_of; /* by tensor */
    size_t resident_count, sweep_at;
    arena memory;
};

/* Work runs in order, so a block may be dropped as soon as the work that uses it is launched. */
OXP_CHECKED oxp_status device_block(block **out, device *d, size_t bytes);
void device_release_all(device *d);

#endif
