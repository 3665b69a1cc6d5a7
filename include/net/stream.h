/* A channel for bulk data, in a process that has nothing else to do: its calls block. */
#ifndef NET_STREAM_H
#define NET_STREAM_H

#include "net/channel.h"

/* The status of every error here. It is mostly the effect of a failure at the other end. */
enum { STATUS_BROKEN = STATUS_SIGNAL + 13 };

struct stream;

/* Takes over a proven channel. Every call fails once `stop_fd` is readable. */
struct stream *stream_create(struct channel *channel, int stop_fd);
void stream_destroy(struct stream *stream);

/* From now on its calls fail too when the peer of `other` hangs up. */
void stream_depend_on(struct stream *stream, const struct stream *other);

/* `body` may be NULL. */
int stream_send(struct stream *stream, int type, const struct wire *body, struct error *error);

/* Returns the type, or -1. `body` lasts until the next call. */
int stream_receive(struct stream *stream, struct wire *body, struct error *error);

#endif
