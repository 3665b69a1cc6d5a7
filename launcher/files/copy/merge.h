/* How the hub takes a spoke's changes, and what is a conflict:
 *
 * - Two folders have changed one path since they last agreed on it, and not to the same contents.
 *   A new file that one of them has left empty, and has not read, does not count.
 * - One has read a file after another had changed it, or too close to tell. An absent entry that
 * was read stands for a file that came and went.
 * - A change cannot be made here, because a process has that file open.
 *
 * The hub then keeps its own version, and the spoke's as NAME.nodeN. Where the folder is not
 * checked, reads do not count, and writing beats deleting. */
#ifndef FILES_COPY_MERGE_H
#define FILES_COPY_MERGE_H

#include "files/copy/transfer.h"

/* Start it as {0}, but for its folder. */
struct history {
    struct folder folder;
    int stamp;               /* the number of the last change */
    uint64_t *replaced_at;   /* by version: when the next one of its path began; or 0 */
    size_t conflict_count;   /* since they were last reported */
    char *first_conflict;    /* a clause that names the file and the nodes */
    struct strvec disputed;  /* the paths of the hub's versions */
    struct strvec asides;    /* and of the others */
    bool has_common_results; /* a spoke's wrapper will send home a name that the hub has too */
};

/* Scans the hub's folder, and numbers its changes. The second is scan_widen() for `names`. */
void merge_scan(struct history *history);
void merge_widen(struct history *history, const struct strvec *names);

struct donor {
    struct transfer *transfer;
    int node;
    bool offers;          /* only files that were made before the start, which are no changes */
    bool works_elsewhere; /* its ranks do */
};

/* Answers a spoke's ORDER_GIVE or ORDER_OFFER, up to its last reply. */
int merge_from_spoke(struct history *history, const struct donor *donor);

#endif
