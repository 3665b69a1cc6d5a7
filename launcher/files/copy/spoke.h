/* What the parts of a node's keeper share. spoke.c follows the hub's orders and gives it the node's
 * changes, take.c takes the hub's, and restore.c has what must be undone at the end. */
#ifndef FILES_COPY_SPOKE_H
#define FILES_COPY_SPOKE_H

#include "files/copy/keepers.h"
#include "files/copy/orders.h"
#include "files/copy/transfer.h"

struct spoke {
    const struct spoke_home *home;
    struct folder folder;
    struct transfer hub;
    struct spoke_role role;
    struct strvec own_outputs;
    struct strvec own_inputs; /* and node 0's */
    struct strvec displaced;  /* the paths of the wrapper's files that node 0's have replaced */
    bool has_started;
    bool is_last; /* nothing is held back for being open */
};

/* Whether the hub keeps that path up to date. */
bool spoke_mirrors(const struct spoke *spoke, const char *path);

/* Whether this node sends that path home itself. `own` is its entry, or NULL. */
bool spoke_sends_home(const struct spoke *spoke, const struct entry *own, const char *path);

/* Forgets the deletions that the hub knows of. */
void spoke_forget_agreed(struct spoke *spoke);

/* Carries out an order to take a list. Returns whether it has taken all of it, or -1. */
int spoke_take(struct spoke *spoke, enum order order, struct wire *message);

/* Puts a link into the working directory at a path that a watched folder lacks. */
void spoke_point(struct spoke *spoke, const struct entry *change);

/* Keeps a wrapper script's file that node 0's is about to replace. */
void spoke_keep_displaced(struct spoke *spoke, const char *path);

/* At the end: removes its links into the working directory, and gives a wrapper script its own
 * files back, but for those that the job has changed. */
void spoke_restore(struct spoke *spoke);

#endif
