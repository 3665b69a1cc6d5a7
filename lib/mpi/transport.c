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
    bool falsely_near; /* some slots see one /dev/shm, yet cannot open each other's files in it */
};

static struct decision gather(struct transport *transport, const struct transport_request *request)
{
    struct decision decision = {.request = request,
                                .transport = transport,
                                .install = request->nodes[0].install,
                                .within_host = "shared memory within a host",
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

/* UCX reaches a peer's POSIX segment through /proc/PID/fd, so a private /dev/shm is no obstacle.
 * Across users or PID namespaces it tries a segment that it cannot attach, and aborts. */
static void isolate_ucx(struct decision *decision, const struct isolation *isolation)
{
    if ((decision->somewhere & FABRIC_UCX) && (isolation->memory || isolation->pids))
        setting_exclude_from_ucx(decision, "posix,sysv,cma,knem,xpmem");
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
        decision->needs_ucx = true;
    }
}

/* Separate PID namespaces rule out more than single-copy transfers. A rank that finds its own
 * process id in a segment takes the segment for its own, does not map it, and crashes; and ranks
 * that were started alike in two new namespaces do have the same id. */
static void isolate_openmpi(struct decision *decision, const struct isolation *isolation)
{
    const struct transport_node *apart = isolation->memory ? isolation->memory : isolation->pids;
    /* MPI-IO's shared file pointers would be guarded by a semaphore in each slot's /dev/shm. */
    if (apart || isolation->dev_shm)
        setting_exclude(decision, "OMPI_MCA_sharedfp", "sm");
    if (!apart)
        return;
    forgo_openmpi_shared_memory(decision);
    decision->within_host = "no shared memory";
    strvec_pushf(&decision->transport->notes,
                 "the slots on %s %s, so ranks talk over the network even there, and cannot make "
                 "shared windows; one larger slot a host would cure that",
                 apart->host_name,
                 isolation->memory ? "have no folder in common for shared memory"
                                   : "differ in user or PID namespace");
}

/* MPICH's segments are always in /dev/shm. Slots that each have their own get a Hydra proxy each,
 * and pass for separate hosts. */
static void isolate_mpich(struct decision *decision, const struct isolation *isolation)
{
    const struct transport_node *apart = isolation->memory ? isolation->memory : isolation->dev_shm;
    if (isolation->pids)
        setting_make(decision, "MPIR_CVAR_CH4_CMA_ENABLE", "0");
    if (isolation->falsely_near)
        setting_make(decision, "MPIR_CVAR_NOLOCAL", "1");
    if (!apart)
        return;
    decision->within_host =
        isolation->falsely_near ? "no shared memory" : "shared memory within a slot";
    strvec_pushf(&decision->transport->notes,
                 "the slots on %s cannot share files in /dev/shm, so MPICH treats them as separate "
                 "hosts; one larger slot a host would cure that",
                 apart->host_name);
}

static void isolate(struct decision *decision)
{
    const struct isolation isolation = find_isolation(decision->request);
    if (decision->install->kind == MPI_KIND_OPENMPI)
        isolate_openmpi(decision, &isolation);
    if (decision->install->kind == MPI_KIND_MPICH)
        isolate_mpich(decision, &isolation);
    isolate_ucx(decision, &isolation);

    /* NCCL keeps slots apart by itself only if their /dev/shm differ. */
    if (decision->has_gpus && isolation.falsely_near) {
        setting_make(decision, "NCCL_P2P_DISABLE", "1");
        setting_make(decision, "NCCL_SHM_DISABLE", "1");
    }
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

/* Unless told otherwise, both UCX components start UCX only to find that there is no adapter. */
static void skip_idle_ucx(struct decision *decision)
{
    if (!(decision->somewhere & FABRIC_UCX) || (decision->somewhere & FABRIC_RDMA) ||
        decision->needs_ucx || setting_is_mentioned(decision, "OMPI_MCA_*_ucx_*") ||
        !setting_is_open(decision, "OMPI_MCA_pml"))
        return;
    skip_probe(decision, "OMPI_MCA_pml", "ucx");
    skip_probe(decision, "OMPI_MCA_osc", "ucx");
}

/* UCX spins for this long after each libc function that it patches, for the sake of other threads.
 * It does so while it is being loaded, and 5 ms was its default until 1.21 made it 50. An older
 * UCX would warn of the unknown variable. */
static void shorten_ucx_start(struct decision *decision)
{
    if (decision->everywhere & FABRIC_UCX_GRACE)
        setting_make(decision, "UCX_MEM_BISTRO_GRACE_DURATION", "5ms");
}

static char *summarize(const struct decision *decision)
{
    if (decision->install->kind == MPI_KIND_NONE)
        return NULL;
    struct strbuf summary = {0};
    const char *pml = setting_of_user(decision, "OMPI_MCA_pml");
    const char *btl = setting_of_user(decision, "OMPI_MCA_btl");
    if (decision->install->kind == MPI_KIND_OPENMPI && (pml || btl))
        strbuf_addf(&summary, "as set by the user (%s = %s)", pml ? "pml" : "btl", pml ? pml : btl);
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
    if (decision.install->kind == MPI_KIND_OPENMPI) {
        skip_absent_fabrics(&decision);
        skip_idle_ucx(&decision);
    }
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
