/* One of a relay's connections to the server. It belongs to one thread, and carries one request at
 * a time, so no message is handed from thread to thread. */
#ifndef FILES_LIVE_LANE_H
#define FILES_LIVE_LANE_H

#include "files/live/protocol.h"
#include "net/stream.h"

struct lane {
    struct stream *stream;
    void (*broken)(const struct error *error); /* does not return */
};

/* The reply lasts until the lane's next request. */
#define REPLY_BODY(reply) ((void *)((struct fuse_out_header *)(reply) + 1))

/* Sends a request of `len` bytes. Between the two, the caller can do work of its own. If the server
 * has forgotten an inode, the second looks it up and sends the request again. */
void lane_send(const struct lane *lane, const struct fuse_in_header *request);
struct fuse_out_header *lane_receive(const struct lane *lane, const struct fuse_in_header *request);

struct fuse_out_header *lane_call(const struct lane *lane, const struct fuse_in_header *request);

/* The same, for a reply of a fixed size, which is copied. Returns 0, or the error's number. */
int lane_ask(const struct lane *lane, const struct fuse_in_header *request, void *out, size_t size);

/* For the relay's own use. The server may have forgotten `parent`. */
struct fuse_out_header *lane_look_up(const struct lane *lane, uint64_t parent, const char *name);

#endif
