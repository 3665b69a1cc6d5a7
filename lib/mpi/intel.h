/* What sets Intel MPI apart from MPICH, whose descriptor it shares. Its Hydra is a fork, with other
 * daemons and variables. */
#ifndef MPI_INTEL_H
#define MPI_INTEL_H

#include "mpi/runtime.h"

/* The program that its mpiexec starts on each host, and that starts hydra_pmi_proxy there. */
#define INTEL_DAEMON "hydra_bstrap_proxy"

bool intel_is(const struct mpi_install *install);

/* As `describe` in struct mpi_layout. */
char *intel_describe(struct mpi_install *install);

/* As `settings` in struct mpi_runtime, in addition to MPICH's. */
void intel_settings(const struct mpi_node_context *node, struct strvec *changes);

#endif
