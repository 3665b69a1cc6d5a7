/* Chooses which of Open MPI's components carry the data, for 4.1 and 5.0. These are the transport
 * hooks of its descriptor, which transport_decide() calls on the head. */
#include "base/alloc.h"
#include "openmpi.h"
#include "openmpi_forecast.h"
#include "openmpi_gpu.h"

/* The file that calls a library: a component is either a file of its own or built into libmpi. */
static char *find_client(const struct mpi_install *install, const char *file, const char *library)
{
    const struct install_place *places = openmpi_layout.places;
    char *component = install_file(install, places, INSTALL_COMPONENT, file);
    if (!component && install->major >= 6) /* libmpi no longer has the components */
        component = install_find_library_with(install, places, "libopen_mpi.so", "libopen_mpi.so.*",
                                              library);
    return component
               ? component
               : install_find_library_with(install, places, "libmpi.so.40", "libmpi.so", library);
}

static char *find_ucx_client(const struct mpi_install *install)
{
    return find_client(install, "mca_pml_ucx.so", "libucp.so");
}

static bool has_mtl(const struct mpi_install *install, const char *file, const char *library)
{
    AUTO_FREE char *client = find_client(install, file, library);
    return client != NULL;
}

static void survey(struct fabric *fabric, const struct mpi_install *install, bool amd)
{
    if (has_mtl(install, "mca_mtl_ofi.so", "libfabric.so"))
        fabric->features |= FABRIC_MPI_OFI;
    if ((fabric->features & FABRIC_PSM) && has_mtl(install, "mca_mtl_psm2.so", "libpsm2.so"))
        fabric->features |= FABRIC_MPI_PSM2;
    /* 4.1 has no ROCm support to be built with, but passes ROCm's buffers on to UCX. */
    if (amd && install->major == 4 && (fabric->features & FABRIC_UCX_GPU))
        fabric->features |= FABRIC_MPI_GPU;
}

/* Excludes every component that maps a file, since each waits for ever on a peer that cannot open
 * it. MPI windows then need a one-sided component that works over any network: pt2pt in 4, and ucx
 * in 5. There btl/uct, which only osc/rdma uses, crashes as it looks for the host's topology. */
static void forgo_shared_memory(struct decision *decision)
{
    const bool is_4 = decision->install->major < 5; /* or unknown; 5 knows these names too */
    setting_exclude(decision, "OMPI_MCA_btl", is_4 ? "vader,sm,smcuda" : "sm,smcuda,uct");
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
    const struct transport_node *apart = isolation->pids ? isolation->pids : isolation->memory;
    /* MPI-IO's shared file pointers would be guarded by a semaphore in each slot's /dev/shm. */
    if (apart || isolation->dev_shm)
        setting_exclude(decision, "OMPI_MCA_sharedfp", "sm");
    if (!apart)
        return;
    forgo_shared_memory(decision);
    strvec_pushf(&decision->transport->notes,
                 "the slots on %s %s, so ranks talk over the network even there, and cannot make "
                 "shared windows; one larger slot a host would cure that",
                 apart->host_name,
                 isolation->pids ? "differ in user or PID namespace"
                                 : "have no folder in common for shared memory");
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

static bool has_mellanox_everywhere(const struct decision *decision)
{
    for (size_t i = 0; i < decision->request->node_count; i++)
        if (!node_has(&decision->request->nodes[i], FABRIC_MELLANOX_PORT))
            return false;
    return true;
}

/* Keeps all ranks on one pml, and on the best network. Each rank selects for itself, and the job
 * aborts if they differ, so a network that only some hosts have is left unused. And UCX would
 * outrank libfabric for the sake of any Mellanox card, even one that is there for Ethernet. */
static void choose_network(struct decision *decision)
{
    const int patchy = decision->somewhere & ~decision->everywhere;
    skip_absent_fabrics(decision);
    if (!setting_is_open(decision, "OMPI_MCA_pml"))
        return;
    if (!decision->network && (patchy & FABRIC_OFI_PORT) &&
        (decision->somewhere & (FABRIC_MPI_OFI | FABRIC_MPI_PSM2)))
        setting_exclude(decision, "OMPI_MCA_pml", "cm");
    if (!(decision->somewhere & FABRIC_UCX) || setting_is_mentioned(decision, "OMPI_MCA_*_ucx_*"))
        return;
    const bool is_mellanox_patchy =
        (patchy & FABRIC_MELLANOX_PORT) && !has_mellanox_everywhere(decision);
    const bool prefers_libfabric = (decision->network & FABRIC_OFI_PORT) &&
                                   (decision->everywhere & (FABRIC_MPI_OFI | FABRIC_MPI_PSM2));
    if (openmpi_may_select_ucx(decision) && (is_mellanox_patchy || prefers_libfabric))
        setting_exclude(decision, "OMPI_MCA_pml", "ucx");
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
    /* Where libmpi is linked with UCX, that is loaded all the same, and by default spins for 5 ms
     * after each libc function that it patches. This way of patching needs no wait. */
    if (!decision->has_gpus)
        setting_make(decision, "UCX_MEM_MMAP_HOOK_MODE", "reloc");
}

/* Saves each rank the loading of components, and of hwloc's plugins, for hardware that no node has.
 */
static void skip_absent_devices(struct decision *decision)
{
    const bool lacks_gpus = !decision->has_gpus && !(decision->somewhere & FABRIC_GPU_DRIVER);
    const bool lacks_fabric = !(decision->somewhere & (FABRIC_RDMA | FABRIC_OFI));
    if (lacks_fabric) /* also under 5, which has none: a script may load 4 */
        skip_probe(decision, "OMPI_MCA_btl", "openib");
    if (decision->install->major == 4 && lacks_gpus && (decision->somewhere & FABRIC_MPI_GPU)) {
        skip_probe(decision, "OMPI_MCA_btl", "smcuda");
        skip_probe(decision, "OMPI_MCA_rcache", "gpusm,rgpusm");
    }
    if (lacks_gpus && lacks_fabric)
        setting_make(decision, "HWLOC_PLUGINS_PATH", "");
}

static void shorten_start(struct decision *decision)
{
    skip_idle_ucx(decision);
    skip_absent_devices(decision);
}

const struct mpi_transport_hooks openmpi_transport_hooks = {
    .find_ucx_client = find_ucx_client,
    .survey = survey,
    .isolate = isolate,
    .choose_network = choose_network,
    .choose_gpu_path = openmpi_choose_gpu_path,
    .shorten_start = shorten_start,
    .forecast = openmpi_forecast,
};
