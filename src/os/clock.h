#ifndef OXP_OS_CLOCK_H
#define OXP_OS_CLOCK_H

#include <stdint.h>

/* A steady clock. */
int64_t clock_nanoseconds(void);
double clock_seconds(void);
void clock_sleep(int milliseconds);

#endif
