#include "os/clock.h"

#include <poll.h>
#include <time.h>

int64_t clock_nanoseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

double clock_seconds(void)
{
    return (double)clock_nanoseconds() * 1e-9;
}

void clock_sleep(int milliseconds)
{
    poll(NULL, 0, milliseconds);
}
