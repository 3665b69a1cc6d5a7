/* Checks each rank's GPU: that it is the planned one, that a neighbour can read it, and that its
 * buffers arrive intact. */
#include <ctype.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "parts.h"

#ifdef OPEN_MPI
#include <mpi-ext.h>
#endif

enum { WORDS = LARGE_BYTES / sizeof(uint32_t), IPC_ENABLE_PEER_ACCESS = 1 };

static void *outgoing; /* both on the device */
static void *incoming;
static uint32_t on_host[WORDS];

static bool is_granted(const char *variable)
{
    const char *ids = getenv(variable);
    return ids && *ids && strcmp(ids, "10000") != 0 && strcmp(ids, "-1") != 0;
}

/* The first planned device, wherever it is among those that the rank sees; or -1. */
static int find_planned(const char *planned, int count)
{
    for (int device = 0; device < count; device++) {
        char pci[NAME_BYTES] = "";
        if (cuda.pci_address(pci, sizeof pci, device) == 0 &&
            strncasecmp(pci, planned, strcspn(planned, ",")) == 0)
            return device;
    }
    return -1;
}

static bool open_device(struct job *job, int count)
{
    const char *planned = getenv("HTMPI_RANK_GPU_PCI");
    const bool located = planned && isxdigit((unsigned char)*planned);
    const int device = located ? find_planned(planned, count) : 0;
    if (!located)
        find(LEFT_OUT, "the comparison of GPUs, since the plan has no PCI address");
    cuda.pci_address(job->gpu, sizeof job->gpu, device < 0 ? 0 : device);
    if (device < 0) {
        find(FAILURE,
             "CUDA shows GPU %s, but the plan has %.40s; see that condor_gpu_discovery's output "
             "is current, and that nothing changes CUDA_VISIBLE_DEVICES",
             job->gpu, planned);
        return false;
    }
    int status = cuda_choose(device);
    status = status != 0 ? status : cuda.allocate(&outgoing, LARGE_BYTES);
    status = status != 0 ? status : cuda.allocate(&incoming, LARGE_BYTES);
    if (status != 0)
        find(FAILURE, "cannot use GPU %s (CUDA error %d); see nvidia-smi for what else holds it",
             job->gpu, status);
    return status == 0;
}

bool check_device(struct job *job)
{
    int count = 0;
    if (!is_granted("CUDA_VISIBLE_DEVICES")) {
        find(LEFT_OUT, "the GPU checks, since %s",
             is_granted("ROCR_VISIBLE_DEVICES") ? "they know only CUDA" : "no GPU was granted");
        return false;
    }
    if (!cuda_load()) {
        find(LEFT_OUT, "the GPU checks, since CUDA's driver, libcuda.so.1, cannot be loaded");
        return false;
    }
    const int status = cuda_start(&count);
    if (status == 0 && count > 0)
        return open_device(job, count);
    find(FAILURE, "CUDA sees no device for %.80s (CUDA error %d); see nvidia-smi on this host",
         getenv("CUDA_VISIBLE_DEVICES"), status);
    return false;
}

static uint32_t pattern(int rank, size_t index)
{
    return (uint32_t)index * 2654435761U + (uint32_t)rank + 1;
}

static void fill_outgoing(int rank)
{
    for (size_t i = 0; i < WORDS; i++)
        on_host[i] = pattern(rank, i);
    cuda_copy(outgoing, on_host, LARGE_BYTES);
}

static bool holds_pattern_of(const void *on_device, int rank)
{
    memset(on_host, 0, sizeof on_host);
    if (cuda_copy(on_host, on_device, LARGE_BYTES) != 0)
        return false;
    for (size_t i = 0; i < WORDS; i++)
        if (on_host[i] != pattern(rank, i))
            return false;
    return true;
}

/* The next rank round the ring that has a GPU, in the direction of `step`; or this rank. */
static int neighbour(const struct job *job, int step, bool on_this_host)
{
    const struct member *members = job->members;
    int rank = job->rank;
    do
        rank = (rank + step + job->size) % job->size;
    while (!members[rank].has_gpu ||
           (on_this_host && strcmp(members[rank].host, members[job->rank].host) != 0));
    return rank;
}

static void read_peer(struct job *job, int peer, struct cuda_ipc_handle handle)
{
    void *theirs = NULL;
    const int status = cuda.ipc_open(&theirs, handle, IPC_ENABLE_PEER_ACCESS);
    snprintf(job->peer, sizeof job->peer, "%srank %d", status == 0 ? "" : "not ", peer);
    if (status != 0) {
        find(WARNING, "has no peer access to its neighbour's GPU (CUDA error %d); %s", status,
             job->members[peer].node == job->members[job->rank].node
                 ? "see nvidia-smi topo -p2p r"
                 : "it is in another slot, so ask for fewer, larger slots");
        return;
    }
    if (cuda_copy(incoming, theirs, LARGE_BYTES) != 0 || !holds_pattern_of(incoming, peer))
        find(FAILURE,
             "read wrong data from rank %d's GPU; see the host's IOMMU and PCI ACS settings, and "
             "until then use --gpudirect off",
             peer);
    cuda.ipc_close(theirs);
}

/* A rank that sees one GPU cannot ask CUDA about another, so it tries what MPI would: IPC. */
void check_peer_access(struct job *job)
{
    const bool has_gpu = job->members[job->rank].has_gpu;
    if (has_gpu)
        fill_outgoing(job->rank);
    if (has_gpu && neighbour(job, 1, true) != job->rank) {
        struct cuda_ipc_handle handle = {{0}};
        cuda.ipc_export(&handle, outgoing);
        MPI_Sendrecv_replace(&handle, sizeof handle, MPI_BYTE, neighbour(job, -1, true), 0,
                             neighbour(job, 1, true), 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        read_peer(job, neighbour(job, 1, true), handle);
    }
    wait_quietly();
}

static bool mpi_takes_device_pointers(void)
{
#if defined(MPIX_CUDA_AWARE_SUPPORT) || defined(MPIX_GPU_SUPPORT_CUDA)
    /* Open MPI 4 answers for its build, even when the support is switched off. */
    const char *setting = getenv("OMPI_MCA_opal_cuda_support");
    return MPIX_Query_cuda_support() == 1 && !(setting && strchr("0fFnN", *setting));
#else
    return false;
#endif
}

static bool pass_round_the_ring(const struct job *job, bool direct)
{
    const int next = neighbour(job, 1, false);
    const int previous = neighbour(job, -1, false);
    if (direct) {
        MPI_Sendrecv(outgoing, LARGE_BYTES, MPI_BYTE, next, 0, incoming, LARGE_BYTES, MPI_BYTE,
                     previous, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    } else {
        cuda_copy(on_host, outgoing, LARGE_BYTES);
        MPI_Sendrecv_replace(on_host, LARGE_BYTES, MPI_BYTE, next, 0, previous, 0, MPI_COMM_WORLD,
                             MPI_STATUS_IGNORE);
        cuda_copy(incoming, on_host, LARGE_BYTES);
    }
    if (holds_pattern_of(incoming, previous))
        return true;
    find(FAILURE, "got wrong data from rank %d's GPU; see dmesg, and try --gpudirect off",
         previous);
    return false;
}

void check_gpu_exchange(const struct job *job)
{
    const bool has_gpu = job->members[job->rank].has_gpu;
    int direct = !has_gpu || check_gpu_claim(mpi_takes_device_pointers());
    MPI_Allreduce(MPI_IN_PLACE, &direct, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
    if (has_gpu) {
        /* The test of peer access has left a neighbour's pattern there. */
        memset(on_host, 0, sizeof on_host);
        cuda_copy(incoming, on_host, LARGE_BYTES);
    }
    if (has_gpu && !direct)
        find(WARNING, "this MPI takes no device pointers, so programs must copy through host "
                      "memory; --report says why");

    int counts[2] = {has_gpu, has_gpu && pass_round_the_ring(job, direct)};
    MPI_Allreduce(MPI_IN_PLACE, counts, 2, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (job->rank == 0 && counts[0] > 0)
        printf("GPU buffers, %s: %d of %d arrived intact\n",
               direct ? "passed to MPI" : "copied through host memory", counts[1], counts[0]);
    if (direct && counts[0] > 1)
        measure_links(job, incoming, true);
}
