/* Chooses how Open MPI 4.1 and 5.0 carry GPU buffers. That follows from the pml: ucx hands them to
 * UCX, cm to the network's own library, and ob1 to smcuda or to a copy in host memory. So this file
 * first steers the pml, and then says what that pml will do.
 *
 * UCX and smcuda both try CUDA IPC for each pair of ranks on a host, and fall back on host memory.
 * UCX is preferred, since 5.0's smcuda serves only a program that has opened its GPU before
 * MPI_Init, and most programs do that afterwards. */
#include "openmpi_gpu.h"

#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "openmpi_forecast.h"

#define SMCUDA_IPC "OMPI_MCA_btl_smcuda_use_cuda_ipc"

static bool is_false(const char *value)
{
    return value && text_matches(value, "0|[fFnNdD]*|[oO][fF][fF]");
}

/* Whether one of UCX's lists has an item, which it may name by itself or by an alias. */
static bool ucx_list_has(const struct decision *decision, const char *variable, const char *name,
                         const char *alias)
{
    const char *list = setting_in_force(decision, variable);
    if (!list || text_equal(list, "all"))
        return true;
    const bool by_alias = setting_allows(decision, variable, alias);
    const bool by_name = setting_allows(decision, variable, name);
    return *list == '^' ? by_alias && by_name : by_alias || by_name;
}

/* Whether UCX keeps the GPU transport of this kind: "copy", without which it takes a device pointer
 * for host memory, or "ipc". */
static bool ucx_has_transport(const struct decision *decision, const char *kind)
{
    const char *alias = decision->amd ? "rocm" : "cuda";
    AUTO_FREE char *name = xformat("%s_%s", alias, kind);
    return ucx_list_has(decision, "UCX_TLS", name, alias);
}

/* Whether the settings leave UCX a way that needs no Mellanox adapter. Open MPI would notice that
 * they do not and take ob1, unless it is forced. */
static bool ucx_works_without_mellanox(const struct decision *decision)
{
    static const char *const lists[] = {"OMPI_MCA_opal_common_ucx_tls", "OMPI_MCA_pml_ucx_tls",
                                        "OMPI_MCA_opal_common_ucx_devices",
                                        "OMPI_MCA_pml_ucx_devices"};
    const char *devices = setting_in_force(decision, "UCX_NET_DEVICES");
    for (size_t i = 0; i < LENGTH(lists); i++)
        if (setting_in_force(decision, lists[i]) &&
            !text_equal(setting_in_force(decision, lists[i]), "any"))
            return false;
    return (ucx_list_has(decision, "UCX_TLS", "tcp", "tcp") &&
            !(devices && strchr(devices, ':'))) ||
           (!decision->spans_hosts && ucx_list_has(decision, "UCX_TLS", "shm", "sm"));
}

static bool is_off(const struct decision *decision)
{
    return decision->request->gpudirect == GPUDIRECT_OFF;
}

/* Open MPI 4.1 knows nothing of ROCm, and only passes its buffers on to UCX. */
static bool has_only_ucx_for_gpus(const struct decision *decision)
{
    return decision->amd && decision->install->major == 4;
}

static bool needs_early_context(const struct decision *decision)
{
    return !decision->amd && decision->install->major >= 5;
}

/* Why UCX would crash on a device pointer, or NULL. */
static const char *find_ucx_defect(struct decision *decision)
{
    const struct transport_node *node = gpu_node_lacking(decision, FABRIC_UCX_GPU);
    if (node && node->fabric->ucx_gpu_error)
        return decision_keep(decision, xformat("the UCX on %s cannot load its %s support (%s)",
                                               node->host_name, decision->toolkit,
                                               node->fabric->ucx_gpu_error));
    if (node)
        return decision_keep(
            decision, xformat("%s has no UCX with %s support", node->host_name, decision->toolkit));
    if (!(decision->everywhere & FABRIC_UCX))
        return "some host has no UCX";
    const char *module = decision->amd ? "rocm" : "cuda";
    if (!ucx_list_has(decision, "UCX_MODULES", module, module))
        return "UCX_MODULES leaves out the GPU module";
    return ucx_has_transport(decision, "copy") ? NULL : "UCX_TLS leaves out the GPU transports";
}

static bool has_chosen_provider(const struct decision *decision)
{
    return setting_chosen_by_user(decision, "FI_PROVIDER") ||
           setting_is_mentioned(decision, "OMPI_MCA_*_ofi_provider_include");
}

/* Which setting asks for another pml than ucx, or NULL. Only ob1 uses btls, and only cm uses an mtl
 * or a provider of libfabric. */
static const char *find_choice_against_ucx(const struct decision *decision)
{
    if (!setting_is_open(decision, "OMPI_MCA_pml"))
        return setting_allows(decision, "OMPI_MCA_pml", "ucx")
                   ? NULL
                   : "the MCA parameter pml leaves out UCX";
    if (setting_chosen_by_user(decision, "OMPI_MCA_mtl"))
        return "the MCA parameter mtl leaves out UCX";
    if (has_chosen_provider(decision))
        return "a provider of libfabric has been chosen";
    return setting_chosen_by_user(decision, "OMPI_MCA_btl") ? "the MCA parameter btl leaves out UCX"
                                                            : NULL;
}

/* Whether some host has an active port that Open MPI keeps UCX away from, and the job has no
 * Mellanox network to use instead. */
static bool has_foreign_ports(const struct decision *decision)
{
    return (decision->somewhere & (FABRIC_OFI_PORT | FABRIC_OTHER_PORT)) &&
           !(decision->network & FABRIC_MELLANOX_PORT);
}

/* Whether UCX is worth having even though it must then leave the foreign ports alone. It is for
 * AMD's GPUs, which have no smcuda, and for 5.0, unless a network of libfabric's would be lost. */
static bool gains_from_ucx_over_tcp(const struct decision *decision)
{
    if (decision->amd)
        return !(decision->spans_hosts && (decision->network & FABRIC_OFI_PORT));
    return needs_early_context(decision) && !(decision->somewhere & FABRIC_OFI_PORT);
}

/* Why the job is not moved to UCX, or NULL. */
static const char *find_reason_against_ucx(const struct decision *decision, const char *defect)
{
    const char *choice = find_choice_against_ucx(decision);
    if (choice || defect || !setting_is_open(decision, "OMPI_MCA_pml"))
        return choice ? choice : defect;
    if (decision->network & FABRIC_MELLANOX_PORT)
        return NULL;
    /* Open MPI would not choose UCX here, so the job must lose nothing by it. */
    if (!ucx_works_without_mellanox(decision))
        return "UCX's settings ask for an adapter that the hosts lack";
    if (!decision->amd && ucx_has_transport(decision, "ipc") == is_off(decision))
        return is_off(decision) ? "UCX_TLS keeps cuda_ipc" : "UCX_TLS leaves out cuda_ipc";
    if (decision->request->spawns && needs_early_context(decision))
        return "a program that spawns can hang in UCX's MPI_Finalize (--spawn no says that it does "
               "not)";
    if (has_foreign_ports(decision) && !gains_from_ucx_over_tcp(decision))
        return "UCX is not forced on adapters other than Mellanox's (--mca pml ucx does that)";
    return NULL;
}

/* Forces pml/ucx, and widens its lists of transports and devices. Left alone, it outranks ob1 only
 * on Mellanox adapters; forced, it aborts on any other unless both lists are widened. */
static void force_ucx(struct decision *decision)
{
    if (setting_is_open(decision, "OMPI_MCA_pml")) {
        if (has_foreign_ports(decision))
            setting_exclude_from_ucx(decision, "ib");
        setting_make(decision, "OMPI_MCA_pml", "ucx");
    }
    if (setting_is_open(decision, "OMPI_MCA_osc"))
        setting_admit(decision, "OMPI_MCA_osc", "ucx");
    if (!setting_is_mentioned(decision, "OMPI_MCA_*_ucx_tls"))
        setting_make(decision, "OMPI_MCA_opal_common_ucx_tls", "any");
    if (!setting_is_mentioned(decision, "OMPI_MCA_*_ucx_devices"))
        setting_make(decision, "OMPI_MCA_opal_common_ucx_devices", "any");
    decision->needs_ucx = true;
    strvec_pushf(&decision->reasons, "every host with GPUs has a UCX with %s support",
                 decision->toolkit);
}

/* Excludes a UCX that cannot take device pointers. On a Mellanox adapter Open MPI would select it
 * all the same. */
static void avoid_ucx(struct decision *decision, const char *defect)
{
    if (!openmpi_may_select_ucx(decision) || !setting_is_open(decision, "OMPI_MCA_pml"))
        return;
    setting_exclude(decision, "OMPI_MCA_pml", "ucx");
    if (!decision->needs_ucx && setting_is_open(decision, "OMPI_MCA_osc"))
        setting_exclude(decision, "OMPI_MCA_osc", "ucx");
    if (decision->spans_hosts && (decision->network & FABRIC_MELLANOX_PORT))
        strvec_pushf(
            &decision->transport->warnings,
            "%s, so the job runs without UCX and may not use %s; if the program passes MPI "
            "no GPU buffers, add --mca pml ucx",
            defect, port_kind_name(decision->network));
}

/* Leaves ob1 in place of a pml/cm that nobody has asked for. libfabric has providers for any verbs
 * adapter, and whether one of them would take the job from smcuda cannot be told from files. */
static void avoid_chance_of_cm(struct decision *decision)
{
    if (openmpi_forecast_pml(decision) == PML_UNKNOWN &&
        setting_is_open(decision, "OMPI_MCA_pml") && !(decision->network & FABRIC_OFI_PORT) &&
        !has_chosen_provider(decision) && !setting_chosen_by_user(decision, "OMPI_MCA_mtl"))
        setting_exclude(decision, "OMPI_MCA_pml", "cm");
}

static void steer_pml(struct decision *decision, const char *defect, const char *against)
{
    if (!against)
        force_ucx(decision);
    else if (defect && !has_only_ucx_for_gpus(decision) && ucx_has_transport(decision, "copy"))
        avoid_ucx(decision, defect);
    avoid_chance_of_cm(decision);
    const enum pml pml = openmpi_forecast_pml(decision);
    if (against && (pml == PML_UCX ? defect != NULL : pml != PML_OFI && pml != PML_PSM2))
        strvec_push(&decision->reasons, pml == PML_UCX ? defect : against);
}

/* UCX's newer protocols hang on a GPU buffer for a process that has no GPU. The older ones do not,
 * but in UCX 1.22 they have no one-sided operations, so other components must serve MPI windows. */
static void choose_ucx_protocols(struct decision *decision)
{
    for (size_t i = 0; i < decision->request->node_count; i++)
        if (decision->request->nodes[i].gpus->count == 0)
            setting_make(decision, "UCX_PROTO_ENABLE", "n");
    if (is_false(setting_in_force(decision, "UCX_PROTO_ENABLE")))
        setting_exclude(decision, "OMPI_MCA_osc", "ucx");
}

/* A node without GPUs on a host where another node has some; or NULL. */
static const struct transport_node *find_mixed_host(const struct transport_request *request)
{
    for (const struct transport_node *node = request->nodes + 1;
         node < request->nodes + request->node_count; node++)
        if (node->host == node[-1].host && !node->gpus->count != !node[-1].gpus->count)
            return node->gpus->count ? node - 1 : node;
    return NULL;
}

/* Makes smcuda's settings, whatever the pml, since MPI windows use btls too. Returns why it will
 * not use IPC, or NULL.
 *
 * In 5.0 the ranks of a host that have opened their GPU wait in MPI_Init for all others there to
 * start smcuda too, which a rank without a GPU never does. It is excluded in two ways, since the
 * user may have set either variable. */
static const char *tune_smcuda(struct decision *decision)
{
    const struct gpu_reach *reach = decision->reach;
    const struct transport_node *mixed = find_mixed_host(decision->request);
    if (mixed && needs_early_context(decision)) {
        setting_make(decision, "OMPI_MCA_btl_base_exclude", "smcuda");
        setting_exclude(decision, "OMPI_MCA_btl", "smcuda");
        return decision_keep(decision, xformat("smcuda would hang, as node %d on %s has no GPU",
                                               mixed->number, mixed->host_name));
    }
    const size_t hopeful = reach[WITHIN_SLOT].reachable + reach[WITHIN_SLOT].unknown +
                           reach[BETWEEN_SLOTS].reachable + reach[BETWEEN_SLOTS].unknown;
    const bool was_off = is_false(setting_in_force(decision, SMCUDA_IPC));
    /* Where it cannot work, smcuda would try IPC for each message and complain. */
    if (is_off(decision) || (hopeful == 0 && reach[WITHIN_SLOT].pairs + reach[BETWEEN_SLOTS].pairs))
        setting_make(decision, SMCUDA_IPC, "0");
    if (!setting_allows(decision, "OMPI_MCA_btl", "smcuda"))
        return "the MCA parameter btl leaves out smcuda";
    return was_off || (is_off(decision) && is_false(setting_in_force(decision, SMCUDA_IPC)))
               ? "smcuda's IPC is switched off"
               : NULL;
}

static const char *describe_ob1(struct decision *decision, const char *against,
                                const char *against_smcuda)
{
    const char *obstacle = against_smcuda;
    decision->ipc = obstacle ? IPC_OFF : needs_early_context(decision) ? IPC_IF_EARLY : IPC_ON;
    if (decision->ipc == IPC_IF_EARLY)
        obstacle = "Open MPI 5 without UCX uses CUDA IPC only if the program opens its GPU before "
                   "MPI_Init";
    decision->ipc_obstacle = obstacle && against
                                 ? decision_keep(decision, xformat("%s, and %s", against, obstacle))
                                 : obstacle;
    decision->rdma_obstacle = against;
    return "through Open MPI's ob1";
}

/* Only a rendezvous without copies is direct. */
static bool ucx_may_copy_large_messages(const struct decision *decision)
{
    const char *threshold = setting_in_force(decision, "UCX_RNDV_THRESH");
    const char *scheme = setting_in_force(decision, "UCX_RNDV_SCHEME");
    return (threshold && strstr(threshold, "inf")) ||
           (scheme && !text_matches(scheme, "auto|*_zcopy"));
}

static const char *describe_ucx(struct decision *decision)
{
    const bool has_ports =
        (decision->somewhere & FABRIC_ANY_PORT) &&
        (setting_of_user(decision, "UCX_TLS") || setting_allows(decision, "UCX_TLS", "ib"));
    const char *gpu_rdma = setting_in_force(decision, "UCX_IB_GPU_DIRECT_RDMA");
    decision->may_use_gpu_rdma = has_ports && !is_false(gpu_rdma);
    if (!has_ports && (decision->somewhere & FABRIC_ANY_PORT))
        decision->rdma_obstacle =
            "UCX is kept off adapters other than Mellanox's (--mca pml ucx lets it use them)";
    else if (has_ports && !decision->may_use_gpu_rdma)
        decision->rdma_obstacle = "UCX_IB_GPU_DIRECT_RDMA is off";
    /* Which of AMD's GPUs reach each other is not known. */
    decision->ipc = decision->amd ? IPC_UNKNOWN : IPC_ON;
    if (!ucx_has_transport(decision, "ipc")) {
        decision->ipc_obstacle = "UCX_TLS leaves out the transport for IPC";
        decision->ipc = IPC_OFF;
    } else if (ucx_may_copy_large_messages(decision)) {
        decision->ipc_obstacle = "UCX_RNDV_THRESH or UCX_RNDV_SCHEME has UCX copy large messages";
        decision->rdma_obstacle = decision->ipc_obstacle;
        decision->ipc = IPC_UNKNOWN;
    }
    return "through UCX";
}

/* Under pml/cm the network's own library carries GPU buffers, in ways that it does not tell. */
static const char *describe_other_pml(struct decision *decision, enum pml pml, const char *against)
{
    if (is_off(decision))
        strvec_push(&decision->transport->notes,
                    "--gpudirect off does not reach libfabric or PSM2; add --mca pml ob1 to keep "
                    "GPU buffers out of them");
    if (pml == PML_UNKNOWN)
        decision->ipc_obstacle = decision->rdma_obstacle =
            against ? against : "the settings leave open which pml Open MPI selects";
    return pml == PML_OFI    ? "through libfabric"
           : pml == PML_PSM2 ? "through PSM2, if that was built with GPU support"
                             : "through the MPI's own choice";
}

/* Returns why ranks cannot pass GPU buffers, or NULL once they can. */
static const char *enable_gpu_buffers(struct decision *decision)
{
    if (decision->amd)
        return gpu_node_lacking(decision, FABRIC_MPI_GPU) ? "this MPI has no ROCm support" : NULL;
    /* Switching CUDA on is fatal to a build without it, even on a node that has no GPU. */
    if (!(decision->everywhere & FABRIC_MPI_GPU))
        return "this MPI has no CUDA support";
    if (is_false(setting_of_user(decision, "OMPI_MCA_opal_cuda_support")))
        return "the MCA parameter opal_cuda_support is off";
    setting_make(decision, "OMPI_MCA_opal_cuda_support", "1");
    if (!(decision->everywhere & FABRIC_GPU_DRIVER))
        setting_make(decision, "OMPI_MCA_opal_warn_on_missing_libcuda", "0");
    return NULL;
}

void openmpi_choose_gpu_path(struct decision *decision)
{
    const char *defect = find_ucx_defect(decision);
    decision->gpu_path = NO_GPU_PATH;
    decision->gpu_refusal = enable_gpu_buffers(decision);
    if (decision->gpu_refusal) {
        decision->rdma_obstacle = defect;
        return;
    }
    const char *against = find_reason_against_ucx(decision, defect);
    steer_pml(decision, defect, against);
    if (!defect && openmpi_may_select_ucx(decision))
        choose_ucx_protocols(decision);
    const char *against_smcuda = decision->amd ? "ob1 has no IPC for ROCm" : tune_smcuda(decision);
    const enum pml pml = openmpi_forecast_pml(decision);
    if (defect && openmpi_may_select_ucx(decision))
        decision->ipc_obstacle = decision->rdma_obstacle = defect;
    else if (pml == PML_UCX)
        decision->gpu_path = describe_ucx(decision);
    else if (has_only_ucx_for_gpus(decision))
        decision->ipc_obstacle = decision->rdma_obstacle = against;
    else if (pml == PML_OB1)
        decision->gpu_path = describe_ob1(decision, against, against_smcuda);
    else
        decision->gpu_path = describe_other_pml(decision, pml, against);
}
