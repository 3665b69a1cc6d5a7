/* Stream sockets, all non-blocking and close-on-exec.
 *
 * An address is text: numeric IPv4 or IPv6, or "@name" for a local socket. Local sockets are
 * abstract, so that they reach across the private /tmp of slots and vanish with their owner. */
#ifndef NET_SOCKET_H
#define NET_SOCKET_H

#include <stdbool.h>

#include "base/error.h"

/* {0} is any port. */
struct port_range {
    int first;
    int last;
};

/* Reads "A-B". */
bool port_range_parse(const char *text, struct port_range *range);

/* At a local address, or on any port of one of the loopback's. */
int socket_listen_local(const char *address, struct error *error);

/* On every address of this host. */
int socket_listen_tcp(struct port_range range, int *port, struct error *error);

/* Starts to connect. Returns -1 with errno set. */
int socket_connect(const char *address, int port);

/* Has a TCP socket send at once, and fail when its peer has been silent for `seconds`. */
void socket_tune(int fd, int seconds);

/* This end's address, which the caller frees; or NULL for a local socket. */
char *socket_own_address(int fd);

#endif
