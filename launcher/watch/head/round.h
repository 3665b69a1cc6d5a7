/* One question to some nodes, about one step each time, and the wait for all their answers. */
#ifndef WATCH_HEAD_ROUND_H
#define WATCH_HEAD_ROUND_H

#include "proto/peer.h"

/* It lives in its owner's struct, like a timer. The owner fills in the first four fields. */
struct round {
    struct loop *loop;
    message_fn *answered;
    void (*done)(void *data); /* from the loop; it may begin another round */
    void *data;

    bool running;
    const struct peer *const *peers;
    size_t count;
    size_t awaited;
    struct timer timer;
};

struct question {
    int type;
    int step;
    const struct wire *body;
    double seconds; /* after which the silent nodes are left out */
};

/* `peers` is borrowed. Does nothing if it is running. */
void round_start(struct round *round, const struct peer *const *peers, size_t count,
                 struct question question);

/* `done` is not called. */
void round_cancel(struct round *round);

#endif
