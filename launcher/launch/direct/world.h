/* The processes of one MPI_Comm_spawn, which are an MPI_COMM_WORLD of their own. The step's ranks
 * are world 0. As in that one, each node has consecutive ranks, in the order of the nodes. */
#ifndef LAUNCH_DIRECT_WORLD_H
#define LAUNCH_DIRECT_WORLD_H

#include "launch/direct/messages.h"

/* Start it as {0}. */
struct world {
    struct programs programs; /* counted */
    struct strvec hosts;      /* for each program: those that it names, with commas; or "" */
    bool names_host_file;
    enum mpi_protocol protocol; /* its parent's, and so its own */
    bool uses_mpi;              /* so the parent waits for each one's MPI_Init */
    struct strvec pairs;        /* "KEY=VALUE", for its store under PMI-1 */

    /* The head fills in the rest. */
    int number;
    int generation; /* how many MPI programs or sessions in a row the step's ranks have begun */
    char *origin;   /* the working directory of the parent's node */
    char *mapping;  /* as in struct direct_part */
    bool shares_cpus;
    int *counts;         /* of its processes on each node */
    struct share *rooms; /* what the step has of each node; `ranks` is the number of places */
    size_t node_count;
};

/* A released world is empty again. */
void world_wire(struct wire *wire, struct world *world);
void world_release(struct world *world);

/* `hosts` may be NULL. */
struct program *world_add_program(struct world *world, const char *hosts);

int world_size(const struct world *world);

/* The ranks of these nodes. */
struct rank_range world_ranks(const struct world *world, struct rank_range nodes);

#endif
