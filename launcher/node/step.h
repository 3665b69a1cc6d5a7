/* One node's part of one step. It answers the head's requests in turn: MSG_STEP with its resources,
 * MSG_PLACE with its host's plan if it is the leader, MSG_ASSIGN when it is ready to start ranks,
 * and MSG_END when nothing is left. In place of an answer it may send MSG_FAILED. */
#ifndef NODE_STEP_H
#define NODE_STEP_H

#include "ranks/ranks.h"
#include "watch/node/watcher.h"

struct node_step;

/* `context` has its first five fields. `ended` comes after MSG_END, and is to destroy the
 * step: at once, or else when the daemons of ranks_leave_daemons() are to end. */
struct node_step *node_step_create(const struct step_context *context, struct watcher *watcher,
                                   void (*ended)(void *data, bool has_daemons), void *data);

/* Kills what is left. */
void node_step_destroy(struct node_step *step);

/* For a message from the head, and for the first from another process of this host. */
bool node_step_handle(struct node_step *step, const struct message *message);
bool node_step_greet(struct node_step *step, struct channel *channel,
                     const struct message *message);

void node_step_signal(const struct node_step *step, struct signal_notice notice);

struct ranks *node_step_ranks(const struct node_step *step);

#endif
