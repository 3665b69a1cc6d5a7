/* Finds the NUMA domains and caches of a node's GPUs, and divides the GPUs among its ranks. This is
 * the planner's first step: CPUs are then chosen to be near them. */
#include <stdlib.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/text.h"
#include "planner.h"
#include "topo/cpuset.h"

/* Adds the caches of a domain that have CPUs in `near`, unless all of them have. */
static void add_attached_caches(hwloc_bitmap_t caches, const struct machine *machine, int domain,
                                hwloc_const_bitmap_t near)
{
    AUTO_CPUSET hwloc_bitmap_t attached = cpuset_create();
    CPUSET_FOR_EACH (os_index, machine->domains[domain].cpus)
        if (cpuset_has(near, os_index))
            cpuset_add(attached, machine_find_cpu(machine, os_index)->cache);
    if (hwloc_bitmap_weight(attached) < machine->domains[domain].cache_count)
        hwloc_bitmap_or(caches, caches, attached);
}

void gpu_homes_find(struct gpu_homes *homes, const struct topology *topology,
                    const struct gpu_list *gpus)
{
    const struct machine *machine = topology_machine(topology);
    homes->count = gpus->count;
    homes->domains = xcalloc(gpus->count, sizeof(hwloc_bitmap_t));
    homes->caches = xcalloc(gpus->count, sizeof(hwloc_bitmap_t));
    for (size_t i = 0; i < gpus->count; i++) {
        AUTO_CPUSET hwloc_bitmap_t near = topology_cpus_near(topology, gpus->items[i].pci);
        homes->domains[i] = cpuset_create();
        for (int domain = 0; domain < machine->domain_count; domain++)
            if (hwloc_bitmap_intersects(near, machine->domains[domain].cpus))
                cpuset_add(homes->domains[i], domain);
        homes->caches[i] = cpuset_create();
        CPUSET_FOR_EACH (domain, homes->domains[i])
            add_attached_caches(homes->caches[i], machine, domain, near);
    }
}

void gpu_homes_release(struct gpu_homes *homes)
{
    for (size_t i = 0; i < homes->count; i++) {
        hwloc_bitmap_free(homes->domains[i]);
        hwloc_bitmap_free(homes->caches[i]);
    }
    free(homes->domains);
    free(homes->caches);
}

/* A GPU with the keys by which it is sorted. */
struct gpu_order {
    unsigned domain; /* the greatest for a GPU that is not located */
    int cache;
    int device; /* the first index with its id */
    int index;
};

static int compare_gpus(const void *left, const void *right)
{
    const struct gpu_order *a = left;
    const struct gpu_order *b = right;
    if (a->domain != b->domain)
        return a->domain < b->domain ? -1 : 1;
    if (a->cache != b->cache)
        return a->cache - b->cache;
    return a->device != b->device ? a->device - b->device : a->index - b->index;
}

/* Sorts the GPUs in the order of the hardware, so that consecutive ranks are neighbours and a
 * rank's GPUs are too. The repeats of a device come together, so that as few ranks as possible
 * share it. */
static struct gpu_order *sort_gpus(const struct gpu_list *gpus, const struct gpu_homes *homes)
{
    struct gpu_order *order = xcalloc(gpus->count, sizeof *order);
    for (int i = 0; i < (int)gpus->count; i++) {
        int device = 0;
        while (!text_equal(gpus->items[device].id, gpus->items[i].id))
            device++;
        order[i] = (struct gpu_order){(unsigned)hwloc_bitmap_first(homes->domains[i]),
                                      hwloc_bitmap_first(homes->caches[i]), device, i};
    }
    qsort(order, gpus->count, sizeof *order, compare_gpus);
    return order;
}

static void give(struct rank_plan *rank, int gpu, const struct machine *machine,
                 const struct gpu_homes *homes)
{
    const int first = hwloc_bitmap_first(homes->domains[gpu]);
    const bool anywhere = machine->domain_count > 1 &&
                          hwloc_bitmap_weight(homes->domains[gpu]) == machine->domain_count;
    rank->gpus[rank->gpu_count] = gpu;
    rank->gpu_numa[rank->gpu_count++] =
        first < 0 || anywhere ? -1 : machine->domains[first].os_index;
}

void assign_gpus(const struct machine *machine, const struct plan_node *node,
                 const struct gpu_homes *homes, struct rank_plan *ranks)
{
    const int count = (int)node->gpus.count;
    if (count == 0)
        return;
    AUTO_FREE struct gpu_order *order = sort_gpus(&node->gpus, homes);
    for (int r = 0; r < node->ranks; r++) {
        const size_t most = (size_t)howmany(count, node->ranks);
        ranks[r].gpus = xcalloc(most, sizeof(int));
        ranks[r].gpu_numa = xcalloc(most, sizeof(int));
        if (node->gpus_by_local_rank) {
            for (int gpu = r % count; gpu < count; gpu += node->ranks)
                give(&ranks[r], gpu, machine, homes);
            continue;
        }
        const int first = r * count / node->ranks;
        const int end = MAX((r + 1) * count / node->ranks, first + 1);
        for (int i = first; i < end; i++)
            give(&ranks[r], order[i].index, machine, homes);
    }
}
