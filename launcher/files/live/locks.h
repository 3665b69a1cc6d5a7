/* The locks that processes of other nodes hold on node 0's files.
 *
 * Each owner gets an open file description of its own, which takes the lock in its place. So these
 * locks exclude each other, and those of node 0's own processes. No call waits: a relay asks again.
 * All functions may be called from any thread. */
#ifndef FILES_LIVE_LOCKS_H
#define FILES_LIVE_LOCKS_H

#include "files/live/held.h"

/* Both return -1 with errno set. */
int locks_set(struct held *inode, int node, const struct fuse_lk_in *request);
int locks_test(struct held *inode, int node, const struct fuse_lk_in *request,
               struct fuse_file_lock *rival);

/* A process gives up its fcntl() locks at any close. Those of flock(), and OFD locks, last until
 * their handle is released. */
enum lock_scope { LOCKS_OF_OWNER, LOCKS_OF_HANDLE, LOCKS_OF_NODE };

void locks_release(const struct held *inode, int node, enum lock_scope scope, uint64_t which);

#endif
