/* Finds the cheapest CPU uses for a group, and keeps count by cache, domain and package as
 * assign_cpus.c reserves them. */
#include "candidates.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "topo/cpuset.h"

struct candidate {
    int cpu;
    int cache;
    int64_t cost;
    bool optional;
    int speed;
    int contention;
    int position; /* among the cores of its cache, from the group's start offset */
    int request;  /* -1 while it is free */
};

static int compare_costs(const void *left, const void *right)
{
    const struct candidate *a = left;
    const struct candidate *b = right;
    return (a->cost > b->cost) - (a->cost < b->cost);
}

static int compare_preference(const void *left, const void *right)
{
    const struct candidate *a = left;
    const struct candidate *b = right;
    if (a->cache != b->cache)
        return a->cache - b->cache;
    if (a->optional != b->optional)
        return a->optional - b->optional;
    if (a->speed != b->speed)
        return b->speed - a->speed;
    if (a->contention != b->contention)
        return a->contention - b->contention;
    return a->position != b->position ? a->position - b->position : a->cpu - b->cpu;
}

static struct candidate make_candidate(const struct load *load, int cpu, int start_offset)
{
    const struct machine_cpu *place = &load->machine->cpus[cpu];
    const struct machine_cache *cache = &load->machine->caches[place->cache];
    const int start = start_offset % cache->core_count;
    return (struct candidate){.cpu = cpu,
                              .cache = place->cache,
                              .cost = load_cost(load, cpu),
                              .speed = load->machine->cores[place->core].speed,
                              .contention = load->contention[cpu],
                              .position =
                                  (place->core - cache->first_core + cache->core_count - start) %
                                  cache->core_count,
                              .request = -1};
}

static bool is_cheaper(const struct load *load, int cpu, int other)
{
    const int64_t more = load_cost(load, cpu) - load_cost(load, other);
    return more != 0 ? more < 0 : load->contention[cpu] < load->contention[other];
}

/* The cheapest CPU of a core that has uses left to offer, or -1. */
static int cheapest_cpu(const struct load *load, const struct machine_core *core, const int *offers)
{
    int best = -1;
    for (int cpu = core->first_cpu; cpu < core->first_cpu + core->cpu_count; cpu++)
        if (offers[cpu] > 0 && (best < 0 || is_cheaper(load, cpu, best)))
            best = cpu;
    return best;
}

/* Sets how many uses each CPU offers, and returns their sum. That is one where the group fits its
 * mask, so that no request gets a CPU twice, and otherwise enough to fill the mask to one level. */
static int count_offers(const struct group *group, const struct load *load, int *offers)
{
    const struct machine *machine = load->machine;
    int all = group->demand;
    CPUSET_FOR_EACH (os_index, group->mask)
        all += load->cpu_uses[machine->cpu_by_os_index[os_index]];

    int sum = 0;
    CPUSET_FOR_EACH (os_index, group->mask) {
        const int cpu = machine->cpu_by_os_index[os_index];
        const int to_level = howmany(all, group->size) - load->cpu_uses[cpu];
        offers[cpu] = group->demand <= group->size ? 1 : MAX(to_level, 0);
        sum += offers[cpu];
    }
    return sum;
}

/* Lists every use on offer. Each is priced as if the cheaper ones of its core were taken, as they
 * will be. */
static void list_candidates(struct candidates *candidates, const struct group *group,
                            struct load *load)
{
    const struct machine *machine = load->machine;
    AUTO_FREE int *offers = xcalloc((size_t)machine->cpu_count, sizeof *offers);
    candidates->items =
        xcalloc((size_t)count_offers(group, load, offers), sizeof *candidates->items);
    for (int core = 0; core < machine->core_count; core++) {
        for (int cpu; (cpu = cheapest_cpu(load, &machine->cores[core], offers)) >= 0;) {
            candidates->items[candidates->count++] =
                make_candidate(load, cpu, group->start_offsets.core);
            load_add(load, cpu, 1);
            offers[cpu]--;
        }
    }
    for (int i = 0; i < candidates->count; i++)
        load_add(load, candidates->items[i].cpu, -1);
}

static void keep_cheapest(struct candidates *candidates, int demand)
{
    qsort(candidates->items, (size_t)candidates->count, sizeof *candidates->items, compare_costs);
    const int64_t price = candidates->items[demand - 1].cost;
    while (candidates->items[candidates->count - 1].cost > price)
        candidates->count--;
    candidates->spare = demand;
    for (int i = 0; i < candidates->count; i++) {
        candidates->items[i].optional = candidates->items[i].cost == price;
        candidates->spare -= !candidates->items[i].optional;
    }
    qsort(candidates->items, (size_t)candidates->count, sizeof *candidates->items,
          compare_preference);
}

static void change_zones(struct candidates *candidates, int cpu, struct zone change)
{
    const struct machine_cpu *place = &candidates->machine->cpus[cpu];
    struct zone *const zones[] = {
        &candidates->caches[place->cache], &candidates->domains[place->domain],
        &candidates->packages[candidates->machine->domains[place->domain].package]};
    for (size_t i = 0; i < LENGTH(zones); i++) {
        zones[i]->required += change.required;
        zones[i]->optional += change.optional;
        zones[i]->busy += change.busy;
        zones[i]->contention += change.contention;
    }
}

void candidates_find(struct candidates *candidates, const struct group *group, struct load *load)
{
    const struct machine *machine = load->machine;
    *candidates = (struct candidates){
        .machine = machine,
        .next = xcalloc((size_t)machine->cache_count, sizeof(int)),
        .caches = xcalloc((size_t)machine->cache_count, sizeof(struct zone)),
        .domains = xcalloc((size_t)machine->domain_count, sizeof(struct zone)),
        .packages = xcalloc((size_t)machine->package_count, sizeof(struct zone))};
    list_candidates(candidates, group, load);
    keep_cheapest(candidates, group->demand);
    for (int i = candidates->count - 1; i >= 0; i--) {
        const struct candidate *candidate = &candidates->items[i];
        candidates->next[candidate->cache] = i;
        change_zones(
            candidates, candidate->cpu,
            (struct zone){.required = !candidate->optional, .optional = candidate->optional});
    }
    for (int cpu = 0; cpu < machine->cpu_count; cpu++)
        change_zones(candidates, cpu,
                     (struct zone){.busy = load->cpu_uses[cpu] + load->cpu_taken[cpu],
                                   .contention = load->contention[cpu]});
}

void candidates_release(struct candidates *candidates)
{
    free(candidates->items);
    free(candidates->next);
    free(candidates->caches);
    free(candidates->domains);
    free(candidates->packages);
}

int candidates_speed(const struct candidates *candidates, int cache, int count)
{
    int sum = 0;
    if (candidates->machine->top_speed > 0)
        for (int i = 0; i < MIN(count, candidates_room(candidates, &candidates->caches[cache]));
             i++)
            sum += candidates->items[candidates->next[cache] + i].speed;
    return sum;
}

int candidates_contention(const struct candidates *candidates, int cache, int count)
{
    const struct zone *zone = &candidates->caches[cache];
    int sum = 0;
    if (zone->contention > 0)
        for (int i = 0; i < MIN(count, candidates_room(candidates, zone)); i++)
            sum += candidates->items[candidates->next[cache] + i].contention;
    return sum;
}

void candidates_reserve(struct candidates *candidates, int cache, int request, int count)
{
    for (int i = 0; i < count; i++) {
        struct candidate *candidate = &candidates->items[candidates->next[cache]++];
        candidate->request = request;
        candidates->spare -= candidate->optional;
        change_zones(candidates, candidate->cpu,
                     (struct zone){.required = -!candidate->optional,
                                   .optional = -candidate->optional,
                                   .busy = 1});
    }
}

/* Orders candidates by cache and speed. Reserved ones that are equal in both can be exchanged. */
static int compare_kinds(const struct candidate *a, const struct candidate *b)
{
    return a->cache != b->cache ? a->cache - b->cache : a->speed - b->speed;
}

static int compare_cpus(const void *left, const void *right)
{
    const struct candidate *a = left;
    const struct candidate *b = right;
    return compare_kinds(a, b) ? compare_kinds(a, b) : a->cpu - b->cpu;
}

static int compare_requests(const void *left, const void *right)
{
    const struct candidate *a = left;
    const struct candidate *b = right;
    return compare_kinds(a, b) ? compare_kinds(a, b) : a->request - b->request;
}

void candidates_assign(const struct candidates *candidates, struct group *group)
{
    AUTO_FREE struct candidate *by_cpu = xcalloc((size_t)group->demand, sizeof *by_cpu);
    AUTO_FREE struct candidate *by_request = xcalloc((size_t)group->demand, sizeof *by_request);
    size_t count = 0;
    for (int i = 0; i < candidates->count; i++) {
        if (candidates->items[i].request >= 0) {
            by_cpu[count] = by_request[count] = candidates->items[i];
            count++;
        }
    }
    qsort(by_cpu, count, sizeof *by_cpu, compare_cpus);
    qsort(by_request, count, sizeof *by_request, compare_requests);
    for (size_t i = 0; i < count; i++) {
        struct cpu_request *request = &group->requests[by_request[i].request];
        int place = request->assigned++;
        for (; place > 0 && request->cpus[place - 1] > by_cpu[i].cpu; place--)
            request->cpus[place] = request->cpus[place - 1];
        request->cpus[place] = by_cpu[i].cpu;
    }
}
