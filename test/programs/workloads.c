/* The benchmarks' MPI program.
 *
 *   workloads          prints when each rank had passed MPI_Init, and when it was about to exit
 *   workloads speed    times a ping-pong of ranks 0 and 1, a threaded stencil, and a solver whose
 *                      time goes into MPI_Allreduce
 *
 * Every line is a name and a number. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { MEBIBYTE = 1 << 20, WIDTH = 1024, ROWS = 256, UNKNOWNS = 256, TRIALS = 9 };

static int rank;
static int size;

static void print_time(const char *event)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    printf("%s %ld.%06ld\n", event, (long)now.tv_sec, now.tv_nsec / 1000);
    (void)fflush(stdout);
}

static void ping_pong(int bytes)
{
    static char message[MEBIBYTE];
    if (rank == 0)
        MPI_Send(message, bytes, MPI_CHAR, 1, 0, MPI_COMM_WORLD);
    if (rank < 2)
        MPI_Recv(message, bytes, MPI_CHAR, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (rank == 1)
        MPI_Send(message, bytes, MPI_CHAR, 0, 0, MPI_COMM_WORLD);
}

static void small_ping_pong(void)
{
    ping_pong(8);
}

static void large_ping_pong(void)
{
    ping_pong(MEBIBYTE);
}

static void stencil_sweep(void)
{
    static double grids[2][ROWS + 2][WIDTH];
    static int turn;
    double(*old)[WIDTH] = grids[turn];
    double(*new)[WIDTH] = grids[turn = 1 - turn];
    const int up = (rank + 1) % size;
    const int down = (rank + size - 1) % size;
    MPI_Sendrecv(old[ROWS], WIDTH, MPI_DOUBLE, up, 0, old[0], WIDTH, MPI_DOUBLE, down, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Sendrecv(old[1], WIDTH, MPI_DOUBLE, down, 0, old[ROWS + 1], WIDTH, MPI_DOUBLE, up, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
#pragma omp parallel for
    for (int i = 1; i <= ROWS; i++)
        for (int j = 1; j < WIDTH - 1; j++)
            new[i][j] = 1 + (old[i - 1][j] + old[i + 1][j] + old[i][j - 1] + old[i][j + 1]) / 4;
}

/* Of a power iteration. */
static void solver_step(void)
{
    static double x[UNKNOWNS];
    double norm = 1;
    for (int i = 0; i < UNKNOWNS; i++) {
        x[i] += 1 + i * x[i];
        norm += x[i];
    }
    MPI_Allreduce(MPI_IN_PLACE, &norm, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    for (int i = 0; i < UNKNOWNS; i++)
        x[i] /= norm;
}

/* Microseconds a call, in the best of several trials of about 50 ms. */
static double measure(void (*work)(void))
{
    double best = 0;
    long calls = 10;
    for (int trial = 0; trial < TRIALS; trial++) {
        MPI_Barrier(MPI_COMM_WORLD);
        const double start = MPI_Wtime();
        for (long i = 0; i < calls; i++)
            work();
        double each = (MPI_Wtime() - start) / (double)calls;
        MPI_Bcast(&each, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
        best = trial == 0 || each < best ? each : best;
        calls = 1 + (long)(0.05 / each);
    }
    return best * 1e6;
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    print_time("initialized");
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (argc > 1) {
        const double latency = measure(small_ping_pong) / 2;
        const double transfer = measure(large_ping_pong) / 2;
        const double sweep = measure(stencil_sweep);
        const double step = measure(solver_step);
        if (rank == 0)
            printf("latency %g\nbandwidth %g\nstencil %g\nsolver %g\n", latency,
                   MEBIBYTE / transfer / 1000, sweep, step);
    }
    MPI_Finalize();
    print_time("finished");
    return 0;
}
