/* A pool of threads for parallel loops. */
#ifndef OXP_BASE_POOL_H
#define OXP_BASE_POOL_H

#include "base/error.h"

typedef struct thread_pool thread_pool;

/* `worker` is below pool_size, and no two calls that run at once share one. */
typedef void (*pool_task)(void *context, size_t begin, size_t end, size_t worker);

/* `threads` counts the caller; 0 means one for each CPU that the process may use. */
OXP_CHECKED oxp_status pool_new(thread_pool **out, size_t threads);
void pool_free(thread_pool *pool);
size_t pool_size(const thread_pool *pool); /* 1 for NULL */

/* Covers [0, count) with ranges that start at multiples of `grain`, and waits. How many grains a
 * range holds varies, so results must not depend on it. With a NULL pool the caller does all the
 * work. Tasks must not call pool_for on the same pool. */
void pool_for(thread_pool *pool, size_t count, size_t grain, pool_task task, void *context);

#endif
