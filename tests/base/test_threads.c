/* The thread pool and the block cache under contention. `make test-threads` runs this under TSan.
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/block.h"
#include "base/pool.h"
#include "base/random.h"
#include <pthread.h>
#include <string.h>

enum {
    THREADS = 5,
    ITEMS = 300,
    ROUNDS = 300,
};

/* Plain variables, so that TSan sees any missing order between the threads. */
typedef struct tally {
    size_t grain;
    unsigned visits[ITEMS];
    size_t by_worker[THREADS];
} tally;

static void visit(void *context, size_t begin, size_t end, size_t worker)
{
    tally *t = context;
    sched_yield(); /* so that the workers get their share on a single CPU too */
    t->by_worker[worker] += begin % t->grain ? ITEMS : end - begin;
    for (size_t i = begin; i < end; i++)
        t->visits[i]++;
}

static void each_item_is_visited_once(void **state)
{
    (void)state;
    rng dice = {1};
    thread_pool *pool = NULL;
    for (size_t round = 0; round < ROUNDS; round++) {
        if (round % 20 == 0) {
            pool_free(pool);
            assert_null(pool_new(&pool, 1 + round / 20 % THREADS));
        }
        tally t = {.grain = 1 + rng_next(&dice) % 40};
        size_t count = rng_next(&dice) % ITEMS, total = 0;
        pool_for(pool, count, t.grain, visit, &t);
        for (size_t i = 0; i < ITEMS; i++)
            assert_int_equal(t.visits[i], i < count);
        for (size_t worker = 0; worker < pool_size(pool); worker++)
            total += t.by_worker[worker];
        assert_int_equal(total, count);
    }
    pool_free(pool);
}

typedef struct borrower {
    pthread_t thread;
    block_cache *cache;
    block *shared, *kept;
    char mark;
    size_t faults;
} borrower;

static void *borrow(void *argument)
{
    borrower *self = argument;
    rng dice = {(uint64_t)self->mark};
    for (size_t round = 0; round < ROUNDS; round++) {
        block *next;
        oxp_status status = block_new(&next, self->cache, 1 + rng_next(&dice) % 100000);
        if (status) {
            oxp_error_free(status);
            self->faults++;
            break;
        }
        memset(next->data, self->mark, next->size);
        self->faults += self->kept && *(char *)self->kept->data != self->mark;
        block_unref(self->kept);
        self->kept = next;
        block_unref(block_ref(self->shared));
    }
    return NULL;
}

static void *give_back(void *argument)
{
    borrower *self = argument;
    self->faults += *(char *)self->shared->data != 's';
    block_unref(self->shared);
    block_unref(self->kept);
    return NULL;
}

static void blocks_are_never_shared_and_outlive_the_cache(void **state)
{
    (void)state;
    block_cache *cache;
    block *shared;
    assert_null(block_cache_new(&cache));
    assert_null(block_new(&shared, cache, 1 << 16));
    *(char *)shared->data = 's';
    borrower all[THREADS];
    for (size_t i = 0; i < THREADS; i++) {
        all[i] = (borrower){.cache = cache, .shared = block_ref(shared), .mark = (char)(i + 1)};
        assert_int_equal(pthread_create(&all[i].thread, NULL, borrow, &all[i]), 0);
    }
    block_unref(shared);
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(all[i].thread, NULL);
    for (size_t i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&all[i].thread, NULL, give_back, &all[i]), 0);
    block_cache_free(cache);
    for (size_t i = 0; i < THREADS; i++) {
        pthread_join(all[i].thread, NULL);
        assert_int_equal(all[i].faults, 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_item_is_visited_once),
        cmocka_unit_test(blocks_are_never_shared_and_outlive_the_cache),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
