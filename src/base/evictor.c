#include "base/evictor.h"

#include "base/checked.h"
#include "os/clock.h"
#include "os/mapping.h"
#include "os/memory.h"

enum {
    /* A core touches about 10 GB a second, so a look may come 20 MB late. */
    MILLISECONDS_BETWEEN_LOOKS = 2,
    /* With less, the pages that one operator works on would be evicted again and again. */
    LEAST_ALLOWANCE = 16 << 20,
};

void evictor_look(evictor *e)
{
    size_t lowest = e->lowest, resident = os_resident_file_bytes();
    if (resident < lowest) {
        e->lowest = resident;
    } else if (resident - lowest > e->allowance) {
        os_evict_all();
        e->lowest = os_resident_file_bytes();
    }
}

static void *watch(void *context)
{
    evictor *e = context;
    while (!e->stopping) {
        evictor_look(e);
        clock_sleep(MILLISECONDS_BETWEEN_LOOKS);
    }
    return NULL;
}

oxp_status evictor_start(evictor *e, size_t allowance)
{
    e->allowance = MAX(allowance, LEAST_ALLOWANCE);
    if (os_thread_start(&e->thread, watch, e))
        return OXP_OK;
    e->allowance = 0;
    return error_new(OXP_E_MEMORY, "no thread could be started");
}

void evictor_stop(evictor *e)
{
    e->stopping = true;
    if (e->allowance)
        os_thread_join(e->thread);
    e->allowance = 0;
}
