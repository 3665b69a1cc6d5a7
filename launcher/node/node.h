/* The launcher of one slot. It does as the head tells it, also where the head is in the same
 * process. */
#ifndef NODE_NODE_H
#define NODE_NODE_H

#include "local/local.h"

struct node;

/* Runs the loop until it has reached the head. From then on it works whenever the loop runs.
 * Unless `connect_seconds` is 0, it gives up after so long without any answer. */
struct node *node_join(struct local *local, const struct invitation *invitation,
                       double connect_seconds, struct error *error);

/* For a node whose process is not the head's: takes over its signals, keeps watch on the head, and
 * runs the loop until the job is over. The outcome has a text only if the head could not be told.
 */
void node_serve(struct node *node, struct error *outcome);

struct meter *node_meter(const struct node *node);

/* Returns a copy of its connection, or -1. The head takes the closing of that for the sign that
 * this node is gone. Accepts NULL. */
int node_destroy(struct node *node);

#endif
