/* How sure a measured change in accuracy is. */
#ifndef OXP_EVAL_INTERVAL_H
#define OXP_EVAL_INTERVAL_H

#include <stddef.h>

typedef struct interval {
    double low, high;
} interval;

/* Tango's 95% score interval for (gained - lost) / count, from paired trials. */
interval paired_interval(size_t gained, size_t lost, size_t count);

#endif
