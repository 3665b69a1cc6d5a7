/* The descriptors that the server holds for its mounts. An inode is a descriptor, so no path is
 * resolved twice and no link is ever followed.
 *
 * A kernel may remember millions of inodes, so these are only a cache, which a relay refills by
 * name. An inode stays for as long as it is open or locked. All functions may be called from any
 * thread. */
#ifndef FILES_LIVE_HELD_H
#define FILES_LIVE_HELD_H

#include <sys/queue.h>

#include "files/live/protocol.h"

#define AUTO_PUT __attribute__((cleanup(held_put)))

/* Set in the id of each inode but the top one, and in no handle. */
#define INODE_ID ((uint64_t)1 << 63)

/* An inode, or an open file of one. */
struct held {
    uint64_t id;
    int fd;
    mode_t type;
    char path[32];      /* leads to it through /proc */
    struct held *inode; /* of an open file; NULL for an inode */

    int users;
    bool is_dropped;
    double idle_since;
    TAILQ_ENTRY(held) link;
};

uint64_t held_id_of(const struct statx *status);

/* Takes over the descriptor of the working directory. At most `limit` idle inodes are kept. */
void held_init(int root, size_t limit);

/* The caller must put each result. The first takes over `fd`, which leads to `status`. The last
 * two give NULL for an id that is not in use, or is of the other kind. */
struct held *held_add_inode(int fd, const struct statx *status);
struct held *held_get_inode(uint64_t id);
struct held *held_get_file(uint64_t id);

/* Accepts NULL. */
void held_put(struct held **held);

/* Takes over `fd`, and returns its handle, which lasts until it is dropped. */
uint64_t held_add_file(struct held *inode, int fd);
void held_drop_file(struct held *file);

/* A deleted file takes up its space for as long as it is held. So the first closes an inode unless
 * it is in use, and the second all files that have been idle for `seconds`. */
void held_drop_inode(const struct statx *status);
void held_drop_idle(double seconds);

#endif
