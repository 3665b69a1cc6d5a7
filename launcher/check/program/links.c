/* Measures latency and bandwidth: on each host within a slot and between two slots, and from each
 * host to the next. Pairs that have no rank in common run at once. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "parts.h"

#define SECONDS_PER_FIGURE 0.05

enum { SMALL_BYTES = 8, TAG_MORE = 1, TAG_STOP = 2 };

const char *const LINK_NAMES[LINK_KINDS] = {"within a slot", "between slots", "between hosts"};

/* Held by the lower rank of a pair; `partner` is 0 on all others. */
struct result {
    int partner;
    double latency;
    double bandwidth;
    char tcp_interface[NAME_BYTES]; /* empty if the messages did not go over TCP */
};

static bool same_host(const struct job *job, int a, int b)
{
    return strcmp(job->members[a].host, job->members[b].host) == 0;
}

enum link link_between(const struct job *job, int a, int b)
{
    if (!same_host(job, a, b))
        return BETWEEN_HOSTS;
    return job->members[a].node == job->members[b].node ? WITHIN_SLOT : BETWEEN_SLOTS;
}

/* Of the neighbouring ranks with this kind of link, each host's first pair runs. Pairs of hosts
 * take turns, since a host's only rank is in two. Returns this rank's partner, or -1. */
int find_partner(const struct job *job, enum link kind, int turn, bool on_gpus)
{
    int previous = -1;
    int last_chosen = -1;
    int pairs = 0;
    for (int i = 0; i < job->size; i++) {
        if (on_gpus && !job->members[i].has_gpu)
            continue;
        const int lower = previous;
        previous = i;
        if (lower < 0 || link_between(job, lower, i) != kind ||
            (last_chosen >= 0 && same_host(job, last_chosen, i)))
            continue;
        last_chosen = i;
        const int its_turn = kind == BETWEEN_HOSTS ? pairs++ % 2 : 0;
        if (its_turn == turn && (job->rank == lower || job->rank == i))
            return lower + i - job->rank;
    }
    return -1;
}

static void echo(void *buffer, int bytes, int partner)
{
    MPI_Status status;
    while (MPI_Recv(buffer, bytes, MPI_BYTE, partner, MPI_ANY_TAG, MPI_COMM_WORLD, &status) ==
               MPI_SUCCESS &&
           status.MPI_TAG == TAG_MORE)
        MPI_Send(buffer, bytes, MPI_BYTE, partner, TAG_MORE, MPI_COMM_WORLD);
}

static double time_batch(void *buffer, int bytes, int partner)
{
    const int trips = bytes == SMALL_BYTES ? 20 : 2;
    const double start = MPI_Wtime();
    for (int i = 0; i < trips; i++) {
        MPI_Send(buffer, bytes, MPI_BYTE, partner, TAG_MORE, MPI_COMM_WORLD);
        MPI_Recv(buffer, bytes, MPI_BYTE, partner, TAG_MORE, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    return (MPI_Wtime() - start) / (2 * trips);
}

/* One way, in the fastest batch. The first also pays for the connection. */
static double time_message(void *buffer, int bytes, int partner)
{
    double best = time_batch(buffer, bytes, partner);
    for (const double end = MPI_Wtime() + SECONDS_PER_FIGURE; MPI_Wtime() < end;) {
        const double seconds = time_batch(buffer, bytes, partner);
        best = seconds < best ? seconds : best;
    }
    MPI_Send(buffer, 0, MPI_BYTE, partner, TAG_STOP, MPI_COMM_WORLD);
    return best;
}

static struct result measure_pair(enum link kind, void *buffer, int partner, bool on_gpus)
{
    struct result result = {partner, time_message(buffer, SMALL_BYTES, partner)};
    const struct traffic before = count_tcp_traffic();
    result.bandwidth = LARGE_BYTES / time_message(buffer, LARGE_BYTES, partner);
    const struct traffic after = count_tcp_traffic();
    const bool by_tcp = after.bytes >= before.bytes + LARGE_BYTES;
    if (by_tcp)
        memcpy(result.tcp_interface, after.interface, NAME_BYTES);
    if (!on_gpus)
        check_carrier(kind, by_tcp ? after.interface : NULL);
    return result;
}

static struct result measure(const struct job *job, enum link kind, void *buffer, bool on_gpus)
{
    struct result result = {0};
    for (int turn = 0; turn < 2; turn++) {
        const int partner = find_partner(job, kind, turn, on_gpus);
        if (partner > job->rank) {
            result = measure_pair(kind, buffer, partner, on_gpus);
        } else if (partner >= 0) {
            echo(buffer, SMALL_BYTES, partner);
            echo(buffer, LARGE_BYTES, partner);
        }
        wait_quietly();
    }
    return result;
}

static void print_slowest(const struct job *job, const struct result *results, enum link kind,
                          bool on_gpus)
{
    int slowest = -1;
    int pairs = 0;
    for (int i = 0; i < job->size; i++) {
        pairs += results[i].partner > 0;
        if (results[i].partner > 0 &&
            (slowest < 0 || results[i].bandwidth < results[slowest].bandwidth))
            slowest = i;
    }
    if (slowest < 0)
        return;
    const struct result *result = &results[slowest];
    printf("%s %s: latency %.2f us, bandwidth %.2f GB/s (ranks %d and %d",
           on_gpus ? "GPU buffers" : "messages", LINK_NAMES[kind], result->latency * 1e6,
           result->bandwidth / 1e9, slowest, result->partner);
    if (pairs > 1)
        printf(", the slowest of %d pairs", pairs);
    printf("), %s%s\n", *result->tcp_interface ? "over TCP on " : "without TCP",
           result->tcp_interface);
    fflush(stdout);
}

void measure_links(const struct job *job, void *buffer, bool on_gpus)
{
    struct result *results = allocate((size_t)job->size, sizeof *results);
    for (enum link kind = 0; kind < LINK_KINDS; kind++) {
        const struct result own = measure(job, kind, buffer, on_gpus);
        MPI_Gather(&own, sizeof own, MPI_BYTE, results, sizeof own, MPI_BYTE, 0, MPI_COMM_WORLD);
        if (job->rank == 0)
            print_slowest(job, results, kind, on_gpus);
    }
    if (job->size == 1 && !on_gpus)
        find(LEFT_OUT, "latency and bandwidth, which take two ranks");
    free(results);
}
