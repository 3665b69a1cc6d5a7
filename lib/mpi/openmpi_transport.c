/* Chooses which of Open MPI's components carry the data, for 4.1 and 5.0. These are the transport
 * hooks of its descriptor, which transport_decide() calls on the head. */
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "openmpi.h"
#include "transport_settings.h"

/* Excludes every component that maps a file, since each waits for ever on a peer that cannot open
 * it. MPI windows then need a one-sided component that works over any network: pt2pt in 4, and ucx
 * in 5. */
static void forgo_shared_memory(struct decision *decision)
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

/* Gives up shared memory where slots have no folder in common, or differ in user or PID namespace.
 * Separate PID namespaces rule out more than single-copy transfers: a rank that finds its own
 * process id in a segment takes the segment for its own, does not map it, and crashes; and ranks
 * that were started alike in two new namespaces do have the same id. */
static void isolate(struct decision *decision, const struct isolation *isolation)
{
    const struct transport_node *apart = isolation->memory ? isolation->memory : isolation->pids;
    /* MPI-IO's shared file pointers would be guarded by a semaphore in each slot's /dev/shm. */
    if (apart || isolation->dev_shm)
        setting_exclude(decision, "OMPI_MCA_sharedfp", "sm");
    if (!apart)
        return;
    forgo_shared_memory(decision);
    decision->within_host = "no shared memory";
    strvec_pushf(&decision->transport->notes,
                 "the slots on %s %s, so ranks talk over the network even there, and cannot make "
                 "shared windows; one larger slot a host would cure that",
                 apart->host_name,
                 isolation->memory ? "have no folder in common for shared memory"
                                   : "differ in user or PID namespace");
}

static bool is_false(const char *value)
{
    return value && (text_equal(value, "0") || strcasecmp(value, "false") == 0 ||
                     strcasecmp(value, "no") == 0);
}

/* Whether the user's UCX_TLS keeps the GPU copy transport, without which UCX takes a device pointer
 * for host memory. */
static bool ucx_tls_allows_gpus(const struct decision *decision)
{
    const char *list = setting_of_user(decision, "UCX_TLS");
    const char *all = decision->amd ? "rocm" : "cuda";
    const char *copy = decision->amd ? "rocm_copy" : "cuda_copy";
    if (!list || text_equal(list, "all"))
        return true;
    const bool by_alias = setting_allows(decision, "UCX_TLS", all);
    const bool by_name = setting_allows(decision, "UCX_TLS", copy);
    return *list == '^' ? by_alias && by_name : by_alias || by_name;
}

/* What keeps the job off UCX although it is installed, or NULL. A list of btls is a choice of the
 * ob1 pml, which alone uses them. */
static const char *choice_against_ucx(const struct decision *decision)
{
    const char *btl = setting_of_user(decision, "OMPI_MCA_btl");
    if (!ucx_tls_allows_gpus(decision))
        return "UCX_TLS leaves out the GPU transports";
    if (!setting_is_open(decision, "OMPI_MCA_pml"))
        return setting_allows(decision, "OMPI_MCA_pml", "ucx")
                   ? NULL
                   : "the MCA parameter pml leaves out UCX";
    return btl && *btl && *btl != '^' ? "the MCA parameter btl leaves out UCX" : NULL;
}

static bool can_use_ucx(const struct decision *decision)
{
    const int needed = FABRIC_UCX | FABRIC_UCX_GPU | FABRIC_GPU_DRIVER;
    return (decision->everywhere & needed) == needed && !choice_against_ucx(decision);
}

/* Forces pml/ucx, and widens its lists of transports and devices. Left alone, it outranks ob1 only
 * on Mellanox adapters; forced, it aborts on any other unless both lists are widened. */
static void prefer_ucx(struct decision *decision)
{
    if (setting_is_open(decision, "OMPI_MCA_pml"))
        setting_make(decision, "OMPI_MCA_pml", "ucx");
    if (setting_is_open(decision, "OMPI_MCA_osc"))
        setting_admit(decision, "OMPI_MCA_osc", "ucx");
    if (!setting_is_mentioned(decision, "OMPI_MCA_*_ucx_tls"))
        setting_make(decision, "OMPI_MCA_opal_common_ucx_tls", "any");
    if (!setting_is_mentioned(decision, "OMPI_MCA_*_ucx_devices"))
        setting_make(decision, "OMPI_MCA_opal_common_ucx_devices", "any");
    decision->needs_ucx = true;
    decision->gpu_path = "through UCX";
}

/* Whether smcuda's CUDA IPC is sure to work; smcuda aborts if it fails. Its own test of whether two
 * ranks' devices are peers goes by their indices, and is skipped when those are equal, as they are
 * when each rank sees only its own. */
static bool smcuda_ipc_is_safe(const struct decision *decision)
{
    return !decision->split_host && !gpu_node_lacking(decision, FABRIC_GPU_PEERS);
}

static bool uses_smcuda_ipc(const struct decision *decision)
{
    const char *choice = setting_of_user(decision, "OMPI_MCA_btl_smcuda_use_cuda_ipc");
    return !decision->amd && setting_allows(decision, "OMPI_MCA_btl", "smcuda") &&
           (choice ? !is_false(choice) : smcuda_ipc_is_safe(decision));
}

static void use_smcuda(struct decision *decision)
{
    const bool direct = uses_smcuda_ipc(decision);
    if (!direct)
        setting_make(decision, "OMPI_MCA_btl_smcuda_use_cuda_ipc", "0");
    decision->gpu_path = direct ? "by CUDA IPC within a host" : "through host memory";
}

static void switch_cuda_on(struct decision *decision)
{
    setting_make(decision, "OMPI_MCA_opal_cuda_support", "1");
    if (!(decision->everywhere & FABRIC_GPU_DRIVER))
        setting_make(decision, "OMPI_MCA_opal_warn_on_missing_libcuda", "0");
}

static bool enable_gpu_buffers(struct decision *decision)
{
    if (decision->amd)
        return !gpu_node_lacking(decision, FABRIC_MPI_GPU);
    /* Switching CUDA on is fatal to a build without it, even on a node that has no GPU. */
    if (!(decision->everywhere & FABRIC_MPI_GPU) ||
        is_false(setting_of_user(decision, "OMPI_MCA_opal_cuda_support")))
        return false;
    switch_cuda_on(decision);
    return true;
}

static void choose_gpu_path(struct decision *decision)
{
    if (can_use_ucx(decision))
        prefer_ucx(decision);
    else
        use_smcuda(decision);
}

static void disable_gpudirect(struct decision *decision)
{
    if (decision->somewhere & FABRIC_MPI_GPU)
        setting_make(decision, "OMPI_MCA_btl_smcuda_use_cuda_ipc", "0");
}

static void find_missing(const struct decision *decision, const struct transport_node *node,
                         struct strvec *missing)
{
    if (node_has(node, FABRIC_UCX_GPU))
        return;
    if (decision->spans_hosts || decision->amd)
        strvec_pushf(missing, "no UCX with %s support is installed", decision->toolkit);
    else if (node_has(node, FABRIC_MPI_GPU) && !uses_smcuda_ipc(decision))
        strvec_pushf(missing, "no UCX with CUDA support is installed, and %s",
                     decision->split_host               ? "the GPUs are in separate slots"
                     : node_has(node, FABRIC_GPU_PEERS) ? "smcuda's IPC is switched off"
                                                        : "the GPUs are not known to be peers");
}

static void find_obstacles(const struct decision *decision, struct strvec *obstacles)
{
    if (is_false(setting_of_user(decision, "OMPI_MCA_opal_cuda_support")))
        strvec_push(obstacles, "the MCA parameter opal_cuda_support is off");
    if ((decision->everywhere & FABRIC_UCX_GPU) && choice_against_ucx(decision) &&
        (decision->spans_hosts || !uses_smcuda_ipc(decision)))
        strvec_push(obstacles, choice_against_ucx(decision));
}

static void skip_probe(struct decision *decision, const char *name, const char *components)
{
    if (setting_is_open(decision, name))
        setting_exclude(decision, name, components);
}

/* Excludes the PSM and libfabric components where no node has their hardware: loading the PSM
 * libraries takes 0.2 s, and closing btl/ofi sleeps for a second. A component that someone has
 * tuned is kept, since it may be meant to run over TCP. */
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

/* Excludes pml/ucx and osc/ucx where no node has an RDMA adapter. Each would start UCX only to find
 * that out. */
static void skip_idle_ucx(struct decision *decision)
{
    if (!(decision->somewhere & FABRIC_UCX) || (decision->somewhere & FABRIC_RDMA) ||
        decision->needs_ucx || setting_is_mentioned(decision, "OMPI_MCA_*_ucx_*") ||
        !setting_is_open(decision, "OMPI_MCA_pml"))
        return;
    skip_probe(decision, "OMPI_MCA_pml", "ucx");
    skip_probe(decision, "OMPI_MCA_osc", "ucx");
}

static void shorten_start(struct decision *decision)
{
    skip_absent_fabrics(decision);
    skip_idle_ucx(decision);
}

static char *describe_users_choice(const struct decision *decision)
{
    const char *pml = setting_of_user(decision, "OMPI_MCA_pml");
    const char *btl = setting_of_user(decision, "OMPI_MCA_btl");
    return pml || btl ? xformat("%s = %s", pml ? "pml" : "btl", pml ? pml : btl) : NULL;
}

const struct mpi_transport_hooks openmpi_transport_hooks = {
    .isolate = isolate,
    .find_missing = find_missing,
    .find_obstacles = find_obstacles,
    .enable_gpu_buffers = enable_gpu_buffers,
    .choose_gpu_path = choose_gpu_path,
    .disable_gpudirect = disable_gpudirect,
    .shorten_start = shorten_start,
    .describe_users_choice = describe_users_choice,
};
