/* A node's part in MPI_Comm_spawn under a direct launch: it starts its processes of each new world,
 * and judges their ends. launch/direct/spawner.h has the whole story. */
#ifndef LAUNCH_DIRECT_CHILDREN_H
#define LAUNCH_DIRECT_CHILDREN_H

#include "launch/direct/messages.h"
#include "launch/spawned.h"

struct children {
    struct spawned all;
    const struct direct_part *part;
};

/* Borrows its arguments. It is released with spawned_release(). */
void children_init(struct children *children, const struct step_context *step, struct ranks *ranks,
                   const struct direct_part *part, int shared_folder);

/* Takes the body of a MSG_SERVER_SPAWNS. Returns false if it makes no sense. */
bool children_start(struct children *children, struct wire *body);

void children_take_news(const struct children *children, const struct rank_news *news);

#endif
