/* One end of an edge of the tree: it carries packets, in order, as MSG_PIECEs of bounded size.
 *
 * A piece that is not a packet's last is acknowledged before the next is sent. So a large packet
 * holds no other message up for long, and is in memory once however many edges it goes down. Each
 * piece names both ends, so that the head can pass it on where two nodes cannot connect. */
#ifndef LAUNCH_DIRECT_EDGE_H
#define LAUNCH_DIRECT_EDGE_H

#include "launch/direct/packet.h"

enum { PIECE_BYTES = 256 << 10 };

/* A MSG_PIECE begins with this, and the rest of it is bytes of a packet. */
struct piece {
    int from;
    int to;
    enum { PIECE_HELLO, PIECE_MORE, PIECE_LAST, PIECE_ACK } kind;
};

void piece_wire(struct wire *wire, struct piece *piece);

/* It lives in its owner's struct. The owner fills in the first five fields. */
struct edge {
    int self;
    int peer;
    void (*transmit)(struct edge *edge, const struct wire *body);
    bool (*deliver)(struct edge *edge, struct payload *payload); /* false if it makes no sense */
    void *data;

    bool is_open;
    bool awaits_ack;
    struct payload **queue;
    size_t queue_length;
    size_t sent; /* of the first in the queue */
    struct strbuf received;
};

/* Until then packets wait. With `greets`, the peer is sent a piece that opens its end too. */
void edge_open(struct edge *edge, bool greets);

/* Takes a `struct edge`, so that it can be a `payload_fn` of exchange.h. */
void edge_send(void *edge, struct payload *payload);
void edge_send_packet(struct edge *edge, struct packet *packet);

/* Takes a piece, and what follows it in `body`. It opens the edge. */
bool edge_receive(struct edge *edge, const struct piece *piece, const struct wire *body);

void edge_release(struct edge *edge);

#endif
