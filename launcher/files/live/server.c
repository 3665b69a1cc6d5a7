/* The server's threads. answer.c has what they do. */
#include "files/live/server.h"

#include <pthread.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/alloc.h"
#include "files/live/origins.h"

enum { IDLE_SECONDS = 1, STACK_BYTES = 512 << 10 };

struct lane {
    const struct server *server;
    struct stream *stream;
    int node;
};

/* The launchers find out by themselves that a node has gone. */
static void *serve(void *data)
{
    const struct lane *lane = data;
    AUTO_FREE void *reply = xcalloc(1, MESSAGE_BYTES);
    struct error error;
    void *request = NULL;
    for (ssize_t length; (length = stream_receive(lane->stream, &request, &error)) >= 0;)
        if (stream_send(lane->stream, reply,
                        server_answer(lane->server, lane->node, request, (size_t)length, reply),
                        &error) < 0)
            break;
    shutdown(stream_socket(lane->stream), SHUT_RDWR);
    return NULL;
}

int server_run(const struct server *server, struct stream *const *streams, const int *nodes,
               size_t count, struct error *error)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    if (server_init(error) < 0)
        return -1;
    if (server->times.early != UINT64_MAX)
        origins_note();
    for (size_t i = 0; i < count; i++) {
        struct lane *lane = xcalloc(1, sizeof *lane);
        *lane = (struct lane){server, streams[i], nodes[i]};
        const int cause = pthread_create(&(pthread_t){0}, &attributes, serve, lane);
        if (cause)
            return error_set(error,
                             "cannot start %zu threads: %s; see ulimit -u, or use --files copy",
                             count, strerror(cause));
    }
    for (;;) {
        sleep(IDLE_SECONDS);
        held_drop_idle(IDLE_SECONDS);
    }
}
