/* Which MPI a compiled program loads, and whether it uses MPI's dynamic processes. */
#ifndef MPI_LINKAGE_H
#define MPI_LINKAGE_H

#include "base/loader.h"
#include "mpi/install.h"

/* Start it as {0}, which is for no MPI. */
struct mpi_linkage {
    enum mpi_kind kind;
    char *name;      /* of libmpi or of a language's bindings, whichever is loaded first */
    char *path;      /* NULL if that is missing */
    bool is_systems; /* the system provides it, or might if it is missing */
};

/* `libraries` are from loader_list(). Returns false, and leaves `linkage` empty, if they have no
 * MPI that is known here, or one that can speak either protocol. */
bool mpi_linkage_read(struct mpi_linkage *linkage, const struct strvec *libraries);

/* Whether the library that was found is one of that install's files. */
bool mpi_linkage_is_within(const struct mpi_linkage *linkage, const struct mpi_install *install);

void mpi_linkage_release(struct mpi_linkage *linkage);

/* Whether the program itself imports a call that spawns processes. */
bool mpi_program_spawns(const char *program);

/* Whether it, or one of its libraries, imports a call that spawns, connects or uses a name. */
bool mpi_program_is_dynamic(const char *program, const struct strvec *libraries);

#endif
