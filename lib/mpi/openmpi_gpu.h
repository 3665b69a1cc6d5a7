/* Open MPI's transport hook for GPU buffers; descriptor.h says what it does. */
#ifndef MPI_OPENMPI_GPU_H
#define MPI_OPENMPI_GPU_H

#include "transport_settings.h"

void openmpi_choose_gpu_path(struct decision *decision);

#endif
