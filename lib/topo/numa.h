/* What hwloc's NUMA nodes mean for placement. */
#ifndef TOPO_NUMA_H
#define TOPO_NUMA_H

#include "topo/machine.h"

/* The node that the kernel counts these CPUs to. hwloc also lists nodes without CPUs, such as a
 * GPU's memory or MCDRAM, as local to the CPUs beside them. */
hwloc_obj_t numa_home_of(hwloc_topology_t hwloc, hwloc_const_bitmap_t cpus);

/* Fills in the distances and the memory of a machine whose domains are known. */
void numa_describe_domains(struct machine *machine, hwloc_topology_t hwloc);

#endif
