/* Carries the output of a node's processes to the head, in whole lines, and no faster than the
 * head can write it. */
#ifndef NODE_OUTPUT_H
#define NODE_OUTPUT_H

#include "net/channel.h"

struct forwarder;

/* Calls `closed` whenever a stream has reached its end. */
struct forwarder *forwarder_create(struct loop *loop, struct channel *head,
                                   void (*closed)(void *data), void *data);
void forwarder_destroy(struct forwarder *forwarder);

/* Sets a child's standard output and error in `streams`. The caller closes them, even on failure.
 * `rank` is OUTPUT_OF_RUNTIME for the MPI's own processes. With `terminal`, standard output is one.
 */
int forwarder_connect(struct forwarder *forwarder, int rank, bool terminal, int streams[3],
                      struct error *error);

/* From now on, the runtime's lines that contain `noise` are dropped. It is borrowed, or NULL. */
void forwarder_ignore(struct forwarder *forwarder, const char *noise);

/* Sends a line of the launcher's own. */
void forwarder_warn(struct forwarder *forwarder, int node, const char *text);

/* The head has written this many bytes. */
void forwarder_credit(struct forwarder *forwarder, int bytes);

/* The head is gone, so from now on output is read and dropped. */
void forwarder_discard(struct forwarder *forwarder);

/* Whether processes may be blocked only because the head's reader is behind. */
bool forwarder_is_held_up(const struct forwarder *forwarder);

/* Sends all that was written so far, whatever the credit. Does not call `closed`. */
void forwarder_drain(struct forwarder *forwarder);

/* Whether some process still holds a rank's stream. */
bool forwarder_has_rank_streams(const struct forwarder *forwarder);

#endif
