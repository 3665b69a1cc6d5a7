/* The part of fabric_survey() that reads a host's network hardware from sysfs. */
#ifndef MPI_ADAPTERS_H
#define MPI_ADAPTERS_H

#include "mpi/fabric.h"

/* Adds the features of adapters and ports, and fills in `rdma_ports` and `bridges`. */
void adapters_survey(struct fabric *fabric, const char *root);

#endif
