/* Decides how ranks exchange data: what the slots of one host can share, the path for GPU buffers
 * (transport_gpu.c), and which probes at start-up can be skipped. The settings of UCX and NCCL are
 * made here, and an MPI's own by the hooks of its descriptor. */
#include "mpi/transport.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "descriptor.h"
#include "transport_settings.h"

/* The first node whose host has GPUs in an earlier slot too, or NULL. */
static const struct transport_node *find_split_host(const struct transport_request *request)
{
    const struct transport_node *previous = NULL;
    for (size_t i = 0; i < request->node_count; i++) {
        const struct transport_node *node = &request->nodes[i];
        if (node->gpus->count > 0 && previous && previous->host == node->host)
            return node;
        previous = node->gpus->count > 0 ? node : previous;
    }
    return NULL;
}

static struct decision gather(struct transport *transport, const struct transport_request *request)
{
    static const struct mpi_transport_hooks no_hooks = {0};
    const struct mpi_descriptor *mpi = mpi_descriptor_of(request->nodes[0].install->kind);
    struct decision decision = {.request = request,
                                .transport = transport,
                                .install = request->nodes[0].install,
                                .mpi = mpi,
                                .hooks = mpi ? mpi->transport : &no_hooks,
                                .split_host = find_split_host(request),
                                .within_host = "shared memory within a host",
                                .everywhere = request->nodes[0].fabric->features};
    for (size_t i = 0; i < request->node_count; i++) {
        const struct transport_node *node = &request->nodes[i];
        decision.everywhere &= node->fabric->features;
        decision.somewhere |= node->fabric->features;
        if (!decision.has_gpus && node->gpus->count > 0)
            decision.amd = node->gpus->items[0].vendor == GPU_AMD;
        decision.has_gpus |= node->gpus->count > 0;
        decision.spans_hosts |= node->host != request->nodes[0].host;
    }
    decision.toolkit = decision.amd ? "ROCm" : "CUDA";
    return decision;
}

static struct isolation find_isolation(const struct transport_request *request)
{
    struct isolation isolation = {0};
    for (size_t i = request->node_count; i-- > 0;) {
        const struct transport_node *node = &request->nodes[i];
        if ((i == 0 || node[-1].host != node->host) &&
            (i + 1 == request->node_count || node[1].host != node->host))
            continue;
        isolation.memory = node->shares_memory ? isolation.memory : node;
        isolation.dev_shm = node->shares_dev_shm ? isolation.dev_shm : node;
        isolation.pids = node->shares_pids ? isolation.pids : node;
        isolation.falsely_near |= node->shares_dev_shm && !node->shares_memory;
    }
    return isolation;
}

/* Excludes UCX's shared-memory transports between slots that differ in user or PID namespace, where
 * UCX tries a segment that it cannot attach, and aborts. A private /dev/shm alone is no obstacle,
 * since UCX reaches a peer's POSIX segment through /proc/PID/fd. */
static void isolate_ucx(struct decision *decision, const struct isolation *isolation)
{
    if ((decision->somewhere & FABRIC_UCX) && (isolation->memory || isolation->pids))
        setting_exclude_from_ucx(decision, "posix,sysv,cma,knem,xpmem");
}

static void isolate(struct decision *decision)
{
    const struct isolation isolation = find_isolation(decision->request);
    if (decision->hooks->isolate)
        decision->hooks->isolate(decision, &isolation);
    isolate_ucx(decision, &isolation);

    /* NCCL keeps slots apart by itself only if their /dev/shm differ. */
    if (decision->has_gpus && isolation.falsely_near) {
        setting_make(decision, "NCCL_P2P_DISABLE", "1");
        setting_make(decision, "NCCL_SHM_DISABLE", "1");
    }
}

/* Shortens the time for which UCX spins, while it is being loaded, after each libc function that it
 * patches. 5 ms was the default until UCX 1.21 made it 50. A UCX that does not know the variable
 * would warn of it, so every node's must. */
static void shorten_ucx_start(struct decision *decision)
{
    if (decision->everywhere & FABRIC_UCX_GRACE)
        setting_make(decision, "UCX_MEM_BISTRO_GRACE_DURATION", "5ms");
}

static char *summarize(const struct decision *decision)
{
    if (!decision->mpi)
        return NULL;
    struct strbuf summary = {0};
    AUTO_FREE char *choice = decision->hooks->describe_users_choice
                                 ? decision->hooks->describe_users_choice(decision)
                                 : NULL;
    if (choice)
        strbuf_addf(&summary, "as set by the user (%s)", choice);
    else
        strbuf_addf(&summary, "%s%s", decision->within_host,
                    decision->spans_hosts ? ", MPI's choice of network between hosts" : "");
    if (decision->gpu_path)
        strbuf_addf(&summary, "; GPU buffers %s", decision->gpu_path);
    return strbuf_detach(&summary);
}

int transport_decide(struct transport *transport, const struct transport_request *request,
                     struct error *error)
{
    struct decision decision = gather(transport, request);
    isolate(&decision);
    if (transport_decide_gpus(&decision, error) < 0)
        return -1;
    if (decision.hooks->shorten_start)
        decision.hooks->shorten_start(&decision);
    shorten_ucx_start(&decision);
    transport->summary = summarize(&decision);
    return 0;
}

void transport_release(struct transport *transport)
{
    strvec_release(&transport->env);
    strvec_release(&transport->notes);
    free(transport->summary);
    *transport = (struct transport){0};
}
