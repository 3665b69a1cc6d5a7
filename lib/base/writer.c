/* A queue of chunks, of which the first is being written. */
#include "base/writer.h"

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

static const double STALL_SECONDS = 5;

struct chunk {
    int stream;
    struct strbuf bytes;
    size_t written;
    struct receipt receipt;
    STAILQ_ENTRY(chunk) link;
};

struct stream {
    struct watch watch;
    struct stat file;
    bool broken;
};

struct writer {
    struct stream streams[3];
    STAILQ_HEAD(, chunk) chunks;
    bool flushing;
    bool hurried;
    struct timer stall;
    double waiting_since;
    double waited;
    double moved_at; /* when the reader last took something, or had nothing left to take */
    const struct writer_handler *handler;
    void *data;
};

static void fail(struct writer *writer, int stream, int cause)
{
    writer->streams[stream].broken = true;
    if (writer->handler)
        writer->handler->failed(writer->data, stream, cause);
}

/* The descriptor is shared with other processes, so it cannot be made non-blocking. A pipe that
 * polls as writable takes PIPE_BUF bytes at once. Returns false if the rest has to wait. */
static bool write_chunk(struct writer *writer, struct chunk *chunk)
{
    struct stream *stream = &writer->streams[chunk->stream];
    const size_t piece = S_ISREG(stream->file.st_mode) ? SSIZE_MAX : PIPE_BUF;
    while (!stream->broken && chunk->written < chunk->bytes.length) {
        struct pollfd room = {.fd = stream->watch.fd, .events = POLLOUT};
        const size_t left = chunk->bytes.length - chunk->written;
        const bool full = room.fd >= 0 && poll(&room, 1, 0) == 0;
        const ssize_t count =
            full ? -1
                 : write(room.fd, chunk->bytes.data + chunk->written, left < piece ? left : piece);
        if (count >= 0) {
            chunk->written += (size_t)count;
            writer->moved_at = clock_now();
            timer_stop(&writer->stall);
        } else if ((full || errno == EAGAIN) && watch_set(&stream->watch, EPOLLOUT)) {
            return false;
        } else {
            fail(writer, chunk->stream, errno);
        }
    }
    watch_set(&stream->watch, 0);
    return true;
}

static struct receipt drop_first(struct writer *writer)
{
    struct chunk *chunk = STAILQ_FIRST(&writer->chunks);
    const struct receipt receipt = chunk->receipt;
    STAILQ_REMOVE_HEAD(&writer->chunks, link);
    strbuf_release(&chunk->bytes);
    free(chunk);
    return receipt;
}

/* A callback may write more, which the running call then takes along. */
static void flush(void *data)
{
    struct writer *writer = data;
    if (writer->flushing || writer_is_empty(writer))
        return;
    writer->flushing = true;
    while (!writer_is_empty(writer) && write_chunk(writer, STAILQ_FIRST(&writer->chunks))) {
        const struct receipt receipt = drop_first(writer);
        if (receipt.written)
            receipt.written(receipt.origin, receipt.count);
    }
    writer->flushing = false;
    if (!writer_is_empty(writer)) {
        if (writer->hurried && !writer->stall.running)
            timer_start(&writer->stall, STALL_SECONDS);
        return;
    }
    writer->waited += clock_now() - writer->waiting_since;
    if (writer->handler)
        writer->handler->emptied(writer->data);
}

static void give_up(void *data)
{
    struct writer *writer = data;
    if (writer_is_empty(writer))
        return;
    writer->streams[STAILQ_FIRST(&writer->chunks)->stream].broken = true;
    if (writer_has_one_file(writer))
        writer->streams[STDOUT_FILENO].broken = writer->streams[STDERR_FILENO].broken = true;
    flush(writer);
}

/* epoll takes a descriptor only once, and a script's step may write where the job does. A terminal
 * may block even though it polls as writable, so it is opened anew, which gives flags of our own.
 */
static int copy_stream(int fd)
{
    AUTO_FREE char *path = xformat("/proc/self/fd/%d", fd);
    const int own = isatty(fd) ? open(path, O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC) : -1;
    return own >= 0 ? own : fcntl(fd, F_DUPFD_CLOEXEC, 0);
}

struct writer *writer_create(struct loop *loop, const int streams[3])
{
    struct writer *writer = xcalloc(1, sizeof *writer);
    for (int i = STDOUT_FILENO; i <= STDERR_FILENO; i++) {
        const int copy = copy_stream(streams[i]);
        writer->streams[i].watch =
            (struct watch){.loop = loop, .fd = copy, .ready = flush, .data = writer};
        fstat(streams[i], &writer->streams[i].file);
    }
    STAILQ_INIT(&writer->chunks);
    writer->stall = (struct timer){.loop = loop, .expired = give_up, .data = writer};
    return writer;
}

void writer_destroy(struct writer *writer)
{
    if (!writer)
        return;
    for (int i = STDOUT_FILENO; i <= STDERR_FILENO; i++) {
        watch_set(&writer->streams[i].watch, 0);
        fd_close(&writer->streams[i].watch.fd);
    }
    timer_stop(&writer->stall);
    while (!writer_is_empty(writer))
        drop_first(writer);
    free(writer);
}

void writer_set_handler(struct writer *writer, const struct writer_handler *handler, void *data)
{
    for (int i = STDOUT_FILENO; i <= STDERR_FILENO; i++)
        writer->streams[i].broken &= writer->hurried;
    writer->handler = handler;
    writer->data = data;
}

void writer_write(struct writer *writer, int stream, struct strbuf *bytes,
                  const struct receipt *receipt)
{
    if (writer_is_empty(writer) && !writer->flushing)
        writer->waiting_since = writer->moved_at = clock_now();
    struct chunk *chunk = xcalloc(1, sizeof *chunk);
    *chunk = (struct chunk){stream, *bytes, .receipt = receipt ? *receipt : (struct receipt){0}};
    *bytes = (struct strbuf){0};
    STAILQ_INSERT_TAIL(&writer->chunks, chunk, link);
    flush(writer);
}

bool writer_is_empty(const struct writer *writer)
{
    return STAILQ_EMPTY(&writer->chunks);
}

bool writer_has_one_file(const struct writer *writer)
{
    const struct stat *out = &writer->streams[STDOUT_FILENO].file;
    const struct stat *err = &writer->streams[STDERR_FILENO].file;
    return out->st_dev == err->st_dev && out->st_ino == err->st_ino;
}

double writer_waited_seconds(const struct writer *writer)
{
    return writer->waited + (writer_is_empty(writer) ? 0 : clock_now() - writer->waiting_since);
}

double writer_stalled_seconds(const struct writer *writer)
{
    return writer_is_empty(writer) ? 0 : clock_now() - writer->moved_at;
}

void writer_hurry(struct writer *writer)
{
    writer->hurried = true;
    flush(writer);
}
