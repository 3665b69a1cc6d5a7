/* A relay's part in locks: it asks node 0 for them, and makes maps and closes agree with them. */
#ifndef FILES_LIVE_LOCKING_H
#define FILES_LIVE_LOCKING_H

#include "files/live/known.h"
#include "files/live/lane.h"

/* Answers a FUSE_SETLK or a FUSE_SETLKW, or makes it a waiter. */
void locking_set(const struct lane *lane, const struct fuse_in_header *request,
                 struct known *known);

/* For waiters_tend(). */
bool locking_attempt(const struct lane *lane, const struct fuse_in_header *request,
                     bool is_interrupted);

/* Answers the FUSE_FLUSH that comes with each close(). `mount` is the device in its files' status.
 */
void locking_flush(const struct lane *lane, struct fuse_in_header *request,
                   const struct known *known, dev_t mount);

#endif
