/* The event loop: descriptors, timers, signals and children, one event at a time.
 *
 * Watches, timers and processes live in their owners' structs. An owner fills in the public fields
 * and may stop or release any of them from any callback. */
#ifndef BASE_LOOP_H
#define BASE_LOOP_H

#include <math.h>
#include <stdbool.h>
#include <sys/epoll.h>

#include "base/child.h"
#include "base/janitor.h"

#define NEVER ((double)INFINITY)

struct loop;

/* One to a process, since it takes over SIGCHLD. `janitor`, which may be NULL, is told of every
 * process that is started. */
struct loop *loop_create(struct janitor *janitor, struct error *error);
void loop_destroy(struct loop *loop);

/* Handles the next event. Returns false, having done nothing, once `deadline` has passed. */
bool loop_step(struct loop *loop, double deadline);

/* Handles events until `deadline`. */
void loop_run_until(struct loop *loop, double deadline);

/* From now on the `signals`, which end with 0, are events. A loop has one such handler. */
void loop_catch(struct loop *loop, const int *signals, void (*caught)(void *data, int signal),
                void *data);

struct watch {
    struct loop *loop;
    int fd;
    void (*ready)(void *data);
    void *data;

    unsigned events;
};

/* `events` are epoll's, or 0 to stop, which must come before the close. Returns
 * false for a descriptor that cannot be watched because it never blocks, such as a file's. */
bool watch_set(struct watch *watch, unsigned events);

struct timer {
    struct loop *loop;
    void (*expired)(void *data);
    void *data;

    bool running;
    double deadline;
    struct timer *next;
};

void timer_start(struct timer *timer, double seconds);
void timer_stop(struct timer *timer);

/* A child is reaped only on release. Until then its number cannot be given to another process, so
 * its group can be signalled safely even after it has ended. */
struct process {
    struct loop *loop;
    void (*on_end)(void *data); /* may be NULL */
    void *data;

    pid_t pid; /* 0 before the start and after the release */
    bool ended;
    int wait_status;
    struct process *next;
};

int process_start(struct process *process, const struct child *child, struct error *error);
bool process_is_running(const struct process *process);

/* Blocks until the process has ended, for `seconds` at most. No callback runs. */
void process_linger(const struct process *process, double seconds);

/* Kills all that is left of the process's group. */
void process_release(struct process *process);

#endif
