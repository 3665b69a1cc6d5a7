/* Dividing a number of things evenly among takers who each have a limit. */
#ifndef PLACE_FAIR_SHARE_H
#define PLACE_FAIR_SHARE_H

#include <stddef.h>

/* Lowers the `shares` until they add up to at most `total`, the largest first. Where that does not
 * come out even, the earlier ones keep one more. */
void share_evenly(int *shares, size_t count, long total);

#endif
