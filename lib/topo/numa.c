/* The NUMA part of machine_build(): which node each CPU belongs to, which nodes have fast memory,
 * and how far they are from each other. */
#include "numa.h"

#include <sys/param.h>

#include "base/alloc.h"
#include "base/text.h"
#include "topo/cpuset.h"

enum { DISTANCE_LOCAL = 10, DISTANCE_IN_PACKAGE = 12, DISTANCE_REMOTE = 20, DISTANCE_MAX = 1000 };

static hwloc_obj_t next_node(hwloc_topology_t hwloc, hwloc_obj_t node)
{
    return hwloc_get_next_obj_by_type(hwloc, HWLOC_OBJ_NUMANODE, node);
}

static bool is_special(hwloc_obj_t node)
{
    return node->subtype && !text_equal(node->subtype, "DRAM");
}

/* Whether `node` is likelier than `other` to be the CPUs' own. Ordinary memory wins, then the node
 * local to fewer CPUs, then the lower number, since firmware numbers the nodes that have CPUs
 * first. */
static bool is_better_home(hwloc_obj_t node, hwloc_obj_t other)
{
    if (is_special(node) != is_special(other))
        return is_special(other);
    if (!hwloc_bitmap_isequal(node->cpuset, other->cpuset))
        return hwloc_bitmap_isincluded(node->cpuset, other->cpuset);
    return node->os_index < other->os_index;
}

hwloc_obj_t numa_home_of(hwloc_topology_t hwloc, hwloc_const_bitmap_t cpus)
{
    hwloc_obj_t home = NULL;
    for (hwloc_obj_t node = next_node(hwloc, NULL); node; node = next_node(hwloc, node))
        if (hwloc_bitmap_intersects(node->cpuset, cpus) && (!home || is_better_home(node, home)))
            home = node;
    return home ? home : next_node(hwloc, NULL);
}

static hwloc_obj_t node_of(hwloc_topology_t hwloc, const struct machine_domain *domain)
{
    return hwloc_get_numanode_obj_by_os_index(hwloc, (unsigned)domain->os_index);
}

static int guess_distance(const struct machine_domain *from, const struct machine_domain *to)
{
    if (from == to)
        return DISTANCE_LOCAL;
    return from->package == to->package ? DISTANCE_IN_PACKAGE : DISTANCE_REMOTE;
}

static void measure_distances(struct machine *machine, hwloc_topology_t hwloc)
{
    const int count = machine->domain_count;
    struct hwloc_distances_s *table = NULL;
    unsigned tables = 1;
    hwloc_distances_get_by_type(hwloc, HWLOC_OBJ_NUMANODE, &tables, &table,
                                HWLOC_DISTANCES_KIND_MEANS_LATENCY, 0);
    AUTO_FREE int *rows = xcalloc((size_t)count, sizeof *rows);
    for (int i = 0; i < count; i++)
        rows[i] =
            table ? hwloc_distances_obj_index(table, node_of(hwloc, &machine->domains[i])) : -1;

    machine->distances = xcalloc((size_t)count * (size_t)count, sizeof *machine->distances);
    for (int from = 0; from < count; from++) {
        for (int to = 0; to < count; to++) {
            int *distance = &machine->distances[from * count + to];
            *distance = guess_distance(&machine->domains[from], &machine->domains[to]);
            if (!table || from == to || rows[from] < 0 || rows[to] < 0)
                continue;
            /* Some firmware calls every node local. */
            const hwloc_uint64_t stated = table->values[rows[from] * (int)table->nbobjs + rows[to]];
            if (stated > DISTANCE_LOCAL)
                *distance = (int)MIN(stated, DISTANCE_MAX);
        }
    }
    if (table)
        hwloc_distances_release(hwloc, table);
}

static int nearest_memory(const struct machine *machine, hwloc_topology_t hwloc, int from)
{
    int best = -1;
    for (int to = 0; to < machine->domain_count; to++)
        if ((best < 0 ||
             machine_distance(machine, from, to) < machine_distance(machine, from, best)) &&
            node_of(hwloc, &machine->domains[to])->attr->numanode.local_memory > 0)
            best = to;
    return machine->domains[best < 0 ? from : best].os_index;
}

/* The bandwidth from `cpus` to a node, as the firmware states it; or 0. */
static hwloc_uint64_t bandwidth(hwloc_topology_t hwloc, hwloc_obj_t node, hwloc_bitmap_t cpus)
{
    hwloc_uint64_t value = 0;
#if HWLOC_API_VERSION >= 0x00020300
    struct hwloc_location from = {.type = HWLOC_LOCATION_TYPE_CPUSET, .location.cpuset = cpus};
    hwloc_memattr_get_value(hwloc, HWLOC_MEMATTR_ID_BANDWIDTH, node, &from, 0, &value);
#else
    (void)hwloc, (void)node, (void)cpus;
#endif
    return value;
}

static bool is_fast(hwloc_topology_t hwloc, hwloc_obj_t node, const struct machine_domain *domain)
{
    if (text_equal(node->subtype, "MCDRAM") || text_equal(node->subtype, "HBM"))
        return true;
    const hwloc_uint64_t usual = bandwidth(hwloc, node_of(hwloc, domain), domain->cpus);
    return !text_equal(node->subtype, "GPUMemory") && usual > 0 &&
           bandwidth(hwloc, node, domain->cpus) > usual;
}

void numa_describe_domains(struct machine *machine, hwloc_topology_t hwloc)
{
    measure_distances(machine, hwloc);
    for (int i = 0; i < machine->domain_count; i++) {
        struct machine_domain *domain = &machine->domains[i];
        domain->memory_os_index = nearest_memory(machine, hwloc, i);
        domain->fast_memory = cpuset_create();
        for (hwloc_obj_t node = next_node(hwloc, NULL); node; node = next_node(hwloc, node))
            if (hwloc_bitmap_intersects(node->cpuset, domain->cpus) && is_fast(hwloc, node, domain))
                cpuset_add(domain->fast_memory, (int)node->os_index);
    }
}
