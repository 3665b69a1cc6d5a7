/* A node's side of the live directory: a process that mounts it, and passes its kernel's requests
 * on to node 0.
 *
 * The kernel is told to keep no name, no attribute and no byte, since MPI-IO takes FUSE for a local
 * disk and counts on a local disk's coherence. The exceptions are unchanged inputs (own.h), maps
 * (twins.h), and kernels before 6.6, which can map only a cached file. There a file that is opened
 * only for reading is cached, and checked at each read.
 *
 * When this process ends, every call on the mount fails. That is how ranks are freed from a node 0
 * that no longer answers. */
#ifndef FILES_LIVE_RELAY_H
#define FILES_LIVE_RELAY_H

#include "files/live/own.h"

enum { RELAY_SILENT_TICKS = 16 }; /* so many that a ping goes out early in a silence */

struct relay_plan {
    int device;         /* the descriptor of /dev/fuse */
    dev_t mount_device; /* as in the mount's files' status */
    double tick_seconds;
    struct stream *const *streams; /* at least two */
    size_t stream_count;
    struct own_copies copies;
    const struct strvec *own_names; /* of folders at the top, which are only there to be covered */
    const struct strvec *own_file_names;
};

/* Starts the threads. Everything is borrowed for good. */
int relay_start(const struct relay_plan *plan, struct error *error);

/* Returns when a connection breaks, with STATUS_BROKEN, or when node 0 has been silent for
 * RELAY_SILENT_TICKS, with STATUS_TIME_LIMIT. */
int relay_watch(struct error *error);

#endif
