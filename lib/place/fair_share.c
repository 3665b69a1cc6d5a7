/* Max-min fair shares, by a binary search for the common level. They divide ranks among nodes
 * (request.c) and CPUs among ranks (cpu_request.c). */
#include "fair_share.h"

#include <sys/param.h>

static long sum_up_to(const int *shares, size_t count, int level)
{
    long sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += MIN(shares[i], level);
    return sum;
}

void share_evenly(int *shares, size_t count, long total)
{
    int level = 0;
    for (int step = 1 << 30; step > 0; step /= 2)
        if (sum_up_to(shares, count, level + step) <= total)
            level += step;

    long left = total - sum_up_to(shares, count, level);
    for (size_t i = 0; i < count; i++)
        if (shares[i] > level)
            shares[i] = level + (left-- > 0);
}
