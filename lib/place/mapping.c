/* The ranks are dealt out in rounds over the list of hosts. In a round, each entry takes all that
 * it has slots for, or under --map-by node one. The rules for more ranks than slots are those that
 * Open MPI 4.1 and Hydra were seen to follow; test/pool/differential.bats compares them. */
#include "place/mapping.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "fair_share.h"
#include "rank_limits.h"

struct host {
    struct candidate *nodes;
    size_t count;
    int cpus;
    int usual; /* the ranks that have CPUs of their own */
    int limit; /* by the step's counts */
    int ranks;
};

struct dealing {
    const struct mapping_input *input;
    int threads;
    struct host *hosts;
    int *slots; /* by entry of the list */
    int *dealt; /* the host of each rank */
    int rank_count;
};

static void dealing_release(struct dealing *dealing)
{
    free(dealing->hosts);
    free(dealing->slots);
    free(dealing->dealt);
}

static void survey(struct dealing *dealing, const struct mapping_input *input)
{
    *dealing = (struct dealing){input, MAX(input->request->threads_per_rank, 1),
                                xcalloc(input->node_count, sizeof(struct host)),
                                xcalloc(input->list_count, sizeof(int))};
    for (struct candidate *node = input->nodes; node < input->nodes + input->node_count; node++) {
        struct host *host = &dealing->hosts[node->host];
        const int limit =
            limit_of_node(input->request, input->demand, &node->capacity, dealing->threads);
        host->nodes = host->nodes ? host->nodes : node;
        host->count++;
        host->cpus += node->capacity.cpus;
        host->usual += node->capacity.cpus / dealing->threads;
        host->limit = MIN(host->limit + limit, UNLIMITED);
    }
    for (size_t i = 0; i < input->list_count; i++) {
        struct host *host = &dealing->hosts[input->list[i].host];
        const int listed = input->list[i].slots ? input->list[i].slots : host->usual;
        host->limit = MIN(host->limit,
                          limit_of_host(input->request, input->demand, host->nodes, host->count));
        dealing->slots[i] = host->limit < UNLIMITED ? host->limit
                            : dealing->threads > 1  ? MIN(listed, host->usual)
                                                    : listed;
    }
}

static long count_slots(const struct dealing *dealing)
{
    long total = 0;
    for (size_t i = 0; i < dealing->input->list_count; i++)
        total += dealing->slots[i];
    return total;
}

enum shape mapping_find_shape(const struct mapping_input *input)
{
    const struct demand *demand = input->demand;
    if (demand_counts_by_host(demand))
        return SHAPE_DIVIDED;
    if (demand->manner == MANNER_OWN)
        return SHAPE_FREE;
    AUTO(dealing_release) struct dealing dealing = {0};
    survey(&dealing, input);
    bool is_divided = demand->shares_nodes;
    for (const struct host_slots *entry = input->list; entry < input->list + input->list_count;
         entry++)
        is_divided |=
            demand->lists_hosts && entry->slots && entry->slots != dealing.hosts[entry->host].cpus;
    return is_divided                                      ? SHAPE_DIVIDED
           : input->request->ranks > count_slots(&dealing) ? SHAPE_CROWDED
                                                           : SHAPE_FREE;
}

/* Gives each entry up to `most` more ranks of those that it has `left`. */
static void deal_round(struct dealing *dealing, int *left, int most, int total)
{
    for (size_t i = 0; i < dealing->input->list_count; i++) {
        for (int taken = 0; taken < most && left[i] > 0 && dealing->rank_count < total; taken++) {
            dealing->dealt[dealing->rank_count++] = dealing->input->list[i].host;
            left[i]--;
        }
    }
}

/* Hydra goes round its list again. */
static void deal_as_hydra(struct dealing *dealing, int total)
{
    AUTO_FREE int *left = xcalloc(dealing->input->list_count, sizeof *left);
    while (dealing->rank_count < total) {
        for (size_t i = 0; i < dealing->input->list_count; i++)
            left[i] = dealing->slots[i];
        deal_round(dealing, left, UNLIMITED, total);
    }
}

/* Open MPI first counts each host's ranks, and then numbers them. Those beyond the slots are spread
 * evenly, and under --map-by node all of them are. */
static void deal_as_open_mpi(struct dealing *dealing, int total)
{
    const struct demand *demand = dealing->input->demand;
    const size_t count = dealing->input->list_count;
    const bool is_spread = demand->mapping == MAPPING_HOST;
    const bool is_crowded = total > count_slots(dealing);
    AUTO_FREE int *shares = xcalloc(count, sizeof *shares);
    AUTO_FREE int *extras = xcalloc(count, sizeof *extras);
    int rest = total;
    for (size_t i = 0; i < count; i++) {
        shares[i] = is_spread ? 0 : MIN(dealing->slots[i], rest);
        extras[i] = is_crowded ? total : dealing->slots[i];
        rest -= shares[i];
    }
    share_evenly(extras, count, rest);
    for (size_t i = 0; i < count; i++)
        shares[i] += extras[i];
    const bool in_turn = demand->numbering ? demand->numbering == NUMBERING_IN_TURN : is_spread;
    while (dealing->rank_count < total)
        deal_round(dealing, shares, in_turn ? 1 : total, total);
}

/* Returns how many of the host's ranks there is room for. Ranks of several threads never share. */
static int divide_host(const struct dealing *dealing, const struct host *host)
{
    const struct mapping_input *input = dealing->input;
    const bool may_share = dealing->threads == 1 && !input->demand->forbids_sharing;
    const int each = may_share ? howmany(host->ranks, host->cpus) : 1;
    AUTO_FREE int *rooms = xcalloc(host->count, sizeof *rooms);
    int placed = 0;
    for (size_t i = 0; i < host->count; i++) {
        const struct capacity *capacity = &host->nodes[i].capacity;
        const int limit = limit_of_node(input->request, input->demand, capacity, dealing->threads);
        rooms[i] = limit < UNLIMITED && may_share
                       ? limit
                       : MIN(capacity->cpus / dealing->threads * each, limit);
    }
    share_evenly(rooms, host->count, MIN(host->ranks, UNLIMITED));
    for (size_t i = 0; i < host->count; i++) {
        struct candidate *node = &host->nodes[i];
        placed += node->ranks = rooms[i];
        node->threads = input->request->threads_per_rank
                            ? dealing->threads
                            : MAX(node->capacity.cpus / MAX(node->ranks, 1), 1);
    }
    return placed;
}

int *mapping_deal(const struct mapping_input *input, int *rank_count, struct error *error)
{
    AUTO(dealing_release) struct dealing dealing = {0};
    survey(&dealing, input);
    const bool wraps = input->demand->wraps || input->demand->manner == MANNER_HYDRA;
    const long slots = count_slots(&dealing);
    const long total = input->request->ranks ? input->request->ranks : slots;
    const bool is_limited = dealing.hosts->limit < UNLIMITED && !input->demand->wraps;
    if (slots == 0 || total > MAX_RANKS || (is_limited && total > slots)) {
        limit_refuse(input->request, slots ? total : 0, slots, dealing.threads, error);
        return NULL;
    }
    dealing.dealt = xcalloc((size_t)total, sizeof(int));
    if (wraps && input->demand->mapping != MAPPING_HOST && !input->demand->numbering)
        deal_as_hydra(&dealing, (int)total);
    else
        deal_as_open_mpi(&dealing, (int)total);
    for (int rank = 0; rank < total; rank++)
        dealing.hosts[dealing.dealt[rank]].ranks++;
    long placed = 0;
    for (const struct host *host = dealing.hosts;
         host < dealing.hosts + input->node_count && host->count > 0; host++)
        placed += divide_host(&dealing, host);
    if (placed < total) {
        limit_refuse(input->request, total, placed, dealing.threads, error);
        return NULL;
    }
    int *hosts = dealing.dealt;
    dealing.dealt = NULL;
    *rank_count = (int)total;
    return hosts;
}
