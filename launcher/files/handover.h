/* Leaving a sandbox so that HTCondor sends each result once, from node 0. */
#ifndef FILES_HANDOVER_H
#define FILES_HANDOVER_H

#include "files/folder.h"

/* Whether this process's exit has HTCondor send a parallel job's output from its directory. */
bool handover_is_due(const struct local *local);

/* On a node other than 0: keeps back all that the head has too. `head` is NULL if the node has not
 * heard from it, and `has_run` says whether ranks may have run. What the head has not taken, or
 * would not send, stays. */
void handover_withhold(const struct local *local, const struct folder *folder,
                       const struct outputs *head, bool has_run);

/* On any node: fails if a named output is missing, and sees to it that the job ends all the same.
 */
int handover_check(const struct local *local, struct error *error);

#endif
