/* Where some ranks are at one moment. Every thread of theirs is stopped, and a worker unwinds the
 * stacks. They go on when the snapshot is destroyed.
 *
 * A glance disturbs them less. It leaves sleeping threads alone, whose system calls could fail with
 * EINTR, and lets the others go on as soon as their stacks are copied. */
#ifndef WATCH_NODE_SNAPSHOT_H
#define WATCH_NODE_SNAPSHOT_H

#include "inspect/thread.h"
#include "watch/messages.h"
#include "watch/node/subjects.h"

struct snapshot_thread {
    const struct process *root; /* only to tell the ranks apart */
    int rank;
    struct relative process;
    bool is_leaf;          /* that process has no children */
    pid_t id;              /* in /proc */
    struct thread *thread; /* or NULL */
    int refusal;           /* an errno, in place of that */
    struct thread_state state;

    /* As in calls.h. */
    uint64_t mpi_return;
    bool is_of_runtime;
};

struct snapshot_result {
    struct snapshot_thread *threads; /* those of one rank follow each other */
    size_t count;
    struct stacks stacks; /* one for each rank that has not ended */
    bool has_failed_open; /* in some thread, as in calls.h */
};

enum snapshot_kind { SNAPSHOT_GLANCE, SNAPSHOT_OF_CALLS, SNAPSHOT_WITH_PLACES };

struct snapshot_request {
    struct loop *loop;
    const struct subjects *subjects;
    enum snapshot_kind kind;
    double seconds; /* after which it gives up, and each stack says so */

    /* From the loop. It may destroy the snapshot. */
    void (*done)(void *data, struct snapshot_result *result);
    void *data;
};

struct snapshot;

struct snapshot *snapshot_start(const struct snapshot_request *request);

/* Accepts NULL. */
void snapshot_destroy(struct snapshot *snapshot);

/* How many threads, from `first` on, are of its rank. */
size_t snapshot_count_of_rank(const struct snapshot_result *result, size_t first);

#endif
