/* Spends time and memory in a known way:
 *
 *   occupy DEED SECONDS [MEGABYTES]
 *
 *   compute    the last rank fills memory and computes for so much CPU time; the others sleep
 *   share      all ranks write to one window of shared memory, and sleep
 *   fork       every rank fills memory, and sleeps beside three forked copies
 *   silent     the last rank computes, while the others wait in MPI_Barrier
 *   thread     a second thread computes, while all main threads wait inside MPI
 *   write      the same, but it writes to a file now and then
 *   collective nothing but MPI_Allreduce, with nothing on the stack that changes
 *   signals    rank 0 waits in MPI_Barrier, and counts the signals that the last rank sends it */
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static double seconds;
static size_t bytes;
static int rank;
static int last;
static volatile sig_atomic_t is_over;
static volatile sig_atomic_t signal_count;

static double now(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void compute(clockid_t clock)
{
    const double end = now(clock) + seconds;
    while (now(clock) < end)
        for (volatile int i = 0; i < 100000;)
            i++;
}

static void doze(void)
{
    for (const double end = now(CLOCK_MONOTONIC) + seconds; now(CLOCK_MONOTONIC) < end;)
        usleep(10000);
}

static void fill(void)
{
    static char *volatile block;
    block = malloc(bytes + 1);
    memset(block, 1, bytes);
}

static void sleepy_barrier(void)
{
    MPI_Request request;
    MPI_Ibarrier(MPI_COMM_WORLD, &request);
    for (int is_done = 0; !is_done; usleep(20000))
        MPI_Test(&request, &is_done, MPI_STATUS_IGNORE); /* NOLINT(clang-analyzer-optin.mpi.*) */
}

static void share(void)
{
    MPI_Win window;
    char *base = NULL;
    MPI_Win_allocate_shared(rank == 0 ? (MPI_Aint)bytes : 0, 1, MPI_INFO_NULL, MPI_COMM_WORLD,
                            (void *)&base, &window);
    MPI_Win_shared_query(window, 0, &(MPI_Aint){0}, &(int){0}, (void *)&base);
    memset(base, 1, bytes);
    sleepy_barrier();
    doze();
    MPI_Win_free(&window);
}

static void *work_beside(void *deed)
{
    FILE *file = strcmp(deed, "write") == 0 ? fopen("written", "w") : NULL;
    for (int i = 0; file && i < seconds * 20; i++, usleep(50000))
        fprintf(file, "%4096d\n", i);
    if (file)
        fclose(file);
    else
        compute(CLOCK_MONOTONIC);
    MPI_Send(NULL, 0, MPI_INT, rank, 0, MPI_COMM_WORLD);
    return NULL;
}

static void wait_for_thread(char *deed)
{
    pthread_t thread;
    pthread_create(&thread, NULL, work_beside, deed);
    MPI_Recv(NULL, 0, MPI_INT, rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    pthread_join(thread, NULL);
}

static void on_signal(int number)
{
    is_over |= number == SIGALRM;
    signal_count += number != SIGALRM;
}

static void repeat_collective(void)
{
    static int stops;
    static long rounds;
    signal(SIGALRM, on_signal);
    alarm((unsigned)seconds);
    for (; !stops; rounds++) {
        stops = is_over;
        MPI_Allreduce(MPI_IN_PLACE, &stops, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    }
    if (rank == 0)
        printf("%.4f us each\n", seconds * 1e6 / (double)rounds);
}

static void count_signals(void)
{
    int pid = getpid();
    signal(SIGRTMIN, on_signal);
    MPI_Bcast(&pid, 1, MPI_INT, 0, MPI_COMM_WORLD);
    for (int i = 0; rank == last && i < seconds * 1000; i++, usleep(1000))
        kill(pid, SIGRTMIN);
    if (rank == last)
        sleep(1);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0)
        printf("%d signals\n", (int)signal_count);
}

int main(int argc, char **argv)
{
    const char *deed = argv[1];
    seconds = strtod(argv[2], NULL);
    bytes = argc > 3 ? strtoul(argv[3], NULL, 10) << 20 : 0;
    const int has_thread = strcmp(deed, "thread") == 0 || strcmp(deed, "write") == 0;
    MPI_Init_thread(&argc, &argv, has_thread ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &(int){0});
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &last);
    last--;
    if (strcmp(deed, "compute") == 0) {
        if (rank == last) {
            fill();
            compute(CLOCK_THREAD_CPUTIME_ID);
        }
        sleepy_barrier();
    } else if (strcmp(deed, "fork") == 0) {
        fill();
        int child = 0;
        for (int i = 0; i < 3 && !child; i++)
            child = fork() == 0;
        doze();
        if (child)
            _exit(0);
    } else if (strcmp(deed, "share") == 0) {
        share();
    } else if (strcmp(deed, "silent") == 0 && rank == last) {
        compute(CLOCK_MONOTONIC);
    } else if (has_thread && rank == last) {
        wait_for_thread(argv[1]);
    } else if (strcmp(deed, "collective") == 0) {
        repeat_collective();
    } else if (strcmp(deed, "signals") == 0) {
        count_signals();
    }
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
    return 0;
}
