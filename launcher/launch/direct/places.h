/* Where a node puts spawned processes: the places that it would give as many ranks as its share of
 * the step has room for. Each of its real ranks fills one. */
#ifndef LAUNCH_DIRECT_PLACES_H
#define LAUNCH_DIRECT_PLACES_H

#include "place/claims.h"
#include "ranks/context.h"

/* A spawned process counts as 1. So new workers share CPUs with the last ones, which may be about
 * to exit, before they share them with a rank. */
enum { RANK_LOAD = 2 };

/* Start it as {0}. */
struct places {
    struct plan_node grant; /* it borrows all but its GPUs from the step's */
    struct plan plan;
    int *loads;           /* of each */
    struct claims claims; /* on the CPUs that no rank has */
};

/* `room` is as in struct world. */
int places_plan(struct places *places, const struct step_context *step, const struct share *room,
                struct error *error);
void places_release(struct places *places);

/* Returns the index of the least used. */
size_t places_take(struct places *places);
void places_leave(struct places *places, size_t index);

#endif
