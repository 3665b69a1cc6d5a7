/* Keeps htmpirun jobs on one host off each other's CPUs. */
#ifndef PLACE_CLAIMS_H
#define PLACE_CLAIMS_H

#include "place/plan.h"

/* Start it as {0}. Claims last until they are released or their owner dies. */
struct claims {
    int *fds;
    size_t count;
};

/* plan_host() around the CPUs that other jobs hold, then claims the plan's own. With `claims`
 * NULL it only looks. A claim that cannot be had is never a failure. */
int claims_plan_host(struct claims *claims, const struct topology *topology,
                     const struct plan_node *nodes, size_t node_count, struct plan *plan,
                     struct error *error);

void claims_release(struct claims *claims);

#endif
