/* Open MPI's descriptor is put together in openmpi.c from these files:
 *
 *     openmpi.c            mpirun's command line, its daemons' settings, its messages
 *     openmpi_mapping.c    the part of that line which says where ranks go
 *     openmpi_ranks.c      the ranks' settings, and what they need without mpirun
 *     openmpi_install.c    where it is installed, and what it was built with
 *     openmpi_transport.c  which of its components carry the data
 *     openmpi_gpu.c        the same for GPU buffers
 *     openmpi_forecast.c   which components it will select under given settings
 *     openmpi_dialect.c    what the user's options for mpirun mean
 *     parameters.c         its MCA parameters */
#ifndef MPI_OPENMPI_H
#define MPI_OPENMPI_H

#include "descriptor.h"

extern const struct mpi_layout openmpi_layout;
extern const struct mpi_transport_hooks openmpi_transport_hooks;

static inline bool openmpi_uses_prrte(const struct mpi_install *install)
{
    return install->major >= 5;
}

#endif
