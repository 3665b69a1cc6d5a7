/* Forms CPU requests out of ranks, and groups out of nodes with one mask. This fixes how many CPUs
 * each rank gets; the later steps of planner.h choose which. */
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "fair_share.h"
#include "planner.h"
#include "topo/cpuset.h"

enum { DISTANCE_SCALE = 60 }; /* keeps the means of a few distances apart */

/* Derives start offsets from a slot's name, so that slots that cannot see each other's claims do
 * not all start from core 0. The hash is FNV-1a, mixed further so that the name's last digit
 * reaches every bit. */
static struct start_offsets start_offsets_of(const char *slot_name)
{
    if (!slot_name)
        return (struct start_offsets){0};
    uint32_t hash = 2166136261U;
    for (const char *next = slot_name; *next; next++)
        hash = (hash ^ (unsigned char)*next) * 16777619U;
    hash = (hash ^ hash >> 15) * 2654435761U;
    hash ^= hash >> 16;
    return (struct start_offsets){(int)(hash & 1023), (int)(hash >> 10 & 1023), (int)(hash >> 20)};
}

static struct group *find_group(struct planner *planner, const struct plan_node *node,
                                hwloc_const_bitmap_t mask)
{
    for (int i = 0; i < planner->group_count; i++)
        if (hwloc_bitmap_isequal(planner->groups[i].mask, mask))
            return &planner->groups[i];
    struct group *group = &planner->groups[planner->group_count++];
    *group = (struct group){.mask = cpuset_copy(mask),
                            .size = hwloc_bitmap_weight(mask),
                            .start_offsets = start_offsets_of(node->slot_name)};
    return group;
}

/* Measures the mean distance of the request's GPUs from each domain. A GPU that is not located, or
 * is local to every domain, is left out. Returns NULL if all are. */
static struct gpu_distance *measure_gpu_distance(const struct cpu_request *request,
                                                 const struct machine *machine,
                                                 const struct gpu_homes *homes)
{
    AUTO_FREE long *sums = xcalloc((size_t)machine->domain_count, sizeof *sums);
    AUTO_CPUSET hwloc_bitmap_t caches = cpuset_create();
    long terms = 0;
    for (int r = 0; r < request->rank_count; r++) {
        const struct rank_plan *rank = &request->ranks[r];
        for (size_t i = 0; i < rank->gpu_count; i++) {
            if (rank->gpu_numa[i] < 0)
                continue;
            hwloc_bitmap_or(caches, caches, homes->caches[rank->gpus[i]]);
            CPUSET_FOR_EACH (home, homes->domains[rank->gpus[i]]) {
                for (int domain = 0; domain < machine->domain_count; domain++)
                    sums[domain] += machine_distance(machine, home, domain);
                terms++;
            }
        }
    }
    if (terms == 0)
        return NULL;
    struct gpu_distance *gpu_distance =
        xcalloc(1, sizeof *gpu_distance + (size_t)machine->domain_count * sizeof(int));
    gpu_distance->caches = cpuset_copy(caches);
    for (int domain = 0; domain < machine->domain_count; domain++) {
        gpu_distance->to[domain] = (int)(sums[domain] * DISTANCE_SCALE / terms);
        if (gpu_distance->to[domain] < gpu_distance->to[gpu_distance->home])
            gpu_distance->home = domain;
    }
    return gpu_distance;
}

static void gpu_distance_destroy(struct gpu_distance *gpu_distance)
{
    if (gpu_distance)
        hwloc_bitmap_free(gpu_distance->caches);
    free(gpu_distance);
}

bool cpu_request_is_attached(const struct cpu_request *request, int cache)
{
    return request->gpu_distance && cpuset_has(request->gpu_distance->caches, cache);
}

/* Whether both requests are one rank of one node, with the same single GPU. */
static bool share_a_gpu(const struct cpu_request *a, const struct cpu_request *b)
{
    return a->rank_count == 1 && b->rank_count == 1 && a->ranks->node == b->ranks->node &&
           a->ranks->gpu_count == 1 && b->ranks->gpu_count == 1 &&
           *a->ranks->gpus == *b->ranks->gpus;
}

/* Returns the request's GPU distances, as the same object as those of `previous` if they are equal.
 * `previous` may be NULL. */
static struct gpu_distance *find_gpu_distance(const struct cpu_request *request,
                                              const struct cpu_request *previous,
                                              const struct machine *machine,
                                              const struct gpu_homes *homes)
{
    if (previous && share_a_gpu(request, previous))
        return previous->gpu_distance;
    struct gpu_distance *gpu_distance = measure_gpu_distance(request, machine, homes);
    if (!gpu_distance || !previous || !previous->gpu_distance ||
        !hwloc_bitmap_isequal(gpu_distance->caches, previous->gpu_distance->caches) ||
        memcmp(gpu_distance->to, previous->gpu_distance->to,
               (size_t)machine->domain_count * sizeof(int)) != 0)
        return gpu_distance;
    gpu_distance_destroy(gpu_distance);
    return previous->gpu_distance;
}

static void add_requests(struct planner *planner, size_t node_index, struct rank_plan *ranks)
{
    const struct plan_node *node = &planner->nodes[node_index];
    struct group *group = find_group(planner, node, ranks->cpus);
    const int ncpus = MIN(node->threads, node->cpus);
    /* Each rank is a request of its own where the mask is no larger than the grant, since ranks
     * then share CPUs more evenly. */
    const int count =
        node->cpus >= group->size ? node->ranks : MIN(node->ranks, node->cpus / ncpus);

    group->requests = xreallocarray(group->requests, (size_t)group->request_count + (size_t)count,
                                    sizeof *group->requests);
    for (int i = 0; i < count; i++) {
        struct cpu_request *request = &group->requests[group->request_count++];
        const int first = i * node->ranks / count;
        *request = (struct cpu_request){.ranks = ranks + first,
                                        .rank_count = (i + 1) * node->ranks / count - first,
                                        .ncpus = ncpus};
        if (node->gpus.count > 0)
            request->gpu_distance =
                find_gpu_distance(request, request > group->requests ? request - 1 : NULL,
                                  planner->machine, &planner->homes[node_index]);
    }
}

/* Shrinks the requests until the group fits its mask, or until each wants one CPU. A rank is better
 * off with fewer CPUs than with shared ones. */
static void fit_to_mask(struct group *group)
{
    AUTO_FREE int *ncpus = xcalloc((size_t)group->request_count, sizeof *ncpus);
    for (int i = 0; i < group->request_count; i++)
        ncpus[i] = group->requests[i].ncpus;
    share_evenly(ncpus, (size_t)group->request_count, MAX(group->size, group->request_count));
    for (int i = 0; i < group->request_count; i++) {
        group->requests[i].ncpus = ncpus[i];
        group->requests[i].cpus = xcalloc((size_t)ncpus[i], sizeof(int));
        group->demand += ncpus[i];
    }
}

/* Orders groups by the size of their masks, so that one with little choice is placed first. */
static int compare_groups(const void *left, const void *right)
{
    const struct group *a = left;
    const struct group *b = right;
    if (a->size != b->size)
        return a->size - b->size;
    return a->requests->ranks < b->requests->ranks ? -1 : 1;
}

void groups_form(struct planner *planner)
{
    planner->groups = xcalloc(planner->node_count, sizeof *planner->groups);
    struct rank_plan *ranks = planner->plan->ranks;
    for (size_t i = 0; i < planner->node_count; ranks += planner->nodes[i++].ranks)
        if (planner->nodes[i].ranks > 0 && ranks->pinned)
            add_requests(planner, i, ranks);
    for (int i = 0; i < planner->group_count; i++)
        fit_to_mask(&planner->groups[i]);
    qsort(planner->groups, (size_t)planner->group_count, sizeof *planner->groups, compare_groups);
}

void groups_release(struct planner *planner)
{
    for (int i = 0; i < planner->group_count; i++) {
        struct group *group = &planner->groups[i];
        for (int j = 0; j < group->request_count; j++) {
            free(group->requests[j].cpus);
            if (j + 1 == group->request_count ||
                group->requests[j].gpu_distance != group->requests[j + 1].gpu_distance)
                gpu_distance_destroy(group->requests[j].gpu_distance);
        }
        free(group->requests);
        hwloc_bitmap_free(group->mask);
    }
    free(planner->groups);
}
