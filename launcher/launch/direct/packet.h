/* What passes through the tree of a direct launch. A packet may be far larger than a message.
 *
 * It goes to *addresses*. Those of the step's ranks are their positions. The nodes' follow, and
 * stand for a node's spawned processes and its server. A request without an address is for the
 * head. */
#ifndef LAUNCH_DIRECT_PACKET_H
#define LAUNCH_DIRECT_PACKET_H

#include "mpi/direct.h"

enum packet_kind {
    PACKET_GATHER,  /* up: all of a branch's `ranks` have entered a fence, and bring `data` */
    PACKET_RELEASE, /* down: all have. `data` is all of theirs, and `number` new in the step */
    PACKET_MAP,     /* down: a struct host_map */
    PACKET_WORLD,   /* down: a struct world, which is to start */
    PACKET_FORGET,  /* down: all processes of the world `number` have ended */

    /* Requests. `origin` is the address for the answer, which repeats `number`. */
    PACKET_FETCH,     /* for the data of the one process that `name` lists */
    PACKET_SPAWN,     /* int: the parent's address; struct world -> int: the world's number */
    PACKET_PUBLISH,   /* `name` has the value `data` */
    PACKET_LOOKUP,    /* `name` -> its value */
    PACKET_UNPUBLISH, /* `name` */
    PACKET_ANSWER,    /* with `status` and `data` */
};

/* The `status` of a PACKET_PUBLISH says what it does if the name is there: fail, take its place, or
 * wait in line to be read. That of a PACKET_LOOKUP is the seconds that it waits for the name. */
enum { NAME_UNIQUE, NAME_REPLACES, NAME_READ_ONCE };
enum { NAME_AWAITED_FOR_EVER = -1 };

/* The `status` of the head's answers. */
enum answer { ANSWER_DONE, ANSWER_MISSING, ANSWER_TAKEN };

struct packet {
    enum packet_kind kind;
    int protocol;
    char *ranks; /* a list of addresses, such as "0-3,8" */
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
