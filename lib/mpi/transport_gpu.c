/* Chooses the path that GPU buffers take, forecasts it for each kind of pair, and names what is
 * missing for a direct one. These are steps of transport_decide(); the MPI's hooks make its own
 * settings, and gpu_reach.c says what the hardware allows. */
#include "base/alloc.h"
#include "base/text.h"
#include "descriptor.h"
#include "transport_steps.h"

enum { MAX_NODES_NAMED = 8 };

/* The pairs of GPUs about which find_obstacles() is asked. */
enum scope { ON_ONE_HOST = 1, ACROSS_HOSTS = 2 };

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
    transport_find_gpu_reach(decision);
    if (decision->request->gpudirect == GPUDIRECT_OFF)
        switch_direct_paths_off(decision);
    /* NCCL tries IPC between all slots that share /dev/shm, and does not fall back. */
    if (decision->has_walled_gpus && !decision->amd)
        setting_make(decision, "NCCL_P2P_DISABLE", "1");
    /* UCX remembers for each GPU whether IPC has worked, and aborts if it later fails. */
    if (decision->has_torn_gpu && !decision->amd && (decision->somewhere & FABRIC_UCX_GPU)) {
        setting_exclude_from_ucx(decision, "cuda_ipc");
        strvec_push(&decision->reasons, "UCX's IPC fails on a GPU that is in two separate slots");
    }
    if (decision->hooks->choose_gpu_path)
        decision->hooks->choose_gpu_path(decision);
    /* UCX's cache of memory types learns of allocations through a library that needs CUDA's
     * runtime. Where that is missing, UCX takes every pointer for host memory, and hangs or
     * crashes. What a rank will find depends on its wrappers and its container, so UCX is always
     * told to ask the driver instead. */
    if (decision->install->kind == MPI_KIND_UNKNOWN ||
        ((decision->somewhere & FABRIC_UCX_GPU) && decision->gpu_path != NO_GPU_PATH))
        setting_make(decision, "UCX_MEMTYPE_CACHE", "n");
}

static enum gpu_route forecast_route(const struct decision *decision, enum pair_kind kind)
{
    const struct gpu_reach *reach = &decision->reach[kind];
    const enum gpu_route without_ipc = decision->may_use_gpu_rdma ? ROUTE_UNKNOWN : ROUTE_HOST;
    if (decision->ipc == IPC_UNKNOWN || reach->pairs == 0)
        return ROUTE_UNKNOWN;
    if (kind == BETWEEN_HOSTS || decision->ipc == IPC_OFF || reach->reachable + reach->unknown == 0)
        return without_ipc;
    return reach->reachable == reach->pairs ? ROUTE_IPC : ROUTE_IPC_FOR_PEERS;
}

static void find_missing_on_node(const struct decision *decision, const struct transport_node *node,
                                 int scope, struct strvec *missing)
{
    const bool job_wide = decision->mpi && decision->mpi->gpu_support_is_job_wide;
    const bool has_gpus = node->gpus->count > 0;
    if (decision->mpi && (has_gpus || (job_wide && !decision->amd)) &&
        !node_has(node, FABRIC_MPI_GPU))
        strvec_pushf(missing, "%s was built without %s", node->install->description,
                     decision->toolkit);
    if (has_gpus && !node_has(node, FABRIC_GPU_DRIVER))
        strvec_pushf(missing, "no %s driver is loaded", decision->amd ? "AMD" : "NVIDIA");
    if ((scope & ACROSS_HOSTS) && node->fabric->rdma_ports.count == 0)
        strvec_push(missing, "no RDMA port is active");
    AUTO_FREE char *low_memlock = transport_find_low_memlock(decision, node);
    if (low_memlock && decision->request->gpudirect == GPUDIRECT_REQUIRE)
        strvec_push(missing, low_memlock); /* otherwise it gets a warning of its own */
}

static void push_once(struct strvec *obstacles, const char *obstacle)
{
    if (obstacle)
        strvec_push_unique(obstacles, obstacle);
}

/* Pushes what stands in the way of GPUDirect: an entry for each node that lacks something, up to
 * MAX_NODES_NAMED, then what the hardware rules out, and then what the MPI does. */
static void find_obstacles(const struct decision *decision, int scope, struct strvec *obstacles)
{
    size_t lacking_nodes = 0;
    for (size_t i = 0; i < decision->request->node_count; i++) {
        const struct transport_node *node = &decision->request->nodes[i];
        AUTO_STRVEC struct strvec missing = {0};
        find_missing_on_node(decision, node, scope, &missing);
        AUTO_FREE char *list = strvec_join(&missing, ", ");
        if (missing.count > 0 && ++lacking_nodes <= MAX_NODES_NAMED)
            strvec_pushf(obstacles, "on node %d (%s) %s", node->number, node->host_name, list);
    }
    if (lacking_nodes > MAX_NODES_NAMED)
        strvec_pushf(obstacles, "and so on for %zu nodes in all", lacking_nodes);
    if (lacking_nodes == 0)
        push_once(obstacles, decision->gpu_refusal);
    if (scope & ON_ONE_HOST) {
        push_once(obstacles, decision->reach[WITHIN_SLOT].obstacle);
        push_once(obstacles, decision->reach[BETWEEN_SLOTS].obstacle);
        push_once(obstacles, decision->ipc_obstacle);
    }
    if (scope & ACROSS_HOSTS)
        push_once(obstacles, decision->rdma_obstacle);
}

static int find_scope(const struct decision *decision)
{
    const struct gpu_reach *reach = decision->reach;
    return (reach[WITHIN_SLOT].pairs + reach[BETWEEN_SLOTS].pairs > 0 ? ON_ONE_HOST : 0) |
           (reach[BETWEEN_HOSTS].pairs > 0 ? ACROSS_HOSTS : 0);
}

static int require_direct_path(const struct decision *decision, struct error *error)
{
    AUTO_STRVEC struct strvec obstacles = {0};
    if (!decision->has_gpus)
        strvec_push(&obstacles, "no node was granted a GPU (see request_gpus)");
    find_obstacles(decision, find_scope(decision), &obstacles);
    if (decision->install->kind == MPI_KIND_UNKNOWN)
        strvec_push(&obstacles, "the program's MPI cannot be examined from outside");
    if (obstacles.count == 0)
        return 0;
    AUTO_FREE char *list = strvec_join(&obstacles, "; ");
    return error_set(error, "--gpudirect require: %.1900s; mend that, or use --gpudirect auto",
                     list);
}

/* The caller frees it. NULL if nothing is in the way, or if the job has no such pairs. */
static char *find_first_obstacle(const struct decision *decision, int scope)
{
    AUTO_STRVEC struct strvec obstacles = {0};
    if (find_scope(decision) & scope)
        find_obstacles(decision, scope, &obstacles);
    return obstacles.count > 0 ? xstrdup(obstacles.items[0]) : NULL;
}

static void write_notes(const struct decision *decision)
{
    struct strvec *notes = &decision->transport->notes;
    const struct transport_node *unsure = gpu_node_lacking(decision, FABRIC_PEER_MEMORY);
    AUTO_FREE char *near = find_first_obstacle(decision, ON_ONE_HOST);
    AUTO_FREE char *far = find_first_obstacle(decision, ACROSS_HOSTS);
    if (near)
        strvec_pushf(notes,
                     "copies between GPUs of one host may pass through host memory, since %s; "
                     "--gpudirect require lists all that is missing",
                     near);
    if (far)
        strvec_pushf(notes, "no GPUDirect between hosts, since %s", far);
    else if ((find_scope(decision) & ACROSS_HOSTS) && unsure)
        strvec_pushf(notes,
                     "whether GPUDirect RDMA works on %s is unknown: no peer-memory module is "
                     "loaded, and dma-buf cannot be seen without trying; --check tries",
                     unsure->host_name);
}

int transport_judge_gpu_path(struct decision *decision, struct error *error)
{
    const enum gpudirect mode = decision->request->gpudirect;
    for (enum pair_kind kind = 0; kind < PAIR_KINDS; kind++)
        decision->forecast.gpu_routes[kind] = forecast_route(decision, kind);
    if (mode == GPUDIRECT_REQUIRE && require_direct_path(decision, error) < 0)
        return -1;
    if (decision->has_gpus && mode != GPUDIRECT_OFF)
        write_notes(decision);
    if (mode == GPUDIRECT_OFF && decision->ipc >= IPC_IF_EARLY)
        strvec_push(&decision->transport->warnings,
                    "--gpudirect off leaves CUDA IPC on, since your own UCX_TLS or "
                    "btl_smcuda_use_cuda_ipc asks for it; remove that setting");
    return 0;
}
