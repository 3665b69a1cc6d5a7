/* The processes that MPI_Comm_spawn starts on a node.
 *
 * mpirun chooses the host. Its daemon starts a stand-in, as for a rank, and that has one of the
 * host's launchers start the process in its slot. They get the ranks' signals, and the step lasts
 * until they have ended. */
#ifndef LAUNCH_MPIRUN_SPAWNED_H
#define LAUNCH_MPIRUN_SPAWNED_H

#include "ranks/ranks.h"

/* The status with which a node answers when it has no free place. */
enum { SPAWN_DECLINED = 255 };

struct spawn_order {
    struct strvec argv;
    struct strvec env_changes;
    char *directory; /* absolute, or relative to the node's own */
    int rank;        /* in its own world */
    int size;
    bool may_share; /* CPUs with another process */
};

void spawn_order_wire(struct wire *wire, struct spawn_order *order);
void spawn_order_release(struct spawn_order *order);

struct spawned;

/* Once the step has its assignment. `shared_folder` is borrowed, or -1. */
struct spawned *spawned_create(const struct step_context *step, struct ranks *ranks,
                               int shared_folder);

/* Takes a MSG_SPAWN, as a listener's greeting does. */
bool spawned_accept(struct spawned *spawned, struct channel *channel,
                    const struct message *message);

/* Has the stand-ins of those that have ended exit with `status`. */
void spawned_release(struct spawned *spawned, int status);

/* Accepts NULL. */
void spawned_destroy(struct spawned *spawned);

#endif
