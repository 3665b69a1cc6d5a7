/* How an MPI's settings() makes a setting for one node without overriding anyone. */
#ifndef MPI_SUGGEST_H
#define MPI_SUGGEST_H

#include "mpi/runtime.h"

/* Whether the node's environment, the user's parameter files or the transport sets a variable. */
bool mpi_is_set(const struct mpi_node_context *node, const char *name);

/* Pushes a change unless mpi_is_set(). A NULL value removes the variable, which mpirun would
 * otherwise pass on from its own host. */
void mpi_suggest(const struct mpi_node_context *node, struct strvec *changes, const char *name,
                 const char *value);

/* Suggests the settings of UCX and libfabric, on which any MPI may run, and of NCCL, which any MPI
 * program may call. `uses_ucx` says that this MPI may open UCX. */
void mpi_suggest_libraries(const struct mpi_node_context *node, bool uses_ucx,
                           struct strvec *changes);

#endif
