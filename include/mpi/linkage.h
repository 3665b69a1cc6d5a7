/* Which MPI a program was linked with, from the libraries that it needs. */
#ifndef MPI_LINKAGE_H
#define MPI_LINKAGE_H

#include "base/loader.h"
#include "mpi/install.h"

/* Start it as {0}. */
struct mpi_linkage {
    enum mpi_kind kind;
    struct library library; /* libmpi or a language's bindings, whichever is needed first */
};

/* Returns false, and leaves `linkage` empty, if the program needs no MPI that is known here, or one
 * that the mpirun of several can start. */
bool mpi_linkage_read(struct mpi_linkage *linkage, const char *program,
                      const struct loader_search *search);

/* Whether the library that was found is one of that install's files. */
bool mpi_linkage_is_within(const struct mpi_linkage *linkage, const struct mpi_install *install);

void mpi_linkage_release(struct mpi_linkage *linkage);

#endif
