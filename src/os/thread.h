/* Threads and their locks. */
#ifndef OXP_OS_THREAD_H
#define OXP_OS_THREAD_H

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>

/* Start from {0}, which is the initialiser of both on Linux. Neither needs freeing. */
typedef struct os_mutex {
    pthread_mutex_t native;
} os_mutex;
typedef struct os_condition {
    pthread_cond_t native;
} os_condition;

void os_lock(os_mutex *mutex);
void os_unlock(os_mutex *mutex);
void os_wait(os_condition *condition, os_mutex *held);
void os_wake_all(os_condition *condition);

typedef struct os_thread {
    pthread_t native;
} os_thread;

/* The thread takes no signal from outside: those belong to the program's own threads. */
bool os_thread_start(os_thread *out, void *(*run)(void *), void *argument);
void os_thread_join(os_thread thread);

/* The CPUs that this process may use. */
size_t cpu_count(void);

#endif
