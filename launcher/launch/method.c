/* The choice among the ways to start ranks. */
#include "launch/method.h"

#include "launch/mpirun/mpirun.h"
#include "launch/plain.h"

struct launch_method launch_method_for(enum mpi_kind mpi)
{
    if (mpi_runtime_of(mpi))
        return (struct launch_method){&mpirun_on_head, &mpirun_on_node};
    return (struct launch_method){&plain_on_head, &plain_on_node};
}
