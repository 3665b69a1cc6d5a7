/* Carries the output of a node's processes to the head, in whole lines, and no faster than the
 * head can write it. */
#ifndef RANKS_FORWARDER_H
#define RANKS_FORWARDER_H

#include "ranks/context.h"

struct forwarder;

struct forwarder_handler {
    void (*closed)(void *data);                           /* a stream has reached its end */
    void (*stuck)(void *data, const struct error *error); /* see mpi_notice_stuck_transfer() */
};

struct forwarder *forwarder_create(const struct step_context *step,
                                   const struct forwarder_handler *handler, void *data);
void forwarder_destroy(struct forwarder *forwarder);

/* Starts the child with its standard output and error leading here. */
int forwarder_start(struct forwarder *forwarder, struct speaker speaker, struct process *process,
                    const struct child *child, struct error *error);

/* A descriptor for the errors of an MPI's process that runs already; or -1. The caller closes it.
 */
int forwarder_open_errors(struct forwarder *forwarder);

/* Sends a line of the launcher's own. */
void forwarder_warn(struct forwarder *forwarder, const char *text);

/* The head has written this many bytes. */
void forwarder_credit(struct forwarder *forwarder, int bytes);

/* The head is gone, so from now on output is read and dropped. */
void forwarder_discard(struct forwarder *forwarder);

/* The step is over, so from now on output goes to this node's own streams. */
void forwarder_detach(struct forwarder *forwarder);

/* Whether processes may be blocked only because the head's reader is behind. */
bool forwarder_is_held_up(const struct forwarder *forwarder);

uint64_t forwarder_sent_bytes(const struct forwarder *forwarder);

/* Sends all that was written so far, whatever the credit. Does not call `closed`. */
void forwarder_drain(struct forwarder *forwarder);

/* Whether some process still holds a rank's stream. */
bool forwarder_has_rank_streams(const struct forwarder *forwarder);

#endif
