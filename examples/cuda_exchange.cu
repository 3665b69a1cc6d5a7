/* Each rank passes a buffer from its GPU to the next rank's, by handing device pointers straight
 * to a CUDA-aware Open MPI. Its device is always 0: the only one it sees is its own.
 *
 *     nvcc -ccbin mpicxx -o cuda_exchange cuda_exchange.cu
 *     condor_submit cuda_exchange.sub
 */
#include <cuda_runtime.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

#include <mpi-ext.h>

enum { COUNT = 1 << 20 };

static int on_host[COUNT];

static void stop(const char *reason)
{
    fprintf(stderr, "cuda_exchange: %s\n", reason);
    exit(1);
}

static void must(cudaError_t status)
{
    if (status != cudaSuccess)
        stop(cudaGetErrorString(status));
}

int main(int argc, char **argv)
{
    int rank = 0;
    int size = 0;

    /* Before MPI_Init, since Open MPI 5 without UCX otherwise copies through host memory. */
    must(cudaSetDevice(0));
    must(cudaFree(NULL));
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    const int next = (rank + 1) % size;
    const int previous = (rank + size - 1) % size;

    void *outgoing = NULL;
    void *incoming = NULL;
    must(cudaMalloc(&outgoing, sizeof on_host));
    must(cudaMalloc(&incoming, sizeof on_host));
    if (!MPIX_Query_cuda_support())
        stop("this MPI takes no device pointers; htmpirun --gpudirect require says why");
    for (int i = 0; i < COUNT; i++)
        on_host[i] = rank + i;
    must(cudaMemcpy(outgoing, on_host, sizeof on_host, cudaMemcpyDefault));
    must(cudaDeviceSynchronize());

    MPI_Sendrecv(outgoing, COUNT, MPI_INT, next, 0, incoming, COUNT, MPI_INT, previous, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);

    must(cudaMemcpy(on_host, incoming, sizeof on_host, cudaMemcpyDefault));
    for (int i = 0; i < COUNT; i++)
        if (on_host[i] != previous + i)
            stop("the buffer arrived damaged");
    char pci[32];
    must(cudaDeviceGetPCIBusId(pci, sizeof pci, 0));
    printf("rank %d on GPU %s has the buffer of rank %d\n", rank, pci, previous);
    MPI_Finalize();
    return 0;
}
