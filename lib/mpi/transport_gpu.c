/* Chooses the path that GPU buffers take, and names what is missing for a direct one. These are
 * steps of transport_decide(); the MPI's hooks make its own settings. */
#include "base/alloc.h"
#include "descriptor.h"
#include "transport_steps.h"

enum { MAX_NODES_NAMED = 8 };

/* Carries out --gpudirect off in NCCL and UCX. Device pointers still work, by way of host memory.
 */
static void switch_direct_paths_off(struct decision *decision)
{
    setting_make(decision, "NCCL_P2P_DISABLE", "1");
    setting_make(decision, "NCCL_NET_GDR_LEVEL", "LOC");
    if (decision->somewhere & FABRIC_UCX_GPU)
        setting_exclude_from_ucx(decision, decision->amd ? "rocm_ipc" : "cuda_ipc");
    if ((decision->somewhere & FABRIC_UCX_GPU) && (decision->somewhere & FABRIC_RDMA))
        setting_make(decision, "UCX_IB_GPU_DIRECT_RDMA", "no");
}

void transport_choose_gpu_path(struct decision *decision)
{
    if (!decision->has_gpus)
        return;
    if (decision->request->gpudirect == GPUDIRECT_OFF)
        switch_direct_paths_off(decision);
    if (decision->hooks->choose_gpu_path)
        decision->hooks->choose_gpu_path(decision);
}

static void find_missing_on_node(const struct decision *decision, const struct transport_node *node,
                                 struct strvec *missing)
{
    const bool job_wide = decision->mpi && decision->mpi->gpu_support_is_job_wide;
    const bool has_gpus = node->gpus->count > 0;
    if (decision->mpi && (has_gpus || (job_wide && !decision->amd)) &&
        !node_has(node, FABRIC_MPI_GPU))
        strvec_pushf(missing, "%s was built without %s", node->install->description,
                     decision->toolkit);
    if ((has_gpus || (job_wide && decision->spans_hosts)) && !node_has(node, FABRIC_GPU_DRIVER))
        strvec_pushf(missing, "no %s driver is loaded", decision->amd ? "AMD" : "NVIDIA");
    if (decision->spans_hosts && node->fabric->rdma_ports.count == 0)
        strvec_push(missing, "no RDMA port is active");
    AUTO_FREE char *low_memlock = transport_find_low_memlock(decision, node);
    if (low_memlock && decision->request->gpudirect == GPUDIRECT_REQUIRE)
        strvec_push(missing, low_memlock); /* otherwise it gets a warning of its own */
    if (decision->hooks->find_missing)
        decision->hooks->find_missing(decision, node, missing);
}

/* Pushes what stands in the way of GPUDirect: an entry for each node that lacks something, up to
 * MAX_NODES_NAMED, and one for each of the user's settings that rules it out. */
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
    if (decision->hooks->find_obstacles)
        decision->hooks->find_obstacles(decision, obstacles);
}

static int require_direct_path(const struct decision *decision, struct error *error)
{
    AUTO_STRVEC struct strvec obstacles = {0};
    if (!decision->has_gpus)
        strvec_push(&obstacles, "no node was granted a GPU (see request_gpus)");
    find_missing(decision, &obstacles);
    if (decision->install->kind == MPI_KIND_UNKNOWN)
        strvec_push(&obstacles, "the program's MPI cannot be examined from outside");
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
    const struct transport_node *shut = decision->shut_slot;
    const struct transport_node *unsure = gpu_node_lacking(decision, FABRIC_PEER_MEMORY);
    AUTO_STRVEC struct strvec obstacles = {0};
    find_missing(decision, &obstacles);

    if (shut && !decision->amd)
        strvec_pushf(notes,
                     "the job's GPUs on %s are in separate slots, which %s, so copies between them "
                     "may pass through host memory; ask for fewer, larger slots",
                     shut->host_name,
                     !shut->shares_dev_shm ? "each have their own /dev/shm"
                     : !shut->shares_pids  ? "differ in user or PID namespace"
                                           : "cannot open each other's GPUs");
    if (obstacles.count > 0 && has_several_gpus(decision->request))
        strvec_pushf(notes, "no GPUDirect, since %s; --gpudirect require lists all that is missing",
                     obstacles.items[0]);
    if (obstacles.count == 0 && decision->spans_hosts && unsure)
        strvec_pushf(notes,
                     "whether GPUDirect RDMA works on %s is unknown: no peer-memory module is "
                     "loaded, and dma-buf cannot be seen without trying; --check tries",
                     unsure->host_name);
}

int transport_judge_gpu_path(struct decision *decision, struct error *error)
{
    const enum gpudirect mode = decision->request->gpudirect;
    if (mode == GPUDIRECT_REQUIRE && require_direct_path(decision, error) < 0)
        return -1;
    if (decision->has_gpus && mode != GPUDIRECT_OFF)
        write_notes(decision);
    return 0;
}
