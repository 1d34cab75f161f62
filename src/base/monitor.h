/* How a long job tells its caller about progress and warnings, and learns that it should stop. */
#ifndef OXP_BASE_MONITOR_H
#define OXP_BASE_MONITOR_H

#include "base/error.h"
#include "os/clock.h"

/* Any callback may be NULL, and so may the monitor. Call from the job's own thread only. */
typedef struct monitor {
    int (*progress)(void *context, const char *stage, uint64_t done, uint64_t total);
    void *progress_context;
    void (*warning)(void *context, const char *message);
    void *warning_context;
} monitor;

/* OXP_E_CANCELLED when the caller wants to stop. A NULL `stage` only asks; `total` 0 is unknown. */
OXP_CHECKED oxp_status monitor_tick(const monitor *m, const char *stage, uint64_t done,
                                    uint64_t total);
PRINTF_LIKE(2, 3) void monitor_warn(const monitor *m, const char *format, ...);

#endif
