/* Calling a listener. */
#ifndef NET_DIAL_H
#define NET_DIAL_H

#include "net/channel.h"

/* Runs the loop until one of the `addresses` has proven that it knows the secret, and returns that
 * channel, which needs a handler before the loop runs again. Earlier addresses get a head start,
 * but one that swallows packets holds up the next only briefly. It gives up as soon as *cancelled.
 * The error says what became of each. */
struct channel *dial(struct loop *loop, const struct strvec *addresses, int port,
                     const struct secret *secret, double seconds, const bool *cancelled,
                     struct error *error);

struct dial_limits {
    double connect_seconds; /* until some host has taken the call, as no firewall does */
    double seconds;         /* in all */
};

/* The same, but it can give up on a firewall sooner than on a busy listener. */
struct channel *dial_within(struct loop *loop, const struct strvec *addresses, int port,
                            const struct secret *secret, struct dial_limits limits,
                            const bool *cancelled, struct error *error);

/* The same for one local socket. */
struct channel *dial_local(struct loop *loop, const char *address, const struct secret *secret,
                           struct error *error);

#endif
