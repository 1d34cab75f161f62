#include "os/thread.h"

#include <sched.h>
#include <signal.h>
#include <unistd.h>

void os_lock(os_mutex *mutex)
{
    pthread_mutex_lock(&mutex->native);
}

void os_unlock(os_mutex *mutex)
{
    pthread_mutex_unlock(&mutex->native);
}

void os_wait(os_condition *condition, os_mutex *held)
{
    pthread_cond_wait(&condition->native, &held->native);
}

void os_wake_all(os_condition *condition)
{
    pthread_cond_broadcast(&condition->native);
}

bool os_thread_start(os_thread *out, void *(*run)(void *), void *argument)
{
    sigset_t blocked, before;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGBUS); /* the thread's own, and fatal while blocked */
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    bool started = pthread_create(&out->native, NULL, run, argument) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return started;
}

void os_thread_join(os_thread thread)
{
    pthread_join(thread.native, NULL);
}

size_t cpu_count(void)
{
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0)
        return (size_t)CPU_COUNT(&allowed);
    long online = sysconf(_SC_NPROCESSORS_ONLN);
    return online > 0 ? (size_t)online : 1;
}
