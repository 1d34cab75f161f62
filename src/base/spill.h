/* Keeping a job within --max-memory, and very large tensors within reason
 * (docs/internals/large-models.md).
 *
 * While a spill lasts, the large blocks that its thread makes lie in a mapped file without a name,
 * and an evictor bounds the part of all mapped files that is in memory. So no operator or analysis
 * has to know of the budget, and a tensor may be larger than it. */
#ifndef OXP_BASE_SPILL_H
#define OXP_BASE_SPILL_H

#include "base/block.h"
#include "os/file.h"

typedef struct spill spill;

/* With a budget of 0, only huge blocks spill, and only when a few are in memory already. *out is
 * NULL if this thread has a spill. Blocks may outlive it. */
OXP_CHECKED oxp_status spill_begin(spill **out, size_t budget);
void spill_end(spill *s); /* accepts NULL */

/* The rest is about the spill of this thread. */

/* Whether a block of this size must come from spill_block. */
bool spill_wants(size_t size);
OXP_CHECKED oxp_status spill_block(block **out, block_cache *cache, size_t size);

/* Touching one byte may bring in megabytes, so code that jumps about in a large block outruns the
 * evictor's thread. It calls this before each jump. */
void spill_before_jump(void);

/* Whether there is a budget, and a disk to keep it with. */
bool spill_keeps_budget(void);
/* If there is a budget and no disk, why not; else NULL. */
const char *spill_obstacle(void);
/* For a worker, under a budget: a file on that disk, and the allowance for its own evictor. */
os_file spill_another_file(void);
size_t spill_worker_allowance(void);

#endif
