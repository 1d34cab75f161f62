/* A GPU that holds tensors and computes on them. One call at a time.
 *
 * A tensor there has FORM_DEVICE: each element is a double, and `f` is an address that the host
 * cannot follow. It must be dropped before the device is closed. */
#ifndef OXP_SIM_DEVICE_DEVICE_H
#define OXP_SIM_DEVICE_DEVICE_H

#include "sim/device/kernels.h"
#include "tensor/tensor.h"

typedef struct device device;
struct cpu;
struct product;
struct sliding;

/* `name` is "cuda" or "cuda:N"; NULL and "cpu" give NULL. A device whose results differ from the
 * CPU's is refused. */
OXP_CHECKED oxp_status device_open(device **out, const struct cpu *host, const char *name);
void device_close(device *d); /* accepts NULL */
const char *device_name(const device *d);

/* memory.c */

/* The elements are not set. */
OXP_CHECKED oxp_status device_tensor(oxp_tensor **out, device *d, dtype type, int rank,
                                     const int64_t *dims);
/* Gives back the memory that has lain idle since the last call of this. */
void device_trim(device *d);
/* A constant's copy, which stays for as long as the constant lives. It is borrowed. */
OXP_CHECKED oxp_status device_resident(const oxp_tensor **out, device *d,
                                       const oxp_tensor *constant, bool absolute);

/* transfer.c */

/* Whether the kernels can round to this type: bool, and the floats of 16 bits and more. */
bool device_holds(dtype type);
gpu_type device_type(dtype type);
/* Of any floating or integer type. */
OXP_CHECKED oxp_status device_upload(oxp_tensor **out, device *d, const oxp_tensor *t);
/* Of a type that it holds, in stored form. */
OXP_CHECKED oxp_status device_download(oxp_tensor **out, device *d, block_cache *cache,
                                       const oxp_tensor *t);
/* The same from and to someone else's memory on this GPU, which holds stored elements. */
OXP_CHECKED oxp_status device_import(oxp_tensor **out, device *d, const void *stored, dtype type,
                                     int rank, const int64_t *dims);
OXP_CHECKED oxp_status device_export(void *stored, device *d, const oxp_tensor *t);
OXP_CHECKED oxp_status device_wait(device *d);

/* launch.c */

/* device_launch(d, map, &arguments), for a kernel of kernels.h. */
#define device_launch(d, name, arguments)                          \
    device_launch_numbered(d, GPU_KERNEL_##name,                   \
                           _Generic(*(arguments), name##_arguments \
                                    : (arguments)))
OXP_CHECKED oxp_status device_launch_numbered(device *d, gpu_kernel kernel, const void *arguments);
/* Reduces the whole length of `lanes` lanes, in as many launches as keep the GPU busy. `count` and
 * `parts` need not be set. */
OXP_CHECKED oxp_status device_reduce(device *d, reduce_arguments k, size_t lanes);
gpu_window device_window(const struct sliding *s);

/* multiply.c */

/* As cpu_product. Unless the product is `on_device`, its operands and results cross the bus; but an
 * operand that is `constant` stays on the device. */
OXP_CHECKED oxp_status device_product(device *d, const struct cpu *host, const struct product *p);

#endif
