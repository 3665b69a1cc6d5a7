/* An order goes to every node, so it travels as runs of ranks with one stride. Under --map-by node
 * a host is one such run. */
#include "mpi/rank_order.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/limits.h"

static void allocate(struct rank_order *order, int count)
{
    *order = (struct rank_order){xcalloc((size_t)count, sizeof(int)),
                                 xcalloc((size_t)count, sizeof(int)), count};
}

static void put(const struct rank_order *order, int position, int rank)
{
    order->ranks[position] = rank;
    order->positions[rank] = position;
}

static int by_host(const void *a, const void *b, void *data)
{
    const int *hosts = data;
    const int first = *(const int *)a;
    const int second = *(const int *)b;
    return hosts[first] != hosts[second] ? hosts[first] - hosts[second] : first - second;
}

void rank_order_from_hosts(struct rank_order *order, const int *hosts, int count)
{
    bool is_plain = true;
    for (int rank = 1; rank < count; rank++)
        is_plain &= hosts[rank] >= hosts[rank - 1];
    if (is_plain)
        return;
    allocate(order, count);
    for (int rank = 0; rank < count; rank++)
        order->ranks[rank] = rank;
    qsort_r(order->ranks, (size_t)count, sizeof(int), by_host, (void *)hosts);
    for (int position = 0; position < count; position++)
        put(order, position, order->ranks[position]);
}

int rank_at(const struct rank_order *order, int position)
{
    return order && position >= 0 && position < order->count ? order->ranks[position] : position;
}

int position_of(const struct rank_order *order, int rank)
{
    return order && rank >= 0 && rank < order->count ? order->positions[rank] : rank;
}

struct run {
    int first;
    int stride;
    int length;
};

static struct run find_run(const struct rank_order *order, int position)
{
    const int *ranks = order->ranks + position;
    const int left = order->count - position;
    struct run run = {ranks[0], left > 1 ? ranks[1] - ranks[0] : 0, 1};
    while (run.length < left && ranks[run.length] - ranks[run.length - 1] == run.stride)
        run.length++;
    return run;
}

void rank_order_wire(struct wire *wire, struct rank_order *order)
{
    int count = order->count;
    wire_range(wire, &count, 0, MAX_RANKS);
    if (wire->reading && count > 0)
        allocate(order, count);
    for (int position = 0; position < count && !wire->failed;) {
        struct run run = wire->reading ? (struct run){0} : find_run(order, position);
        wire_range(wire, &run.first, 0, count - 1);
        wire_range(wire, &run.stride, -count, count);
        wire_range(wire, &run.length, 1, count - position);
        const long last = run.first + (long)run.stride * (run.length - 1);
        wire->failed |= last < 0 || last >= count;
        for (int i = 0; wire->reading && !wire->failed && i < run.length; i++)
            put(order, position + i, run.first + i * run.stride);
        position += run.length;
    }
}

void rank_order_release(struct rank_order *order)
{
    free(order->ranks);
    free(order->positions);
    *order = (struct rank_order){0};
}
