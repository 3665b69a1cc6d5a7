/* Sets of CPUs or NUMA nodes, by the kernel's numbers. The caller frees what these return. */
#ifndef PLACE_CPUSET_H
#define PLACE_CPUSET_H

#include <hwloc.h>

#include "base/wire.h"

/* From and to lists such as "0-3,8". Parsing gives NULL for anything else. */
hwloc_bitmap_t cpuset_parse(const char *list);
char *cpuset_format(hwloc_const_bitmap_t set);

/* The calling thread's affinity mask. */
hwloc_bitmap_t cpuset_of_self(void);

void cpuset_wire(struct wire *wire, hwloc_bitmap_t *set);

#endif
