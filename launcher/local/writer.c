#include "local/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"

struct chunk {
    int stream;
    struct strbuf bytes;
    size_t written;
    void *origin;
    size_t credit;
    STAILQ_ENTRY(chunk) link;
};

struct sink {
    struct {
        struct watch watch;
        size_t piece_bytes; /* that it takes without blocking once it is writable */
        bool broken;
    } streams[3];
    STAILQ_HEAD(, chunk) chunks;
    double last_progress;
    const struct sink_handler *handler;
    void *data;
};

/* The descriptor is shared with other processes, so it cannot be made non-blocking. Returns false
 * if it is full. */
static bool write_chunk(struct sink *sink, struct chunk *chunk)
{
    __auto_type stream = &sink->streams[chunk->stream];
    while (!stream->broken && chunk->written < chunk->bytes.length) {
        struct pollfd room = {.fd = stream->watch.fd, .events = POLLOUT};
        if (room.fd >= 0 && poll(&room, 1, 0) == 0)
            return false;
        const size_t left = chunk->bytes.length - chunk->written;
        const ssize_t count = write(room.fd, chunk->bytes.data + chunk->written,
                                    left < stream->piece_bytes ? left : stream->piece_bytes);
        if (count >= 0) {
            chunk->written += (size_t)count;
            sink->last_progress = clock_now();
        } else if (errno == EAGAIN) {
            return false;
        } else {
            stream->broken = true;
            if (sink->handler && sink->handler->failed)
                sink->handler->failed(sink->data, chunk->stream, errno);
        }
    }
    return true;
}

static void drop_first(struct sink *sink)
{
    struct chunk *chunk = STAILQ_FIRST(&sink->chunks);
    STAILQ_REMOVE_HEAD(&sink->chunks, link);
    strbuf_release(&chunk->bytes);
    free(chunk);
}

static void flush(void *data)
{
    struct sink *sink = data;
    for (struct chunk *chunk; (chunk = STAILQ_FIRST(&sink->chunks));) {
        const bool whole = write_chunk(sink, chunk);
        watch_set(&sink->streams[chunk->stream].watch, whole ? 0 : EPOLLOUT);
        if (!whole)
            return;
        void *origin = chunk->origin;
        const size_t credit = chunk->credit;
        drop_first(sink);
        if (origin)
            sink->handler->written(origin, credit);
    }
}

struct sink *sink_create(struct loop *loop, const int streams[3],
                         const struct sink_handler *handler, void *data)
{
    struct sink *sink = xcalloc(1, sizeof *sink);
    for (int i = STDOUT_FILENO; i <= STDERR_FILENO; i++) {
        struct stat status;
        const bool is_file = fstat(streams[i], &status) == 0 && S_ISREG(status.st_mode);
        sink->streams[i].piece_bytes = is_file ? SSIZE_MAX : PIPE_BUF;
        /* epoll takes a descriptor only once, and two sinks may write to one stream. */
        const int copy = fcntl(streams[i], F_DUPFD_CLOEXEC, 0);
        sink->streams[i].watch =
            (struct watch){.loop = loop, .fd = copy, .ready = flush, .data = sink};
    }
    STAILQ_INIT(&sink->chunks);
    sink->handler = handler;
    sink->data = data;
    return sink;
}

void sink_destroy(struct sink *sink)
{
    if (!sink)
        return;
    for (int i = STDOUT_FILENO; i <= STDERR_FILENO; i++) {
        watch_set(&sink->streams[i].watch, 0);
        fd_close(&sink->streams[i].watch.fd);
    }
    while (!sink_is_empty(sink))
        drop_first(sink);
    free(sink);
}

void sink_write(struct sink *sink, int stream, struct strbuf *bytes, void *origin, size_t credit)
{
    if (sink_is_empty(sink))
        sink->last_progress = clock_now();
    struct chunk *chunk = xcalloc(1, sizeof *chunk);
    *chunk = (struct chunk){.stream = stream, .bytes = *bytes, .origin = origin, .credit = credit};
    *bytes = (struct strbuf){0};
    STAILQ_INSERT_TAIL(&sink->chunks, chunk, link);
    flush(sink);
}

bool sink_is_empty(const struct sink *sink)
{
    return STAILQ_EMPTY(&sink->chunks);
}

double sink_stalled_seconds(const struct sink *sink)
{
    return sink_is_empty(sink) ? 0 : clock_now() - sink->last_progress;
}

void sink_abandon(struct sink *sink)
{
    while (!sink_is_empty(sink)) {
        sink->streams[STAILQ_FIRST(&sink->chunks)->stream].broken = true;
        flush(sink);
    }
}
