/* The names of other processes' sockets, and lists of CPUs: both give sets within the limit, and a
 * set that is written out reads back the same. */
#include <stdint.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/limits.h"
#include "place/claims.h"
#include "topo/cpuset.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check(hwloc_const_bitmap_t set)
{
    if (!set || hwloc_bitmap_iszero(set))
        return;
    AUTO_FREE char *list = cpuset_format(set);
    AUTO_CPUSET hwloc_bitmap_t again = cpuset_parse(list);
    if (hwloc_bitmap_last(set) >= MAX_CPUS || !again || !hwloc_bitmap_isequal(set, again))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *text = xstrndup((const char *)data, size);
    AUTO_CPUSET hwloc_bitmap_t claimed = cpuset_create();
    AUTO_CPUSET hwloc_bitmap_t listed = cpuset_parse(text);
    claims_parse(text, "own", claimed);
    check(claimed);
    check(listed);
    return 0;
}
