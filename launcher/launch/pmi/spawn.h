/* Reads PMI-1's request to spawn, which is one command for each program. */
#ifndef LAUNCH_PMI_SPAWN_H
#define LAUNCH_PMI_SPAWN_H

#include "launch/direct/world.h"

/* Adds the command's program to the world. Returns how many more are to come, or -1 if the command
 * lacks a field. */
int pmi_spawn_add(struct world *world, const struct strvec *fields);

#endif
