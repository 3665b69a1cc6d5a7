/* What a user asks of placement, and how many ranks and threads that makes on each node. */
#ifndef PLACE_REQUEST_H
#define PLACE_REQUEST_H

#include <stddef.h>

#include "base/error.h"

enum bind { BIND_AUTO, BIND_CORES, BIND_NONE };
enum membind { MEMBIND_PREFERRED, MEMBIND_STRICT, MEMBIND_FAST, MEMBIND_NONE };

/* A count of 0 means that the option was not given. */
struct request {
    int ranks;
    int ranks_per_node;
    int ranks_per_host;
    int ranks_per_gpu;
    int threads_per_rank;
    enum bind bind;
    enum membind membind;
};

struct request_node {
    int number;
    int host;
    int cpus;
    int gpus;
    struct request request; /* from the node's own command line; `ranks` counts on node 0 only */

    int ranks; /* results */
    int threads;
};

/* Counts for the whole job. The nodes come host by host, node 0 first. A node may get no rank,
 * but node 0 always gets one. Options that contradict each other or cannot be met give
 * STATUS_USAGE. */
int request_count(struct request_node *nodes, size_t count, struct error *error);

#endif
