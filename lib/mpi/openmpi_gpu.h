/* Open MPI's transport hooks for GPU buffers; descriptor.h says what each does. */
#ifndef MPI_OPENMPI_GPU_H
#define MPI_OPENMPI_GPU_H

#include "transport_settings.h"

void openmpi_choose_gpu_path(struct decision *decision);
void openmpi_find_missing(const struct decision *decision, const struct transport_node *node,
                          struct strvec *missing);
void openmpi_find_obstacles(const struct decision *decision, struct strvec *obstacles);

#endif
