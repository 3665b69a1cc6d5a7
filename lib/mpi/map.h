/* The made-up host names of daemon groups, which map.c writes and runtime.c reads back. */
#ifndef MPI_MAP_H
#define MPI_MAP_H

#include "mpi/runtime.h"

/* mpirun knows each daemon group as a host with this prefix and the group's number. Real names
 * would not do: mpirun resolves them, merges those that share a first label, and skips the agent
 * for any that looks local. */
#define DAEMON_HOST_PREFIX "hmpi"

/* Pushes the end of mpirun's command line: the proxy and its count, once for each program. */
void mpi_push_programs(const struct mpi_job *job, struct strvec *arguments);

#endif
