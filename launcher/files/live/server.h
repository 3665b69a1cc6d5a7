/* Node 0's side of the live directory: a process that answers the requests of the other nodes'
 * mounts from the real directory, in which node 0's own ranks and its script work.
 *
 * It caches no name, attribute or byte, so each answer is as true as a local call's. It takes
 * nothing on trust from a relay: a name is one component, no link is followed, an id is looked up
 * in a table, and only regular files and folders are opened. So it serves nothing outside the
 * directory. */
#ifndef FILES_LIVE_SERVER_H
#define FILES_LIVE_SERVER_H

#include "files/live/protocol.h"
#include "local/local.h"
#include "net/stream.h"

struct server {
    const struct secret *secret;
    struct file_traffic *traffic;
    struct file_times times;
};

/* Prepares this process to serve its current directory. */
int server_init(struct error *error);

/* Answers one request of a node's, and returns the length of the reply, which has MESSAGE_BYTES of
 * room. Both buffers are aligned. It may be called from any thread. */
size_t server_answer(const struct server *server, int node, const void *request, size_t length,
                     void *reply);

/* Serves each stream in a thread of its own. `nodes` says whose each is. Returns only if it fails.
 */
int server_run(const struct server *server, struct stream *const *streams, const int *nodes,
               size_t count, struct error *error);

#endif
