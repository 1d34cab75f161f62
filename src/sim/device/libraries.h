/* Finding and loading the CUDA driver, cuBLAS and NVRTC. */
#ifndef OXP_SIM_DEVICE_LIBRARIES_H
#define OXP_SIM_DEVICE_LIBRARIES_H

#include "base/buffer.h"
#include "sim/device/cuda_api.h"

#define USE_THE_CPU "; --device cpu needs no GPU"

/* Each fills in its part of `api`. The libraries stay for as long as the process. */
OXP_CHECKED oxp_status cuda_load_driver(cuda_api *api);
/* The newest that the driver can run; `driver_version` is 12040 for CUDA 12.4. */
OXP_CHECKED oxp_status cuda_load_toolkit(cuda_api *api, int driver_version);

/* compile.c: our kernels as machine code, for an `architecture` such as 80. */
OXP_CHECKED oxp_status cuda_compile(buffer *out, const cuda_api *api, int architecture);

#endif
