/* Chooses how Open MPI 4.1 and 5.0 carry GPU buffers. That follows from the pml: ucx hands them to
 * UCX, cm to the network's own library, and ob1 to smcuda or to a copy in host memory. So this file
 * first steers the pml, and then names the path that the forecast gives. */
#include "openmpi_gpu.h"

#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "openmpi_forecast.h"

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

static bool is_off(const struct decision *decision)
{
    return decision->request->gpudirect == GPUDIRECT_OFF;
}

/* Open MPI 4.1 knows nothing of ROCm, and only passes its buffers on to UCX. */
static bool has_only_ucx_for_gpus(const struct decision *decision)
{
    return decision->amd && decision->install->major == 4;
}

/* Why UCX would crash on a device pointer, or NULL. */
static const char *find_ucx_defect(const struct decision *decision)
{
    if (!(decision->everywhere & FABRIC_UCX_GPU))
        return decision->amd ? "some host has no UCX with ROCm support"
                             : "some host has no UCX with CUDA support";
    if (!(decision->everywhere & FABRIC_GPU_DRIVER))
        return "some host has no GPU driver, which UCX needs for GPU buffers";
    return ucx_tls_allows_gpus(decision) ? NULL : "UCX_TLS leaves out the GPU transports";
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

/* Why the job is not moved to UCX, or NULL. AMD's GPUs have no smcuda to fall back on, so they take
 * UCX unless that would cost them a network of libfabric's. */
static const char *find_reason_against_ucx(const struct decision *decision)
{
    const char *reason = find_choice_against_ucx(decision);
    reason = reason ? reason : find_ucx_defect(decision);
    if (reason || !has_foreign_ports(decision) || !setting_is_open(decision, "OMPI_MCA_pml"))
        return reason;
    if (decision->amd && !(decision->spans_hosts && (decision->network & FABRIC_OFI_PORT)))
        return NULL;
    return "UCX is not forced on adapters other than Mellanox's (--mca pml ucx does that)";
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
    strvec_pushf(&decision->reasons, "every host has a UCX with %s support", decision->toolkit);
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

static void steer_pml(struct decision *decision)
{
    const char *against = find_reason_against_ucx(decision);
    const char *defect = find_ucx_defect(decision);
    if (!against && (!is_off(decision) || has_only_ucx_for_gpus(decision)))
        force_ucx(decision);
    else if (defect && !has_only_ucx_for_gpus(decision) && ucx_tls_allows_gpus(decision))
        avoid_ucx(decision, defect);
    avoid_chance_of_cm(decision);
    const enum pml pml = openmpi_forecast_pml(decision);
    if (against && (pml == PML_UCX ? defect != NULL : pml != PML_OFI && pml != PML_PSM2))
        strvec_push(&decision->reasons, pml == PML_UCX ? defect : against);
}

/* Whether smcuda's CUDA IPC is sure to work; smcuda aborts if it fails. Its own test of whether two
 * ranks' devices are peers goes by their indices, and is skipped when those are equal, as they are
 * when each rank sees only its own. */
static bool smcuda_ipc_is_safe(const struct decision *decision)
{
    return !decision->shut_slot &&
           !gpu_node_lacking(decision,
                             decision->split_host ? FABRIC_HOST_GPU_PEERS : FABRIC_GPU_PEERS);
}

static bool uses_smcuda_ipc(const struct decision *decision)
{
    const char *choice = setting_of_user(decision, "OMPI_MCA_btl_smcuda_use_cuda_ipc");
    return !decision->amd && setting_allows(decision, "OMPI_MCA_btl", "smcuda") &&
           (choice ? !is_false(choice) : !is_off(decision) && smcuda_ipc_is_safe(decision));
}

static const char *name_ob1_path(struct decision *decision)
{
    if (!uses_smcuda_ipc(decision))
        return is_off(decision) ? "through host memory (--gpudirect off)" : "through host memory";
    decision->forecast.btl = "smcuda";
    return decision->spans_hosts ? "by CUDA IPC within a host, through host memory between hosts"
                                 : "by CUDA IPC within a host";
}

static const char *name_path(struct decision *decision)
{
    const enum pml pml = openmpi_forecast_pml(decision);
    if (openmpi_may_select_ucx(decision) && find_ucx_defect(decision))
        return NO_GPU_PATH;
    if (pml == PML_UCX && is_off(decision) && setting_of_user(decision, "UCX_IB_GPU_DIRECT_RDMA"))
        return "through UCX, as UCX_IB_GPU_DIRECT_RDMA says";
    if (pml == PML_UCX && is_off(decision))
        return setting_of_user(decision, "UCX_TLS") ? "through UCX, as UCX_TLS says"
                                                    : "through host memory (--gpudirect off)";
    if (pml == PML_UCX)
        return "through UCX";
    if (has_only_ucx_for_gpus(decision))
        return NO_GPU_PATH;
    if (pml == PML_OB1)
        return name_ob1_path(decision);
    if (is_off(decision))
        strvec_push(&decision->transport->notes,
                    "--gpudirect off does not reach libfabric or PSM2; add --mca pml ob1 to keep "
                    "GPU buffers out of them");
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
    decision->gpu_refusal = enable_gpu_buffers(decision);
    if (decision->gpu_refusal) {
        decision->gpu_path = NO_GPU_PATH;
        return;
    }
    steer_pml(decision);
    if (!decision->amd && !uses_smcuda_ipc(decision) &&
        (is_off(decision) || openmpi_forecast_pml(decision) != PML_UCX))
        setting_make(decision, "OMPI_MCA_btl_smcuda_use_cuda_ipc", "0");
    decision->gpu_path = name_path(decision);
}

/* Under pml/cm the network's own library carries GPU buffers, and UCX is not needed. */
static bool runs_on_cm(const struct decision *decision)
{
    return text_equal(decision->forecast.pml, "cm") && !has_only_ucx_for_gpus(decision);
}

void openmpi_find_missing(const struct decision *decision, const struct transport_node *node,
                          struct strvec *missing)
{
    if (node_has(node, FABRIC_UCX_GPU) || runs_on_cm(decision))
        return;
    if (decision->spans_hosts || decision->amd || text_equal(decision->forecast.pml, "ucx"))
        strvec_pushf(missing, "no UCX with %s support is installed", decision->toolkit);
    else if (node_has(node, FABRIC_MPI_GPU) && !uses_smcuda_ipc(decision))
        strvec_pushf(missing, "no UCX with CUDA support is installed, and %s",
                     decision->split_host               ? "the GPUs are in separate slots"
                     : node_has(node, FABRIC_GPU_PEERS) ? "smcuda's IPC is switched off"
                                                        : "the GPUs are not known to be peers");
}

void openmpi_find_obstacles(const struct decision *decision, struct strvec *obstacles)
{
    const int needed = FABRIC_UCX_GPU | FABRIC_GPU_DRIVER;
    const char *against = find_reason_against_ucx(decision);
    if (is_false(setting_of_user(decision, "OMPI_MCA_opal_cuda_support")))
        strvec_push(obstacles, "the MCA parameter opal_cuda_support is off");
    if ((decision->everywhere & needed) != needed || runs_on_cm(decision))
        return;
    if (text_equal(decision->forecast.pml, "ucx"))
        against = find_ucx_defect(decision);
    else if (!decision->spans_hosts && uses_smcuda_ipc(decision))
        against = NULL;
    if (against)
        strvec_push(obstacles, against);
    else if (decision->spans_hosts && (decision->somewhere & FABRIC_ANY_PORT) &&
             decision->forecast.between_hosts == CARRIER_TCP)
        strvec_push(obstacles, "UCX is kept off adapters other than Mellanox's (--mca pml ucx lets "
                               "it use them)");
}
