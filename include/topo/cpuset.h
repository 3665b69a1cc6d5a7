/* Sets of CPUs or NUMA nodes, as a rule by the kernel's numbers. The caller frees what these
 * return. */
#ifndef TOPO_CPUSET_H
#define TOPO_CPUSET_H

#include <hwloc.h>
#include <stdbool.h>

#include "base/wire.h"

#define AUTO_CPUSET __attribute__((cleanup(cpuset_release)))

hwloc_bitmap_t cpuset_create(void) __attribute__((returns_nonnull));
hwloc_bitmap_t cpuset_copy(hwloc_const_bitmap_t set) __attribute__((returns_nonnull));
void cpuset_release(hwloc_bitmap_t *set);

void cpuset_add(hwloc_bitmap_t set, int number);

/* A NULL set is empty. */
bool cpuset_has(hwloc_const_bitmap_t set, int number);

#define CPUSET_FOR_EACH(number, set)                                                               \
    for (int(number) = hwloc_bitmap_first(set); (number) >= 0;                                     \
         (number) = hwloc_bitmap_next(set, number))

/* From and to lists such as "0-3,8". Parsing gives NULL for anything else. */
hwloc_bitmap_t cpuset_parse(const char *list);
char *cpuset_format(hwloc_const_bitmap_t set);

/* The calling thread's affinity mask. */
hwloc_bitmap_t cpuset_of_self(void);

/* Any thread's; empty if it is gone. */
hwloc_bitmap_t cpuset_of_thread(int tid);

void cpuset_wire(struct wire *wire, hwloc_bitmap_t *set);

#endif
