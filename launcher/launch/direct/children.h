/* A node's part in MPI_Comm_spawn: it starts its processes of each new world, and judges their
 * ends. launch/direct/spawner.h has the whole story.
 *
 * Each gets a place in the slot, and is started as a rank is. They get the ranks' signals, and
 * their failure is the step's. */
#ifndef LAUNCH_DIRECT_CHILDREN_H
#define LAUNCH_DIRECT_CHILDREN_H

#include <sys/queue.h>

#include "launch/direct/places.h"
#include "launch/pmi/server.h"

/* Everything is borrowed. */
struct children {
    const struct step_context *step;
    struct ranks *ranks;
    const struct direct_part *part;
    struct pmi_server *pmi; /* or NULL */
    int shared_folder;      /* or -1 */

    struct places places;
    LIST_HEAD(, child_process) list;
    size_t count;
};

/* Once the first five fields are set. */
void children_init(struct children *children);

/* Kills those that are left. Accepts {0}. */
void children_release(struct children *children);

/* Starts the node's processes of a world. `variables` has a strvec from the PMIx server for each,
 * or is NULL. */
void children_start(struct children *children, struct world *world, struct wire *variables);

void children_take_news(const struct children *children, const struct rank_news *news);

#endif
