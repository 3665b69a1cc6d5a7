/* What a relay and the server say to each other: the kernel's own FUSE messages, with a few more.
 *
 * libfuse is not used. Its callbacks would take each request apart only for it to be put together
 * again for the network. And before 3.16, so in Debian 12 and Enterprise Linux, it cannot allow
 * shared maps of uncached files. */
#ifndef FILES_LIVE_PROTOCOL_H
#define FILES_LIVE_PROTOCOL_H

#include <errno.h>
#include <linux/fuse.h>

#include "files/status.h"

enum {
    MOST_IO_BYTES = 1 << 20,              /* of one read or write */
    MESSAGE_BYTES = MOST_IO_BYTES + 4096, /* of the longest from the kernel, or to it */
    QUICK_DIGEST_BYTES = 64 << 10,
};

enum {
    OP_PING = 1000,
    OP_LOOKUP_AND_DIGEST, /* as FUSE_LOOKUP, but the reply has the digest of the file's start */
    OP_DIGEST,            /* -> struct digest of the whole file */
    OP_PATCH,      /* as FUSE_WRITE, followed by the bytes that the writer's page had before */
    OP_UNLOCK_ALL, /* no process of the sender's has the file open any more */
};

/* The server has closed its descriptor for an inode of the request, which must be looked up again.
 */
enum { EFORGOTTEN = ENOKEY };

/* The reply to a lookup. The kernel gets only the first member. */
struct lookup_out {
    struct fuse_entry_out entry;
    uint32_t
        is_settled; /* since the nodes were set up, a file has not changed, a folder not moved */
    uint32_t is_delivered; /* nor since the job began */
    uint32_t is_by_setup;
    uint32_t has_digest;
    struct digest digest;
};

/* In a file handle: the relay has opened the node's own copy, and the server has no such handle. */
#define OWN_HANDLE ((uint64_t)1 << 62)

#endif
