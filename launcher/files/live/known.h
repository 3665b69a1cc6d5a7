/* What a relay remembers of the inodes that its kernel knows: by which name each was found, and how
 * it is in use. A record lasts until the kernel forgets the inode, so at least for as long as a
 * request about it. The functions may be called from any thread. */
#ifndef FILES_LIVE_KNOWN_H
#define FILES_LIVE_KNOWN_H

#include "files/live/protocol.h"

/* Where a file that is opened only for reading gets its bytes. */
enum source {
    SOURCE_REMOTE,
    SOURCE_LIKELY_OWN, /* the node's own copy has the same size and the same start */
    SOURCE_OWN,
    SOURCE_CHANGED, /* remote for good */
};

struct known {
    uint64_t id;
    uint64_t lookups;
    uint64_t parent;
    char *name;
    _Atomic bool is_in_place; /* neither it nor a folder above it can have been moved */

    /* These belong to own.c, twins.c and locking.c, in this order. */
    _Atomic enum source source;
    uint64_t own_ctime;
    struct fuse_attr own_attributes;
    bool has_own_pages;
    _Atomic int own_handles;
    uint64_t pin; /* a handle of the server's, which keeps the file there for those; or 0 */

    int writers;
    int twin;

    _Atomic bool has_locks;
    _Atomic bool has_remote_pages; /* or has had */
};

void known_init(void);

/* NULL for an id that the kernel has not been given. */
struct known *known_find(uint64_t id);

/* Counts a reply that gives the kernel this inode. */
struct known *known_note_lookup(uint64_t id, uint64_t parent, const char *name);
void known_forget(uint64_t id, uint64_t lookups);

/* The name by which it was last found, and in which folder; or NULL. The caller frees it. */
char *known_name(uint64_t id, uint64_t *parent);

/* The path from the top of the mount by which it was last found, which for the top is "."; or NULL.
 * The caller frees it. */
char *known_path(uint64_t id);

#endif
