/* Matrix products and convolutions on the CPU. The bits of a result depend on the shapes and
 * layouts, and on whether the tier has a fused multiply-add, but never on the number of threads. */
#ifndef OXP_SIM_KERNELS_GEMM_H
#define OXP_SIM_KERNELS_GEMM_H

#include "base/checked.h"
#include "base/monitor.h"
#include "base/pool.h"
#include "sim/kernels/pack.h"

typedef struct cpu {
    const kernel_set *kernels;
    thread_pool *pool;      /* may be NULL */
    block_cache *cache;     /* may be NULL */
    const monitor *watcher; /* may be NULL; may cancel a large product */
} cpu;

/* Below so many multiply-adds, waking another thread costs more than it saves. */
#define WORTH_A_THREAD 65536
/* The most rows that pass over one packing of the right operand. */
#define BLOCK_ROWS 2048

/* Runs `task` on the equal parts of a product, and looks at the watcher between waves of them. The
 * task counts from *first. */
OXP_CHECKED oxp_status run_in_waves(const cpu *on, const product *p, size_t parts, size_t *first,
                                    pool_task task, void *context);

/* Picks among the three below. */
OXP_CHECKED oxp_status cpu_product(const cpu *on, const product *p);

/* Any product that is not empty. */
OXP_CHECKED oxp_status packed_product(const cpu *on, const product *p);

/* A product with one row or one column, where packing would cost more than the sums. */
bool thin_applies(const product *p);
void thin_product(const cpu *on, const product *p);

/* A convolution of one channel at a time. */
bool depthwise_applies(const product *p);
OXP_CHECKED oxp_status depthwise_product(const cpu *on, const product *p);

#endif
