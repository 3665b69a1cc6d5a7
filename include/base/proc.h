/* The processes of this host, as /proc shows them.
 *
 * A PID namespace may have kept an outer one's /proc. So a process has an `id`, which names it in
 * /proc, and a `pid`, which system calls take. */
#ifndef BASE_PROC_H
#define BASE_PROC_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/strbuf.h"

struct proc {
    pid_t id;
    pid_t parent_id;
    pid_t pid;
    pid_t group;
    pid_t session;
    char state;   /* as in ps */
    bool exiting; /* or dumping core */
    unsigned long long start_tick;
    double cpu_seconds; /* with those of its ended children */
};

/* This process's id. */
pid_t proc_self(void);

/* The id of its parent; or 0. */
pid_t proc_parent(pid_t id);

/* How long ago it started, in nanoseconds. That may be up to a clock tick too much. */
uint64_t proc_age(pid_t id);

/* The processor time that this process has used, to the nanosecond. */
double proc_own_cpu_seconds(void);

/* The clock of `start_tick`. */
unsigned long long proc_current_tick(void);

/* All that live, in no order. The caller frees the result. It may lack those of a session that
 * `is_unwanted`, which may be NULL: asking for a session is far cheaper than reading /proc. */
struct proc *proc_list(size_t *count, bool (*is_unwanted)(const void *data, pid_t session),
                       const void *data);

/* The threads of a process, each with its own id, pid, state and time. The caller frees them. */
struct proc *proc_list_threads(pid_t id, size_t *count);

/* Stores the ids of up to `room` of its children, and returns how many. */
size_t proc_list_children(pid_t id, pid_t *children, size_t room);

/* The number after a label at the start of a line, as in status, io or a cgroup's files; or 0. */
uint64_t proc_field(const struct strbuf *text, const char *label);

/* Appends /proc/ID/NAME, if that can be read. */
void proc_read(pid_t id, const char *name, struct strbuf *contents);

/* Whether a child has begun to exit or to dump core. It closes its sockets long before its parent
 * hears of that. */
bool proc_is_exiting(pid_t pid);

/* A variable with which the process was started, or NULL. The caller frees it. */
char *proc_getenv(pid_t id, const char *name);

#endif
