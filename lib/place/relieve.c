/* Mending what groups with overlapping masks did to each other.
 *
 * Groups are seated one after another, so an early one may sit on the only CPUs that a later one
 * has. As in bipartite matching, this looks for a chain of moves, each to the seat that the next
 * gives up, which ends on a cheaper seat than it began. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "place/cpuset.h"
#include "planner.h"

/* One thread of a party. */
struct guest {
    int group;
    const struct party *party;
    int *cpu;
};

struct search {
    const struct group *groups;
    int group_count;
    struct load *load;
    struct guest *guests;
    int guest_count;
    const struct guest **mover; /* for each CPU, who could move there */
    bool *tried;                /* for each group, whether its mask has been searched */
};

static bool holds(const struct party *party, int cpu)
{
    for (int i = 0; i < party->width; i++)
        if (party->cpus[i] == cpu)
            return true;
    return false;
}

/* Marks where the guest could move. Returns the nearest CPU that is cheaper than `cost`, or -1. */
static int search_mask(struct search *search, const struct guest *guest, uint64_t cost)
{
    const struct machine *machine = search->load->machine;
    const int from = machine->cpus[*guest->cpu].domain;
    int best = -1;
    int best_distance = INT_MAX;
    search->tried[guest->group] = true;
    CPUSET_FOR_EACH (os_index, search->groups[guest->group].mask) {
        const int cpu = machine->cpu_by_os_index[os_index];
        if (search->mover[cpu] || holds(guest->party, cpu))
            continue;
        search->mover[cpu] = guest;
        const int to = machine->cpus[cpu].domain;
        const int distance = guest->party->distance ? guest->party->distance[to]
                                                    : machine_distance(machine, from, to);
        if (load_cost(search->load, cpu) < cost && distance < best_distance) {
            best = cpu;
            best_distance = distance;
        }
    }
    return best;
}

/* The CPU at the end of a chain that starts with `first`, or -1. */
static int find_chain(struct search *search, const struct guest *first, uint64_t cost)
{
    memset(search->mover, 0, (size_t)search->load->machine->cpu_count * sizeof(struct guest *));
    memset(search->tried, 0, (size_t)search->group_count * sizeof *search->tried);
    search->mover[*first->cpu] = first;
    int end = search_mask(search, first, cost);
    for (bool grew = true; grew && end < 0;) {
        grew = false;
        for (int i = 0; i < search->guest_count && end < 0; i++) {
            const struct guest *guest = &search->guests[i];
            if (!search->tried[guest->group] && search->mover[*guest->cpu] &&
                *guest->cpu != *first->cpu) {
                end = search_mask(search, guest, cost);
                grew = true;
            }
        }
    }
    return end;
}

static bool relieve(struct search *search, const struct guest *guest)
{
    const int start = *guest->cpu;
    load_add(search->load, start, -1);
    const uint64_t cost = load_cost(search->load, start);
    const int end = cost > 0 ? find_chain(search, guest, cost) : -1;
    load_add(search->load, end < 0 ? start : end, 1);
    for (int cpu = end; cpu >= 0 && cpu != start;) {
        int *moved = search->mover[cpu]->cpu;
        const int freed = *moved;
        *moved = cpu;
        cpu = freed;
    }
    return end >= 0;
}

static void list_guests(struct search *search)
{
    size_t count = 0;
    for (int i = 0; i < search->group_count; i++)
        count += (size_t)search->groups[i].demand;
    search->guests = xcalloc(count, sizeof *search->guests);
    for (int i = 0; i < search->group_count; i++) {
        const struct group *group = &search->groups[i];
        for (const struct party *party = group->parties;
             party < group->parties + group->party_count; party++)
            for (int j = 0; j < party->width; j++)
                search->guests[search->guest_count++] = (struct guest){i, party, &party->cpus[j]};
    }
}

/* Every chain lowers the cost of all seats together, so this ends. */
void groups_relieve(struct group *groups, int count, struct load *load)
{
    if (count < 2)
        return;
    struct search search = {.groups = groups,
                            .group_count = count,
                            .load = load,
                            .mover =
                                xcalloc((size_t)load->machine->cpu_count, sizeof(struct guest *)),
                            .tried = xcalloc((size_t)count, sizeof(bool))};
    list_guests(&search);
    for (bool moved = true; moved;) {
        moved = false;
        for (int i = 0; i < search.guest_count; i++)
            moved |= relieve(&search, &search.guests[i]);
    }
    free(search.guests);
    free(search.mover);
    free(search.tried);
}
