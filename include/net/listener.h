/* Accepts connections, and keeps them from its owner until they have proven themselves and spoken.
 * Strangers can take up only a bounded number of descriptors, and never keep a friend out. */
#ifndef NET_LISTENER_H
#define NET_LISTENER_H

#include "net/channel.h"

struct listener;

/* Gets each caller's first message. If it returns true it owns the channel, and has either given
 * it a handler or destroyed it. */
typedef bool listener_greet(void *data, struct channel *channel, int type, struct wire *body);

/* Takes over the listening socket `fd`. */
struct listener *listener_create(struct loop *loop, int fd, const struct secret *secret,
                                 listener_greet *greet, void *data);
void listener_destroy(struct listener *listener);

#endif
