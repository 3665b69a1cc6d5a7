/* MPICH's part in the choice of transport. */
#ifndef MPI_MPICH_TRANSPORT_H
#define MPI_MPICH_TRANSPORT_H

#include "descriptor.h"

extern const struct mpi_transport_hooks mpich_transport_hooks;

/* MPICH is one library, so what it was built with shows in the names that the library needs.
 * Returns its path if it mentions `text`, or else NULL. The caller frees it. */
char *mpich_find_library_with(const struct mpi_install *install, const char *text);

#endif
