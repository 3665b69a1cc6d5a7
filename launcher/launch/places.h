/* Where a node puts spawned processes: the places that it would give as many ranks as its share of
 * the step has room for. Each of its real ranks fills one. */
#ifndef LAUNCH_PLACES_H
#define LAUNCH_PLACES_H

#include "place/claims.h"
#include "ranks/context.h"

/* A spawned process counts as 1. So new workers share CPUs with the last ones, which may be about
 * to exit, before they share them with a rank. */
enum { RANK_LOAD = 2 };

/* Start it as {0}. */
struct places {
    struct plan plan;
    int *loads;           /* of each */
    struct claims claims; /* on the CPUs that no rank has */
};

int places_plan(struct places *places, const struct step_context *step, struct error *error);
void places_release(struct places *places);

/* Takes the least used. Returns false if that is in use, unless it may be shared. */
bool places_take(struct places *places, bool may_share, size_t *index);
void places_leave(struct places *places, size_t index);

#endif
