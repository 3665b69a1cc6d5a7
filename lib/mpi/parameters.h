/* Open MPI's and PRRTE's files of MCA parameters. A `project` is "OMPI" or "PRTE". */
#ifndef MPI_PARAMETERS_H
#define MPI_PARAMETERS_H

#include "mpi/install.h"

/* Pushes the files that the project reads, the weakest first. They need not exist. */
void parameters_list_files(struct strvec *files, const struct mpi_install *install,
                           const struct strvec *env, const char *project);

/* Sets each of the file's parameters in `settings`, as the variable PROJECT_MCA_key. A `path` that
 * is NULL or cannot be read has none. */
void parameters_read(struct strvec *settings, const char *path, const char *project);

#endif
