/* MPI with OpenMP: all threads of all ranks share an integral that comes to pi, and each rank says
 * which CPUs its threads ran on.
 *
 *     mpicc -D_GNU_SOURCE -fopenmp -o hybrid hybrid.c
 *     htmpirun --threads-per-rank 2 ./hybrid    or    condor_submit hybrid.sub
 */
#include <mpi.h>
#include <omp.h>
#include <sched.h>
#include <stdio.h>

enum { STEPS = 10000000 };

static double integrate(int rank, int size)
{
    double sum = 0;
#pragma omp parallel for reduction(+ : sum)
    for (int step = rank; step < STEPS; step += size) {
        const double x = (step + 0.5) / STEPS;
        sum += 4 / (1 + x * x);
    }
    return sum / STEPS;
}

static void show_threads(int rank)
{
#pragma omp parallel
    printf("rank %d, thread %d of %d, CPU %d\n", rank, omp_get_thread_num(), omp_get_num_threads(),
           sched_getcpu());
}

int main(int argc, char **argv)
{
    int rank = 0;
    int size = 0;
    int provided = 0;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    show_threads(rank);

    const double part = integrate(rank, size);
    double pi = 0;
    MPI_Reduce(&part, &pi, 1, MPI_DOUBLE, MPI_SUM, 0, MPI_COMM_WORLD);
    if (rank == 0)
        printf("pi is %.9f\n", pi);
    MPI_Finalize();
    return 0;
}
