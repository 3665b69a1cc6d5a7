/* Forming parties out of ranks, and groups out of nodes with one mask. */
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "fair_share.h"
#include "planner.h"
#include "topo/cpuset.h"

enum { DISTANCE_SCALE = 60 }; /* keeps the means of a few distances apart */

/* Slots that cannot see each other's claims should not all start from core 0. The hash is FNV-1a,
 * stirred so that the name's last digit reaches every bit. */
static struct turns turns_of(const char *slot_name)
{
    if (!slot_name)
        return (struct turns){0};
    uint32_t hash = 2166136261U;
    for (const char *next = slot_name; *next; next++)
        hash = (hash ^ (unsigned char)*next) * 16777619U;
    hash = (hash ^ hash >> 15) * 2654435761U;
    hash ^= hash >> 16;
    return (struct turns){(int)(hash & 1023), (int)(hash >> 10 & 1023), (int)(hash >> 20)};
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
                            .turns = turns_of(node->slot_name)};
    return group;
}

/* By the mean distance of the party's GPUs. One that is as near to one domain as to any other has
 * no say. */
static struct pull *measure_pull(const struct party *party, const struct machine *machine,
                                 const struct gpu_homes *homes)
{
    AUTO_FREE long *sums = xcalloc((size_t)machine->domain_count, sizeof *sums);
    long terms = 0;
    for (int r = 0; r < party->rank_count; r++) {
        const struct rank_plan *rank = &party->ranks[r];
        for (size_t i = 0; i < rank->gpu_count; i++) {
            if (rank->gpu_numa[i] < 0)
                continue;
            CPUSET_FOR_EACH (home, homes->domains[rank->gpus[i]]) {
                for (int domain = 0; domain < machine->domain_count; domain++)
                    sums[domain] += machine_distance(machine, home, domain);
                terms++;
            }
        }
    }
    if (terms == 0)
        return NULL;
    struct pull *pull = xcalloc(1, sizeof *pull + (size_t)machine->domain_count * sizeof(int));
    for (int domain = 0; domain < machine->domain_count; domain++) {
        pull->distance[domain] = (int)(sums[domain] * DISTANCE_SCALE / terms);
        if (pull->distance[domain] < pull->distance[pull->home])
            pull->home = domain;
    }
    return pull;
}

/* Whether both parties are one rank of one node, with the same single GPU. */
static bool share_a_gpu(const struct party *a, const struct party *b)
{
    return a->rank_count == 1 && b->rank_count == 1 && a->ranks->node == b->ranks->node &&
           a->ranks->gpu_count == 1 && b->ranks->gpu_count == 1 &&
           *a->ranks->gpus == *b->ranks->gpus;
}

/* `previous` may be NULL. */
static struct pull *find_pull(const struct party *party, const struct party *previous,
                              const struct machine *machine, const struct gpu_homes *homes)
{
    if (previous && share_a_gpu(party, previous))
        return previous->pull;
    struct pull *pull = measure_pull(party, machine, homes);
    if (!pull || !previous || !previous->pull ||
        memcmp(pull->distance, previous->pull->distance,
               (size_t)machine->domain_count * sizeof(int)) != 0)
        return pull;
    free(pull);
    return previous->pull;
}

static void add_parties(struct planner *planner, size_t node_index, struct rank_plan *ranks)
{
    const struct plan_node *node = &planner->nodes[node_index];
    struct group *group = find_group(planner, node, ranks->cpus);
    const int width = MIN(node->threads, node->cpus);
    /* Where the mask is the tighter bound, ranks share more evenly as parties of one. */
    const int count =
        node->cpus >= group->size ? node->ranks : MIN(node->ranks, node->cpus / width);

    group->parties = xreallocarray(group->parties, (size_t)group->party_count + (size_t)count,
                                   sizeof *group->parties);
    for (int i = 0; i < count; i++) {
        struct party *party = &group->parties[group->party_count++];
        const int first = i * node->ranks / count;
        *party = (struct party){.ranks = ranks + first,
                                .rank_count = (i + 1) * node->ranks / count - first,
                                .width = width};
        if (node->gpus.count > 0)
            party->pull = find_pull(party, party > group->parties ? party - 1 : NULL,
                                    planner->machine, &planner->homes[node_index]);
    }
}

/* Where the mask is too small, a rank is better off with fewer CPUs than with shared ones. So a
 * group either fits its mask, or all of its parties want one seat. */
static void fit_to_mask(struct group *group)
{
    AUTO_FREE int *widths = xcalloc((size_t)group->party_count, sizeof *widths);
    for (int i = 0; i < group->party_count; i++)
        widths[i] = group->parties[i].width;
    share_evenly(widths, (size_t)group->party_count, MAX(group->size, group->party_count));
    for (int i = 0; i < group->party_count; i++) {
        group->parties[i].width = widths[i];
        group->parties[i].cpus = xcalloc((size_t)widths[i], sizeof(int));
        group->demand += widths[i];
    }
}

/* A group with little choice goes first. */
static int compare_groups(const void *left, const void *right)
{
    const struct group *a = left;
    const struct group *b = right;
    if (a->size != b->size)
        return a->size - b->size;
    return a->parties->ranks < b->parties->ranks ? -1 : 1;
}

void groups_form(struct planner *planner)
{
    planner->groups = xcalloc(planner->node_count, sizeof *planner->groups);
    struct rank_plan *ranks = planner->plan->ranks;
    for (size_t i = 0; i < planner->node_count; ranks += planner->nodes[i++].ranks)
        if (planner->nodes[i].ranks > 0 && ranks->pinned)
            add_parties(planner, i, ranks);
    for (int i = 0; i < planner->group_count; i++)
        fit_to_mask(&planner->groups[i]);
    qsort(planner->groups, (size_t)planner->group_count, sizeof *planner->groups, compare_groups);
}

void groups_release(struct planner *planner)
{
    for (int i = 0; i < planner->group_count; i++) {
        struct group *group = &planner->groups[i];
        for (int j = 0; j < group->party_count; j++) {
            free(group->parties[j].cpus);
            if (j + 1 == group->party_count || group->parties[j].pull != group->parties[j + 1].pull)
                free(group->parties[j].pull);
        }
        free(group->parties);
        hwloc_bitmap_free(group->mask);
    }
    free(planner->groups);
}
