/* Each rank says where it runs: its host, its CPU and its GPU.
 *
 *     mpicc -D_GNU_SOURCE -o hello hello.c
 *     htmpirun ./hello    or    condor_submit hello.sub
 */
#include <mpi.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    int rank = 0;
    int size = 0;
    int length = 0;
    char host[MPI_MAX_PROCESSOR_NAME];
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Get_processor_name(host, &length);

    const char *gpu = getenv("CUDA_VISIBLE_DEVICES");
    printf("rank %d of %d on %s, CPU %d, CUDA_VISIBLE_DEVICES %s\n", rank, size, host,
           sched_getcpu(), gpu ? gpu : "not set");
    MPI_Finalize();
    return 0;
}
