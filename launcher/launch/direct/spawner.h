/* The head's part in MPI_Comm_spawn: it chooses the nodes of a new world, and knows how many of its
 * processes still run. It does no I/O.
 *
 * The parent's server sends a PACKET_SPAWN up the tree. The head sends the world down to all
 * hosts, and then the answer. The tree keeps packets in order, so a host knows a world before
 * anyone can ask it about one. Each server has its nodes start their processes. When the last has
 * ended, the PMIx servers are told to forget the world.
 *
 * Nothing foresees a spawn. Every step has a place for each of its CPUs, and one that holds only a
 * part of the job may get more at its first spawn; see head/ledger.h. */
#ifndef LAUNCH_DIRECT_SPAWNER_H
#define LAUNCH_DIRECT_SPAWNER_H

#include "launch/direct/world.h"
#include "launch/method.h"

/* Start it with its first field. */
struct spawner {
    const struct launch_step *step;
    int *loads;   /* by node: the spawned processes that run there */
    int *running; /* by world */
    int last_world;
    int total;
};

/* Completes a world that a process on that node has asked for. */
int spawner_place(struct spawner *spawner, struct world *world, int node, struct error *error);

/* Returns how many of that world are left, or -1 if it had none on that node. */
int spawner_note_end(struct spawner *spawner, int world, int node);

void spawner_release(struct spawner *spawner);

#endif
