/* The mistakes that docs/debugging.md finds.
 *
 *   stuck              rank 1 waits for a message that is never sent
 *   stuck MEGABYTES    the last rank fills so much memory first, in about a second */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MEGABYTE = 1 << 20 };

static void fill_memory(long megabytes)
{
    for (long i = 0; i < megabytes; i++) {
        char *volatile block = malloc(MEGABYTE);
        memset(block, 1, MEGABYTE);
        usleep((unsigned)(1000000 / megabytes));
    }
}

static __attribute__((noinline)) double exchange_halo(int rank)
{
    double edge = 0;
    if (rank == 1)
        MPI_Recv(&edge, 1, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return edge;
}

int main(int argc, char **argv)
{
    int rank = 0;
    int size = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (argc > 1 && rank == size - 1)
        fill_memory(strtol(argv[1], NULL, 10));
    printf("rank %d exchanges its halo\n", rank);
    fflush(stdout);
    const double edge = exchange_halo(rank);
    MPI_Barrier(MPI_COMM_WORLD);
    printf("rank %d has %g\n", rank, edge);
    MPI_Finalize();
    return 0;
}
