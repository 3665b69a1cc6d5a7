/* Which of the job's CPUs and GPUs its running steps hold. CPUs are only counted here; the claims
 * of each host keep steps off each other's cores. */
#ifndef HEAD_LEDGER_H
#define HEAD_LEDGER_H

#include "head/nodes.h"

struct ledger;

/* What a step holds. Start it as {0}. */
struct reservation {
    const struct peer **peers; /* host by host */
    struct share *shares;      /* one for each */
    size_t count;
    struct rank_order order;
    bool is_unbooked;  /* others may have its CPUs and GPUs too */
    bool chooses_gpus; /* as in struct demand */

    /* In a dry run, all nodes may be simulated in the likeness of node 0. If that is not one of the
     * peers, it follows them. */
    bool is_simulated;
    bool has_extra_model;
};

/* Everything is borrowed. */
struct wish {
    const struct options *options;
    int wanted_threads; /* as in struct demand */
    bool is_guess;      /* the same */
    bool chooses_gpus;  /* the same */
    bool overlaps;      /* it gets its share even if others hold that */

    /* By node: whether an earlier step waits for it, so that it is not to be had. A step that has
     * to wait adds its own. May be NULL. */
    bool *is_awaited;
};

/* The nodes are asked for their capacities when a step first needs them, and `ready` comes when
 * they have answered. */
struct ledger *ledger_create(struct nodes *nodes, void (*ready)(void *data), void *data);
void ledger_destroy(struct ledger *ledger);

/* Asks for the capacities if need be, and returns whether all have come. The second then fails
 * if a node could not tell. */
bool ledger_knows_capacities(struct ledger *ledger);
int ledger_check_capacities(const struct ledger *ledger, struct error *error);
const struct capacity *ledger_capacity(const struct ledger *ledger, size_t node);

enum allocation ledger_reserve(struct ledger *ledger, const struct wish *wish,
                               struct reservation *reservation, struct error *error);

/* A step that finds the job idle, has one of mpirun's counts and could spawn processes holds only
 * what its ranks need, but has a share of every node. This adds what is free there now. */
void ledger_grow(struct ledger *ledger, struct reservation *reservation);

/* Does nothing for an empty one. */
void ledger_release(struct ledger *ledger, struct reservation *reservation);

#endif
