/* A connection for bulk data, in a thread that has nothing else to do: its calls block. To end one
 * from outside, shut its socket down. */
#ifndef NET_STREAM_H
#define NET_STREAM_H

#include "net/channel.h"

/* The status of every error here. It is mostly the effect of a failure at the other end. */
enum { STATUS_BROKEN = STATUS_SIGNAL + 13 };

struct stream;

/* Takes over a proven channel. It breaks when the network has delivered nothing for `seconds`. */
struct stream *stream_create(struct channel *channel, int seconds);
void stream_destroy(struct stream *stream);

int stream_socket(const struct stream *stream);

/* Whether a part of a message has been read from the socket already. */
bool stream_has_input(const struct stream *stream);

int stream_send(struct stream *stream, const void *data, size_t length, struct error *error);

/* Returns the message's length, or -1. *data is aligned for any type, and lasts until the next
 * call. */
ssize_t stream_receive(struct stream *stream, void **data, struct error *error);

#endif
