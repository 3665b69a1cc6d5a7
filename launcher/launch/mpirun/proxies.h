/* A node's dealings with the proxies of its ranks.
 *
 * A proxy waits while its rank runs, and is released when the rank has succeeded. The daemon is not
 * told of a failure while any rank lives: it would kill their MPI runtime under them, in the middle
 * of their grace. */
#ifndef LAUNCH_MPIRUN_PROXIES_H
#define LAUNCH_MPIRUN_PROXIES_H

#include "ranks/ranks.h"

struct proxies;

/* Once the step has its assignment. `shared_folder` is borrowed, or -1. */
struct proxies *proxies_create(const struct step_context *step, struct ranks *ranks,
                               int shared_folder);

/* Accepts NULL. */
void proxies_destroy(struct proxies *proxies);

/* Takes a MSG_START_RANK, as a listener's greeting does, and starts the rank. */
bool proxies_accept(struct proxies *proxies, struct channel *channel,
                    const struct message *message);

/* Has the proxy of `rank`, or with -1 all, exit with `status`. */
void proxies_release(struct proxies *proxies, int rank, int status);

/* A rank has ended that was never seen connected to its daemon. MPI_Finalize is a barrier, so if
 * it has only been overlooked, the others are about to disconnect. This reports one that has not a
 * second from now, or that connects later. */
void proxies_call_roll(struct proxies *proxies);

/* Reports those that have been killed, even if the loop has not come to that yet. */
void proxies_check(struct proxies *proxies);

#endif
