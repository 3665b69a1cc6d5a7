/* Work that may block, done in a forked copy of this process so that the loop goes on. The copy
 * sees all memory as it was at the start, but none of this process's own descriptors. */
#ifndef BASE_WORKER_H
#define BASE_WORKER_H

#include "base/loop.h"
#include "base/wire.h"

/* It lives in its owner's struct, like a timer. The owner fills in the first four fields. */
struct worker {
    struct loop *loop;

    /* Runs in the copy. */
    int (*work)(void *data, struct wire *answer, struct error *error);

    /* Comes from the loop, with what `work` wrote, and an error whose status is 0 unless it failed.
     * It may start the worker again, or free it. May be NULL. */
    void (*done)(void *data, struct wire *answer, const struct error *error);

    void *data;

    bool running;
    struct process process;
    struct timer failed_start;
    int answer_fd;
};

void worker_start(struct worker *worker);

/* Kills the copy, if it is running, and all that it has started. `done` is not called. */
void worker_cancel(struct worker *worker);

#endif
