/* mpirun and mpiexec in a script.
 *
 * A line that htmpirun can carry out becomes a step, with the meaning that the job's MPI gives it.
 * Any other line goes to that MPI's real mpirun, which spans the job too; see mpi/span.h. */
#ifndef CLIENT_MPIRUN_H
#define CLIENT_MPIRUN_H

#include "cli/options.h"

/* Returns the status, unless it becomes the real mpirun. */
int client_mpirun_main(char *const *arguments, const struct strvec *env);

#endif
