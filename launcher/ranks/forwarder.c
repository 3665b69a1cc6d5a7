/* A pipe or terminal for each stream of each process. The head gives credit for what it has
 * written, and without credit nothing is read. */
#include "ranks/forwarder.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <termios.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/limits.h"
#include "cli/say.h"
#include "mpi/gpu_messages.h"

enum {
    BLOCK_BYTES = 64 << 10,
    WINDOW_BYTES = 128 << 10,
    DRAIN_BYTES = 1 << 20, /* the most that a pipe holds */
};

/* An unfinished line, such as a prompt, is sent after this long. */
static const double PARTIAL_LINE_SECONDS = 0.25;

static const double REFILL_SECONDS = 0.05;

struct stream {
    struct forwarder *forwarder;
    struct watch watch;
    struct timer partial_line;
    int number;
    struct speaker speaker;
    struct strbuf unsent;
    bool has_complained; /* see mpi_drop_repeated_complaints() */
    LIST_ENTRY(stream) link;
};

struct forwarder {
    const struct step_context *step;
    LIST_HEAD(, stream) streams;
    size_t rank_stream_count;
    long credit;
    uint64_t sent_bytes;
    bool is_detached;
    struct timer refill; /* of the credit, once it is detached */
    struct error stuck;  /* until the handler has been told */
    const struct forwarder_handler *handler;
    void *data;
};

/* What is left in a stream that nobody writes to any more is read even without credit. */
static unsigned wanted_events(const struct forwarder *forwarder)
{
    return forwarder->credit > 0 ? EPOLLIN : EPOLLHUP;
}

static void change_credit(struct forwarder *forwarder, long change)
{
    const bool had = forwarder->credit > 0;
    forwarder->credit += change;
    if (had == (forwarder->credit > 0))
        return;
    for (struct stream *stream = LIST_FIRST(&forwarder->streams); stream;
         stream = LIST_NEXT(stream, link))
        watch_set(&stream->watch, wanted_events(forwarder));
}

static void refill(void *data)
{
    struct forwarder *forwarder = data;
    if (writer_is_empty(forwarder->step->local->writer))
        change_credit(forwarder, WINDOW_BYTES - forwarder->credit);
    else
        timer_start(&forwarder->refill, REFILL_SECONDS);
}

static void write_here(const struct stream *stream, size_t length)
{
    struct forwarder *forwarder = stream->forwarder;
    struct strbuf bytes = {0};
    strbuf_add(&bytes, stream->unsent.data, length);
    writer_write(forwarder->step->local->writer, stream->number, &bytes, NULL);
    timer_start(&forwarder->refill, 0);
}

static void send_to_head(struct stream *stream, size_t length)
{
    AUTO_WIRE struct wire body = {0};
    wire_int(&body, &stream->speaker.world);
    wire_int(&body, &stream->speaker.rank);
    wire_int(&body, &stream->number);
    wire_strbuf(&body, &(struct strbuf){.data = stream->unsent.data, .length = length});
    link_send(stream->forwarder->step->head, MSG_OUTPUT, stream->forwarder->step->id, &body);
}

static void send_first(struct stream *stream, size_t length)
{
    if (length == 0)
        return;
    if (stream->forwarder->is_detached)
        write_here(stream, length);
    else
        send_to_head(stream, length);
    stream->forwarder->sent_bytes += length;
    strbuf_consume(&stream->unsent, length);
    timer_stop(&stream->partial_line);
    change_credit(stream->forwarder, -(long)length);
}

static void send_partial_line(void *data)
{
    struct stream *stream = data;
    struct pollfd more = {.fd = stream->watch.fd, .events = POLLIN};
    if (poll(&more, 1, 0) == 0)
        send_first(stream, stream->unsent.length);
}

static bool is_of_rank(const struct stream *stream)
{
    return stream->speaker.world == 0 && stream->speaker.rank >= 0;
}

static void stream_destroy(struct stream *stream)
{
    LIST_REMOVE(stream, link);
    stream->forwarder->rank_stream_count -= is_of_rank(stream);
    timer_stop(&stream->partial_line);
    watch_set(&stream->watch, 0);
    fd_close(&stream->watch.fd);
    strbuf_release(&stream->unsent);
    free(stream);
}

static void sift_gpu_messages(struct stream *stream)
{
    struct forwarder *forwarder = stream->forwarder;
    if (stream->speaker.rank < 0 || !forwarder->step->assignment.has_devices)
        return;
    mpi_drop_repeated_complaints(&stream->unsent, &stream->has_complained);
    if (!forwarder->stuck.status)
        mpi_notice_stuck_transfer(&stream->unsent, stream->speaker.rank, &forwarder->stuck);
}

/* Returns the bytes read, 0 if there are none now, or -1 at the end. */
static ssize_t stream_read(struct stream *stream)
{
    char block[BLOCK_BYTES];
    const ssize_t count = read(stream->watch.fd, block, sizeof block);
    if (count <= 0)
        return count < 0 && errno == EAGAIN ? 0 : -1;
    const size_t length = (size_t)count;
    strbuf_add(&stream->unsent, block, length);
    const char *newline = memrchr(block, '\n', length);
    if (newline) {
        sift_gpu_messages(stream);
        send_first(stream, stream->unsent.length - (size_t)(block + length - newline - 1));
    }
    /* A remote shell has one speaker, and may carry a protocol such as that of rsync. */
    if (stream->unsent.length >= MAX_LINE_BYTES || stream->forwarder->step->options.is_remote_shell)
        send_first(stream, stream->unsent.length);
    if (stream->unsent.length > 0 && !stream->partial_line.running)
        timer_start(&stream->partial_line, PARTIAL_LINE_SECONDS);
    return count;
}

static void stream_ready(void *data)
{
    struct stream *stream = data;
    struct forwarder *forwarder = stream->forwarder;
    const bool is_open = stream_read(stream) >= 0;
    if (forwarder->stuck.status)
        forwarder->handler->stuck(forwarder->data, &forwarder->stuck);
    forwarder->stuck.status = 0;
    if (is_open)
        return;
    send_first(stream, stream->unsent.length);
    stream_destroy(stream);
    forwarder->handler->closed(forwarder->data);
}

/* As under mpirun, so that a program's lines are written when they are printed, not lost in its
 * buffer when it crashes. The bytes pass unchanged. */
static int open_terminal(int ends[2])
{
    struct termios modes;
    ends[0] = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    char name[PATH_MAX];
    if (ends[0] >= 0 && unlockpt(ends[0]) == 0 && ptsname_r(ends[0], name, sizeof name) == 0)
        ends[1] = open(name, O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (ends[1] >= 0 && tcgetattr(ends[1], &modes) == 0) {
        cfmakeraw(&modes);
        if (tcsetattr(ends[1], TCSANOW, &modes) == 0)
            return 0;
    }
    fd_close(&ends[0]);
    fd_close(&ends[1]);
    return -1;
}

static int stream_open(struct forwarder *forwarder, struct speaker speaker, int number,
                       bool terminal)
{
    int ends[2] = {-1, -1};
    if ((!terminal || open_terminal(ends) < 0) && pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    struct stream *stream = xcalloc(1, sizeof *stream);
    *stream = (struct stream){
        .forwarder = forwarder,
        .watch = {.loop = forwarder->step->local->loop,
                  .fd = ends[0],
                  .ready = stream_ready,
                  .data = stream},
        .partial_line = {.loop = forwarder->step->local->loop,
                         .expired = send_partial_line,
                         .data = stream},
        .number = number,
        .speaker = speaker,
    };
    LIST_INSERT_HEAD(&forwarder->streams, stream, link);
    forwarder->rank_stream_count += is_of_rank(stream);
    watch_set(&stream->watch, wanted_events(forwarder));
    return ends[1];
}

int forwarder_start(struct forwarder *forwarder, struct speaker speaker, struct process *process,
                    const struct child *child, struct error *error)
{
    const bool terminal = speaker.rank != OUTPUT_OF_RUNTIME && !forwarder->step->options.no_pty;
    AUTO_CLOSE int out = stream_open(forwarder, speaker, STDOUT_FILENO, terminal);
    AUTO_CLOSE int err = out < 0 ? -1 : stream_open(forwarder, speaker, STDERR_FILENO, false);
    if (err < 0)
        return error_set(error, "cannot make a pipe: %s; see ulimit -n", strerror(errno));
    struct child connected = *child;
    connected.streams[STDOUT_FILENO] = out;
    connected.streams[STDERR_FILENO] = err;
    return process_start(process, &connected, error);
}

int forwarder_open_errors(struct forwarder *forwarder)
{
    return stream_open(forwarder, SPEAKER_RUNTIME, STDERR_FILENO, false);
}

struct forwarder *forwarder_create(const struct step_context *step,
                                   const struct forwarder_handler *handler, void *data)
{
    struct forwarder *forwarder = xcalloc(1, sizeof *forwarder);
    *forwarder = (struct forwarder){.step = step,
                                    .credit = WINDOW_BYTES,
                                    .refill = {step->local->loop, refill, forwarder},
                                    .handler = handler,
                                    .data = data};
    return forwarder;
}

void forwarder_destroy(struct forwarder *forwarder)
{
    if (!forwarder)
        return;
    for (struct stream *stream = LIST_FIRST(&forwarder->streams), *next; stream; stream = next) {
        next = LIST_NEXT(stream, link);
        stream_destroy(stream);
    }
    timer_stop(&forwarder->refill);
    free(forwarder);
}

void forwarder_warn(struct forwarder *forwarder, const char *text)
{
    struct stream stream = {
        .forwarder = forwarder, .number = STDERR_FILENO, .speaker = SPEAKER_LAUNCHER};
    AUTO_FREE char *placed = xformat("node %d: %s", forwarder->step->local->identity.number, text);
    say_into(&stream.unsent, placed);
    send_first(&stream, stream.unsent.length);
    strbuf_release(&stream.unsent);
}

void forwarder_discard(struct forwarder *forwarder)
{
    change_credit(forwarder, LONG_MAX / 2 - forwarder->credit);
}

void forwarder_detach(struct forwarder *forwarder)
{
    forwarder->is_detached = true;
    refill(forwarder);
}

bool forwarder_is_held_up(const struct forwarder *forwarder)
{
    return forwarder->credit <= 0;
}

uint64_t forwarder_sent_bytes(const struct forwarder *forwarder)
{
    return forwarder->sent_bytes;
}

void forwarder_credit(struct forwarder *forwarder, int bytes)
{
    change_credit(forwarder, bytes);
}

void forwarder_drain(struct forwarder *forwarder)
{
    for (struct stream *stream = LIST_FIRST(&forwarder->streams); stream;
         stream = LIST_NEXT(stream, link)) {
        for (ssize_t total = 0, count = 1; count > 0 && total < DRAIN_BYTES; total += count)
            count = stream_read(stream);
        send_first(stream, stream->unsent.length);
    }
}

bool forwarder_has_rank_streams(const struct forwarder *forwarder)
{
    return forwarder->rank_stream_count > 0;
}
