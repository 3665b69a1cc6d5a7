/* Cleans up after a process that had no chance to, because it was sent SIGKILL or crashed.
 *
 * The janitor is a child that sleeps on a pipe. When the pipe breaks, it kills the process groups
 * that it was told to watch and removes the folders. */
#ifndef BASE_JANITOR_H
#define BASE_JANITOR_H

#include <sys/types.h>

#include "base/strvec.h"

struct janitor;

/* Call it early: the janitor shares the descriptors that are open now. */
struct janitor *janitor_create(const struct strvec *folders, struct error *error);

/* These do nothing if `janitor` is NULL. */
void janitor_watch(struct janitor *janitor, pid_t group);
void janitor_forget(struct janitor *janitor, pid_t group);

/* Has it do its work now, and waits for that. */
void janitor_destroy(struct janitor *janitor);

#endif
