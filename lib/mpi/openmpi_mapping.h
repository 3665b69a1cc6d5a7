/* Tells Open MPI's mpirun which ranks go to which daemon. */
#ifndef MPI_OPENMPI_MAPPING_H
#define MPI_OPENMPI_MAPPING_H

#include "mpi/runtime.h"

/* Writes the files for that, and pushes mpirun's options. */
int openmpi_push_mapping(const struct mpi_job *job, struct strvec *arguments, struct error *error);

#endif
