/* Asks for what only an MPI's own process manager serves, and prints "done":
 *
 *   dynamic spawn     starts one more copy of itself
 *   dynamic publish   publishes a name */
#include <mpi.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    MPI_Comm other = MPI_COMM_NULL;
    char path[4096] = {0};
    int rank = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_get_parent(&other);
    const int is_child = other != MPI_COMM_NULL;
    if (argc > 1 && strcmp(argv[1], "spawn") == 0 &&
        readlink("/proc/self/exe", path, sizeof path - 1) > 0)
        MPI_Comm_spawn(path, MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other,
                       MPI_ERRCODES_IGNORE);
    else if (!is_child && rank == 0)
        MPI_Publish_name("service", MPI_INFO_NULL, "port");
    if (other != MPI_COMM_NULL)
        MPI_Comm_disconnect(&other);
    if (!is_child && rank == 0)
        puts("done");
    return MPI_Finalize();
}
