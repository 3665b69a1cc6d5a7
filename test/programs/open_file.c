/* Writes one file with MPI-IO, and prints "written" on each rank that has done so.
 *
 *   open_file all FILE             all ranks write it together
 *   open_file odd FILE             the odd ranks do, while the others wait in a barrier
 *   open_file late FILE SECONDS    all do, but rank 0 first sleeps
 *   open_file poll FILE SECONDS    all first try for so long to open a file that nobody has
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void write_together(MPI_Comm comm, const char *name, int rank)
{
    MPI_File file;
    if (MPI_File_open(comm, name, MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file))
        MPI_Abort(MPI_COMM_WORLD, 3);
    MPI_File_write_at_all(file, rank * (MPI_Offset)sizeof rank, &rank, 1, MPI_INT,
                          MPI_STATUS_IGNORE);
    MPI_File_close(&file);
    puts("written");
}

static void poll_for_file(double seconds)
{
    const double end = MPI_Wtime() + seconds;
    for (int goes_on = 1; goes_on;) {
        MPI_File file;
        MPI_File_open(MPI_COMM_WORLD, "absent", MPI_MODE_RDONLY, MPI_INFO_NULL, &file);
        goes_on = MPI_Wtime() < end;
        MPI_Bcast(&goes_on, 1, MPI_INT, 0, MPI_COMM_WORLD);
    }
}

int main(int argc, char **argv)
{
    int rank;
    MPI_Comm comm = MPI_COMM_WORLD;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (strcmp(argv[1], "odd") == 0)
        MPI_Comm_split(MPI_COMM_WORLD, rank % 2 ? 0 : MPI_UNDEFINED, rank, &comm);
    if (strcmp(argv[1], "late") == 0 && rank == 0)
        sleep((unsigned)strtol(argv[3], NULL, 10));
    if (strcmp(argv[1], "poll") == 0)
        poll_for_file(strtod(argv[3], NULL));
    if (comm != MPI_COMM_NULL)
        write_together(comm, argv[2], rank);
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
