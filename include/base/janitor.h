/* Cleans up after a process that had no chance to, because it was sent SIGKILL or crashed.
 *
 * The janitor is a child that sleeps on a socket. When that closes, it kills the sessions that it
 * was told to watch, all processes that bear its owner's mark, and their descendants. Then it
 * removes the folders. */
#ifndef BASE_JANITOR_H
#define BASE_JANITOR_H

#include <sys/types.h>

#include "base/strvec.h"

/* Set for every started process, and so inherited by its descendants: the janitor's mark, followed
 * by a number that tells the started processes apart. */
#define FAMILY_VARIABLE "HTMPI_INTERNAL_FAMILY"

struct janitor;

/* `mark` is unique on this host. Call it before the folders are made, and early: the janitor shares
 * the descriptors that are open now. */
struct janitor *janitor_create(const char *mark, const struct strvec *folders, struct error *error);

/* These accept NULL, whose mark is empty. */
const char *janitor_mark(const struct janitor *janitor);
void janitor_watch(struct janitor *janitor, pid_t session);
void janitor_forget(struct janitor *janitor, pid_t session);

/* One more to remove: with all in it, or only if it is empty. */
void janitor_add_folder(struct janitor *janitor, const char *path);
void janitor_add_empty_folder(struct janitor *janitor, const char *path);

/* Has it send SIGCONT to its owner when the peer of `socket` hangs up. A process that has been
 * stopped cannot notice that the others have given it up, and would hold its slot for ever. */
void janitor_wake_at_hangup(struct janitor *janitor, int socket);

/* Has it remove the folders now, and waits for that. */
void janitor_destroy(struct janitor *janitor);

#endif
