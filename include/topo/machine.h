/* A topology as flat arrays, in the levels that placement tells apart:
 *
 *     package > domain (the CPUs of one NUMA node) > cache (the last level) > core > CPU
 *
 * Every array is in the order of the hardware, so neighbours have neighbouring indices, and the
 * parts of one thing are a run of the next array. A plain int is an index into these arrays; the
 * kernel's numbers are called os_index or stand in a bitmap. */
#ifndef TOPO_MACHINE_H
#define TOPO_MACHINE_H

#include <hwloc.h>
#include <stdbool.h>

enum { MAX_NUMA_NODES = 1024 }; /* as many as Linux can be built for */

struct machine_cpu {
    int os_index;
    int core;
    int cache;
    int domain;
};

struct machine_core {
    int first_cpu;
    int cpu_count;
    int speed;          /* 0 for the slowest kind of core, 1 for the next, and so on */
    int rankfile_index; /* hwloc's logical number among the cores of this process's cpuset */
};

struct machine_cache {
    int first_core;
    int core_count;
};

struct machine_domain {
    int os_index;
    int package;
    int first_cache;
    int cache_count;
    hwloc_bitmap_t cpus;
    int memory_os_index;        /* its own node, or the nearest that has memory */
    hwloc_bitmap_t fast_memory; /* the high-bandwidth nodes beside it */
};

struct machine_package {
    int first_domain;
    int domain_count; /* 0 if its cores belong to the domain of another package */
};

struct machine {
    struct machine_cpu *cpus;
    struct machine_core *cores;
    struct machine_cache *caches;
    struct machine_domain *domains;
    struct machine_package *packages;
    int cpu_count;
    int core_count;
    int cache_count;
    int domain_count;
    int package_count;
    int top_speed;

    int *cpu_by_os_index;
    int os_index_count;
    int *distances;
};

void machine_build(struct machine *machine, hwloc_topology_t hwloc);
void machine_release(struct machine *machine);

/* The CPU that the kernel calls `os_index`, or NULL. */
const struct machine_cpu *machine_find_cpu(const struct machine *machine, int os_index);

/* Between two domains, in the firmware's units, by which a domain is 10 from itself. */
static inline int machine_distance(const struct machine *machine, int from, int to)
{
    return machine->distances[from * machine->domain_count + to];
}

#endif
