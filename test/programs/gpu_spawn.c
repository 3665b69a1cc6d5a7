/* gpu_pairs, between the step's ranks and as many spawned processes as the universe has room for.
 * It is a program of its own, since one that imports MPI_Comm_spawn is launched differently. */
#include <mpi.h>

/* Returns the communicator between the parents and their children. */
static MPI_Comm merge_with_others(char **argv, MPI_Comm *merged)
{
    MPI_Comm others = MPI_COMM_NULL;
    int *universe = NULL;
    int size = 0;
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_UNIVERSE_SIZE, (void *)&universe, &(int){0});
    MPI_Comm_get_parent(&others);
    const int is_child = others != MPI_COMM_NULL;
    if (!is_child)
        MPI_Comm_spawn(argv[0], argv + 1, *universe - size, MPI_INFO_NULL, 0, MPI_COMM_WORLD,
                       &others, MPI_ERRCODES_IGNORE);
    MPI_Intercomm_merge(others, is_child, merged);
    return others;
}

#define SPAWNS
#include "gpu_pairs.c" // NOLINT(bugprone-suspicious-include)
