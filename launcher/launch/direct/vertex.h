/* A node's place in the tree: its exchange, and the connections to its parent and its children.
 *
 * A leader that has other hosts below it listens until they have called. One that cannot reach its
 * parent sends the same pieces by way of the head. */
#ifndef LAUNCH_DIRECT_VERTEX_H
#define LAUNCH_DIRECT_VERTEX_H

#include "launch/direct/exchange.h"
#include "launch/direct/messages.h"
#include "ranks/ranks.h"

struct vertex;

/* Borrows its arguments. Its members are the children and the PMIx helper, if there is one. */
struct vertex *vertex_create(const struct step_context *step, struct ranks *ranks,
                             const struct direct_part *part);

/* Accepts NULL. */
void vertex_destroy(struct vertex *vertex);

struct exchange *vertex_exchange(const struct vertex *vertex);

void vertex_start(struct vertex *vertex);

/* For MSG_CALL_PARENT, and for a MSG_PIECE that has come by `link`, which stays the caller's. */
bool vertex_call_parent(struct vertex *vertex, const struct message *message);
bool vertex_receive(struct vertex *vertex, struct link *link, const struct message *message);

/* For a caller's first message, as a listener's greeting. */
bool vertex_greet(struct vertex *vertex, struct channel *channel, const struct message *message);

#endif
