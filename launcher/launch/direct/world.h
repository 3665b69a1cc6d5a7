/* The processes of one MPI_Comm_spawn, which are an MPI_COMM_WORLD of their own. The step's ranks
 * are world 0. As in that one, each node has consecutive ranks, in the order of the nodes. */
#ifndef LAUNCH_DIRECT_WORLD_H
#define LAUNCH_DIRECT_WORLD_H

#include "launch/direct/messages.h"

/* Start it as {0}. */
struct world {
    struct programs programs; /* counted */
    bool uses_mpi;            /* so the parent waits for each one's MPI_Init */
    bool names_hosts;         /* the parent has asked for certain hosts */

    /* The head fills in the rest. */
    int number;
    char *origin; /* the working directory of the parent's node */
    bool shares_cpus;
    int *counts; /* of the processes on each node */
    size_t node_count;
};

/* Writing borrows everything; only a world that was read needs releasing. */
void world_wire(struct wire *wire, struct world *world);
void world_release(struct world *world);

int world_size(const struct world *world);

/* The ranks of these nodes. */
struct rank_range world_ranks(const struct world *world, struct rank_range nodes);

#endif
