/* The same framing and keys as a channel's, with poll() in place of the loop. */
#include "net/stream.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/alloc.h"

enum { READ_BYTES = 64 << 10 };

enum { SOCKET, STOP, OTHER, WATCHED };

struct stream {
    struct pollfd watched[WATCHED];
    struct seal seal;
};

/* There is no timeout, since a slow disk may hold either end up for any time. */
struct stream *stream_create(struct channel *channel, int stop_fd)
{
    struct stream *stream = xcalloc(1, sizeof *stream);
    const int fd = stream->watched[SOCKET].fd = channel_detach(channel, &stream->seal);
    stream->watched[STOP] = (struct pollfd){stop_fd, POLLIN};
    stream->watched[OTHER] = (struct pollfd){-1, POLLRDHUP};
    (void)setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return stream;
}

void stream_destroy(struct stream *stream)
{
    if (!stream)
        return;
    fd_close(&stream->watched[SOCKET].fd);
    seal_release(&stream->seal);
    free(stream);
}

void stream_depend_on(struct stream *stream, const struct stream *other)
{
    stream->watched[OTHER].fd = other->watched[SOCKET].fd;
}

static int broken(const char *why, struct error *error)
{
    return error_set_status(error, STATUS_BROKEN, "the connection broke: %s", why);
}

static int await(struct stream *stream, short events, struct error *error)
{
    stream->watched[SOCKET].events = events;
    if (TEMP_FAILURE_RETRY(poll(stream->watched, WATCHED, -1)) < 0)
        return broken(strerror(errno), error);
    return stream->watched[STOP].revents || stream->watched[OTHER].revents
               ? broken("it was called off", error)
               : 0;
}

int stream_send(struct stream *stream, int type, const struct wire *body, struct error *error)
{
    AUTO_WIRE struct wire message = {0};
    wire_int(&message, &type);
    if (body)
        strbuf_add(&message.written, body->written.data, body->written.length);
    struct strbuf *output = &stream->seal.output;
    seal_write(&stream->seal, &message.written);
    for (size_t sent = 0; sent < output->length;) {
        if (await(stream, POLLOUT, error) < 0)
            return -1;
        const ssize_t count = send(stream->watched[SOCKET].fd, output->data + sent,
                                   output->length - sent, MSG_NOSIGNAL);
        if (count < 0 && errno != EAGAIN)
            return broken(strerror(errno), error);
        sent += count < 0 ? 0 : (size_t)count;
    }
    strbuf_release(output);
    return 0;
}

int stream_receive(struct stream *stream, struct wire *body, struct error *error)
{
    enum seal_result result = SEAL_MORE;
    while ((result = seal_read(&stream->seal)) == SEAL_MORE) {
        char block[READ_BYTES];
        if (await(stream, POLLIN, error) < 0)
            return -1;
        const ssize_t count = recv(stream->watched[SOCKET].fd, block, sizeof block, 0);
        if (count == 0 || (count < 0 && errno != EAGAIN))
            return broken(count == 0 ? "the other end has gone" : strerror(errno), error);
        if (count > 0)
            strbuf_add(&stream->seal.input, block, (size_t)count);
    }
    if (result != SEAL_MESSAGE)
        return broken(stream->seal.fault, error);
    if (stream->seal.input.length == 0)
        strbuf_release(&stream->seal.input);
    int type = 0;
    *body = wire_reader(stream->seal.message.data, stream->seal.message.length);
    wire_range(body, &type, 0, INT16_MAX);
    return body->failed ? broken("it sent a message that makes no sense", error) : type;
}
