/* What passes through the tree of a direct launch. A packet may be far larger than a message. */
#ifndef LAUNCH_DIRECT_PACKET_H
#define LAUNCH_DIRECT_PACKET_H

#include "mpi/direct.h"

enum packet_kind {
    PACKET_GATHER,  /* up: all of a branch's `ranks` have entered a fence, and bring `data` */
    PACKET_RELEASE, /* down: all have. `data` is all of theirs, and `number` new in the step */
    PACKET_MAP,     /* down: a struct host_map */
    PACKET_FETCH, /* to the one rank in `ranks`: `origin` wants its data, and calls that `number` */
    PACKET_FETCHED, /* back, with `status` and `data` */
};

struct packet {
    enum packet_kind kind;
    int protocol;
    char *ranks; /* a list such as "0-3,8" */
    char *name;  /* tells fences over the same ranks apart; may be NULL */
    int origin;
    int number;
    int status;
    struct strbuf data;
};

/* Writing borrows everything; only a packet that was read needs releasing. */
void packet_wire(struct wire *wire, struct packet *packet);
void packet_release(struct packet *packet);

/* Whether both are about one fence. */
bool packet_matches(const struct packet *a, const struct packet *b);

/* A packet's bytes, which all who still have to send them share. */
struct payload {
    struct strbuf bytes;
    int holders;
};

/* Each of these is matched by one payload_drop(). The second takes the bytes over. */
struct payload *payload_create(struct packet *packet);
struct payload *payload_adopt(struct strbuf *bytes);
struct payload *payload_hold(struct payload *payload);
void payload_drop(struct payload *payload);

/* `packet` starts as {0}, and needs releasing in any case. */
bool payload_read(const struct payload *payload, struct packet *packet);

#endif
