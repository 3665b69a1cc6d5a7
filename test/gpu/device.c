/* What a process gets from CUDA's driver.
 *
 *     device list       "PCI UUID NAME" for each GPU that it sees, in CUDA's order; needs no MPI
 *     device own        fails unless the rank sees its planned GPU, and no other
 *     device indexed    fails unless MPI's local rank is the index of the planned GPU
 *     device exchange   hands MPI device pointers, for messages of several sizes round a ring */
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "driver.h"

/* Sizes from one word to this many reach MPI's eager, rendezvous and pipelined protocols. */
enum { MOST_WORDS = 1 << 22, NAME_BYTES = 96 };

static void describe(int device)
{
    char pci[NAME_BYTES];
    char name[NAME_BYTES];
    unsigned char uuid[16];
    MUST(cuda.pci(pci, sizeof pci, device));
    MUST(cuda.uuid(uuid, device));
    MUST(cuda.name(name, sizeof name, device));
    printf("%s GPU", pci);
    for (int i = 0; i < 16; i++)
        printf("%s%02x", i <= 10 && i % 2 == 0 && i != 2 ? "-" : "", uuid[i]);
    printf(" %s\n", name);
}

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    if (!value)
        stop("a variable is not set", name);
    return value;
}

static void expect_planned(int device)
{
    char pci[NAME_BYTES];
    MUST(cuda.pci(pci, sizeof pci, device));
    if (strcasecmp(pci, variable("HTMPI_RANK_GPU_PCI")) != 0)
        stop("CUDA gives the rank another GPU than the plan", pci);
    describe(device);
}

static uint32_t pattern(int rank, int words, int index)
{
    return (uint32_t)index * 40503U + (uint32_t)words + ((uint32_t)rank << 24U);
}

static void exchange(void)
{
    static uint32_t on_host[MOST_WORDS];
    int rank = 0;
    int size = 0;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    void *outgoing = NULL;
    void *incoming = NULL;
    open_first_gpu();
    MUST(cuda.allocate(&outgoing, sizeof on_host));
    MUST(cuda.allocate(&incoming, sizeof on_host));
    if (size < 2)
        stop("there is nobody to exchange with", "MPI has one rank");
    const int previous = (rank + size - 1) % size;
    for (int words = 1; words <= MOST_WORDS; words *= 4) {
        const size_t bytes = (size_t)words * sizeof *on_host;
        for (int i = 0; i < words; i++)
            on_host[i] = pattern(rank, words, i);
        MUST(cuda.copy(outgoing, on_host, bytes));
        MUST(cuda.synchronize());
        MPI_Sendrecv(outgoing, words, MPI_UINT32_T, (rank + 1) % size, 0, incoming, words,
                     MPI_UINT32_T, previous, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MUST(cuda.copy(on_host, incoming, bytes));
        for (int i = 0; i < words; i++)
            if (on_host[i] != pattern(previous, words, i))
                stop("a buffer arrived damaged", "try --gpudirect off");
    }
    MPI_Finalize();
}

int main(int argc, char **argv)
{
    const char *mode = argc == 2 ? argv[1] : "";
    const int count = start_cuda();
    if (strcmp(mode, "list") == 0) {
        for (int i = 0; i < count; i++)
            describe(device_at(i));
    } else if (strcmp(mode, "own") == 0) {
        if (count != 1)
            stop("the rank sees more than its own GPU", variable("CUDA_VISIBLE_DEVICES"));
        expect_planned(device_at(0));
    } else if (strcmp(mode, "indexed") == 0) {
        expect_planned(device_at((int)strtol(variable("OMPI_COMM_WORLD_LOCAL_RANK"), NULL, 10)));
    } else if (strcmp(mode, "exchange") == 0) {
        exchange();
    } else {
        stop("unknown mode", mode);
    }
    return 0;
}
