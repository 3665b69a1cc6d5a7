/* Which CPUs other programs are pinned to or keep busy. Programs that htmpirun did not start make
 * no claims, so this is read from /proc, in one pass and without waiting. It only breaks the
 * planner's ties. */
#ifndef PLACE_CONTENTION_H
#define PLACE_CONTENTION_H

#include "place/plan.h"

/* A pinned thread's weight is divided among the CPUs of its mask. One that is merely running weighs
 * less, since the kernel can move it away. */
enum { CONTENTION_PINNED = 8, CONTENTION_BUSY = 3 };

/* Returns a weight for each CPU, by the kernel's number, up to the machine's os_index_count. The
 * caller frees them. Returns NULL where the plan for these nodes has no CPUs to choose from.
 *
 * The caller's own process and the kernel's threads do not count. A thread is pinned if its mask
 * leaves out some CPU of each node's: the job's own launchers and scripts are not. */
int *contention_survey(const struct topology *topology, const struct plan_node *nodes,
                       size_t node_count);

#endif
