/* Mending what groups with overlapping masks did to each other.
 *
 * Groups are seated one after another, so an early one may sit on the only CPUs that a later one
 * has. As in bipartite matching, this looks for a chain of moves, each to the seat that the next
 * gives up, which ends on a cheaper seat than it began. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "planner.h"
#include "topo/cpuset.h"

/* One thread of a party. */
struct guest {
    int group;
    const struct party *party;
    int *cpu;
    int pushed_from; /* the CPU where the chain's previous guest goes, or -1 */
};

struct search {
    const struct group *groups;
    int group_count;
    struct load *load;
    struct guest *guests;
    int guest_count;
    struct guest **mover; /* for each CPU, who could move there */
    bool *tried;          /* for each group, whether its mask has been searched */
};

static bool holds(const struct party *party, int cpu)
{
    for (int i = 0; i < party->width; i++)
        if (party->cpus[i] == cpu)
            return true;
    return false;
}

/* Marks where the guest could move. Returns the nearest CPU that is cheaper than `cost`, or -1. */
static int search_mask(struct search *search, struct guest *guest, int64_t cost)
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
        const int distance = guest->party->pull ? guest->party->pull->distance[to]
                                                : machine_distance(machine, from, to);
        if (load_cost(search->load, cpu) < cost && distance < best_distance) {
            best = cpu;
            best_distance = distance;
        }
    }
    return best;
}

/* A CPU that someone could move to if the guest on `cpu` made room, or -1. With `by_core`, that may
 * be a sibling of its own. */
static int find_push(const struct search *search, int cpu, int start, bool by_core)
{
    const struct machine *machine = search->load->machine;
    const struct machine_core *core = &machine->cores[machine->cpus[cpu].core];
    if (cpu != start && search->mover[cpu])
        return cpu;
    if (by_core && machine->cpus[cpu].core != machine->cpus[start].core)
        for (int sibling = core->first_cpu; sibling < core->first_cpu + core->cpu_count; sibling++)
            if (search->mover[sibling])
                return sibling;
    return -1;
}

/* The CPU at the end of a chain that starts with `first`, or -1. */
static int find_chain(struct search *search, struct guest *first, int64_t cost, bool by_core)
{
    memset(search->mover, 0, (size_t)search->load->machine->cpu_count * sizeof(struct guest *));
    memset(search->tried, 0, (size_t)search->group_count * sizeof *search->tried);
    first->pushed_from = -1;
    int end = search_mask(search, first, cost);
    for (bool grew = true; grew && end < 0;) {
        grew = false;
        for (int i = 0; i < search->guest_count && end < 0; i++) {
            struct guest *guest = &search->guests[i];
            if (search->tried[guest->group])
                continue;
            guest->pushed_from = find_push(search, *guest->cpu, *first->cpu, by_core);
            if (guest->pushed_from >= 0) {
                end = search_mask(search, guest, cost);
                grew = true;
            }
        }
    }
    return end;
}

/* Moves the load along the chain, or back with a `sign` of -1. Returns the change of cost. */
static int64_t shift_load(struct search *search, int end, int sign)
{
    int64_t change = 0;
    for (int cpu = end; cpu >= 0; cpu = search->mover[cpu]->pushed_from) {
        const int from = sign > 0 ? *search->mover[cpu]->cpu : cpu;
        const int to = sign > 0 ? cpu : *search->mover[cpu]->cpu;
        load_add(search->load, from, -1);
        change += load_cost(search->load, to) - load_cost(search->load, from);
        load_add(search->load, to, 1);
    }
    return change;
}

static bool relieve(struct search *search, struct guest *guest, bool by_core)
{
    load_add(search->load, *guest->cpu, -1);
    const int64_t cost = load_cost(search->load, *guest->cpu);
    const int end = cost > 0 ? find_chain(search, guest, cost, by_core) : -1;
    load_add(search->load, *guest->cpu, 1);
    if (shift_load(search, end, 1) >= 0) {
        shift_load(search, end, -1);
        return false;
    }
    for (int cpu = end; cpu >= 0; cpu = search->mover[cpu]->pushed_from)
        *search->mover[cpu]->cpu = cpu;
    return true;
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
                search->guests[search->guest_count++] =
                    (struct guest){i, party, &party->cpus[j], -1};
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
            moved |= relieve(&search, &search.guests[i], false) ||
                     relieve(&search, &search.guests[i], true);
    }
    free(search.guests);
    free(search.mover);
    free(search.tried);
}
