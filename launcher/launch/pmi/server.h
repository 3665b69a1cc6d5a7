/* Serves PMI-1 to a node's own processes: the protocol of MPICH, Intel MPI and MVAPICH.
 *
 * A process sends one line at a time, and waits for the answer. In MPI_Init it puts its address
 * into its world's store, enters a barrier, and gets the others' addresses. Each node has a copy of
 * that store. When all of a node's processes are in the barrier, what they have put goes up the
 * tree, and all nodes' comes down. A spawn makes a new world, with a store and a barrier of its
 * own. Requests to spawn, and those about names, go to the head.
 *
 * A program that is started as it is inherits its connection, as PMI_FD. Any other may be behind a
 * wrapper that closes descriptors, so it calls a port on the loopback, PMI_PORT, and names itself
 * by a random PMI_ID. Only the job's own user is let in there. */
#ifndef LAUNCH_PMI_SERVER_H
#define LAUNCH_PMI_SERVER_H

#include "launch/direct/exchange.h"
#include "launch/direct/world.h"
#include "ranks/ranks.h"

/* Everything is borrowed. */
struct pmi_service {
    const struct step_context *step;
    struct ranks *ranks;
    const struct direct_part *part;
    struct exchange *exchange; /* of which the server becomes a member */
    void (*tell)(void *data, const struct rank_news *news);
    void (*start)(void *data, struct world *world); /* this node's processes of a new one */
    void *data;
};

struct pmi_server;

struct pmi_server *pmi_server_create(const struct pmi_service *service);

/* Accepts NULL. */
void pmi_server_destroy(struct pmi_server *server);

/* Pushes the variables by which a process finds the server. Returns a descriptor for it to inherit
 * as INHERITED_PMI_FD, which the caller closes; or -1. */
int pmi_server_admit(struct pmi_server *server, int world, int rank, struct process *process,
                     struct strvec *changes);

/* Once a process has ended: takes in what it said last. */
void pmi_server_drain(struct pmi_server *server, int world, int rank);

/* Closes the connections of a spawned process. */
void pmi_server_dismiss(struct pmi_server *server, const struct rank_context *process);

/* Whether a process of that rank still holds a connection, or has something left to say on one. */
bool pmi_server_is_connected(const struct pmi_server *server, int rank);

/* From now on enters every barrier in the place of a process that has failed, so that the others
 * can finalize. */
void pmi_server_stand_in(struct pmi_server *server, int world, int rank);

#endif
