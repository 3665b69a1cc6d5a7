/* Finding a group's cheapest seats, and keeping count as they are taken. */
#include "candidates.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "topo/cpuset.h"

struct seat {
    int cpu;
    int cache;
    int64_t cost;
    bool optional;
    int speed;
    int turn;  /* among the cores of its cache */
    int party; /* -1 while it is free */
};

static int compare_costs(const void *left, const void *right)
{
    const struct seat *a = left;
    const struct seat *b = right;
    return (a->cost > b->cost) - (a->cost < b->cost);
}

static int compare_turns(const void *left, const void *right)
{
    const struct seat *a = left;
    const struct seat *b = right;
    if (a->cache != b->cache)
        return a->cache - b->cache;
    if (a->optional != b->optional)
        return a->optional - b->optional;
    if (a->speed != b->speed)
        return b->speed - a->speed;
    return a->turn != b->turn ? a->turn - b->turn : a->cpu - b->cpu;
}

static struct seat make_seat(const struct load *load, int cpu, int first_turn)
{
    const struct machine_cpu *place = &load->machine->cpus[cpu];
    const struct machine_cache *cache = &load->machine->caches[place->cache];
    const int start = first_turn % cache->core_count;
    return (struct seat){.cpu = cpu,
                         .cache = place->cache,
                         .cost = load_cost(load, cpu),
                         .speed = load->machine->cores[place->core].speed,
                         .turn = (place->core - cache->first_core + cache->core_count - start) %
                                 cache->core_count,
                         .party = -1};
}

/* The cheapest CPU of a core that has seats left to offer, or -1. */
static int cheapest_cpu(const struct load *load, const struct machine_core *core, const int *offers)
{
    int best = -1;
    for (int cpu = core->first_cpu; cpu < core->first_cpu + core->cpu_count; cpu++)
        if (offers[cpu] > 0 && (best < 0 || load_cost(load, cpu) < load_cost(load, best)))
            best = cpu;
    return best;
}

/* How many seats each CPU offers: one where the group fits its mask, so that no party gets a CPU
 * twice, and otherwise enough to fill the mask to one level. Returns their sum. */
static int count_offers(const struct group *group, const struct load *load, int *offers)
{
    const struct machine *machine = load->machine;
    int all = group->demand;
    CPUSET_FOR_EACH (os_index, group->mask)
        all += load->cpu_seats[machine->cpu_by_os_index[os_index]];

    int sum = 0;
    CPUSET_FOR_EACH (os_index, group->mask) {
        const int cpu = machine->cpu_by_os_index[os_index];
        const int to_level = howmany(all, group->size) - load->cpu_seats[cpu];
        offers[cpu] = group->demand <= group->size ? 1 : MAX(to_level, 0);
        sum += offers[cpu];
    }
    return sum;
}

/* Each seat of a core is priced as if the core's cheaper ones were taken, as they will be. */
static void list_seats(struct seats *seats, const struct group *group, struct load *load)
{
    const struct machine *machine = load->machine;
    AUTO_FREE int *offers = xcalloc((size_t)machine->cpu_count, sizeof *offers);
    seats->items = xcalloc((size_t)count_offers(group, load, offers), sizeof *seats->items);
    for (int core = 0; core < machine->core_count; core++) {
        for (int cpu; (cpu = cheapest_cpu(load, &machine->cores[core], offers)) >= 0;) {
            seats->items[seats->count++] = make_seat(load, cpu, group->turns.core);
            load_add(load, cpu, 1);
            offers[cpu]--;
        }
    }
    for (int i = 0; i < seats->count; i++)
        load_add(load, seats->items[i].cpu, -1);
}

static void keep_cheapest(struct seats *seats, int demand)
{
    qsort(seats->items, (size_t)seats->count, sizeof *seats->items, compare_costs);
    const int64_t price = seats->items[demand - 1].cost;
    while (seats->items[seats->count - 1].cost > price)
        seats->count--;
    seats->spare = demand;
    for (int i = 0; i < seats->count; i++) {
        seats->items[i].optional = seats->items[i].cost == price;
        seats->spare -= !seats->items[i].optional;
    }
    qsort(seats->items, (size_t)seats->count, sizeof *seats->items, compare_turns);
}

static void change_zones(struct seats *seats, int cpu, struct zone change)
{
    const struct machine_cpu *place = &seats->machine->cpus[cpu];
    struct zone *const zones[] = {&seats->caches[place->cache], &seats->domains[place->domain],
                                  &seats->packages[seats->machine->domains[place->domain].package]};
    for (size_t i = 0; i < LENGTH(zones); i++) {
        zones[i]->required += change.required;
        zones[i]->optional += change.optional;
        zones[i]->busy += change.busy;
    }
}

void seats_find(struct seats *seats, const struct group *group, struct load *load)
{
    const struct machine *machine = load->machine;
    *seats =
        (struct seats){.machine = machine,
                       .next = xcalloc((size_t)machine->cache_count, sizeof(int)),
                       .caches = xcalloc((size_t)machine->cache_count, sizeof(struct zone)),
                       .domains = xcalloc((size_t)machine->domain_count, sizeof(struct zone)),
                       .packages = xcalloc((size_t)machine->package_count, sizeof(struct zone))};
    list_seats(seats, group, load);
    keep_cheapest(seats, group->demand);
    for (int i = seats->count - 1; i >= 0; i--) {
        const struct seat *seat = &seats->items[i];
        seats->next[seat->cache] = i;
        change_zones(seats, seat->cpu, (struct zone){!seat->optional, seat->optional, 0});
    }
    for (int cpu = 0; cpu < machine->cpu_count; cpu++)
        change_zones(seats, cpu,
                     (struct zone){.busy = load->cpu_seats[cpu] + load->cpu_taken[cpu]});
}

void seats_release(struct seats *seats)
{
    free(seats->items);
    free(seats->next);
    free(seats->caches);
    free(seats->domains);
    free(seats->packages);
}

int seats_speed(const struct seats *seats, int cache, int count)
{
    int sum = 0;
    if (seats->machine->top_speed > 0)
        for (int i = 0; i < MIN(count, seats_room(seats, &seats->caches[cache])); i++)
            sum += seats->items[seats->next[cache] + i].speed;
    return sum;
}

void seats_take(struct seats *seats, int cache, int party, int count)
{
    for (int i = 0; i < count; i++) {
        struct seat *seat = &seats->items[seats->next[cache]++];
        seat->party = party;
        seats->spare -= seat->optional;
        change_zones(seats, seat->cpu, (struct zone){-!seat->optional, -seat->optional, 1});
    }
}

/* Seats that were promised can be exchanged within one cache and speed. */
static int compare_kinds(const struct seat *a, const struct seat *b)
{
    return a->cache != b->cache ? a->cache - b->cache : a->speed - b->speed;
}

static int compare_cpus(const void *left, const void *right)
{
    const struct seat *a = left;
    const struct seat *b = right;
    return compare_kinds(a, b) ? compare_kinds(a, b) : a->cpu - b->cpu;
}

static int compare_parties(const void *left, const void *right)
{
    const struct seat *a = left;
    const struct seat *b = right;
    return compare_kinds(a, b) ? compare_kinds(a, b) : a->party - b->party;
}

void seats_hand_out(const struct seats *seats, struct group *group)
{
    AUTO_FREE struct seat *by_cpu = xcalloc((size_t)group->demand, sizeof *by_cpu);
    AUTO_FREE struct seat *by_party = xcalloc((size_t)group->demand, sizeof *by_party);
    size_t count = 0;
    for (int i = 0; i < seats->count; i++) {
        if (seats->items[i].party >= 0) {
            by_cpu[count] = by_party[count] = seats->items[i];
            count++;
        }
    }
    qsort(by_cpu, count, sizeof *by_cpu, compare_cpus);
    qsort(by_party, count, sizeof *by_party, compare_parties);
    for (size_t i = 0; i < count; i++) {
        struct party *party = &group->parties[by_party[i].party];
        int place = party->seated++;
        for (; place > 0 && party->cpus[place - 1] > by_cpu[i].cpu; place--)
            party->cpus[place] = party->cpus[place - 1];
        party->cpus[place] = by_cpu[i].cpu;
    }
}
