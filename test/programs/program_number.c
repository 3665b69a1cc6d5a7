/* Prints its rank, the world's size, its MPI_APPNUM, the sum of all ranks, $WHO and its arguments.
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    int rank = 0;
    int size = 0;
    int sum = 0;
    int *number = NULL;
    int is_set = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_APPNUM, &number, &is_set);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    printf("%d/%d program %d sum %d %s %s\n", rank, size, is_set ? *number : -1, sum,
           getenv("WHO") ? getenv("WHO") : "-", argc > 1 ? argv[1] : "-");
    return MPI_Finalize();
}
