/* A node's *room* is the number of the step's ranks that it can take. The step is first fitted to
 * an idle job, which settles its size and how often CPUs must be shared, and then to what is free.
 */
#include "place/allocation.h"

#include <limits.h>
#include <string.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "fair_share.h"
#include "rank_limits.h"

struct host {
    struct candidate *nodes;
    size_t count;
    int limit; /* on its ranks */
};

struct fitting {
    const struct request *request;
    const struct demand *demand;
    struct host *hosts;
    size_t host_count;
    int threads;
    int ranks_per_cpu; /* above 1 if the step oversubscribes */
    bool is_idle;      /* all nodes are taken to be */
};

bool demand_counts_by_host(const struct demand *demand)
{
    return demand->ranks_per_machine || demand->ranks_per_package || demand->ranks_per_numa ||
           demand->ranks_per_cpu || demand->mapping == MAPPING_HOST ||
           demand->numbering == NUMBERING_IN_TURN;
}

void capacity_wire(struct wire *wire, struct capacity *capacity)
{
    wire_range(wire, &capacity->cpus, 1, MAX_CPUS);
    wire_range(wire, &capacity->gpus, 0, MAX_GPUS);
    wire_u64(wire, &capacity->packages);
    wire_u64(wire, &capacity->numa_nodes);
    wire_bool(wire, &capacity->is_whole_host);
}

static int node_limit(const struct fitting *fitting, const struct capacity *capacity)
{
    return limit_of_node(fitting->request, fitting->demand, capacity, fitting->threads);
}

/* A host list's slots count only where no option does. As under mpirun, more ranks than it has go
 * round it again. */
static void set_host_limits(struct fitting *fitting)
{
    struct host *const end = fitting->hosts + fitting->host_count;
    const int cpus_per_slot = MAX(fitting->request->threads_per_rank, 1);
    long slots = 0;
    for (const struct host *host = fitting->hosts; host < end; host++)
        slots +=
            host->nodes->host_slots ? howmany(host->nodes->host_slots, cpus_per_slot) : UNLIMITED;
    const int rounds = (int)MAX(howmany(fitting->request->ranks, MAX(slots, 1)), 1);
    for (struct host *host = fitting->hosts; host < end; host++) {
        host->limit = limit_of_host(fitting->request, fitting->demand, host->nodes, host->count);
        if (host->limit == UNLIMITED && node_limit(fitting, &host->nodes->capacity) == UNLIMITED)
            host->limit =
                limit_lower(UNLIMITED, howmany(host->nodes->host_slots, cpus_per_slot), rounds);
    }
}

static int gpus_for(const struct fitting *fitting, const struct capacity *capacity, int ranks)
{
    if (fitting->demand->chooses_gpus)
        return 0;
    if (fitting->request->ranks_per_gpu)
        return howmany(ranks, fitting->request->ranks_per_gpu);
    const long share = howmany((long)ranks * fitting->threads * capacity->gpus, capacity->cpus);
    return (int)MIN(MAX(share, fitting->demand->mapping ? ranks : 0), capacity->gpus);
}

static int node_room(const struct fitting *fitting, const struct candidate *node)
{
    const struct capacity *capacity = &node->capacity;
    const int limit = node_limit(fitting, capacity);
    if (fitting->is_idle || node->free_cpus == capacity->cpus)
        return MIN(capacity->cpus / fitting->threads * fitting->ranks_per_cpu, limit);
    int room = MIN(node->free_cpus / fitting->threads, limit);
    while (room > 0 && gpus_for(fitting, capacity, room) > node->free_gpus)
        room--;
    return room;
}

/* Sets each host's room, and returns the sum. */
static long measure(const struct fitting *fitting, int *rooms)
{
    long total = 0;
    for (size_t h = 0; h < fitting->host_count; h++) {
        const struct host *host = &fitting->hosts[h];
        long room = 0;
        for (size_t i = 0; i < host->count; i++)
            room += node_room(fitting, &host->nodes[i]);
        total += rooms[h] = (int)MIN(room, host->limit);
    }
    return total;
}

static long count_ranks(const struct fitting *fitting)
{
    long total = 0;
    for (size_t h = 0; h < fitting->host_count; h++) {
        const struct host *host = &fitting->hosts[h];
        long ranks = 0;
        for (const struct candidate *node = host->nodes; node < host->nodes + host->count; node++) {
            const int limit = node_limit(fitting, &node->capacity);
            const bool is_counted = limit < UNLIMITED || host->limit < UNLIMITED;
            ranks += is_counted ? limit : node->capacity.cpus / fitting->threads;
        }
        total += MIN(ranks, host->limit);
    }
    return fitting->request->ranks ? fitting->request->ranks : total;
}

/* Returns the step's ranks, or -1. Ranks of several threads never share CPUs. */
static long fit_to_idle_job(struct fitting *fitting, int *rooms, struct error *error)
{
    set_host_limits(fitting);
    const long ranks = count_ranks(fitting);
    fitting->is_idle = true;
    fitting->ranks_per_cpu = 1;
    long room = measure(fitting, rooms);
    const bool may_share = fitting->threads == 1 && !fitting->demand->forbids_sharing;
    for (long before = 0; may_share && room < ranks && room > before;) {
        before = room;
        fitting->ranks_per_cpu++;
        room = measure(fitting, rooms);
    }
    if (ranks > 0 && ranks <= MIN(room, MAX_RANKS))
        return ranks;
    return limit_refuse(fitting->request, ranks, room, fitting->threads, error);
}

/* Lowers `rooms` to add up to `ranks`. With `stays_together`, the first that can take all does. */
static void pack(int *rooms, size_t count, long ranks, bool stays_together)
{
    size_t first = 0;
    while (stays_together && first < count && rooms[first] < ranks)
        first++;
    for (size_t i = 0; i < count; i++) {
        rooms[i] = i < first && first < count ? 0 : (int)MIN(rooms[i], ranks);
        ranks -= rooms[i];
    }
}

static bool spreads(const struct fitting *fitting)
{
    return fitting->demand->mapping == MAPPING_HOST || fitting->ranks_per_cpu > 1;
}

static void deal_to_nodes(const struct fitting *fitting, const struct host *host, int ranks)
{
    AUTO_FREE int *rooms = xcalloc(host->count, sizeof *rooms);
    for (size_t i = 0; i < host->count; i++)
        rooms[i] = node_room(fitting, &host->nodes[i]);
    if (spreads(fitting) || host->limit < UNLIMITED)
        share_evenly(rooms, host->count, ranks);
    else
        pack(rooms, host->count, ranks, !fitting->demand->starts_at_first);
    for (size_t i = 0; i < host->count; i++) {
        struct candidate *node = &host->nodes[i];
        node->ranks = rooms[i];
        node->threads = fitting->threads;
        node->cpus = MIN(node->ranks * node->threads, node->capacity.cpus);
        node->gpus = gpus_for(fitting, &node->capacity, node->ranks);
    }
}

/* A step that is spread has the same shape however busy the job is. */
static bool fit_to_free(struct fitting *fitting, int *shares, long ranks)
{
    AUTO_FREE int *rooms = xcalloc(fitting->host_count, sizeof *rooms);
    fitting->is_idle = false;
    if (measure(fitting, rooms) < ranks)
        return false;
    if (spreads(fitting)) {
        share_evenly(shares, fitting->host_count, ranks);
    } else {
        memcpy(shares, rooms, fitting->host_count * sizeof *shares);
        pack(shares, fitting->host_count, ranks,
             (fitting->demand->manner || !fitting->hosts->nodes->host_slots) &&
                 !fitting->demand->starts_at_first);
    }
    for (size_t h = 0; h < fitting->host_count; h++) {
        if (shares[h] > rooms[h])
            return false;
        deal_to_nodes(fitting, &fitting->hosts[h], shares[h]);
    }
    return true;
}

enum allocation allocation_choose(const struct request *request, const struct demand *demand,
                                  struct candidate *nodes, size_t count, struct error *error)
{
    AUTO_FREE struct host *hosts = xcalloc(count, sizeof *hosts);
    AUTO_FREE int *rooms = xcalloc(count, sizeof *rooms);
    struct fitting fitting = {request, demand, hosts};
    for (size_t i = 0; i < count; i++) {
        if (i == 0 || nodes[i].host != nodes[i - 1].host)
            hosts[fitting.host_count++].nodes = &nodes[i];
        hosts[fitting.host_count - 1].count++;
    }
    long ranks = -1;
    if (!request->threads_per_rank && demand->wanted_threads > 1 &&
        (request->ranks || !demand->manner)) {
        fitting.threads = demand->wanted_threads;
        const int least = demand->manner && !demand->is_guess ? 2 : fitting.threads;
        while ((ranks = fit_to_idle_job(&fitting, rooms, &(struct error){0})) < 0 &&
               fitting.threads > least)
            fitting.threads--;
    }
    if (ranks < 0) {
        fitting.threads = MAX(request->threads_per_rank, 1);
        ranks = fit_to_idle_job(&fitting, rooms, error);
    }
    if (ranks < 0)
        return ALLOCATION_REFUSED;
    return fit_to_free(&fitting, rooms, ranks) ? ALLOCATION_GRANTED : ALLOCATION_WAITS;
}
