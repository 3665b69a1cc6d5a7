/* Open MPI's and PRRTE's MCA parameters, in files and on a daemon's command line. Only Open MPI's
 * own files use this. A `project` is "OMPI" or "PRTE". */
#ifndef MPI_PARAMETERS_H
#define MPI_PARAMETERS_H

#include "mpi/fabric.h"

/* Pushes the files that the project reads, the weakest first. They need not exist. */
void parameters_list_files(struct strvec *files, const struct mpi_install *install,
                           const struct strvec *env, const char *project);

/* The path of a file that --tune names, or NULL if there is none. The caller frees it. */
char *parameters_find_tune_file(const struct mpi_install *install, const struct strvec *env,
                                const char *name);

/* Pushes the file's settings in order, as "mca=key=value" or "x=NAME[=value]", and any other word
 * as it stands. With `by_words`, as in 5.0's --tune files, a blank ends any unquoted value. */
void parameters_read_options(struct strvec *options, const char *path, bool by_words);

/* Sets each of the file's parameters in `settings`, as the variable PROJECT_MCA_key. A `path` that
 * is NULL or cannot be read has none. */
void parameters_read(struct strvec *settings, const char *path, const char *project);

/* Reads the site's file into fabric->site_mca, and the user's files and the site's override file
 * into fabric->user_mca. */
void parameters_survey(struct fabric *fabric, const struct mpi_install *install,
                       const struct strvec *env);

/* Open MPI's part of mpi_drop_local_parameters(). PRRTE copies parameters from mpirun's environment
 * to a daemon's command line, as --prtemca and --pmixmca, whatever it is told. */
void parameters_drop_local(struct strvec *arguments, const struct strvec *settings);

#endif
