/* What the device's own files share. */
#ifndef OXP_SIM_DEVICE_INTERNAL_H
#define OXP_SIM_DEVICE_INTERNAL_H

#include "base/pointer_map.h"
#include "sim/device/cuda.h"
#include "sim/device/device.h"

/* Device memory that is reused from product to product. */
typedef struct gpu_buffer {
    gpu_address address;
    size_t doubles;
} gpu_buffer;

struct device {
    cuda *gpu;
    size_t piece_doubles; /* about the most that one piece of a product moves */
    gpu_buffer left, right, result;
    struct resident *residents;
    pointer_map resident_of; /* by tensor */
    size_t resident_count, sweep_at;
    arena memory;
};

/* All three work between cuda_enter and cuda_leave. */
OXP_CHECKED oxp_status device_reserve(device *d, gpu_buffer *room, size_t doubles);
/* The whole of a constant on the device, as doubles or as their absolute values. */
OXP_CHECKED oxp_status device_resident(gpu_address *out, device *d, const cpu *host,
                                       const oxp_tensor *constant, bool absolute);
void device_release_all(device *d);

#endif
