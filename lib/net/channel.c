/* Moves bytes between a socket and a seal, and hands each opened message to its handler. */
#include "net/channel.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd_queue.h"

enum { READ_BYTES = 64 << 10 };

struct channel {
    struct watch watch;
    struct timer backlog; /* brings the loop back for input that is already here */
    struct seal seal;
    struct fd_queue outgoing;
    struct fd_queue incoming;
    const struct channel_handler *handler;
    void *data;
    bool closed;
    bool *destroyed; /* set while a handler runs */
};

static void flush(struct channel *channel)
{
    struct strbuf *output = &channel->seal.output;
    if (output->length > 0) {
        const ssize_t sent =
            fd_send(channel->watch.fd, output->data, output->length, &channel->outgoing);
        if (sent > 0) {
            strbuf_consume(output, (size_t)sent);
            fd_queue_close(&channel->outgoing);
        } else if (errno != EAGAIN) {
            /* Reading finds the end, after whatever the peer said last. */
            shutdown(channel->watch.fd, SHUT_RDWR);
            strbuf_release(output);
        }
    }
    if (output->length == 0)
        strbuf_release(output);
    watch_set(&channel->watch, output->length > 0 ? EPOLLIN | EPOLLOUT : EPOLLIN);
}

static ssize_t receive_some(struct channel *channel)
{
    char block[READ_BYTES];
    const ssize_t count = fd_receive(channel->watch.fd, block, sizeof block, &channel->incoming);
    if (count > 0)
        strbuf_add(&channel->seal.input, block, (size_t)count);
    return count;
}

static void report_closed(struct channel *channel, const char *why)
{
    channel->closed = true;
    watch_set(&channel->watch, 0);
    timer_stop(&channel->backlog);
    shutdown(channel->watch.fd, SHUT_RDWR);
    if (channel->handler->closed)
        channel->handler->closed(channel->data, why);
}

static void deliver(struct channel *channel)
{
    AUTO_STRBUF struct strbuf message = channel->seal.message;
    channel->seal.message = (struct strbuf){0};
    struct wire body = wire_reader(message.data, message.length);
    int type = 0;
    wire_int(&body, &type);

    bool destroyed = false;
    channel->destroyed = &destroyed;
    const bool understood = !body.failed && channel->handler->message &&
                            channel->handler->message(channel->data, type, &body);
    if (destroyed)
        return;
    channel->destroyed = NULL;
    if (!understood)
        report_closed(channel, "it sent a message that makes no sense");
}

/* Handles one thing, so that whoever steps the loop can act between any two. */
static void handle_input(void *data)
{
    struct channel *channel = data;
    const enum seal_result result = seal_read(&channel->seal);
    flush(channel);
    if (channel->seal.input.length == 0)
        strbuf_release(&channel->seal.input);
    else if (result != SEAL_MORE)
        timer_start(&channel->backlog, 0);

    if (result == SEAL_BROKEN)
        report_closed(channel, channel->seal.fault);
    else if (result == SEAL_MESSAGE)
        deliver(channel);
    else if (result == SEAL_PROVEN && channel->handler->proven)
        channel->handler->proven(channel->data);
}

static void socket_ready(void *data)
{
    struct channel *channel = data;
    const ssize_t count = receive_some(channel);
    if (count == 0)
        report_closed(channel, "it closed the connection");
    else if (count < 0 && errno != EAGAIN)
        report_closed(channel, strerror(errno));
    else
        handle_input(channel);
}

struct channel *channel_create(struct loop *loop, int fd, enum side side,
                               const struct secret *secret)
{
    struct channel *channel = xcalloc(1, sizeof *channel);
    channel->watch = (struct watch){.loop = loop, .fd = fd, .ready = socket_ready, .data = channel};
    channel->backlog = (struct timer){.loop = loop, .expired = handle_input, .data = channel};
    seal_init(&channel->seal, side, secret);
    watch_set(&channel->watch, EPOLLIN | EPOLLOUT);
    return channel;
}

void channel_set_handler(struct channel *channel, const struct channel_handler *handler, void *data)
{
    channel->handler = handler;
    channel->data = data;
}

void channel_destroy(struct channel *channel)
{
    if (!channel)
        return;
    if (channel->destroyed)
        *channel->destroyed = true;
    timer_stop(&channel->backlog);
    watch_set(&channel->watch, 0);
    fd_close(&channel->watch.fd);
    fd_queue_close(&channel->outgoing);
    fd_queue_close(&channel->incoming);
    seal_release(&channel->seal);
    free(channel);
}

int channel_detach(struct channel *channel, struct seal *seal)
{
    const int fd = channel->watch.fd;
    watch_set(&channel->watch, 0);
    channel->watch.fd = -1;
    *seal = channel->seal;
    channel->seal = (struct seal){0};
    channel_destroy(channel);
    return fd;
}

void channel_send(struct channel *channel, int type, const struct wire *body)
{
    if (!channel || channel->closed)
        return;
    AUTO_WIRE struct wire message = {0};
    wire_int(&message, &type);
    if (body)
        strbuf_add(&message.written, body->written.data, body->written.length);
    seal_write(&channel->seal, &message.written);
    flush(channel);
}

void channel_pass_fd(struct channel *channel, int fd)
{
    const int copy = channel ? fcntl(fd, F_DUPFD_CLOEXEC, 0) : -1;
    if (copy >= 0)
        fd_queue_push(&channel->outgoing, copy);
}

int channel_take_fd(struct channel *channel)
{
    return fd_queue_take(&channel->incoming);
}

int channel_socket(const struct channel *channel)
{
    return channel->watch.fd;
}
