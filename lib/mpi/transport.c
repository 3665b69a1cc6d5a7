/* Decides how ranks exchange data: the path for GPU buffers, what slots of one host can share,
 * and which fabrics are not worth probing for. */
#include "mpi/transport.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/text.h"
#include "transport_settings.h"

/* The first node that lacks each kind of sharing, or NULL. */
struct isolation {
    const struct transport_node *memory;
    const struct transport_node *dev_shm;
    const struct transport_node *pids;
};

static struct decision gather(struct transport *transport, const struct transport_request *request)
{
    struct decision decision = {.request = request,
                                .transport = transport,
                                .install = request->nodes[0].install,
                                .everywhere = request->nodes[0].fabric->features};
    for (size_t i = 0; i < request->node_count; i++) {
        const struct transport_node *node = &request->nodes[i];
        decision.everywhere &= node->fabric->features;
        decision.somewhere |= node->fabric->features;
        decision.has_gpus |= node->gpus->count > 0;
        decision.spans_hosts |= node->host != request->nodes[0].host;
    }
    return decision;
}

static struct isolation find_isolation(const struct transport_request *request)
{
    struct isolation isolation = {0};
    for (size_t i = request->node_count; i-- > 0;) {
        const struct transport_node *node = &request->nodes[i];
        const bool alone = (i == 0 || node[-1].host != node->host) &&
                           (i + 1 == request->node_count || node[1].host != node->host);
        isolation.memory = alone || node->shares_memory ? isolation.memory : node;
        isolation.dev_shm = alone || node->shares_dev_shm ? isolation.dev_shm : node;
        isolation.pids = alone || node->shares_pids ? isolation.pids : node;
    }
    return isolation;
}

/* UCX reaches a peer's POSIX segment through /proc/PID/fd, so a private /dev/shm is no obstacle.
 * It sees for itself that PID namespaces differ, but not that users do. */
static void isolate_ucx(struct decision *decision, const struct isolation *isolation)
{
    if (!(decision->somewhere & FABRIC_UCX))
        return;
    if (isolation->memory || isolation->pids)
        setting_exclude(decision, "UCX_TLS", "posix,cma");
    if (isolation->memory)
        setting_exclude(decision, "UCX_TLS", "sysv,knem,xpmem");
}

/* Every component that maps a file is left out, since each waits for ever on a peer that cannot
 * open it. Windows then need the one-sided component that works over any network. */
static void forgo_openmpi_shared_memory(struct decision *decision)
{
    const bool is_4 = decision->install->major == 4;
    setting_exclude(decision, "OMPI_MCA_btl", is_4 ? "vader,sm,smcuda" : "sm,smcuda");
    setting_exclude(decision, "OMPI_MCA_coll", "sm");
    setting_exclude(decision, "OMPI_MCA_osc", "sm,rdma");
    setting_admit(decision, "OMPI_MCA_osc", is_4 ? "pt2pt" : "ucx");
    if (!is_4) {
        setting_make(decision, "OMPI_MCA_opal_common_ucx_tls", "any");
        setting_make(decision, "OMPI_MCA_opal_common_ucx_devices", "any");
    }
}

static void isolate_openmpi(struct decision *decision, const struct isolation *isolation)
{
    if (isolation->memory)
        forgo_openmpi_shared_memory(decision);
    /* MPI-IO's shared file pointers would be guarded by a semaphore in each slot's /dev/shm. */
    if (isolation->memory || isolation->dev_shm)
        setting_exclude(decision, "OMPI_MCA_sharedfp", "sm");
    if (isolation->pids && decision->install->major == 4)
        setting_make(decision, "OMPI_MCA_btl_vader_single_copy_mechanism", "none");
    else if (isolation->pids)
        setting_exclude(decision, "OMPI_MCA_smsc", "cma");
}

/* MPICH's own segments are always in /dev/shm. Told that no rank is local, it leaves all traffic
 * to UCX, which can still share memory, or to libfabric. */
static void isolate_mpich(struct decision *decision, const struct isolation *isolation)
{
    const struct transport_node *node = isolation->memory ? isolation->memory : isolation->dev_shm;
    if (isolation->pids)
        setting_make(decision, "MPIR_CVAR_CH4_CMA_ENABLE", "0");
    if (!node)
        return;
    setting_make(decision, "MPIR_CVAR_NOLOCAL", "1");
    if (!isolation->memory)
        strvec_pushf(&decision->transport->notes,
                     "The slots on %s each have their own /dev/shm, so MPICH treats no two ranks "
                     "as local; one larger slot a host would cure that.",
                     node->host_name);
}

static void isolate(struct decision *decision, const struct isolation *isolation)
{
    if (decision->install->kind == MPI_KIND_OPENMPI)
        isolate_openmpi(decision, isolation);
    if (decision->install->kind == MPI_KIND_MPICH)
        isolate_mpich(decision, isolation);
    isolate_ucx(decision, isolation);

    /* NCCL compares the slots' /dev/shm itself, and takes one /dev/shm to mean one user. */
    if (decision->has_gpus && isolation->pids && !isolation->dev_shm) {
        setting_make(decision, "NCCL_P2P_DISABLE", "1");
        if (isolation->memory)
            setting_make(decision, "NCCL_SHM_DISABLE", "1");
    }
    if (decision->install->kind == MPI_KIND_NONE)
        return;
    if (isolation->memory)
        strvec_pushf(&decision->transport->notes,
                     "The slots on %s cannot share memory, so all ranks talk over the network; "
                     "one larger slot a host, or one user for all slots, would cure that.",
                     isolation->memory->host_name);
    else if (isolation->pids)
        strvec_pushf(&decision->transport->notes,
                     "The slots on %s cannot see each other's processes, so large messages are "
                     "copied twice; one larger slot a host would cure that.",
                     isolation->pids->host_name);
}

static void skip_probe(struct decision *decision, const char *name, const char *components)
{
    if (setting_is_open(decision, name))
        setting_exclude(decision, name, components);
}

/* Loading the PSM libraries takes 0.2 s, and closing btl/ofi sleeps for a second. Whoever has
 * tuned a component means to use it, perhaps over TCP. */
static void skip_absent_fabrics(struct decision *decision)
{
    if (!(decision->somewhere & FABRIC_PSM) && !setting_is_mentioned(decision, "OMPI_MCA_mtl_psm*"))
        skip_probe(decision, "OMPI_MCA_mtl", "psm,psm2");
    if (!(decision->somewhere & FABRIC_OFI) &&
        !setting_is_mentioned(decision, "OMPI_MCA_*_ofi_*") &&
        !setting_is_mentioned(decision, "FI_*") &&
        setting_allows(decision, "OMPI_MCA_pml", "ob1")) {
        skip_probe(decision, "OMPI_MCA_mtl", "ofi");
        skip_probe(decision, "OMPI_MCA_btl", "ofi");
    }
}

/* UCX spins for this long after each libc function that it patches, for the sake of other threads.
 * It does so while it is being loaded, and 5 ms was its default until 1.21 made it 50. An older
 * UCX would warn of the unknown variable. */
static void shorten_ucx_start(struct decision *decision)
{
    if (decision->everywhere & FABRIC_UCX_GRACE)
        setting_make(decision, "UCX_MEM_BISTRO_GRACE_DURATION", "5ms");
}

static char *summarize(const struct decision *decision, const struct isolation *isolation)
{
    if (decision->install->kind == MPI_KIND_NONE)
        return NULL;
    struct strbuf summary = {0};
    const char *pml = setting_of_user(decision, "OMPI_MCA_pml");
    const char *btl = setting_of_user(decision, "OMPI_MCA_btl");
    if (decision->install->kind == MPI_KIND_OPENMPI && (pml || btl))
        strbuf_addf(&summary, "as set by the user (%s = %s)", pml ? "pml" : "btl", pml ? pml : btl);
    else
        strbuf_addf(&summary, "%s%s",
                    isolation->memory ? "the network within a host" : "shared memory within a host",
                    decision->spans_hosts ? ", MPI's choice of network between hosts" : "");
    if (decision->gpu_path)
        strbuf_addf(&summary, "; GPU buffers %s", decision->gpu_path);
    return strbuf_detach(&summary);
}

int transport_decide(struct transport *transport, const struct transport_request *request,
                     struct error *error)
{
    struct decision decision = gather(transport, request);
    const struct isolation isolation = find_isolation(request);
    isolate(&decision, &isolation);
    if (transport_decide_gpus(&decision, error) < 0)
        return -1;
    if (decision.install->kind == MPI_KIND_OPENMPI)
        skip_absent_fabrics(&decision);
    shorten_ucx_start(&decision);
    transport->summary = summarize(&decision, &isolation);
    return 0;
}

void transport_release(struct transport *transport)
{
    strvec_release(&transport->env);
    strvec_release(&transport->notes);
    free(transport->summary);
    *transport = (struct transport){0};
}
