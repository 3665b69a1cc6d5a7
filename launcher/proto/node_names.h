/* The names by which a script, mpirun or a user can call the job's nodes.
 *
 * A host's name means its lowest node, or in a step's list of hosts all of them. A further node of
 * the same host has a name of its own, such as "ep1-node2", which only htmpirun can resolve. */
#ifndef PROTO_NODE_NAMES_H
#define PROTO_NODE_NAMES_H

#include "proto/messages.h"

/* In full, without its domain, or by any of its addresses. Every host is "localhost". */
bool node_host_is_called(const struct identity *node, const char *name);

/* The caller frees it. */
char *node_own_name(const struct identity *node);
bool node_has_own_name(const struct identity *node, const char *name);

/* The node whose own name this could be; or -1. */
int node_number_in_name(const char *name);

/* The job's nodes, as a script's commands read them from a file. Start it as {0}. */
struct node_table {
    struct identity *items; /* by number */
    size_t count;
};

/* Writing borrows everything; only a table that was read needs releasing. */
void node_table_wire(struct wire *wire, struct node_table *table);
void node_table_release(struct node_table *table);

/* The node that a name means; or NULL. One that no node knows as its own is looked up with the
 * system's resolver, so this may block. `*is_alias` tells whether that was needed. */
const struct identity *node_table_find(const struct node_table *table, const char *name,
                                       bool *is_alias);

#endif
