/* Decides how ranks exchange data: what the slots of one host can share, which network serves, the
 * path for GPU buffers, and which probes at start-up can be skipped. It then forecasts what the MPI
 * will do under those settings, and that alone goes into the report. The settings of UCX and NCCL
 * are made here, and an MPI's own by the hooks of its descriptor. */
#include "mpi/transport.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "descriptor.h"
#include "transport_steps.h"

/* RoCE comes after the special networks, whose hosts often have a Mellanox card for Ethernet. */
static int choose_network(int everywhere)
{
    static const int best_first[] = {FABRIC_INFINIBAND, FABRIC_SLINGSHOT, FABRIC_OMNI_PATH,
                                     FABRIC_EFA,        FABRIC_ROCE,      FABRIC_OTHER_PORT};
    for (size_t i = 0; i < LENGTH(best_first); i++)
        if (everywhere & best_first[i])
            return best_first[i];
    return 0;
}

/* An MPI that is not known gets what each would need to work at all. */
static void isolate_any(struct decision *decision, const struct isolation *isolation)
{
    for (size_t i = 0; mpi_descriptors[i]; i++)
        if (mpi_descriptors[i]->transport->isolate)
            mpi_descriptors[i]->transport->isolate(decision, isolation);
}

static void tune_any(struct decision *decision)
{
    for (size_t i = 0; mpi_descriptors[i]; i++) {
        const struct mpi_transport_hooks *hooks = mpi_descriptors[i]->transport;
        if (hooks->choose_network)
            hooks->choose_network(decision);
        if (hooks->shorten_start)
            hooks->shorten_start(decision);
    }
}

static struct decision gather(struct transport *transport, const struct transport_request *request)
{
    static const struct mpi_transport_hooks no_hooks = {0};
    static const struct mpi_transport_hooks any_hooks = {.isolate = isolate_any,
                                                         .choose_network = tune_any};
    const bool is_unknown = request->nodes[0].install->kind == MPI_KIND_UNKNOWN;
    const struct mpi_descriptor *mpi = mpi_descriptor_of(request->nodes[0].install->kind);
    struct decision decision = {.request = request,
                                .transport = transport,
                                .install = request->nodes[0].install,
                                .mpi = mpi,
                                .hooks = mpi          ? mpi->transport
                                         : is_unknown ? &any_hooks
                                                      : &no_hooks,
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
    decision.network = choose_network(decision.everywhere);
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

/* A script may run another MPI than the node's. That gets its settings, but no word in the report.
 */
static void isolate_others(const struct decision *decision, const struct isolation *isolation)
{
    struct strvec *notes = &decision->transport->notes;
    const size_t note_count = notes->count;
    for (size_t i = 0; mpi_descriptors[i]; i++) {
        struct decision other = *decision;
        other.install = &(struct mpi_install){MPI_KIND_UNKNOWN};
        other.texts = (struct strvec){0};
        if (mpi_descriptors[i] != decision->mpi && mpi_descriptors[i]->transport->isolate)
            mpi_descriptors[i]->transport->isolate(&other, isolation);
        strvec_release(&other.texts);
    }
    while (notes->count > note_count)
        strvec_remove(notes, note_count);
}

static void isolate(struct decision *decision)
{
    const struct isolation isolation = find_isolation(decision->request);
    if (decision->request->may_be_any_mpi && decision->mpi)
        isolate_others(decision, &isolation);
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

static void make_settings(struct decision *decision)
{
    const struct mpi_transport_hooks *hooks = decision->hooks;
    isolate(decision);
    if (hooks->choose_network)
        hooks->choose_network(decision);
    transport_choose_gpu_path(decision);
    if (hooks->shorten_start)
        hooks->shorten_start(decision);
    shorten_ucx_start(decision);
}

int transport_decide(struct transport *transport, const struct transport_request *request,
                     struct error *error)
{
    struct decision decision = gather(transport, request);
    make_settings(&decision);
    transport->has_devices =
        decision.has_gpus || (decision.somewhere & (FABRIC_RDMA | FABRIC_OFI | FABRIC_ANY_PORT));
    if (decision.hooks->forecast)
        decision.hooks->forecast(&decision);
    if (decision.gpu_refusal)
        strvec_push(&decision.reasons, decision.gpu_refusal);
    const int result = transport_judge_gpu_path(&decision, error);
    if (result == 0) {
        transport_judge_memlock(&decision);
        transport_write_account(&decision);
    }
    strvec_release(&decision.reasons);
    strvec_release(&decision.texts);
    for (enum pair_kind kind = 0; kind < PAIR_KINDS; kind++)
        free(decision.reach[kind].obstacle);
    return result;
}

void transport_release(struct transport *transport)
{
    strvec_release(&transport->env);
    free(transport->account.network);
    free(transport->account.host_buffers);
    free(transport->account.gpu_buffers);
    free(transport->account.reason);
    free(transport->summary);
    strvec_release(&transport->claims);
    strvec_release(&transport->notes);
    strvec_release(&transport->warnings);
    *transport = (struct transport){0};
}
