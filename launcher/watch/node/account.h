/* What one rank has used, as it adds up from sample to sample. It does no I/O. */
#ifndef WATCH_NODE_ACCOUNT_H
#define WATCH_NODE_ACCOUNT_H

#include "watch/messages.h"

struct reading {
    enum rank_state state;
    double cpu_seconds; /* without the banked ones */
    uint64_t bytes;
    uint64_t top_bytes; /* the most since the reading before */
};

/* The owner fills in the first four fields. */
struct account {
    struct rank_usage *usage;
    struct node_usage *step; /* whose peak it adds to */
    double start;            /* of the step, by clock_now() */
    size_t most_points;      /* of its history */

    double banked; /* the CPU seconds of processes that are forgotten */
    double time;   /* of the last reading */
    uint64_t top_bytes;

    /* For the meter, while it goes through the processes. */
    struct reading next;
    bool is_marked;
};

void account_add(struct account *account, double now, struct reading reading);

#endif
