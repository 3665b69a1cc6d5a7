/* The one list of the MPIs that htmpirun can start. descriptor.h says what each must provide. */
#include "descriptor.h"

const struct mpi_descriptor *const mpi_descriptors[] = {
    &openmpi_descriptor,
    &mpich_descriptor,
    NULL,
};

const struct mpi_descriptor *mpi_descriptor_of(enum mpi_kind kind)
{
    for (size_t i = 0; mpi_descriptors[i]; i++)
        if (mpi_descriptors[i]->kind == kind)
            return mpi_descriptors[i];
    return NULL;
}

const char *mpi_kind_name(enum mpi_kind kind)
{
    const struct mpi_descriptor *mpi = mpi_descriptor_of(kind);
    return mpi ? mpi->name : "MPI";
}
