/* Moves data in every way that needs shared memory, checks all of it, and has rank 0 print one line
 * of JSON:
 *
 *   size          ranks
 *   window_size   ranks that wrote to rank 0's shared window
 *   shared_files  files that rank 0 and the last rank of its host have both mapped before that
 *
 * With the argument "no-window" it leaves the window out, for hosts whose slots share no memory. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LARGE = 1 << 20, MAX_MAPPINGS = 256 };

static void require(int condition, const char *what)
{
    if (condition)
        return;
    (void)fprintf(stderr, "wrong data in %s\n", what);
    MPI_Abort(MPI_COMM_WORLD, 9);
}

static void pass_large_messages(int rank, int size)
{
    static int sent[LARGE];
    static int received[LARGE];
    const int left = (rank + size - 1) % size;
    for (int i = 0; i < LARGE; i++)
        sent[i] = i ^ rank;
    MPI_Sendrecv(sent, LARGE, MPI_INT, (rank + 1) % size, 0, received, LARGE, MPI_INT, left, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < LARGE; i++)
        require(received[i] == (i ^ left), "a large message");

    for (int i = 0; i < LARGE; i++)
        sent[i] = i + rank;
    MPI_Allreduce(sent, received, LARGE, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    for (int i = 0; i < LARGE; i++)
        require(received[i] == i * size + size * (size - 1) / 2, "a reduction");
}

static int count_window_writers(MPI_Comm host, int rank, int size)
{
    int *cells = NULL;
    MPI_Win window;
    MPI_Win_allocate_shared(sizeof(int), sizeof(int), MPI_INFO_NULL, host, &cells, &window);
    MPI_Win_fence(0, window);
    *cells = 100 + rank;
    MPI_Win_fence(0, window);
    int writers = 0;
    for (int i = 0; i < size; i++)
        writers += cells[i - rank] == 100 + i;
    MPI_Win_free(&window);
    return writers;
}

static void list_shared_mappings(long inodes[MAX_MAPPINGS])
{
    FILE *maps = fopen("/proc/self/maps", "r");
    char line[4096];
    for (int count = 0; maps && count < MAX_MAPPINGS && fgets(line, sizeof line, maps);) {
        char *field = strstr(line, " rw-s ");
        for (int i = 0; field && i < 3; i++)
            field = strchr(field + 1, ' ');
        if (field)
            inodes[count++] = 1 + strtol(field, NULL, 10);
    }
    if (maps)
        (void)fclose(maps);
}

static int count_shared_files(MPI_Comm host, int size)
{
    long own[MAX_MAPPINGS] = {0};
    long other[MAX_MAPPINGS] = {0};
    list_shared_mappings(own);
    memcpy(other, own, sizeof own);
    MPI_Bcast(other, MAX_MAPPINGS, MPI_LONG, size - 1, host);
    int count = 0;
    for (int i = 0; size > 1 && i < MAX_MAPPINGS && own[i]; i++)
        for (int j = 0; j < MAX_MAPPINGS; j++)
            count += own[i] == other[j];
    return count;
}

int main(int argc, char **argv)
{
    int rank = 0;
    int size = 0;
    int host_rank = 0;
    int host_size = 0;
    MPI_Comm host;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_rank(host, &host_rank);
    MPI_Comm_size(host, &host_size);

    pass_large_messages(rank, size);
    const int files = count_shared_files(host, host_size);
    const int writers = argc > 1 ? 0 : count_window_writers(host, host_rank, host_size);
    if (rank == 0)
        printf("{\"size\": %d, \"window_size\": %d, \"shared_files\": %d}\n", size, writers, files);
    MPI_Finalize();
    return 0;
}
