/* One working directory for a job whose nodes have their own. docs/files.md says what users see.
 *
 * The head's directory is the job's. When the nodes are set up, the head surveys theirs, and
 * ways.h decides how each gets there: it is there already, it walks over, it mounts it (live/), or
 * it works in a checked copy (copy/). Services do the work, over connections of their own. At the
 * end, handover.h sees to it that HTCondor sends each result home once. */
#ifndef FILES_FILES_H
#define FILES_FILES_H

#include "local/local.h"
#include "proto/peer.h"

/* The head's side. It does one thing at a time, and calls `done` from the loop at the end of each.
 */

struct files_head;

struct files_handler {
    void (*failed)(void *data, const struct error *error);
    void (*done)(void *data);
    void (*moved)(void *data, int node, const char *directory); /* in which it now works */
};

/* Everything is borrowed. `peers` is by number. */
struct files_head *files_head_create(struct local *local, const struct invitation *invitation,
                                     const struct peer *const *peers, size_t count,
                                     const struct files_handler *handler, void *data);
void files_head_destroy(struct files_head *files);

bool files_are_moving(const struct files_head *files);

/* Once the nodes are set up. `head_has_checkpoint` says that the head alone keeps the job's
 * checkpoints. Until it is done, the nodes' services call the head's listeners, whose greeting must
 * pass them on to the second. */
void files_open(struct files_head *files, bool head_has_checkpoint);
bool files_greet(struct files_head *files, struct channel *channel, const struct message *message);

/* What a node is to a move. */
struct files_use {
    bool takes_part; /* its step is about to start, or has ended */
    bool is_busy;    /* with another step */
};

/* Before and after a script's steps; `uses` is by node. They return false, and call nothing, if
 * there is nothing to do. */
bool files_spread(struct files_head *files, const struct files_use *uses);
bool files_collect(struct files_head *files, const struct files_use *uses);

/* At the end of a job, whether or not it was opened. Its `status` may change until this is done. */
void files_close(struct files_head *files, const int *status);

/* Afterwards: how many files another node's starter is going to send home. */
int files_count_returning(const struct files_head *files, size_t node);

/* Whether another node's wrapper script has made a result whose name node 0 has too. Node 0's
 * should then arrive last. */
bool files_have_common_results(const struct files_head *files);

/* The job is ending, so nothing more goes to the nodes. Their results are still collected: until
 * they are all here, until they have stalled, or not at all. */
enum files_haste { FILES_FINISH, FILES_UNLESS_STALLED, FILES_ABANDON };

void files_stop(struct files_head *files, enum files_haste haste);

void files_lose_node(struct files_head *files, int number);

/* A node's side */

struct files_node;

/* `failed` is told why the node has lost the job's directory. The status is STATUS_TIME_LIMIT if
 * node 0 has fallen silent. Everything is borrowed. */
struct files_node *files_node_create(struct local *local, struct link *head,
                                     const struct secret *secret,
                                     void (*failed)(void *data, const struct error *error),
                                     void *data);
void files_node_destroy(struct files_node *files);

/* Their data is the struct files_node. */
extern const struct message_handler FILES_NODE_MESSAGES[];

/* After `seconds`, every call on its mount fails. A rank that waits in one for a silent node 0
 * cannot even be killed. */
void files_node_cut_off(struct files_node *files, double seconds);

/* For a node that exits with that status, in case the head could not have it prepare. It may run
 * the loop. `files` is NULL if it has never joined. */
void files_node_leave(const struct local *local, struct files_node *files, int status);

#endif
