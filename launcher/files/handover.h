/* Leaving a sandbox so that HTCondor sends each result once, from node 0. */
#ifndef FILES_HANDOVER_H
#define FILES_HANDOVER_H

#include "files/folder.h"

/* Whether this process works in the sandbox of a parallel job's node, and HTCondor sends the output
 * as soon as it exits. The functions below are only for that case. */
bool handover_is_due(const struct local *local);

/* On a node other than 0: keeps HTCondor from sending what the head has too. `head` is NULL if the
 * node has not heard from it, and `has_run` says whether ranks may have run. Pushes the paths that
 * the head has not taken, and that this node will send instead. */
void handover_withhold(const struct local *local, const struct folder *folder,
                       const struct outputs *head, bool has_run, struct strvec *kept);

/* On the head: keeps HTCondor from sending those paths twice. */
void handover_yield(const struct local *local, const struct folder *folder,
                    const struct strvec *kept);

/* Withholds the named outputs that are missing, so that the job is not run again. Fails if there
 * were any. */
int handover_check(const struct local *local, struct error *error);

#endif
