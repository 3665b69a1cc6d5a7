/* Improves the plan where groups have overlapping masks.
 *
 * Groups are placed one after another, so an early one may take the only CPUs that a later one has.
 * As in bipartite matching, this looks for a chain of moves, each to the CPU that the next thread
 * gives up, which ends on a cheaper CPU than it began. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "planner.h"
#include "topo/cpuset.h"

/* One thread of a request. */
struct thread {
    int group;
    const struct cpu_request *request;
    int *cpu;
    int pushed_from; /* the CPU where the chain's previous thread goes, or -1 */
};

struct search {
    const struct group *groups;
    int group_count;
    struct load *load;
    struct thread *threads;
    int thread_count;
    struct thread **mover; /* for each CPU, the thread that could move there */
    bool *tried;           /* for each group, whether its mask has been searched */
};

static bool holds(const struct cpu_request *request, int cpu)
{
    for (int i = 0; i < request->ncpus; i++)
        if (request->cpus[i] == cpu)
            return true;
    return false;
}

/* How far `cpu` is from the thread's GPUs, or without any from where the thread is. */
static int distance_to(const struct machine *machine, const struct thread *thread, int cpu)
{
    const struct cpu_request *request = thread->request;
    const struct machine_cpu *to = &machine->cpus[cpu];
    if (!request->gpu_distance)
        return machine_distance(machine, machine->cpus[*thread->cpu].domain, to->domain);
    return 2 * request->gpu_distance->to[to->domain] + !cpu_request_is_attached(request, to->cache);
}

/* Marks where the thread could move. Returns the nearest CPU that is cheaper than `cost`, or -1. */
static int search_mask(struct search *search, struct thread *thread, int64_t cost)
{
    const struct machine *machine = search->load->machine;
    int best = -1;
    int best_distance = INT_MAX;
    search->tried[thread->group] = true;
    CPUSET_FOR_EACH (os_index, search->groups[thread->group].mask) {
        const int cpu = machine->cpu_by_os_index[os_index];
        if (search->mover[cpu] || holds(thread->request, cpu))
            continue;
        search->mover[cpu] = thread;
        const int distance = distance_to(machine, thread, cpu);
        const bool better = distance < best_distance ||
                            (distance == best_distance &&
                             search->load->contention[cpu] < search->load->contention[best]);
        if (load_cost(search->load, cpu) < cost && better) {
            best = cpu;
            best_distance = distance;
        }
    }
    return best;
}

/* A CPU that a thread could move to if the thread on `cpu` made room, or -1. With `by_core`, that
 * may be a sibling of its own. */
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
static int find_chain(struct search *search, struct thread *first, int64_t cost, bool by_core)
{
    memset(search->mover, 0, (size_t)search->load->machine->cpu_count * sizeof(struct thread *));
    memset(search->tried, 0, (size_t)search->group_count * sizeof *search->tried);
    first->pushed_from = -1;
    int end = search_mask(search, first, cost);
    for (bool grew = true; grew && end < 0;) {
        grew = false;
        for (int i = 0; i < search->thread_count && end < 0; i++) {
            struct thread *thread = &search->threads[i];
            if (search->tried[thread->group])
                continue;
            thread->pushed_from = find_push(search, *thread->cpu, *first->cpu, by_core);
            if (thread->pushed_from >= 0) {
                end = search_mask(search, thread, cost);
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

static bool move_to_cheaper_cpu(struct search *search, struct thread *thread, bool by_core)
{
    load_add(search->load, *thread->cpu, -1);
    const int64_t cost = load_cost(search->load, *thread->cpu);
    const int end = cost > 0 ? find_chain(search, thread, cost, by_core) : -1;
    load_add(search->load, *thread->cpu, 1);
    if (shift_load(search, end, 1) >= 0) {
        shift_load(search, end, -1);
        return false;
    }
    for (int cpu = end; cpu >= 0; cpu = search->mover[cpu]->pushed_from)
        *search->mover[cpu]->cpu = cpu;
    return true;
}

static void list_threads(struct search *search)
{
    size_t count = 0;
    for (int i = 0; i < search->group_count; i++)
        count += (size_t)search->groups[i].demand;
    search->threads = xcalloc(count, sizeof *search->threads);
    for (int i = 0; i < search->group_count; i++) {
        const struct group *group = &search->groups[i];
        for (const struct cpu_request *request = group->requests;
             request < group->requests + group->request_count; request++)
            for (int j = 0; j < request->ncpus; j++)
                search->threads[search->thread_count++] =
                    (struct thread){i, request, &request->cpus[j], -1};
    }
}

/* The loop ends because every chain lowers the total cost. */
void groups_rebalance(struct group *groups, int count, struct load *load)
{
    if (count < 2)
        return;
    struct search search = {.groups = groups,
                            .group_count = count,
                            .load = load,
                            .mover =
                                xcalloc((size_t)load->machine->cpu_count, sizeof(struct thread *)),
                            .tried = xcalloc((size_t)count, sizeof(bool))};
    list_threads(&search);
    for (bool moved = true; moved;) {
        moved = false;
        for (int i = 0; i < search.thread_count; i++)
            moved |= move_to_cheaper_cpu(&search, &search.threads[i], false) ||
                     move_to_cheaper_cpu(&search, &search.threads[i], true);
    }
    free(search.threads);
    free(search.mover);
    free(search.tried);
}
