/* One vertex of the tree through which ranks exchange data. It does no I/O.
 *
 * Each of its members stands for a range of ranks: a server of its own host, or a child with all
 * below it. A fence goes up once every member that has one of its ranks has entered it, with their
 * data joined. The root turns it round, and it goes down to the same members. Any other packet goes
 * towards the ranks that it names. */
#ifndef LAUNCH_DIRECT_EXCHANGE_H
#define LAUNCH_DIRECT_EXCHANGE_H

#include "launch/direct/packet.h"

typedef void payload_fn(void *data, struct payload *payload);

struct exchange_member {
    struct rank_range ranks;
    int protocols;
    payload_fn *send;
    void *data;              /* also names it as a sender */
    struct rank_range nodes; /* its other addresses */
};

struct exchange;

/* `send_up` is NULL for the root. */
struct exchange *exchange_create(payload_fn *send_up, void *parent);
void exchange_destroy(struct exchange *exchange);

/* All members come before any packet. */
void exchange_add(struct exchange *exchange, struct exchange_member member);

/* `sender` is a member's `data`, or `parent`. Returns false for a packet that makes no sense, and
 * at the root for one that is for the head. */
bool exchange_receive(struct exchange *exchange, const void *sender, struct payload *payload);

#endif
