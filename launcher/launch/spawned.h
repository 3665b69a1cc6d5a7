/* The processes that MPI_Comm_spawn starts on a node.
 *
 * Each gets a place in the slot, as a rank would. They get the ranks' signals, and their failure is
 * the step's. The launch method decides which to start, and keeps the step going until they have
 * ended. */
#ifndef LAUNCH_SPAWNED_H
#define LAUNCH_SPAWNED_H

#include <sys/queue.h>

#include "launch/places.h"
#include "ranks/ranks.h"

struct spawn_order {
    struct strvec argv;
    struct strvec env_changes;
    char *directory; /* absolute, or relative to the node's own; "" if the host lacks it */
    int rank;        /* in its own world */
    int size;
    bool may_share; /* CPUs with another process */
};

void spawn_order_wire(struct wire *wire, struct spawn_order *order);
void spawn_order_release(struct spawn_order *order);

/* It is the first member of the launch method's own struct, which comes from malloc(). */
struct spawned_process {
    struct spawned *all;
    struct spawn_order order;
    struct command command;
    struct rank_context context;
    struct process process;
    bool is_blameless; /* it was well when it was told to stop, or its failure is reported */
    LIST_ENTRY(spawned_process) link;
};

struct spawned {
    const struct step_context *step;
    struct ranks *ranks;
    int shared_folder;            /* borrowed; or -1 */
    void (*ended)(void *process); /* takes a struct spawned_process */
    struct places places;
    LIST_HEAD(, spawned_process) list;
    size_t count;
};

/* Once the step has its assignment, and the first four fields are set. */
void spawned_init(struct spawned *all);

void spawned_add(struct spawned *all, struct spawned_process *process);

/* Carries out its order. Returns 1, or 0 if no place is free and it may not share, or -1. */
int spawned_start(struct spawned_process *process, struct error *error);

/* Once it has ended: reports its failure, if it has failed. Returns whether the step goes on. */
bool spawned_judge(struct spawned_process *process, struct rank_end end);

/* Kills what is left of it, and frees it. */
void spawned_remove(struct spawned_process *process);

/* Removes those that are left. */
void spawned_release(struct spawned *all);

#endif
