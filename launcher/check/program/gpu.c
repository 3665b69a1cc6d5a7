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

/* CUDA packs smaller buffers into one block, which IPC then maps as a whole. */
enum { BLOCK_BYTES = 2 << 20 };

void *outgoing;
void *incoming;
static void *exported; /* for the check's own IPC, which must not disturb MPI's */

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

static bool open_device(struct member *self, int count)
{
    const char *planned = getenv("HTMPI_RANK_GPU_PCI");
    const bool located = planned && isxdigit((unsigned char)*planned);
    const int device = located ? find_planned(planned, count) : 0;
    if (!located)
        find(LEFT_OUT, "the comparison of GPUs, since the plan has no PCI address");
    cuda.pci_address(self->gpu, sizeof self->gpu, device < 0 ? 0 : device);
    if (device < 0) {
        find(FAILURE,
             "CUDA shows GPU %s, but the plan has %.40s; see that condor_gpu_discovery's output "
             "is current, and that nothing changes CUDA_VISIBLE_DEVICES",
             self->gpu, planned);
        return false;
    }
    int status = cuda_choose(device);
    status = status != 0 ? status : cuda.allocate(&outgoing, BLOCK_BYTES);
    status = status != 0 ? status : cuda.allocate(&incoming, BLOCK_BYTES);
    status = status != 0 ? status : cuda.allocate(&exported, BLOCK_BYTES);
    if (status != 0)
        find(FAILURE, "cannot use GPU %s (CUDA error %d); see nvidia-smi for what else holds it",
             self->gpu, status);
    return status == 0;
}

bool check_device(struct member *self)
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
        return open_device(self, count);
    find(FAILURE, "CUDA sees no device for %.80s (CUDA error %d); see nvidia-smi on this host",
         getenv("CUDA_VISIBLE_DEVICES"), status);
    return false;
}

static uint32_t pattern(int rank, size_t index)
{
    return (uint32_t)index * 2654435761U + (uint32_t)rank + 1;
}

/* A rank without a GPU uses host memory, and so does one whose MPI takes no device pointers. */
static uint32_t host_outgoing[WORDS];
static uint32_t host_incoming[WORDS];

static void fill(void *on_device, int rank)
{
    for (size_t i = 0; i < WORDS; i++)
        host_outgoing[i] = pattern(rank, i);
    if (on_device)
        cuda_copy(on_device, host_outgoing, LARGE_BYTES);
}

static void clear(void *on_device)
{
    memset(host_incoming, 0, LARGE_BYTES);
    if (on_device)
        cuda_copy(on_device, host_incoming, LARGE_BYTES);
}

static bool holds_pattern_of(const void *on_device, int rank)
{
    if (on_device && cuda_copy(host_incoming, on_device, LARGE_BYTES) != 0)
        return false;
    for (size_t i = 0; i < WORDS; i++)
        if (host_incoming[i] != pattern(rank, i))
            return false;
    return true;
}

/* The next rank round this host's ring of those that have a GPU, in the direction of `step`; or
 * this rank. */
static int neighbour(const struct job *job, int step)
{
    int rank = job->rank;
    do
        rank = (rank + step + job->size) % job->size;
    while (!job->members[rank].has_gpu || link_between(job, job->rank, rank) == BETWEEN_HOSTS);
    return rank;
}

/* Offers this rank's buffer to `reader`, and maps that of `owner`. Either may be MPI_PROC_NULL. */
static int swap_handles(void **theirs, int reader, int owner)
{
    struct cuda_ipc_handle handle = {{0}};
    cuda.ipc_export(&handle, exported);
    MPI_Sendrecv_replace(&handle, sizeof handle, MPI_BYTE, reader, 0, owner, 0, MPI_COMM_WORLD,
                         MPI_STATUS_IGNORE);
    return owner == MPI_PROC_NULL ? -1 : cuda.ipc_open(theirs, handle, IPC_ENABLE_PEER_ACCESS);
}

bool can_map_gpu_buffer(const struct job *job, int reader, int owner)
{
    void *theirs = NULL;
    const bool reads = job->rank == reader;
    const int status =
        swap_handles(&theirs, reads ? MPI_PROC_NULL : reader, reads ? owner : MPI_PROC_NULL);
    if (status == 0)
        cuda.ipc_close(theirs);
    return status == 0;
}

static void read_peer(struct job *job, int peer)
{
    void *theirs = NULL;
    const int status = swap_handles(&theirs, neighbour(job, -1), peer);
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
    if (job->members[job->rank].has_gpu && neighbour(job, 1) != job->rank) {
        fill(exported, job->rank);
        read_peer(job, neighbour(job, 1));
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

/* Sends this rank's pattern to `to`, and compares what comes from `from`. Either may be
 * MPI_PROC_NULL. */
static bool pass(const struct job *job, int to, int from, bool with_device_pointers)
{
    const bool has_gpu = job->members[job->rank].has_gpu;
    const bool is_on_device = has_gpu && with_device_pointers;
    fill(has_gpu ? outgoing : NULL, job->rank);
    clear(has_gpu ? incoming : NULL);
    if (has_gpu && !is_on_device)
        cuda_copy(host_outgoing, outgoing, LARGE_BYTES);
    MPI_Sendrecv(is_on_device ? outgoing : host_outgoing, LARGE_BYTES, MPI_BYTE, to, 0,
                 is_on_device ? incoming : host_incoming, LARGE_BYTES, MPI_BYTE, from, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (has_gpu && !is_on_device)
        cuda_copy(incoming, host_incoming, LARGE_BYTES);
    if (from == MPI_PROC_NULL || holds_pattern_of(has_gpu ? incoming : NULL, from))
        return true;
    find(FAILURE, "got wrong data from rank %d; see dmesg, and try --gpudirect off", from);
    return false;
}

void pass_gpu_buffer(const struct job *job, int sender, int receiver)
{
    const bool sends = job->rank == sender;
    pass(job, sends ? receiver : MPI_PROC_NULL, sends ? MPI_PROC_NULL : sender, true);
}

/* The ring has all ranks, so that buffers also go from a GPU to a rank that has none, and back. */
bool check_gpu_exchange(const struct job *job)
{
    const bool has_gpu = job->members[job->rank].has_gpu;
    int gpu_count = 0;
    for (int i = 0; i < job->size; i++)
        gpu_count += job->members[i].has_gpu;
    if (gpu_count == 0)
        return false;
    int takes_pointers = !has_gpu || check_gpu_claim(mpi_takes_device_pointers());
    MPI_Allreduce(MPI_IN_PLACE, &takes_pointers, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
    if (has_gpu && !takes_pointers)
        find(WARNING, "this MPI takes no device pointers, so programs must copy through host "
                      "memory; --report says why");

    int intact = pass(job, (job->rank + 1) % job->size, (job->rank + job->size - 1) % job->size,
                      takes_pointers);
    MPI_Allreduce(MPI_IN_PLACE, &intact, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (job->rank == 0)
        printf("GPU buffers, %s%s: %d of %d arrived intact\n",
               takes_pointers ? "passed to MPI" : "copied through host memory",
               gpu_count < job->size ? ", also to and from ranks without a GPU" : "", intact,
               job->size);
    return takes_pointers;
}
