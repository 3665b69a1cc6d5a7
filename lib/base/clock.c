/* CLOCK_MONOTONIC, less the time for which the job was suspended. */
#include "base/clock.h"

#include <limits.h>
#include <time.h>

static double suspended_seconds;

void clock_set_back(double seconds)
{
    suspended_seconds += seconds;
}

double clock_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9 - suspended_seconds;
}

int clock_ms_until(double deadline)
{
    const double left = (deadline - clock_now()) * 1000;
    if (left <= 0)
        return 0;
    return left >= INT_MAX - 1 ? INT_MAX : (int)left + 1;
}
