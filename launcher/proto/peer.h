/* A node as the head knows it. */
#ifndef PROTO_PEER_H
#define PROTO_PEER_H

#include "proto/link.h"
#include "proto/messages.h"

/* Before it joins, its identity has a number and at most a host name.
 */
struct peer {
    struct identity identity;
    struct link *link; /* NULL before it joins, once it is gone, and if it is simulated */
    char *arrival;     /* the head's address at which it called, or NULL */
    bool has_joined;
    bool is_set_up;
    bool is_simulated; /* for a dry run, in the likeness of node 0 */
};

#endif
