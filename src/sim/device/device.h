/* Runs products on a GPU, in place of the CPU's kernels. One call at a time. */
#ifndef OXP_SIM_DEVICE_DEVICE_H
#define OXP_SIM_DEVICE_DEVICE_H

#include "sim/kernels/gemm.h"

typedef struct device device;

/* `name` is "cuda" or "cuda:N"; NULL and "cpu" give NULL. A device whose results differ from the
 * CPU's is refused. */
OXP_CHECKED oxp_status device_open(device **out, const cpu *host, const char *name);
void device_close(device *d); /* accepts NULL */
const char *device_name(const device *d);

/* As cpu_product. An operand that is `constant` stays on the device for as long as its source
 * lives. The host widens and unfolds the others, and adds the biases. */
OXP_CHECKED oxp_status device_product(device *d, const cpu *host, const product *p);

#endif
