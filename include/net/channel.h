/* Typed, authenticated messages over a socket. Nothing here blocks. */
#ifndef NET_CHANNEL_H
#define NET_CHANNEL_H

#include "base/loop.h"
#include "base/wire.h"
#include "net/seal.h"

struct channel;

/* Any of these may be NULL, and may destroy the channel or change its handler. */
struct channel_handler {
    /* The peer has shown that it knows the secret. */
    void (*proven)(void *data);

    /* Returns false for a message that makes no sense, which closes the channel. */
    bool (*message)(void *data, int type, struct wire *body);

    /* Comes once at most, and is the last. The owner still destroys the channel. */
    void (*closed)(void *data, const char *why);
};

/* Takes over `fd`, which is non-blocking and may still be connecting. */
struct channel *channel_create(struct loop *loop, int fd, enum side side,
                               const struct secret *secret);
void channel_set_handler(struct channel *channel, const struct channel_handler *handler,
                         void *data);

/* Drops what the socket has not yet taken. */
void channel_destroy(struct channel *channel);

/* Only once the peer is proven. `body` may be NULL. A failure shows as `closed`, later. Sending to
 * a NULL channel does nothing. */
void channel_send(struct channel *channel, int type, const struct wire *body);

/* On a local socket: sends a copy of `fd` ahead of the next message. The peer takes descriptors in
 * the order sent and then owns them; it gets -1 when there are no more. */
void channel_pass_fd(struct channel *channel, int fd);
int channel_take_fd(struct channel *channel);

/* Destroys the channel, but hands its socket and its seal to the caller. */
int channel_detach(struct channel *channel, struct seal *seal);

int channel_socket(const struct channel *channel);

#endif
