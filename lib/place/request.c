/* From the options that count ranks and threads to a number of each for every node.
 *
 * The narrowest option given decides a node's count: per node, per GPU, per host, then -n. A wider
 * one spreads what is left over the nodes still open, or must agree if none is. */
#include "place/request.h"

#include <sys/param.h>

#include "base/alloc.h"
#include "base/limits.h"
#include "base/text.h"
#include "fair_share.h"

enum { OPEN = -1 };

/* The ranks that the node holds without sharing a CPU. */
static int capacity(const struct request_node *node)
{
    return node->cpus / MAX(node->request.threads_per_rank, 1);
}

/* The index after the last node of the host that begins at `first`. */
static size_t end_of_host(const struct request_node *nodes, size_t count, size_t first)
{
    size_t end = first;
    while (end < count && nodes[end].host == nodes[first].host)
        end++;
    return end;
}

static int check_grant(const struct request_node *node, struct error *error)
{
    if (node->cpus < 1 || node->cpus > MAX_CPUS)
        return error_set_status(error, STATUS_USAGE,
                                "node %d has %d CPUs; request from 1 to %d for each node",
                                node->number, node->cpus, MAX_CPUS);
    if (capacity(node) < 1)
        return error_set_status(error, STATUS_USAGE,
                                "--threads-per-rank %d is more than the %d CPU%s of node %d; "
                                "lower it or request more CPUs",
                                node->request.threads_per_rank, node->cpus, plural(node->cpus),
                                node->number);
    return 0;
}

static int count_node(struct request_node *node, struct error *error)
{
    const struct request *request = &node->request;
    const long by_gpu = (long)request->ranks_per_gpu * node->gpus;
    node->ranks = request->ranks_per_node ? request->ranks_per_node : OPEN;
    if (!request->ranks_per_gpu)
        return 0;
    if (node->ranks != OPEN && node->ranks != by_gpu)
        return error_set_status(error, STATUS_USAGE,
                                "--ranks-per-node %d contradicts --ranks-per-gpu %d, which makes "
                                "%ld on the %d GPU%s of node %d; give only one of them",
                                node->ranks, request->ranks_per_gpu, by_gpu, node->gpus,
                                plural(node->gpus), node->number);
    if (by_gpu > MAX_HOST_RANKS)
        return error_set_status(error, STATUS_USAGE,
                                "--ranks-per-gpu %d makes %ld ranks on node %d; ask for at most %d",
                                request->ranks_per_gpu, by_gpu, node->number, MAX_HOST_RANKS);
    node->ranks = (int)by_gpu;
    return 0;
}

/* Spreads ranks over the open nodes. Each is filled the same number of times, and the rest is
 * divided evenly. */
static void spread(struct request_node *nodes, size_t count, long ranks, long room)
{
    AUTO_FREE int *rest = xcalloc(count, sizeof *rest);
    for (size_t i = 0; i < count; i++)
        rest[i] = nodes[i].ranks == OPEN ? capacity(&nodes[i]) : 0;
    share_evenly(rest, count, ranks % room);
    for (size_t i = 0; i < count; i++)
        if (nodes[i].ranks == OPEN)
            nodes[i].ranks = (int)(ranks / room) * capacity(&nodes[i]) + rest[i];
}

/* Makes the nodes' ranks add up to the `total` that `option` asks for. */
static int count_total(struct request_node *nodes, size_t count, const char *option, int total,
                       struct error *error)
{
    long fixed = 0;
    long room = 0;
    for (size_t i = 0; i < count; i++) {
        fixed += MAX(nodes[i].ranks, 0);
        room += nodes[i].ranks == OPEN ? capacity(&nodes[i]) : 0;
    }
    if (fixed > total || (fixed < total && room == 0))
        return error_set_status(error, STATUS_USAGE,
                                "%s %d contradicts the other options that count ranks, which make "
                                "%ld on %zu node%s; give only one of them",
                                option, total, fixed, count, plural((long)count));
    if (room > 0)
        spread(nodes, count, total - fixed, room);
    return 0;
}

static int count_host(struct request_node *nodes, size_t count, struct error *error)
{
    int total = 0;
    for (size_t i = 0; i < count; i++) {
        const int asked = nodes[i].request.ranks_per_host;
        if (asked && total && asked != total)
            return error_set_status(error, STATUS_USAGE,
                                    "node %d has --ranks-per-host %d, but another node of its host "
                                    "has %d; give them the same number",
                                    nodes[i].number, asked, total);
        total = asked ? asked : total;
        if (check_grant(&nodes[i], error) < 0 || count_node(&nodes[i], error) < 0)
            return -1;
    }
    return total ? count_total(nodes, count, "--ranks-per-host", total, error) : 0;
}

/* Sets a node's threads per rank. Ranks of one thread may oversubscribe the CPUs, but ranks of
 * several may not: threads wait for each other by spinning, so that is taken for a mistake. */
static int count_threads(struct request_node *node, struct error *error)
{
    const int asked = node->request.threads_per_rank;
    if (node->ranks == OPEN)
        node->ranks = capacity(node);
    if (asked > 1 && node->ranks > capacity(node))
        return error_set_status(error, STATUS_USAGE,
                                "%d ranks with --threads-per-rank %d need %ld CPUs, but node %d "
                                "has %d; ask for fewer ranks or threads, or request more CPUs",
                                node->ranks, asked, (long)node->ranks * asked, node->number,
                                node->cpus);
    node->threads = asked ? asked : MAX(node->cpus / MAX(node->ranks, 1), 1);
    return 0;
}

static int check_totals(const struct request_node *nodes, size_t count, struct error *error)
{
    long in_job = 0;
    for (size_t i = 0; i < count;) {
        const int leader = nodes[i].number;
        long on_host = 0;
        for (const size_t end = end_of_host(nodes, count, i); i < end; i++)
            on_host += nodes[i].ranks;
        if (on_host > MAX_HOST_RANKS)
            return error_set_status(error, STATUS_USAGE,
                                    "the host of node %d would run %ld ranks; ask for at most %d",
                                    leader, on_host, MAX_HOST_RANKS);
        in_job += on_host;
    }
    if (in_job > MAX_RANKS)
        return error_set_status(error, STATUS_USAGE,
                                "the job would have %ld ranks; ask for at most %d", in_job,
                                MAX_RANKS);
    return 0;
}

static int check_head(const struct request_node *head, struct error *error)
{
    if (head->ranks > 0)
        return 0;
    if (head->request.ranks_per_gpu)
        return error_set_status(error, STATUS_USAGE,
                                "--ranks-per-gpu %d leaves no rank for node 0, which has 0 GPUs; "
                                "request a GPU or count with --ranks-per-node",
                                head->request.ranks_per_gpu);
    return error_set_status(error, STATUS_USAGE,
                            "the other nodes' own counts use up all of %s %d and leave no rank for "
                            "node 0; raise it",
                            head->request.ranks_per_host ? "--ranks-per-host" : "-n",
                            head->request.ranks_per_host ? head->request.ranks_per_host
                                                         : head->request.ranks);
}

int request_count(struct request_node *nodes, size_t count, struct error *error)
{
    for (size_t first = 0, end = 0; first < count; first = end) {
        end = end_of_host(nodes, count, first);
        if (count_host(nodes + first, end - first, error) < 0)
            return -1;
    }
    const int total = nodes[0].request.ranks;
    if (total && count_total(nodes, count, "-n", total, error) < 0)
        return -1;
    for (size_t i = 0; i < count; i++)
        if (count_threads(&nodes[i], error) < 0)
            return -1;
    return check_head(&nodes[0], error) < 0 ? -1 : check_totals(nodes, count, error);
}
