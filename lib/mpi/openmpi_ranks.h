/* What the ranks of Open MPI are told, under its mpirun or without it. */
#ifndef MPI_OPENMPI_RANKS_H
#define MPI_OPENMPI_RANKS_H

#include "descriptor.h"

/* The code with which a rank of 5.0 aborts when a peer is gone. */
enum { OPENMPI_ERR_UNKNOWN = 14 };

extern const struct mpi_direct openmpi_direct;

/* For either way. */
void openmpi_rank_settings(const struct mpi_node_context *node, struct strvec *changes);

void openmpi_suggest_interface(const struct mpi_node_context *node, struct strvec *changes,
                               const char *prefix, const char *interface);

/* Those that name a folder for shared memory, in any version. NULL ends them. */
extern const char *const OPENMPI_BACKING_VARIABLES[];

#endif
