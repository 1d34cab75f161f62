/* A thread that keeps down how much of its mapped files this process has in memory.
 *
 * The system would take those pages back by itself, but only once its memory is full. */
#ifndef OXP_BASE_EVICTOR_H
#define OXP_BASE_EVICTOR_H

#include "base/error.h"
#include "os/thread.h"
#include <stdatomic.h>

/* Start from {0}. */
typedef struct evictor {
    size_t allowance; /* bytes that may come in between two evictions; 0 while it does not run */
    atomic_size_t lowest; /* that was resident since the last */
    atomic_bool stopping;
    os_thread thread;
} evictor;

OXP_CHECKED oxp_status evictor_start(evictor *e, size_t allowance);
/* What its thread does, for another that cannot wait for it. */
void evictor_look(evictor *e);
void evictor_stop(evictor *e); /* whether or not it was started */

#endif
