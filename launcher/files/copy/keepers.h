/* Checked copies: the job gets what one directory would have given, or it fails and says why.
 *
 * Each folder has a *keeper*, a process that knows its files and watches who reads and writes them.
 * Node 0's is the *hub*, and the others are *spokes*. Before a step the hub's changes are *spread*
 * to the step's nodes, and afterwards theirs are *collected*. merge.h says what is a conflict.
 *
 * Keepers also run under the live directory, but keep only what is still a node's own: the folders
 * that --setup has filled. A sandbox that a stored path can still lead to is *watched*: what ranks
 * write there is collected, and reading what has changed since is a conflict. At the end they
 * collect whatever else was written to a node's own sandbox, and bring it the outputs that it alone
 * is to send home. */
#ifndef FILES_COPY_KEEPERS_H
#define FILES_COPY_KEEPERS_H

#include "files/service.h"
#include "local/local.h"

/* What the hub tells a spoke at the start. */
struct spoke_role {
    bool is_whole;
    bool is_checked;
    bool trusts_inputs; /* what HTCondor has delivered is as it should be */
    bool replaces;      /* otherwise, a file that differs from the hub's at the start may go */
    bool deletes;       /* and so may one that the hub lacks */
    bool is_watched;    /* it gets only islands and links, but tells of every use of its folder */
    char *beside;       /* the folder of another slot, if its ranks work there */
};

void spoke_role_wire(struct wire *wire, struct spoke_role *role);

/* A node, as the hub is told of it. */
struct spoke_plan {
    struct stream *stream; /* or NULL */
    const struct identity *identity;
    struct spoke_role role;
    struct strvec islands;
    struct strvec own_outputs;
};

struct hub_plan {
    const struct local *local;
    const struct secret *secret;
    const struct service *service;
    const struct spoke_plan *spokes; /* by node */
    size_t count;
    bool is_whole;
    bool is_checked;
    const char *conflict_advice; /* whole sentences */
    struct file_traffic *traffic;
    const _Atomic bool *is_called_off; /* a spread */
    _Atomic bool *has_common_results;  /* as in struct history */
};

/* An order is one of these, and then a byte of enum hub_use for each node. Each is answered by a
 * report, after any warnings. */
enum hub_order { HUB_OPEN, HUB_SPREAD, HUB_COLLECT, HUB_CLOSE, HUB_CLOSE_AT_CHECKPOINT };
enum hub_use { HUB_TAKES_PART = 1, HUB_IS_BUSY = 2 /* with another step */ };

/* Follows orders until it is killed. */
int hub_run(const struct hub_plan *plan);

/* What a node knows of its own folder. */
struct spoke_home {
    const struct local *local;
    const struct service *service;
    const struct head_address *head;
    const struct outputs *head_outputs;
    const struct strvec *made;    /* the names at the top that --setup or a wrapper has made */
    const struct strvec *filled;  /* those of them that are folders with files in them */
    const struct strvec *islands; /* and of those, --setup's */
    const char *mount;            /* where fusermount3 would put the working directory */
};

/* Calls the hub, and reports. It then follows the hub until it is interrupted, and reports again if
 * the connection breaks. At last it removes its copies from a sandbox, and pushes the results that
 * the hub has not taken. Returns whether it has done that, or -1. */
int spoke_run(const struct spoke_home *home, int call, struct strvec *kept, struct error *error);

#endif
