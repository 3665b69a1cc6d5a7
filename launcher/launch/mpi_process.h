/* Finds the process of a rank that has loaded an MPI, be it behind any number of wrappers. */
#ifndef LAUNCH_MPI_PROCESS_H
#define LAUNCH_MPI_PROCESS_H

#include "base/loop.h"

/* Start it as {0}. */
struct mpi_process {
    pid_t id;      /* its name in /proc */
    char *library; /* the MPI's, without its folder */
    bool is_open_mpi_4;
    bool can_join; /* it was started with the variables that lead its MPI to a server */
};

/* Returns false if the rank has none. `cleared` may be NULL; otherwise it remembers processes that
 * have no MPI, so that the next call reads their mappings only if they have loaded more. */
bool mpi_process_find(struct mpi_process *found, struct process *rank, struct strvec *cleared);

void mpi_process_release(struct mpi_process *process);

/* Whether it has a user namespace of its own, which Apptainer or Singularity has not made. */
bool mpi_process_is_in_other_container(const struct mpi_process *process);

#endif
