/* Spawns copies of itself, and then every process prints a line of JSON:
 *
 *   manager [COUNT [STATUS [SECONDS]]]
 *
 * COUNT is by default what the universe has room for. The last worker exits with STATUS; with
 * "stay" the workers instead print "up" and wait to be stopped. With SECONDS they first leave the
 * manager, and go on for so long. They run in $WORKERS_DIRECTORY, if that is set. With
 * $WORKERS_IN_TWO they are two programs of COUNT processes each. $WORKERS_PROGRAM names something
 * else to spawn. */
#include <mpi.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value ? value : "";
}

static void describe(int is_worker, int rank, int universe, int sum)
{
    char host[256] = {0};
    char directory[4096] = {0};
    cpu_set_t cpus;
    gethostname(host, sizeof host - 1);
    sched_getaffinity(0, sizeof cpus, &cpus);
    printf("{\"worker\": %s, \"rank\": %d, \"universe\": %d, \"sum\": %d, \"host\": \"%s\", "
           "\"directory\": \"%s\", \"scratch\": \"%s\", \"gpus\": \"%s\", \"node\": \"%s\", "
           "\"planned\": \"%s\", \"cpu_count\": %d}\n",
           is_worker ? "true" : "false", rank, universe, sum, host,
           getcwd(directory, sizeof directory), variable("_CONDOR_SCRATCH_DIR"),
           variable("CUDA_VISIBLE_DEVICES"), variable("HTMPI_NODE"), variable("HTMPI_RANK_CPUS"),
           CPU_COUNT(&cpus));
}

static MPI_Comm spawn(char **argv, int count, MPI_Info info)
{
    MPI_Comm workers = MPI_COMM_NULL;
    char *program = getenv("WORKERS_PROGRAM");
    if (!program)
        program = argv[0];
    if (*variable("WORKERS_IN_TWO"))
        MPI_Comm_spawn_multiple(2, (char *[]){program, program}, (char **[]){argv + 1, argv + 1},
                                (int[]){count, count}, (MPI_Info[]){info, info}, 0, MPI_COMM_WORLD,
                                &workers, MPI_ERRCODES_IGNORE);
    else
        MPI_Comm_spawn(program, argv + 1, count, info, 0, MPI_COMM_WORLD, &workers,
                       MPI_ERRCODES_IGNORE);
    return workers;
}

int main(int argc, char **argv)
{
    MPI_Comm other = MPI_COMM_NULL;
    MPI_Comm all = MPI_COMM_NULL;
    MPI_Info info = MPI_INFO_NULL;
    int *universe = NULL;
    int rank = 0;
    int size = 0;
    int sum = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_UNIVERSE_SIZE, (void *)&universe, &(int){0});
    MPI_Comm_get_parent(&other);
    const int is_worker = other != MPI_COMM_NULL;
    MPI_Info_create(&info);
    if (*variable("WORKERS_DIRECTORY"))
        MPI_Info_set(info, "wdir", variable("WORKERS_DIRECTORY"));
    if (!is_worker)
        other = spawn(argv, argc > 1 ? (int)strtol(argv[1], NULL, 10) : *universe - size, info);
    MPI_Info_free(&info);
    MPI_Intercomm_merge(other, is_worker, &all);
    if (is_worker && argc > 2 && strcmp(argv[2], "stay") == 0) {
        puts("up");
        pause();
    }
    if (is_worker && argc == 3 && rank == size - 1)
        return (int)strtol(argv[2], NULL, 10);
    MPI_Allreduce(&(int){1}, &sum, 1, MPI_INT, MPI_SUM, all);
    describe(is_worker, rank, *universe, sum);
    MPI_Comm_free(&all);
    MPI_Comm_disconnect(&other);
    if (is_worker && argc > 3) {
        sleep((unsigned)strtol(argv[3], NULL, 10));
        if (rank == size - 1 && strcmp(argv[2], "0") != 0)
            return (int)strtol(argv[2], NULL, 10);
    }
    return MPI_Finalize();
}
