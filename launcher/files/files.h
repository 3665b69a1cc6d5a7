/* One working directory for a job whose nodes have their own. docs/files.md says what users see.
 *
 * The head's directory is the job's. Before a step its changes are *spread* to the nodes, and
 * afterwards theirs are *collected*; either is a *move*. The launchers only ask each other to scan
 * or to join a move. Workers do that, over connections of their own, so neither a disk nor bulk
 * data holds up a loop. */
#ifndef FILES_FILES_H
#define FILES_FILES_H

#include "local/local.h"
#include "proto/peer.h"

/* Requests from the head, all about the whole job. Each reply is a struct error, an int and a
 * strvec. */
enum files_message {
    MSG_FILES_CLAIM =
        MSG_OF_FILES, /* the staging folder's name, or NULL; struct outputs -> enum files_role */
    MSG_FILES_SCAN,   /* struct scan_order -> the number of its pending changes */
    MSG_FILES_MOVE,   /* struct source; bool: it is the last spread, and no checkpoint */
    MSG_FILES_LEAVE,  /* bool: it keeps its copies; struct outputs -> the number of files that its
                         starter will send, and those that node 0's must not */
};

/* Of the nodes that share a directory, one *owns* it, and moves its files. */
enum files_role {
    ROLE_SHARER,
    ROLE_OWNER,
    ROLE_OWNER_WITH_OUTPUTS /* named ones that node 0 does not have */
};

/* The head's side. It does one thing at a time, and calls `done` from the loop at the end of each.
 */

struct files_head;

struct files_handler {
    void (*failed)(void *data, const struct error *error);
    void (*done)(void *data);
};

/* Everything is borrowed. `peers` is by number. */
struct files_head *files_head_create(struct local *local, const struct invitation *invitation,
                                     const struct peer *const *peers, size_t count,
                                     const struct files_handler *handler, void *data);
void files_head_destroy(struct files_head *files);

bool files_are_moving(const struct files_head *files);

/* Once the nodes are set up. If the head alone keeps the job's checkpoints, the others get its
 * files.
 */
void files_open(struct files_head *files, bool head_has_checkpoint);

/* Around each of a script's steps. They return false, and call nothing, if there is nothing to do.
 * Other steps may be running meanwhile. */
bool files_spread(struct files_head *files, bool beside_steps);
bool files_collect(struct files_head *files);

/* At the end of a job with that status, whether or not it was opened. */
void files_close(struct files_head *files, int status);

/* Afterwards: how many files another node's starter is going to send home. */
int files_count_returning(const struct files_head *files, size_t node);

/* The job is ending. A spread is called off, and at a signal also a collection whose files would
 * outlast the job. */
void files_stop(struct files_head *files, bool at_signal);

void files_lose_node(struct files_head *files, int node);

/* A node's side */

struct files_node;

/* Everything is borrowed. */
struct files_node *files_node_create(struct local *local, struct link *head,
                                     const struct secret *secret);
void files_node_destroy(struct files_node *files);

/* Their data is the struct files_node. */
extern const struct message_handler FILES_NODE_MESSAGES[];

/* For a node that exits with that status, in case the head could not have it prepare. `files` is
 * NULL if it has never joined. */
void files_node_leave(const struct local *local, struct files_node *files, int status);

#endif
