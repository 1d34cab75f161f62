#include "base/pool.h"

#include "base/checked.h"
#include "os/thread.h"
#include <stdatomic.h>
#include <stdlib.h>

enum {
    MOST_THREADS = 1024,
    /* Loops follow each other within microseconds, and waking a thread takes longer than that. */
    SPINS = 4000,
    RANGES_PER_THREAD = 8,
};

typedef struct pool_worker {
    thread_pool *pool;
    os_thread thread;
} pool_worker;

struct thread_pool {
    os_mutex lock;
    os_condition work_posted, work_left;
    atomic_size_t generation; /* changes with each loop, and at the end */
    atomic_size_t inside;     /* workers that have joined the present loop */
    bool open;                /* whether they still may */
    bool ending;
    pool_task task;
    void *context;
    size_t count, step;
    atomic_size_t next;
    size_t size;
    pool_worker workers[]; /* the caller is number 0, and has no thread here */
};

static void relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#endif
}

static void take_ranges(thread_pool *pool, size_t worker)
{
    for (size_t begin; (begin = atomic_fetch_add(&pool->next, pool->step)) < pool->count;)
        pool->task(pool->context, begin, MIN(begin + pool->step, pool->count), worker);
}

static void *work(void *argument)
{
    pool_worker *self = argument;
    thread_pool *pool = self->pool;
    for (size_t seen = 0;;) {
        for (int spin = 0; spin < SPINS && atomic_load(&pool->generation) == seen; spin++)
            relax();
        os_lock(&pool->lock);
        while (atomic_load(&pool->generation) == seen)
            os_wait(&pool->work_posted, &pool->lock);
        seen = atomic_load(&pool->generation);
        bool joins = pool->open, ends = pool->ending;
        if (joins)
            atomic_fetch_add(&pool->inside, 1);
        os_unlock(&pool->lock);
        if (ends)
            return NULL;
        if (!joins)
            continue;

        take_ranges(pool, (size_t)(self - pool->workers));
        os_lock(&pool->lock);
        if (atomic_fetch_sub(&pool->inside, 1) == 1)
            os_wake_all(&pool->work_left);
        os_unlock(&pool->lock);
    }
}

oxp_status pool_new(thread_pool **out, size_t threads)
{
    size_t wanted = threads ? threads : cpu_count();
    wanted = MIN(wanted, MOST_THREADS);
    thread_pool *pool = calloc(1, sizeof *pool + wanted * sizeof *pool->workers);
    if (!pool)
        return error_memory();

    /* Results do not depend on the number of threads, so the pool makes do with those it gets. */
    for (pool->size = 1; pool->size < wanted; pool->size++) {
        pool_worker *worker = &pool->workers[pool->size];
        worker->pool = pool;
        if (!os_thread_start(&worker->thread, work, worker))
            break;
    }
    *out = pool;
    return OXP_OK;
}

/* Call with the lock held; releases it. */
static void post(thread_pool *pool)
{
    atomic_fetch_add(&pool->generation, 1);
    os_wake_all(&pool->work_posted);
    os_unlock(&pool->lock);
}

void pool_free(thread_pool *pool)
{
    if (!pool)
        return;
    os_lock(&pool->lock);
    pool->ending = true;
    post(pool);
    for (size_t i = 1; i < pool->size; i++)
        os_thread_join(pool->workers[i].thread);
    free(pool);
}

size_t pool_size(const thread_pool *pool)
{
    return pool ? pool->size : 1;
}

void pool_for(thread_pool *pool, size_t count, size_t grain, pool_task task, void *context)
{
    grain = MAX(grain, 1);
    if (count <= grain || !pool || pool->size == 1) {
        if (count)
            task(context, 0, count, 0);
        return;
    }
    size_t grains_each = count / grain / (pool->size * RANGES_PER_THREAD);
    os_lock(&pool->lock);
    pool->task = task;
    pool->context = context;
    pool->count = count;
    pool->step = MAX(grains_each, 1) * grain;
    atomic_store(&pool->next, 0);
    pool->open = true;
    post(pool);

    take_ranges(pool, 0);

    /* A worker that has not woken by now is not waited for. */
    for (int spin = 0; spin < SPINS && atomic_load(&pool->inside); spin++)
        relax();
    os_lock(&pool->lock);
    pool->open = false;
    while (atomic_load(&pool->inside))
        os_wait(&pool->work_left, &pool->lock);
    os_unlock(&pool->lock);
}
