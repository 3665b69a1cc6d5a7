/* Checks a plan against the rules of placement by brute force, for the property tests.
 * place_judge.h says how. */
#include "place_judge.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "topo/cpuset.h"

enum { MOST_CPUS = 512, PCI_DISPLAY = 3, PCI_NVIDIA = 0x10de, PCI_AMD = 0x1002 };

/* Heavier than any number of the next lighter kind of crowding. */
static const long own_cpu_price = 1L << 44, own_core_price = 1L << 33, taken_price = 1L << 22;

struct cpu {
    hwloc_obj_t object;
    hwloc_obj_t core;
    hwloc_obj_t cache;
    hwloc_obj_t numa;
    int speed;
    int ranks;
};

struct judge {
    hwloc_topology_t hwloc;
    struct hwloc_distances_s *distances;
    struct cpu cpus[MOST_CPUS];
    hwloc_const_bitmap_t taken;
    const int *contention;
    bool own_cores;
};

static void survey_cpu(struct judge *judge, hwloc_obj_t object)
{
    struct cpu *cpu = &judge->cpus[object->os_index];
    cpu->object = object;
    cpu->core = hwloc_get_ancestor_obj_by_type(judge->hwloc, HWLOC_OBJ_CORE, object);
    cpu->cache = hwloc_get_ancestor_obj_by_type(judge->hwloc, HWLOC_OBJ_L3CACHE, object);
    if (!cpu->cache)
        cpu->cache = hwloc_get_ancestor_obj_by_type(judge->hwloc, HWLOC_OBJ_L2CACHE, object);
    cpu->numa = hwloc_get_numanode_obj_by_os_index(judge->hwloc,
                                                   (unsigned)hwloc_bitmap_first(object->nodeset));
#if HWLOC_API_VERSION >= 0x00020400
    cpu->speed = hwloc_cpukinds_get_by_cpuset(judge->hwloc, object->cpuset, 0);
#endif
}

struct judge *judge_create(const char *xml)
{
    struct judge *judge = xcalloc(1, sizeof *judge);
    hwloc_topology_init(&judge->hwloc);
    hwloc_topology_set_flags(judge->hwloc, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
    hwloc_topology_set_io_types_filter(judge->hwloc, HWLOC_TYPE_FILTER_KEEP_ALL);
    if (hwloc_topology_set_xmlbuffer(judge->hwloc, xml, (int)strlen(xml) + 1) < 0 ||
        hwloc_topology_load(judge->hwloc) < 0 ||
        hwloc_bitmap_last(hwloc_topology_get_topology_cpuset(judge->hwloc)) >= MOST_CPUS)
        abort();
    unsigned count = 1;
    hwloc_distances_get_by_type(judge->hwloc, HWLOC_OBJ_NUMANODE, &count, &judge->distances, 0, 0);
    for (hwloc_obj_t cpu = NULL;
         (cpu = hwloc_get_next_obj_by_type(judge->hwloc, HWLOC_OBJ_PU, cpu));)
        survey_cpu(judge, cpu);
    return judge;
}

void judge_destroy(struct judge *judge)
{
    if (judge->distances)
        hwloc_distances_release(judge->hwloc, judge->distances);
    hwloc_topology_destroy(judge->hwloc);
    free(judge);
}

void judge_list_gpus(const struct judge *judge, struct gpu_list *gpus)
{
    for (hwloc_obj_t device = NULL; (device = hwloc_get_next_pcidev(judge->hwloc, device));) {
        const struct hwloc_pcidev_attr_s *pci = &device->attr->pcidev;
        AUTO_FREE char *id =
            xformat("%04x:%02x:%02x.%x", pci->domain, pci->bus, pci->dev, pci->func);
        if (pci->class_id >> 8 == PCI_DISPLAY &&
            (pci->vendor_id == PCI_NVIDIA || pci->vendor_id == PCI_AMD))
            gpu_list_add(gpus, id, id, NULL);
    }
}

hwloc_const_bitmap_t judge_core_of(const struct judge *judge, int cpu)
{
    return judge->cpus[cpu].core->cpuset;
}

hwloc_const_bitmap_t judge_numa_of(const struct judge *judge, int cpu)
{
    return judge->cpus[cpu].numa->cpuset;
}

static void occupy(struct judge *judge, hwloc_const_bitmap_t cpus, int change)
{
    CPUSET_FOR_EACH (cpu, cpus)
        judge->cpus[cpu].ranks += change;
}

/* What rules 2 and 3 hold against one more thread on `cpu`. */
static long crowding(const struct judge *judge, int cpu)
{
    long own = 0;
    long others = 0;
    CPUSET_FOR_EACH (sibling, judge_core_of(judge, cpu)) {
        own += judge->cpus[sibling].ranks;
        others += cpuset_has(judge->taken, sibling);
    }
    return judge->cpus[cpu].ranks * own_cpu_price + (judge->own_cores && own) * own_core_price +
           cpuset_has(judge->taken, cpu) * taken_price + (own + others) * 1024 + (others > 0);
}

/* The least crowding of `ncpus` threads on CPUs that are in both sets, or LONG_MAX. */
static long least_crowding(struct judge *judge, hwloc_const_bitmap_t mask,
                           hwloc_const_bitmap_t region, int ncpus)
{
    AUTO_CPUSET hwloc_bitmap_t left = cpuset_copy(mask);
    AUTO_CPUSET hwloc_bitmap_t chosen = cpuset_create();
    hwloc_bitmap_and(left, left, region);
    if (hwloc_bitmap_weight(left) < ncpus)
        return LONG_MAX;
    long sum = 0;
    for (int i = 0; i < ncpus; i++) {
        int best = -1;
        long lowest = LONG_MAX;
        CPUSET_FOR_EACH (cpu, left) {
            const long price = crowding(judge, cpu);
            best = price < lowest ? cpu : best;
            if ((lowest = MIN(lowest, price)) == 0)
                break;
        }
        sum += lowest;
        judge->cpus[best].ranks++;
        hwloc_bitmap_clr(left, (unsigned)best);
        cpuset_add(chosen, best);
    }
    occupy(judge, chosen, -1);
    return sum;
}

static int numa_distance(const struct judge *judge, hwloc_obj_t from, hwloc_obj_t to)
{
    hwloc_uint64_t there = from == to ? 10 : 20;
    hwloc_uint64_t back = 0;
    if (judge->distances)
        hwloc_distances_obj_pair_values(judge->distances, from, to, &there, &back);
    return (int)there;
}

/* A rank that has been lifted off the machine. */
struct trial {
    const struct plan_node *node;
    const struct rank_plan *rank;
    const struct cpu *first;
    int ncpus;
    long crowding;
};

static hwloc_const_bitmap_t gpu_cpus(const struct judge *judge, const struct plan_node *node,
                                     int gpu)
{
    hwloc_obj_t device = hwloc_get_pcidev_by_busidstring(judge->hwloc, node->gpus.items[gpu].pci);
    return hwloc_get_non_io_ancestor_obj(judge->hwloc, device)->cpuset;
}

static hwloc_obj_t gpu_home(const struct judge *judge, const struct plan_node *node, int gpu)
{
    return judge->cpus[hwloc_bitmap_first(gpu_cpus(judge, node, gpu))].numa;
}

/* Whether one of the rank's GPUs is local to `cpu`, and not to all of its NUMA node. */
static bool is_beside_gpu(const struct judge *judge, const struct trial *trial,
                          const struct cpu *cpu)
{
    for (size_t i = 0; i < trial->rank->gpu_count; i++) {
        hwloc_const_bitmap_t local = gpu_cpus(judge, trial->node, trial->rank->gpus[i]);
        if (hwloc_bitmap_intersects(cpu->object->cpuset, local) &&
            !hwloc_bitmap_isincluded(cpu->numa->cpuset, local))
            return true;
    }
    return false;
}

static bool is_all_beside_gpus(const struct judge *judge, const struct trial *trial)
{
    CPUSET_FOR_EACH (cpu, trial->rank->cpus)
        if (!is_beside_gpu(judge, trial, &judge->cpus[cpu]))
            return false;
    return true;
}

/* The summed distance from the rank's GPUs; 0 without any. */
static int gpu_distance(const struct judge *judge, const struct trial *trial, hwloc_obj_t numa)
{
    int sum = 0;
    for (size_t i = 0; i < trial->rank->gpu_count; i++)
        sum += numa_distance(judge, gpu_home(judge, trial->node, trial->rank->gpus[i]), numa);
    return sum;
}

static bool fits(struct judge *judge, const struct trial *trial, hwloc_const_bitmap_t region)
{
    return least_crowding(judge, trial->node->mask, region, trial->ncpus) <= trial->crowding;
}

static int busy_cpus(const struct judge *judge, hwloc_const_bitmap_t region)
{
    int count = 0;
    CPUSET_FOR_EACH (cpu, region)
        count += judge->cpus[cpu].ranks + cpuset_has(judge->taken, cpu);
    return count;
}

/* How much other programs want the core of `cpu`, and then `cpu` itself. */
static long contention(const struct judge *judge, const struct cpu *cpu)
{
    long sum = 0;
    CPUSET_FOR_EACH (sibling, cpu->core->cpuset)
        sum += judge->contention[sibling];
    return sum * 1024 + judge->contention[cpu->object->os_index];
}

static bool in_one_package(const struct judge *judge, hwloc_obj_t a, hwloc_obj_t b)
{
    hwloc_obj_t package = hwloc_get_ancestor_obj_by_type(judge->hwloc, HWLOC_OBJ_PACKAGE, a);
    return !package || hwloc_bitmap_isincluded(b->cpuset, package->cpuset);
}

/* Compares the rank's place with the NUMA node of `other`. */
static const char *try_numa(struct judge *judge, const struct trial *trial, const struct cpu *other)
{
    const int here = gpu_distance(judge, trial, trial->first->numa);
    const int there = gpu_distance(judge, trial, other->numa);
    const bool split = !hwloc_bitmap_isincluded(trial->rank->cpus, trial->first->numa->cpuset);
    if (!split && there < here && fits(judge, trial, other->numa->cpuset))
        return "rule 4: a rank could be nearer to its GPU";
    if (split && (here == 0 || in_one_package(judge, trial->first->numa, other->numa)) &&
        fits(judge, trial, other->numa->cpuset))
        return "rule 5: a rank is split although a NUMA node has room for it";
    return NULL;
}

/* Compares the rank's place with the cache of `other`, whose NUMA node is as near to its GPUs. */
static const char *try_cache(struct judge *judge, const struct trial *trial,
                             const struct cpu *other)
{
    if (is_beside_gpu(judge, trial, other) && !is_all_beside_gpus(judge, trial) &&
        fits(judge, trial, other->cache->cpuset))
        return "rule 4: a rank could be on the cache that its GPU is attached to";
    if (!hwloc_bitmap_isincluded(trial->rank->cpus, trial->first->cache->cpuset) &&
        fits(judge, trial, other->cache->cpuset))
        return "rule 5: a rank is split although a cache has room for it";
    return NULL;
}

/* Whether the rank may have its CPU in place of a neighbour that could not have gone to `other`:
 * one on its core, or one in its cache whose GPUs are elsewhere. */
static bool may_stand_in_for_another(const struct judge *judge, const struct trial *trial,
                                     const struct cpu *other)
{
    const struct cpu *own = trial->first;
    return busy_cpus(judge, own->core->cpuset) > 0 ||
           (trial->rank->gpu_count > 0 && other->cache != own->cache &&
            busy_cpus(judge, own->cache->cpuset) > 0);
}

/* Compares the place of a rank of one thread with the CPU `other`, which is as near to its GPUs. */
static const char *try_cpu(struct judge *judge, const struct trial *trial, const struct cpu *other)
{
    const struct cpu *own = trial->first;
    if (other->speed < own->speed ||
        crowding(judge, (int)other->object->os_index) > trial->crowding)
        return NULL;
    /* Of two ranks that share a slow core, one must stay; the judge cannot tell which. */
    if (other->speed > own->speed)
        return busy_cpus(judge, own->core->cpuset) > 0
                   ? NULL
                   : "rule 6: a rank is on a slow core although a fast one is free";
    if (contention(judge, other) > contention(judge, own))
        return NULL;
    if (contention(judge, other) < contention(judge, own))
        return may_stand_in_for_another(judge, trial, other)
                   ? NULL
                   : "rule 6: a rank is beside another program although an equal core is free";
    if (trial->rank->gpu_count > 0)
        return NULL;
    if (busy_cpus(judge, other->numa->cpuset) < busy_cpus(judge, own->numa->cpuset))
        return "rule 6: the ranks could be spread better over NUMA nodes";
    if (other->numa == own->numa &&
        busy_cpus(judge, other->cache->cpuset) < busy_cpus(judge, own->cache->cpuset))
        return "rule 6: the ranks could be spread better over caches";
    return NULL;
}

static const char *try_other_places(struct judge *judge, const struct trial *trial)
{
    AUTO_CPUSET hwloc_bitmap_t numas = cpuset_create();
    AUTO_CPUSET hwloc_bitmap_t caches = cpuset_create();
    const int here = gpu_distance(judge, trial, trial->first->numa);
    const bool split = !hwloc_bitmap_isincluded(trial->rank->cpus, trial->first->numa->cpuset);
    const char *fault = NULL;
    CPUSET_FOR_EACH (cpu, trial->node->mask) {
        const struct cpu *other = &judge->cpus[cpu];
        const bool as_near = !split && gpu_distance(judge, trial, other->numa) == here;
        if (!cpuset_has(numas, (int)other->numa->logical_index))
            fault = try_numa(judge, trial, other);
        if (!fault && as_near && !cpuset_has(caches, (int)other->cache->logical_index))
            fault = try_cache(judge, trial, other);
        if (!fault && as_near && trial->ncpus == 1 &&
            is_beside_gpu(judge, trial, other) == is_beside_gpu(judge, trial, trial->first))
            fault = try_cpu(judge, trial, other);
        if (fault)
            return fault;
        cpuset_add(numas, (int)other->numa->logical_index);
        cpuset_add(caches, (int)other->cache->logical_index);
    }
    return NULL;
}

static const char *try_rank(struct judge *judge, const struct plan_node *node,
                            const struct rank_plan *rank, bool all_rules)
{
    struct trial trial = {node, rank, &judge->cpus[hwloc_bitmap_first(rank->cpus)],
                          hwloc_bitmap_weight(rank->cpus), 0};
    occupy(judge, rank->cpus, -1);
    trial.crowding = least_crowding(judge, rank->cpus, rank->cpus, trial.ncpus);
    const long least = least_crowding(judge, node->mask, node->mask, trial.ncpus);
    const char *fault = least < trial.crowding ? "rules 2 and 3: a rank could be less crowded"
                        : all_rules            ? try_other_places(judge, &trial)
                                               : NULL;
    occupy(judge, rank->cpus, 1);
    return fault;
}

static unsigned position_of(const struct judge *judge, const struct rank_plan *rank)
{
    unsigned position = UINT_MAX;
    CPUSET_FOR_EACH (cpu, rank->cpus)
        position = MIN(position, judge->cpus[cpu].object->logical_index);
    return position;
}

static const char *judge_order(const struct judge *judge, const struct plan_node *node,
                               const struct rank_plan *ranks)
{
    for (int i = 1; i < node->ranks && node->gpus.count == 0; i++)
        if (hwloc_bitmap_weight(ranks[i].cpus) == hwloc_bitmap_weight(ranks[i - 1].cpus) &&
            position_of(judge, &ranks[i]) < position_of(judge, &ranks[i - 1]))
            return "rule 5: consecutive ranks are not neighbours";
    return NULL;
}

/* For a node with more ranks than CPUs, alone on its host. */
static const char *judge_sharing(const struct judge *judge, const struct plan_node *node)
{
    const int cpus = MIN(node->cpus, hwloc_bitmap_weight(node->mask));
    int used = 0;
    CPUSET_FOR_EACH (cpu, node->mask) {
        const int ranks = judge->cpus[cpu].ranks;
        used += ranks > 0;
        if (ranks > 0 && (ranks < node->ranks / cpus || ranks > howmany(node->ranks, cpus)))
            return "rule 2: the ranks do not share evenly";
    }
    return used == cpus ? NULL : "rule 2: ranks share while a granted CPU is idle";
}

/* Slots whose masks differ yet touch the same NUMA node are planned one after the other. */
static bool masks_interfere(const struct judge *judge, const struct plan_node *nodes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        for (size_t j = 0; j < i; j++)
            if (!hwloc_bitmap_isequal(nodes[i].mask, nodes[j].mask))
                CPUSET_FOR_EACH (cpu, nodes[i].mask)
                    if (hwloc_bitmap_intersects(judge_numa_of(judge, cpu), nodes[j].mask))
                        return true;
    return false;
}

static const char *judge_node(struct judge *judge, const struct plan_node *node,
                              const struct rank_plan *ranks, bool all_rules, bool has_room)
{
    const char *fault = all_rules ? judge_order(judge, node, ranks) : NULL;
    for (int i = 0; i < node->ranks && !fault; i++) {
        if (has_room && hwloc_bitmap_weight(ranks[i].cpus) < node->threads)
            return "a rank has fewer CPUs than threads although the mask has enough";
        fault = try_rank(judge, node, &ranks[i], all_rules);
    }
    return fault;
}

const char *judge_plan(struct judge *judge, const struct plan_node *nodes, size_t node_count,
                       const struct plan_others *others, const struct plan *plan)
{
    judge->taken = others->taken;
    judge->contention = others->contention;
    judge->own_cores = nodes->bind == BIND_CORES;
    for (int cpu = 0; cpu < MOST_CPUS; cpu++)
        judge->cpus[cpu].ranks = 0;
    for (size_t i = 0; i < plan->count; i++)
        occupy(judge, plan->ranks[i].cpus, 1);

    int threads = 0;
    for (size_t i = 0; i < node_count; i++) {
        if (nodes[i].ranks > nodes[i].cpus)
            return node_count == 1 ? judge_sharing(judge, nodes) : NULL;
        threads += nodes[i].ranks * nodes[i].threads;
    }
    const bool all_rules = !masks_interfere(judge, nodes, node_count);
    const struct rank_plan *ranks = plan->ranks;
    const char *fault = NULL;
    for (size_t i = 0; i < node_count && !fault; ranks += nodes[i++].ranks)
        fault = judge_node(judge, &nodes[i], ranks, all_rules,
                           threads <= hwloc_bitmap_weight(nodes[i].mask));
    return fault;
}
