/* The head's list of the job's nodes: it lets them in, keeps watch on them, and sends them home. */
#ifndef HEAD_NODES_H
#define HEAD_NODES_H

#include "join/join.h"
#include "proto/peer.h"

struct nodes;

struct nodes_handler {
    message_fn *message;
    void (*lost)(void *data, int node, const struct error *error);
};

struct nodes *nodes_create(const struct join *join, const struct nodes_handler *handler,
                           void *data);
void nodes_destroy(struct nodes *nodes);

const struct join *nodes_join(const struct nodes *nodes);
size_t nodes_count(const struct nodes *nodes);
const struct peer *nodes_get(const struct nodes *nodes, size_t number);
const struct peer *const *nodes_list(const struct nodes *nodes);

/* Takes a MSG_JOIN, as a listener's greeting does. */
bool nodes_admit(struct nodes *nodes, struct channel *channel, const struct message *message);

bool nodes_have_joined(const struct nodes *nodes);
bool nodes_are_set_up(const struct nodes *nodes);

/* "node 2 (host), node 5 and 7 more": those for which `is_meant`. The caller frees it. */
char *nodes_name(const struct nodes *nodes,
                 bool (*is_meant)(const struct peer *peer, const void *data), const void *data);

/* Sends every node a MSG_SIGNAL for all of its steps. `then`, which may be NULL, is called when
 * this process's own node has acted on it. */
void nodes_signal(struct nodes *nodes, struct signal_notice notice, message_fn *then, void *data);

void nodes_set_directory(struct nodes *nodes, int number, const char *directory);

/* Gives a node up for lost. */
void nodes_drop(struct nodes *nodes, int number, const char *why);

/* Sends a node away that has been told to stop, or takes one that is lost, for one that has not
 * joined yet. Only before the nodes are used. */
void nodes_forget(struct nodes *nodes, int number, int status);

/* Tells those numbered below `end` that the job is over. They leave soon after. */
void nodes_dismiss(struct nodes *nodes, size_t end, int status);
bool nodes_have_left(const struct nodes *nodes);

#endif
