/* The transport hooks of MPICH's descriptor. MPICH's network layer is fixed when it is built, so
 * there is little to choose, and these mostly forecast. */
#include "mpich_transport.h"

#include "base/alloc.h"
#include "transport_settings.h"

/* MPICH's segments are always in /dev/shm. Slots that each have their own get a Hydra proxy each,
 * and pass for separate hosts. */
static void isolate(struct decision *decision, const struct isolation *isolation)
{
    const struct transport_node *apart = isolation->memory ? isolation->memory : isolation->dev_shm;
    if (isolation->pids)
        setting_make(decision, "MPIR_CVAR_CH4_CMA_ENABLE", "0");
    if (isolation->falsely_near)
        setting_make(decision, "MPIR_CVAR_NOLOCAL", "1");
    if (!isolation->falsely_near && !setting_is_mentioned(decision, "MPIR_CVAR_NO*LOCAL") &&
        !setting_is_mentioned(decision, "MPIR_CVAR_*_CLIQUES") &&
        !setting_is_mentioned(decision, "I_MPI_FABRICS")) {
        decision->forecast.within_slot = CARRIER_MEMORY;
        decision->forecast.between_slots = apart ? CARRIER_UNKNOWN : CARRIER_MEMORY;
    }
    if (apart)
        strvec_pushf(&decision->transport->notes,
                     "the slots on %s cannot share files in /dev/shm, so MPICH treats them as "
                     "separate hosts; one larger slot a host would cure that",
                     apart->host_name);
}

static void choose_gpu_path(struct decision *decision)
{
    if (gpu_node_lacking(decision, FABRIC_MPI_GPU)) {
        decision->gpu_path = NO_GPU_PATH;
        decision->gpu_refusal =
            decision->amd ? "this MPI has no ROCm support" : "this MPI has no CUDA support";
        return;
    }
    decision->gpu_path = "as MPICH sees fit";
    const bool is_off = decision->request->gpudirect == GPUDIRECT_OFF;
    /* MPICH tries IPC between all ranks that share /dev/shm, and aborts if that fails. It has no
     * switch for it, only a least size, which a buffer that is sent again is spared. */
    if (is_off || decision->has_non_peers || decision->has_walled_gpus) {
        setting_make(decision, "MPIR_CVAR_CH4_IPC_GPU_P2P_THRESHOLD", "2147483647");
        setting_make(decision, "MPIR_CVAR_CH4_IPC_MAP_REPEAT_ADDR", "0");
        decision->gpu_path = "as MPICH sees fit, but not by its own IPC";
    }
    if (is_off && (decision->somewhere & FABRIC_MPI_OFI))
        strvec_push(&decision->transport->notes, "--gpudirect off does not reach libfabric");
}

/* The library is libmpi.so.12, or in MVAPICH libmpi.so.0, unless Debian has renamed it. */
char *mpich_find_library_with(const struct mpi_install *install, const char *text)
{
    return install_find_library_with(install, mpich_descriptor.layout->places, "libmpich.so.12",
                                     "libmpi.so.[01]*", text);
}

static char *find_ucx_client(const struct mpi_install *install)
{
    return mpich_find_library_with(install, "libucp.so");
}

static void survey(struct fabric *fabric, const struct mpi_install *install, bool amd)
{
    (void)amd;
    AUTO_FREE char *ofi_client = mpich_find_library_with(install, "libfabric.so");
    if (ofi_client)
        fabric->features |= FABRIC_MPI_OFI;
}

static void forecast(struct decision *decision)
{
    struct forecast *result = &decision->forecast;
    const int layers = decision->somewhere & (FABRIC_UCX | FABRIC_MPI_OFI);
    /* A build for UCX may have no shared memory of its own, as Debian's 4.2 has not. */
    if ((layers & FABRIC_UCX) && !ucx_shares_memory(decision))
        result->within_slot = result->between_slots = CARRIER_UNKNOWN;
    if (layers == FABRIC_UCX)
        forecast_ucx_between_hosts(decision);
    else if (!(decision->somewhere & FABRIC_ANY_PORT) &&
             !setting_is_mentioned(decision, "*FI_*PROVIDER"))
        result->between_hosts = CARRIER_TCP;
    result->has_chosen_interface = setting_is_mentioned(decision, "FI_*_IFACE") ||
                                   setting_is_mentioned(decision, "MPIR_CVAR_*_IFACE") ||
                                   setting_is_mentioned(decision, "UCX_NET_DEVICES");
    result->layer = layers == FABRIC_UCX       ? "MPICH over UCX"
                    : layers == FABRIC_MPI_OFI ? "MPICH over libfabric"
                                               : "MPICH";
    strvec_push(&decision->reasons, "MPICH uses the network layer that it was built with");
}

const struct mpi_transport_hooks mpich_transport_hooks = {
    .find_ucx_client = find_ucx_client,
    .survey = survey,
    .isolate = isolate,
    .choose_gpu_path = choose_gpu_path,
    .forecast = forecast,
};
