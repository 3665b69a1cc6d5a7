/* The processes that a node has started for ranks, and all that descends from them. */
#ifndef WATCH_NODE_SUBJECTS_H
#define WATCH_NODE_SUBJECTS_H

#include "base/family.h"

struct account;

struct subject {
    struct process *process;
    int rank; /* or SPAWNED_RANKS */

    /* For the meter. */
    struct account *account;
    uint64_t high_water; /* the most that any member has had resident */
    uint64_t owed;       /* how much of that member's was others' share */
};

/* In the order of their processes' addresses. Start it as {0}. */
struct subjects {
    struct subject *items;
    size_t count;
};

void subjects_add(struct subjects *subjects, struct subject subject);
struct subject *subjects_find(const struct subjects *subjects, const struct process *process);
void subjects_remove(struct subjects *subjects, const struct process *process);

/* As family_list(). */
struct relative *subjects_list_members(const struct subjects *subjects, size_t *count);

#endif
