/* Keeps htmpirun jobs on one host off each other's GPUs, where no batch system assigns them. The
 * claims are of the kind that place/claims.h describes. */
#ifndef PLACE_GPU_CLAIMS_H
#define PLACE_GPU_CLAIMS_H

#include "place/claims.h"

/* claims_plan_host(), in which each node that has a `gpu_limit` uses and claims only those of its
 * GPUs that the fewest others hold. The plan's indices count all of the node's. */
int gpu_claims_plan_host(struct claims *claims, const struct topology *topology,
                         const struct plan_node *nodes, size_t node_count, struct plan *plan,
                         struct error *error);

/* Leaves such a node only the GPUs that `plan`, which has its ranks alone, uses. Both then count
 * those. */
void gpu_claims_narrow_grant(struct plan_node *node, struct plan *plan);

#endif
