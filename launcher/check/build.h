/* --check: a test program that the launcher carries as source, and builds on each node with the
 * job's own MPI. It then runs as any other program does. */
#ifndef CHECK_BUILD_H
#define CHECK_BUILD_H

#include "mpi/install.h"

/* Builds it in `directory` and pushes its command line. */
int check_build(const struct mpi_install *install, const struct strvec *env, const char *directory,
                struct strvec *argv, struct error *error);

#endif
