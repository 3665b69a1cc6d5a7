/* Finding the PRRTE on which an Open MPI 5 or 6 runs, which may be a package of its own. */
#ifndef MPI_PRRTE_INSTALL_H
#define MPI_PRRTE_INSTALL_H

#include "base/strvec.h"

/* The daemon that belongs to the prterun that this mpirun will run, or NULL. `mpirun` has no links
 * in its path, and lies in `bindir`. The caller frees the result. */
char *prrte_find_daemon(const char *mpirun, const char *bindir, const struct strvec *env);

#endif
