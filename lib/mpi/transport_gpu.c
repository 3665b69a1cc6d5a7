/* Chooses the path that GPU buffers take, and names what is missing for a direct one. */
#include <string.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/text.h"
#include "transport_settings.h"

enum { MAX_NODES_NAMED = 8 };

static bool has(const struct transport_node *node, int feature)
{
    return (node->fabric->features & feature) != 0;
}

static bool uses_amd(const struct decision *decision)
{
    for (size_t i = 0; i < decision->request->node_count; i++) {
        const struct gpu_list *gpus = decision->request->nodes[i].gpus;
        if (gpus->count > 0)
            return gpus->items[0].vendor == GPU_AMD;
    }
    return false;
}

static const char *toolkit(const struct decision *decision)
{
    return uses_amd(decision) ? "ROCm" : "CUDA";
}

/* The first node with GPUs that lacks the feature, or NULL. */
static const struct transport_node *lacking(const struct decision *decision, int feature)
{
    for (size_t i = 0; i < decision->request->node_count; i++) {
        const struct transport_node *node = &decision->request->nodes[i];
        if (node->gpus->count > 0 && !has(node, feature))
            return node;
    }
    return NULL;
}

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

static bool is_false(const char *value)
{
    return value && (text_equal(value, "0") || strcasecmp(value, "false") == 0 ||
                     strcasecmp(value, "no") == 0);
}

/* Without its copy transport, UCX takes a device pointer for host memory. */
static bool ucx_tls_allows_gpus(const struct decision *decision)
{
    const char *list = setting_of_user(decision, "UCX_TLS");
    const char *all = uses_amd(decision) ? "rocm" : "cuda";
    const char *copy = uses_amd(decision) ? "rocm_copy" : "cuda_copy";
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

/* Left alone, pml/ucx outranks ob1 only on Mellanox adapters; forced, it aborts on any other
 * unless both of its lists are widened. */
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

/* smcuda asks whether two ranks' devices are peers by their indices, and skips the question when
 * those are equal, as they are when each rank sees only its own. It then aborts if IPC fails. */
static bool smcuda_ipc_is_safe(const struct decision *decision)
{
    return !find_split_host(decision->request) && !lacking(decision, FABRIC_GPU_PEERS);
}

static bool uses_smcuda_ipc(const struct decision *decision)
{
    const char *choice = setting_of_user(decision, "OMPI_MCA_btl_smcuda_use_cuda_ipc");
    return !uses_amd(decision) && setting_allows(decision, "OMPI_MCA_btl", "smcuda") &&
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

/* Device pointers still work, by way of host memory. */
static void switch_direct_paths_off(struct decision *decision)
{
    setting_make(decision, "NCCL_P2P_DISABLE", "1");
    setting_make(decision, "NCCL_NET_GDR_LEVEL", "LOC");
    if (decision->somewhere & FABRIC_UCX_GPU)
        setting_exclude_from_ucx(decision, uses_amd(decision) ? "rocm_ipc" : "cuda_ipc");
    if ((decision->somewhere & FABRIC_UCX_GPU) && (decision->somewhere & FABRIC_RDMA))
        setting_make(decision, "UCX_IB_GPU_DIRECT_RDMA", "no");
    if (decision->install->kind == MPI_KIND_OPENMPI && (decision->somewhere & FABRIC_MPI_GPU))
        setting_make(decision, "OMPI_MCA_btl_smcuda_use_cuda_ipc", "0");
    decision->gpu_path = "through host memory (--gpudirect off)";
}

static bool mpi_takes_gpu_buffers(const struct decision *decision)
{
    /* Switching CUDA on is fatal to a build without it, even on a node that has no GPU. */
    if (decision->install->kind == MPI_KIND_OPENMPI && !uses_amd(decision))
        return (decision->everywhere & FABRIC_MPI_GPU) &&
               !is_false(setting_of_user(decision, "OMPI_MCA_opal_cuda_support"));
    return !lacking(decision, FABRIC_MPI_GPU);
}

static void choose_path(struct decision *decision)
{
    const bool openmpi = decision->install->kind == MPI_KIND_OPENMPI;
    const bool aware = mpi_takes_gpu_buffers(decision);
    if (aware && openmpi && !uses_amd(decision))
        switch_cuda_on(decision);

    if (decision->request->gpudirect == GPUDIRECT_OFF)
        switch_direct_paths_off(decision);
    else if (aware && openmpi && can_use_ucx(decision))
        prefer_ucx(decision);
    else if (aware && openmpi)
        use_smcuda(decision);
    else
        decision->gpu_path = "as MPICH sees fit";
    if (!aware)
        decision->gpu_path = "cannot be passed to this MPI";
}

static void find_missing_on_node(const struct decision *decision, const struct transport_node *node,
                                 struct strvec *missing)
{
    const enum mpi_kind kind = node->install->kind;
    const bool openmpi = kind == MPI_KIND_OPENMPI;
    const bool has_gpus = node->gpus->count > 0;
    if (kind != MPI_KIND_NONE && (has_gpus || (openmpi && !uses_amd(decision))) &&
        !has(node, FABRIC_MPI_GPU))
        strvec_pushf(missing, "%s was built without %s", node->install->description,
                     toolkit(decision));
    if ((has_gpus || (openmpi && decision->spans_hosts)) && !has(node, FABRIC_GPU_DRIVER))
        strvec_pushf(missing, "no %s driver is loaded", uses_amd(decision) ? "AMD" : "NVIDIA");
    if (decision->spans_hosts && node->fabric->rdma_ports.count == 0)
        strvec_push(missing, "no RDMA port is active");
    if (!openmpi || has(node, FABRIC_UCX_GPU))
        return;
    if (decision->spans_hosts || uses_amd(decision))
        strvec_pushf(missing, "no UCX with %s support is installed", toolkit(decision));
    else if (has(node, FABRIC_MPI_GPU) && !uses_smcuda_ipc(decision))
        strvec_pushf(missing, "no UCX with CUDA support is installed, and %s",
                     find_split_host(decision->request) ? "the GPUs are in separate slots"
                     : has(node, FABRIC_GPU_PEERS)      ? "smcuda's IPC is switched off"
                                                        : "the GPUs are not known to be peers");
}

/* One entry for each node that lacks something, up to a few, and one for each choice in the way. */
static void find_missing(const struct decision *decision, struct strvec *obstacles)
{
    size_t lacking_nodes = 0;
    for (size_t i = 0; i < decision->request->node_count; i++) {
        const struct transport_node *node = &decision->request->nodes[i];
        AUTO_STRVEC struct strvec missing = {0};
        find_missing_on_node(decision, node, &missing);
        AUTO_FREE char *list = strvec_join(&missing, ", ");
        if (missing.count > 0 && ++lacking_nodes <= MAX_NODES_NAMED)
            strvec_pushf(obstacles, "on node %d (%s) %s", node->number, node->host_name, list);
    }
    if (lacking_nodes > MAX_NODES_NAMED)
        strvec_pushf(obstacles, "and so on for %zu nodes in all", lacking_nodes);
    if (decision->install->kind != MPI_KIND_OPENMPI)
        return;
    if (is_false(setting_of_user(decision, "OMPI_MCA_opal_cuda_support")))
        strvec_push(obstacles, "the MCA parameter opal_cuda_support is off");
    if ((decision->everywhere & FABRIC_UCX_GPU) && choice_against_ucx(decision) &&
        (decision->spans_hosts || !uses_smcuda_ipc(decision)))
        strvec_push(obstacles, choice_against_ucx(decision));
}

static int require_direct_path(const struct decision *decision, struct error *error)
{
    AUTO_STRVEC struct strvec obstacles = {0};
    if (!decision->has_gpus)
        strvec_push(&obstacles, "no node was granted a GPU (see request_gpus)");
    find_missing(decision, &obstacles);
    if (obstacles.count == 0)
        return 0;
    AUTO_FREE char *list = strvec_join(&obstacles, "; ");
    return error_set(error, "--gpudirect require: %.1900s; supply that, or use --gpudirect auto",
                     list);
}

static bool has_several_gpus(const struct transport_request *request)
{
    size_t count = 0;
    for (size_t i = 0; i < request->node_count; i++)
        count += request->nodes[i].gpus->count;
    return count > 1;
}

static void write_notes(const struct decision *decision)
{
    struct strvec *notes = &decision->transport->notes;
    const struct transport_node *split = find_split_host(decision->request);
    const struct transport_node *unsure = lacking(decision, FABRIC_PEER_MEMORY);
    AUTO_STRVEC struct strvec obstacles = {0};
    find_missing(decision, &obstacles);

    if (split && !uses_amd(decision))
        strvec_pushf(notes,
                     "the job's GPUs on %s are in separate slots, which HTCondor hides from each "
                     "other, so copies between them may pass through host memory; ask for fewer, "
                     "larger slots",
                     split->host_name);
    if (obstacles.count > 0 && has_several_gpus(decision->request))
        strvec_pushf(notes, "no GPUDirect, since %s; --gpudirect require lists all that is missing",
                     obstacles.items[0]);
    if (obstacles.count == 0 && decision->spans_hosts && unsure)
        strvec_pushf(notes,
                     "whether GPUDirect RDMA works on %s is unknown: no peer-memory module is "
                     "loaded, and dma-buf cannot be seen without trying; --check tries",
                     unsure->host_name);
}

int transport_decide_gpus(struct decision *decision, struct error *error)
{
    const enum gpudirect wish = decision->request->gpudirect;
    if (wish == GPUDIRECT_REQUIRE && require_direct_path(decision, error) < 0)
        return -1;
    if (!decision->has_gpus)
        return 0;
    choose_path(decision);
    if (wish != GPUDIRECT_OFF)
        write_notes(decision);
    return 0;
}
