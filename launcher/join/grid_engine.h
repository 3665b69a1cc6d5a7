/* The way in under a Grid Engine parallel environment: a node for each host of PE_HOSTFILE, with a
 * CPU for each slot. The head starts the others with `qrsh -inherit`, as tasks of the job. */
#ifndef JOIN_GRID_ENGINE_H
#define JOIN_GRID_ENGINE_H

#include "join/join.h"

extern const struct join_method join_grid_engine;

#endif
