/* Sends a buffer from each rank to each other one, and prints a line of JSON for each message: who
 * sent it, whether it arrived intact, and how many of its bytes the simulated driver copied by IPC
 * and through host memory. A rank uses a GPU buffer if CUDA shows it a GPU.
 *
 *     gpu_pairs [early] [BYTES]    "early" opens the GPU before MPI_Init, and not after it */
#include <dlfcn.h>
#include <mpi.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "../gpu-driver/counters.h"

static void *driver;
static const struct sim_gpu_counters *counters = &(struct sim_gpu_counters){0};
static int bytes = 1 << 20;
static char *patterns; /* each message is a stretch of this, from an offset of its own */
static char *on_host;
static char *on_gpu; /* NULL without one */
static char pci[32];
static MPI_Comm everyone = MPI_COMM_WORLD;

struct side {
    struct sim_gpu_counters copied;
    int node;
    char host[MPI_MAX_PROCESSOR_NAME];
    char gpu[sizeof pci];
    bool is_intact;
};

/* MPI calls this while it waits. The tests have more ranks than CPUs, which a nap leaves free. */
int sched_yield(void)
{
    return usleep(200);
}

static void must(int status, const char *call)
{
    if (status != 0) {
        fprintf(stderr, "gpu_pairs: %s: CUDA error %d\n", call, status);
        exit(1);
    }
}

#define CALL(name, types, ...)                                                                     \
    (((union {                                                                                     \
         void *symbol;                                                                             \
         int(*function) types;                                                                     \
     }){dlsym(driver, #name)})                                                                     \
         .function(__VA_ARGS__))
#define MUST(name, ...) must(CALL(name, __VA_ARGS__), #name)

static int number_in(const char *variable)
{
    const char *value = getenv(variable);
    return value ? (int)strtol(value, NULL, 10) : 0;
}

static void open_gpu(void)
{
    int count = 0;
    void *context = NULL;
    driver = dlopen("libcuda.so.1", RTLD_NOW);
    if (!driver || CALL(cuInit, (unsigned), 0) != 0)
        return;
    MUST(cuDeviceGetCount, (int *), &count);
    const int device = number_in("OMPI_COMM_WORLD_LOCAL_RANK") % count;
    MUST(cuDeviceGetPCIBusId, (char *, int, int), pci, sizeof pci, device);
    MUST(cuDevicePrimaryCtxRetain, (void **, int), &context, device);
    MUST(cuCtxSetCurrent, (void *), context);
    MUST(cuMemAlloc_v2, (char **, size_t), &on_gpu, (size_t)bytes);
    counters = dlsym(driver, "sim_gpu_counters");
}

static void copy(char *to, const char *from)
{
    if (on_gpu)
        MUST(cuMemcpy, (char *, const char *, size_t), to, from, (size_t)bytes);
}

static void make_patterns(int size)
{
    const int length = bytes + 2 * size * size;
    patterns = malloc((size_t)length);
    for (int i = 0; i < length; i++)
        patterns[i] = (char)(1 + i + i / 251);
}

/* Does this rank's part of one message. */
static struct side pass(int message, int peer, bool sends)
{
    struct side side = {.node = number_in("HTMPI_NODE")};
    MPI_Get_processor_name(side.host, &(int){0});
    memcpy(side.gpu, pci, sizeof pci);
    if (sends)
        memcpy(on_host, patterns + message, (size_t)bytes);
    else
        memset(on_host, 0, (size_t)bytes);
    copy(on_gpu, on_host);

    const struct sim_gpu_counters before = *counters;
    char *buffer = on_gpu ? on_gpu : on_host;
    if (sends)
        MPI_Ssend(buffer, bytes, MPI_BYTE, peer, 0, everyone);
    else
        MPI_Recv(buffer, bytes, MPI_BYTE, peer, 0, everyone, MPI_STATUS_IGNORE);
    side.copied = (struct sim_gpu_counters){counters->to_host - before.to_host,
                                            counters->from_host - before.from_host,
                                            counters->by_ipc - before.by_ipc};

    copy(on_host, on_gpu);
    side.is_intact = memcmp(on_host, patterns + message, (size_t)bytes) == 0;
    return side;
}

static void print(int from, int to, const struct side *sender, const struct side *receiver)
{
    const char *kind = strcmp(sender->host, receiver->host) != 0 ? "between hosts"
                       : sender->node != receiver->node          ? "between slots"
                                                                 : "within a slot";
    printf("{\"from\": %d, \"to\": %d, \"kind\": \"%s\", \"gpus\": [\"%s\", \"%s\"], "
           "\"intact\": %s, \"direct\": %g, \"staged\": %g}\n",
           from, to, kind, sender->gpu, receiver->gpu, receiver->is_intact ? "true" : "false",
           (double)(sender->copied.by_ipc + receiver->copied.by_ipc) / bytes,
           (double)(*sender->gpu ? sender->copied.to_host : receiver->copied.from_host) / bytes);
    fflush(stdout);
}

/* Open MPI 4.1 sets IPC up during a pair's first message, so the second one is counted. */
static void run_pair(int rank, int size, int from, int to)
{
    const int peer = from + to - rank;
    const int message = 2 * (from * size + to);
    const bool was_intact = pass(message, peer, rank == from).is_intact;
    MPI_Sendrecv_replace(&(int){0}, 1, MPI_INT, peer, 1, peer, 1, everyone, MPI_STATUS_IGNORE);
    struct side own = pass(message + 1, peer, rank == from);
    own.is_intact &= was_intact;
    struct side other = own;
    MPI_Sendrecv_replace(&other, sizeof other, MPI_BYTE, peer, 1, peer, 1, everyone,
                         MPI_STATUS_IGNORE);
    if (rank == from)
        print(from, to, &own, &other);
}

/* The settings for GPU buffers must not cost a job its windows in host memory. */
static void use_window(int rank, int size)
{
    MPI_Win window;
    int *cell = NULL;
    MPI_Win_allocate(sizeof *cell, sizeof *cell, MPI_INFO_NULL, everyone, &cell, &window);
    MPI_Win_fence(0, window);
    MPI_Put(&rank, 1, MPI_INT, (rank + 1) % size, 0, 1, MPI_INT, window);
    MPI_Win_fence(0, window);
    if (*cell != (rank + size - 1) % size)
        MPI_Abort(everyone, 3);
    MPI_Win_free(&window);
}

int main(int argc, char **argv)
{
    const bool is_early = argc > 1 && strcmp(argv[1], "early") == 0;
    if (argc > 1 + is_early)
        bytes = (int)strtol(argv[argc - 1], NULL, 10);
    on_host = malloc((size_t)bytes);
    if (is_early)
        open_gpu();
    int rank = 0;
    int size = 0;
    MPI_Init(&argc, &argv);
#ifdef SPAWNS
    MPI_Comm others = merge_with_others(argv, &everyone);
#endif
    MPI_Comm_rank(everyone, &rank);
    MPI_Comm_size(everyone, &size);
    if (!is_early)
        open_gpu();
    make_patterns(size);
    for (int from = 0; from < size; from++)
        for (int to = 0; to < size; to++)
            if (from != to && (rank == from || rank == to))
                run_pair(rank, size, from, to);
    use_window(rank, size);
#ifdef SPAWNS
    MPI_Comm_free(&everyone);
    MPI_Comm_disconnect(&others);
#endif
    MPI_Finalize();
    return 0;
}
