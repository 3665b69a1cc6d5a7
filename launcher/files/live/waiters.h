/* Requests for a lock that must not occupy a relay's threads: those that wait, which may be more
 * than it has, and those that need the others to write pages back. One thread asks the server for
 * all of them, again and again. In between it checks that the server is there. */
#ifndef FILES_LIVE_WAITERS_H
#define FILES_LIVE_WAITERS_H

#include "files/live/lane.h"

/* Copies a FUSE_SETLK or a FUSE_SETLKW. */
void waiters_add(const struct fuse_in_header *request);

/* The caller of that request has got a signal. It need not have been added yet, nor ever. */
void waiters_interrupt(uint64_t unique);

/* Sleeps for `seconds`, or less if there are waiters. Then it calls `attempt` for each, which
 * returns whether it has answered it. */
void waiters_tend(const struct lane *lane, double seconds,
                  bool (*attempt)(const struct lane *lane, const struct fuse_in_header *request,
                                  bool is_interrupted));

#endif
