/* The event loop: descriptors, timers, signals and children, one event at a time.
 *
 * Watches, timers and processes live in their owners' structs. An owner fills in the public fields
 * and may stop or release any of them from any callback. */
#ifndef BASE_LOOP_H
#define BASE_LOOP_H

#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/epoll.h>

#include "base/child.h"
#include "base/janitor.h"

#define NEVER ((double)INFINITY)

struct loop;

/* One to a process, since it takes over SIGCHLD, and adopts and reaps orphaned descendants.
 * `janitor`, which may be NULL, is told of every process that is started. */
struct loop *loop_create(struct janitor *janitor, struct error *error);
void loop_destroy(struct loop *loop);

/* If a deadline passes while this process is stopped or frozen, that whole wait is taken off
 * clock_now(), so that a suspended job loses nothing by it.
 *
 * Handles the next event. Returns false, having done nothing, once `deadline` has passed. */
bool loop_step(struct loop *loop, double deadline);

/* Handles events until `deadline`. */
void loop_run_until(struct loop *loop, double deadline);

/* `typed` is true for a key such as Ctrl-C, whose signal the whole process group has got. */
typedef void signal_handler(void *data, int signal, bool typed);

/* From now on the `signals`, which end with 0, are events. A loop has one such handler. */
void loop_catch(struct loop *loop, const int *signals, signal_handler *caught, void *data);

/* Lets them act on the process again, before something that may block. */
void loop_unblock_signals(struct loop *loop);

/* Stops this process as the caught `signal` would have, and returns when it is continued. */
void loop_suspend(int signal);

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

/* A started child. base/family.h reaches its descendants, also once it has ended. */
struct process {
    struct loop *loop;
    void (*on_end)(void *data);   /* may be NULL */
    void (*on_pause)(void *data); /* may be NULL; `stopped` has changed */
    void *data;

    pid_t pid; /* 0 before the start and after the release */
    bool stopped;
    bool ended;
    int wait_status;
    double cpu_seconds;  /* of itself once it has ended, and of its session's ended orphans */
    uint64_t peak_bytes; /* the most that one of those had resident */
    char *mark;          /* its value of FAMILY_VARIABLE */
    unsigned long long start_tick;
    struct process *next;
};

int process_start(struct process *process, const struct child *child, struct error *error);
bool process_is_running(const struct process *process);

/* Kills the process and its group, if it still runs. */
void process_release(struct process *process);

/* The unreleased process that is running as `pid` or that began `session`; or NULL. */
const struct process *loop_find_process(const struct loop *loop, pid_t pid, pid_t session);

/* A thread that this process traces. Its stops are told to `changed` alone, and its end to the
 * owner of its struct process too. */
struct tracee {
    struct loop *loop;
    pid_t tid;
    void (*changed)(void *data, int wait_status);
    void *data;

    struct tracee *next;
};

void tracee_add(struct tracee *tracee);
void tracee_remove(struct tracee *tracee);
struct tracee *loop_find_tracee(const struct loop *loop, pid_t tid);

/* As janitor_wake_at_hangup(). */
void loop_wake_at_hangup(struct loop *loop, int socket);

/* What the marks of all its processes begin with. */
const char *loop_mark_prefix(const struct loop *loop);

#endif
