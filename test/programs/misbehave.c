/* An MPI program in which one rank does as it is told while the others wait for it:
 *
 *   misbehave RANK exit CODE | abort CODE | crash | error
 *   misbehave RANK wait | stubborn
 *   misbehave RANK quit CODE | shirk CODE
 *
 * With `wait`, every rank prints "rank N waits", and then a line for each signal that it gets.
 * After SIGTERM or SIGINT it takes a while to write checkpoint.N, listening for repeats, and exits.
 * With `stubborn` it is the same, but RANK never exits. With `quit`, RANK exits, and the others
 * finalize a little later. With `shirk`, RANK exits before MPI_Init.
 *
 * If MISBEHAVE_AFTER names a file, each rank prints "ready" and waits until that exists. */
#include <errno.h>
#include <mpi.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static void write_checkpoint(int rank, int signals)
{
    char name[32];
    (void)snprintf(name, sizeof name, "checkpoint.%d", rank);
    FILE *file = fopen(name, "w");
    if (!file || fprintf(file, "rank %d got %d\n", rank, signals) < 0 || fclose(file) != 0)
        exit(99);
    printf("rank %d saved\n", rank);
}

static void wait_for_signals(int rank, const sigset_t *signals, bool stubborn)
{
    printf("rank %d waits\n", rank);
    (void)fflush(stdout);
    /* Each rank takes its own time, so some are still saving when others have exited. */
    const struct timespec saving = {.tv_nsec = 200000000L + 150000000L * (rank % 4)};
    int stops = 0;
    for (int signal = 0; signal >= 0;) {
        signal = sigtimedwait(signals, NULL, stops > 0 && !stubborn ? &saving : NULL);
        if (signal < 0 && errno == EINTR) { /* it was stopped and continued */
            signal = 0;
            continue;
        }
        if (signal >= 0)
            printf("rank %d got signal %d\n", rank, signal);
        (void)fflush(stdout);
        stops += signal == SIGTERM || signal == SIGINT;
    }
    write_checkpoint(rank, stops);
    exit(0);
}

int main(int argc, char **argv)
{
    if (argc < 3)
        return 2;
    const char *deed = argv[2];
    const bool waits = strcmp(deed, "wait") == 0 || strcmp(deed, "stubborn") == 0;
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGUSR1);
    sigaddset(&signals, SIGUSR2);
    if (waits)
        sigprocmask(SIG_BLOCK, &signals, NULL);

    const int code = argc > 3 ? (int)strtol(argv[3], NULL, 10) : 0;
    const char *own = getenv("HTMPI_RANK");
    if (strcmp(deed, "shirk") == 0 && own && strcmp(own, argv[1]) == 0)
        return code;

    int rank = 0;
    int size = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Barrier(MPI_COMM_WORLD);
    const int culprit = (int)strtol(argv[1], NULL, 10);
    if (waits)
        wait_for_signals(rank, &signals, rank == culprit && strcmp(deed, "stubborn") == 0);

    const char *signal_file = getenv("MISBEHAVE_AFTER");
    if (signal_file)
        puts("ready");
    while (signal_file && access(signal_file, F_OK) < 0)
        usleep(10000);

    if (strcmp(deed, "quit") == 0) {
        /* Open MPI 5 aborts a rank that is still in the barrier when a peer's socket closes. */
        if (rank == culprit) {
            for (int i = 1; i < size; i++)
                MPI_Recv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            exit(code);
        }
        if (culprit < size)
            MPI_Send(NULL, 0, MPI_INT, culprit, 0, MPI_COMM_WORLD);
        usleep(500000);
        printf("rank %d finishes\n", rank);
        return MPI_Finalize();
    }
    int numbers[2] = {0};
    if (rank == culprit && strcmp(deed, "error") == 0)
        MPI_Send(numbers, 1, MPI_INT, size, 0, MPI_COMM_WORLD);
    if (rank == culprit && strcmp(deed, "exit") == 0)
        exit(code);
    if (rank == culprit && strcmp(deed, "abort") == 0)
        MPI_Abort(MPI_COMM_WORLD, code);
    if (rank == culprit && strcmp(deed, "crash") == 0)
        (void)raise(SIGSEGV);
    for (;;)
        MPI_Allreduce(MPI_IN_PLACE, numbers, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
}
