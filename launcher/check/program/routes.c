/* Observes whether MPI moves a GPU buffer directly or through host memory, for each kind of pair.
 *
 * No MPI or driver tells that, but a message that has passed through host memory leaves its bytes
 * in the MPI's buffers. So the sender fills a GPU buffer with a marker that the host has never held
 * in bulk, and sends it. Both ranks then search their host memory for the marker. That asks nothing
 * of the MPI or the driver, and so holds for CUDA IPC and GPUDirect RDMA alike. */
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "parts.h"

/* A protocol may send a first fragment along with its request, and the rest directly. */
enum { FIRST_FRAGMENT_BYTES = 4096, RANKS_FOR_A_GPU = 2 };

struct tally {
    int pairs;
    int direct;
};

/* Doubles one word again and again within the GPU. */
static void fill_on_device(char *buffer, uint64_t word)
{
    cuda_copy(buffer, &word, sizeof word);
    for (size_t filled = sizeof word; filled < LARGE_BYTES; filled *= 2)
        cuda_copy(buffer + filled, buffer, filled);
}

static uint64_t make_marker(int sender, int receiver)
{
    return UINT64_C(0x9e3779b97f4a7c15) * ((uint64_t)sender << 32U | ((uint32_t)receiver + 1));
}

/* Whether the search finds what is known to be there. A container may forbid its system call. */
static bool can_see_traces(void)
{
    const uint64_t marker = make_marker(0, -2);
    void *copy = allocate(1, LARGE_BYTES);
    fill_on_device(outgoing, marker);
    cuda_copy(copy, outgoing, LARGE_BYTES);
    const bool sees = count_traces(marker) > LARGE_BYTES / 2;
    free(copy);
    return sees;
}

/* The GPU buffer is overwritten before the search, since the host can map a GPU's memory on some
 * machines. */
static bool has_seen_message(const struct job *job, int sender, int receiver)
{
    const uint64_t marker = make_marker(sender, receiver);
    const unsigned long long by_tcp = count_tcp_traffic().bytes;
    if (job->rank == sender) {
        fill_on_device(outgoing, marker);
        MPI_Ssend(outgoing, LARGE_BYTES, MPI_BYTE, receiver, 0, MPI_COMM_WORLD);
    } else {
        MPI_Recv(incoming, LARGE_BYTES, MPI_BYTE, sender, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    fill_on_device(job->rank == sender ? outgoing : incoming, 0);
    return count_tcp_traffic().bytes >= by_tcp + LARGE_BYTES ||
           count_traces(marker) > FIRST_FRAGMENT_BYTES;
}

/* The first two messages are compared, and let Open MPI 4.1 set its IPC up. */
static void observe_pair(const struct job *job, int partner, struct tally tallies[LINK_KINDS])
{
    const int sender = partner < job->rank ? partner : job->rank;
    const int receiver = partner + job->rank - sender;
    const enum link kind = link_between(job, sender, receiver);
    pass_gpu_buffer(job, sender, receiver);
    pass_gpu_buffer(job, receiver, sender);
    const int here = has_seen_message(job, sender, receiver);
    int there = 0;
    MPI_Sendrecv(&here, 1, MPI_INT, partner, 0, &there, 1, MPI_INT, partner, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    const bool are_peers = kind != BETWEEN_HOSTS && can_map_gpu_buffer(job, sender, receiver);
    if (job->rank != sender)
        return;
    tallies[kind].pairs++;
    tallies[kind].direct += !here && !there;
    check_gpu_route(kind, !here && !there, are_peers);
}

/* Lists this host's first ranks on each GPU of each slot, and returns how many they are. */
static int choose_ranks(const struct job *job, int *chosen)
{
    int count = 0;
    for (int rank = 0; rank < job->size; rank++) {
        const struct member *member = &job->members[rank];
        int alike = 0;
        for (int i = 0; i < count; i++)
            alike += job->members[chosen[i]].node == member->node &&
                     strcmp(job->members[chosen[i]].gpu, member->gpu) == 0;
        if (member->has_gpu && alike < RANKS_FOR_A_GPU &&
            link_between(job, job->rank, rank) != BETWEEN_HOSTS)
            chosen[count++] = rank;
    }
    return count;
}

/* In each round a rank meets the one whose index differs from its own by the round's bits. So every
 * pair meets once, and many run at a time. */
static void observe_host(const struct job *job, struct tally tallies[LINK_KINDS])
{
    int *chosen = allocate((size_t)job->size, sizeof *chosen);
    const int count = choose_ranks(job, chosen);
    for (int own = 0; own < count; own++)
        for (int round = 1; chosen[own] == job->rank && round < 2 * count; round++)
            if ((own ^ round) < count)
                observe_pair(job, chosen[own ^ round], tallies);
    free(chosen);
}

static void print_tally(enum link kind, struct tally tally)
{
    printf("GPU route %s: ", LINK_NAMES[kind]);
    if (tally.direct == 0 || tally.direct == tally.pairs)
        printf("%s, in %d pair%s\n", tally.direct ? "direct" : "through host memory", tally.pairs,
               tally.pairs == 1 ? "" : "s");
    else
        printf("direct in %d of %d pairs, through host memory in the others\n", tally.direct,
               tally.pairs);
}

void check_gpu_routes(const struct job *job)
{
    struct tally tallies[LINK_KINDS] = {{0}};
    /* A buffer that the MPI frees must stay in the process. */
    mallopt(M_MMAP_MAX, 0);
    mallopt(M_TRIM_THRESHOLD, -1);
    int sees = !job->members[job->rank].has_gpu || can_see_traces();
    if (!sees)
        find(FAILURE,
             "cannot observe the route of GPU buffers, as it cannot search its own memory; "
             "see that the container or seccomp allows process_vm_readv");
    MPI_Allreduce(MPI_IN_PLACE, &sees, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
    if (!sees)
        return;

    observe_host(job, tallies);
    for (int turn = 0; turn < 2; turn++) {
        const int partner = find_partner(job, BETWEEN_HOSTS, turn, true);
        wait_quietly();
        if (partner >= 0)
            observe_pair(job, partner, tallies);
    }
    MPI_Allreduce(MPI_IN_PLACE, tallies, 2 * LINK_KINDS, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    for (enum link kind = 0; kind < LINK_KINDS && job->rank == 0; kind++)
        if (tallies[kind].pairs > 0)
            print_tally(kind, tallies[kind]);
    fflush(stdout);
}
