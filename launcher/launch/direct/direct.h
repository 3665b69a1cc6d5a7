/* The launch method in which the launchers are the ranks' process manager, and no mpirun runs.
 *
 * Each node serves PMI-1 to its own ranks (launch/pmi), and a helper process of each host's leader
 * serves PMIx to the host's (launch/pmix). Either tells the rank's own launcher what the rank has
 * done, before the rank goes on, so its end is judged exactly. What ranks exchange passes through a
 * tree of launchers, whose root is the head (exchange.h). */
#ifndef LAUNCH_DIRECT_DIRECT_H
#define LAUNCH_DIRECT_DIRECT_H

#include "launch/method.h"

extern const struct launch_on_head direct_on_head;
extern const struct launch_on_node direct_on_node;

#endif
