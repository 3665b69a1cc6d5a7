/* MPICH's part in the choice of transport. */
#ifndef MPI_MPICH_TRANSPORT_H
#define MPI_MPICH_TRANSPORT_H

#include "descriptor.h"

extern const struct mpi_transport_hooks mpich_transport_hooks;

#endif
