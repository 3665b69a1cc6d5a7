/* Which version of a path counts.
 *
 * A later change replaces an earlier one. But if several nodes have written different contents
 * since they last agreed, the path is *contested*: each of them keeps its own, the head has that of
 * the lowest, and sets the others aside. Only the script ends a contest. Writing beats deleting,
 * and content beats none. */
#ifndef FILES_MERGE_H
#define FILES_MERGE_H

#include "files/transfer.h"

/* On a node: receives the head's changes into `list`. *is_complete says whether it can pass them
 * on. */
int merge_from_head(struct folder *folder, struct stream *stream, struct manifest *list,
                    bool *is_complete, struct error *error);

/* On the head: receives a node's changes, and pushes the paths that have become contested. */
int merge_from_node(struct folder *folder, struct stream *stream, int node, uint64_t *bytes,
                    struct strvec *contested, struct error *error);

/* On the head: forgets what was set aside in contests that the script has ended. */
void merge_forget_ended(struct folder *folder);

/* On the head, at the end: gives what was set aside the names NAME.nodeN, as changes of this move.
 * With `ends_contests` the next spread replaces the nodes' own versions. */
int merge_conclude(struct folder *folder, int move, bool ends_contests, struct error *error);

#endif
