/* Surveys a node's adapters and drivers, and what its MPI can do with them. */
#include "mpi/fabric.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/file.h"
#include "base/text.h"
#include "install_files.h"
#include "parameters.h"

static bool any_file(const char *root, const char *pattern)
{
    AUTO_STRVEC struct strvec paths = {0};
    file_glob(&paths, "%s%s", root, pattern);
    return paths.count > 0;
}

static const char *last_name(const char *path)
{
    return strrchr(path, '/') + 1;
}

/* A software adapter, such as Soft-RoCE, has no PCI device, and gets an empty address. */
static void add_active_ports(struct fabric *fabric, const char *adapter)
{
    AUTO_FREE char *link = xformat("%s/device", adapter);
    AUTO_FREE char *device = realpath(link, NULL);
    AUTO_STRVEC struct strvec ports = {0};
    file_glob(&ports, "%s/ports/*", adapter);
    for (size_t i = 0; i < ports.count; i++) {
        AUTO_FREE char *state = file_read_line("%s/state", ports.items[i]);
        if (state && strstr(state, "ACTIVE"))
            strvec_pushf(&fabric->rdma_ports, "%s:%s=%s", last_name(adapter),
                         last_name(ports.items[i]), device ? last_name(device) : "");
    }
}

static void survey_hardware(struct fabric *fabric, bool amd, const char *root)
{
    static const struct {
        const char *pattern;
        int features;
    } signs[] = {
        {"/sys/class/infiniband/*", FABRIC_RDMA | FABRIC_OFI},
        {"/sys/class/infiniband/hfi1*", FABRIC_PSM},
        {"/sys/class/infiniband/qib*", FABRIC_PSM},
        {"/dev/hfi1*", FABRIC_PSM | FABRIC_OFI},
        {"/dev/ipath*", FABRIC_PSM | FABRIC_OFI},
        {"/sys/class/cxi/*", FABRIC_OFI}, /* Slingshot */
        {"/sys/class/gni/*", FABRIC_OFI}, /* Aries */
        {"/sys/module/nvidia_peermem/version", FABRIC_PEER_MEMORY},
        {"/sys/module/nv_peer_mem/version", FABRIC_PEER_MEMORY},
        {"/sys/kernel/mm/memory_peers/*/version", FABRIC_PEER_MEMORY},
    };
    for (size_t i = 0; i < LENGTH(signs); i++)
        if (any_file(root, signs[i].pattern))
            fabric->features |= signs[i].features;
    if (amd ? any_file(root, "/dev/kfd")
            : any_file(root, "/proc/driver/nvidia/version") || any_file(root, "/dev/nvidiactl"))
        fabric->features |= FABRIC_GPU_DRIVER;

    AUTO_STRVEC struct strvec adapters = {0};
    file_glob(&adapters, "%s/sys/class/infiniband/*", root);
    for (size_t i = 0; i < adapters.count; i++)
        add_active_ports(fabric, adapters.items[i]);
}

/* By exact names, since a pattern would have all of /usr/lib listed. */
static bool libmpi_mentions(const struct mpi_install *install, const char *text)
{
    static const char *const names[][2] = {
        [MPI_KIND_OPENMPI] = {"libmpi.so.40", "libmpi.so"},
        [MPI_KIND_MPICH] = {"libmpich.so.12", "libmpi.so.12"},
    };
    AUTO_FREE char *path = install_file(install, INSTALL_LIBRARY, names[install->kind][0]);
    if (!path)
        path = install_file(install, INSTALL_LIBRARY, names[install->kind][1]);
    return install_file_mentions(path, text);
}

static bool has_component_file(const struct mpi_install *install, const char *name)
{
    AUTO_FREE char *path = install_file(install, INSTALL_COMPONENT, name);
    return path != NULL;
}

static bool is_gpu_aware(const struct mpi_install *install, bool amd)
{
    if (install->kind == MPI_KIND_MPICH)
        return libmpi_mentions(install, amd ? "hipIpcGetMemHandle" : "cudaIpcGetMemHandle");
    AUTO_FREE char *header = install_header(install, amd ? "openmpi/mpiext/mpiext_rocm_c.h"
                                                         : "openmpi/mpiext/mpiext_cuda_c.h");
    AUTO_FREE char *declared =
        install_macro(header, amd ? "MPIX_ROCM_AWARE_SUPPORT" : "MPIX_CUDA_AWARE_SUPPORT");
    if (declared)
        return text_equal(declared, "1");
    /* Without headers. By default these components are files of their own, even in Open MPI 5. */
    return has_component_file(install, amd ? "mca_accelerator_rocm.so" : "mca_btl_smcuda.so");
}

/* The folder that UCX will be loaded from, as far as files tell; or NULL. */
static char *find_ucx(const struct mpi_install *install, const struct strvec *env, const char *root)
{
    const char *search_path = env_get(env, "LD_LIBRARY_PATH");
    AUTO_STRVEC struct strvec directories = {0};
    if (install->libdir)
        strvec_push(&directories, install->libdir);
    strvec_split(&directories, search_path ? search_path : "", ":");
    file_glob(&directories, "%s/usr/local/lib*", root);
    file_glob(&directories, "%s/usr/lib/*-linux-*", root);
    file_glob(&directories, "%s/usr/lib*", root);
    for (size_t i = 0; i < directories.count; i++)
        if (file_exists("%s/libucp.so.0", directories.items[i]))
            return xstrdup(directories.items[i]);
    return NULL;
}

/* What is built into libmpi shows in the libraries that it needs. */
static bool can_use_ucx(const struct mpi_install *install)
{
    return has_component_file(install, "mca_pml_ucx.so") || libmpi_mentions(install, "libucp.so");
}

static void survey_ucx(struct fabric *fabric, const char *directory, bool amd)
{
    AUTO_FREE char *libucs = xformat("%s/libucs.so.0", directory);
    fabric->features |= FABRIC_UCX;
    if (file_exists("%s/ucx/libuct_%s.so.0", directory, amd ? "rocm" : "cuda"))
        fabric->features |= FABRIC_UCX_GPU;
    if (install_file_mentions(libucs, "BISTRO_GRACE_DURATION"))
        fabric->features |= FABRIC_UCX_GRACE;
}

static void survey_parameter_files(struct fabric *fabric, const struct mpi_install *install,
                                   const struct strvec *env)
{
    const char *home = env_get_nonempty(env, "HOME");
    const char *named = env_get(env, "OMPI_MCA_mca_base_param_files");
    AUTO_STRVEC struct strvec own = {0};
    AUTO_FREE char *site = install_file(install, INSTALL_CONFIG, "openmpi-mca-params.conf");
    AUTO_FREE char *forced =
        install_file(install, INSTALL_CONFIG, "openmpi-mca-params-override.conf");
    if (named) /* in place of both the site's and the user's */
        strvec_split(&own, named, ",:");
    else
        parameters_read(&fabric->site_mca, site, "OMPI");
    if (!named && home)
        strvec_pushf(&own, "%s/.openmpi/mca-params.conf", home);
    for (size_t i = own.count; i-- > 0;)
        parameters_read(&fabric->user_mca, own.items[i], "OMPI");
    parameters_read(&fabric->user_mca, forced, "OMPI");
}

static void survey_variables(struct fabric *fabric, const struct strvec *env)
{
    static const char *const prefixes[] = {"OMPI_MCA_", "UCX_", "NCCL_", "MPIR_CVAR_", "FI_"};
    AUTO_STRVEC struct strvec chosen = {0};
    for (size_t i = 0; i < env->count; i++)
        for (size_t j = 0; j < LENGTH(prefixes); j++)
            if (text_after(env->items[i], prefixes[j]))
                strvec_push(&chosen, env->items[i]);
    env_apply(&fabric->user_mca, &chosen);
}

void fabric_survey(struct fabric *fabric, const struct mpi_install *install,
                   const struct gpu_list *gpus, const struct strvec *env, const char *root)
{
    const bool amd = gpus->count > 0 && gpus->items[0].vendor == GPU_AMD;
    survey_hardware(fabric, amd, root);
    if (install->kind == MPI_KIND_OPENMPI)
        survey_parameter_files(fabric, install, env);
    survey_variables(fabric, env);
    if (install->kind == MPI_KIND_NONE)
        return;

    AUTO_FREE char *ucx = find_ucx(install, env, root);
    if (ucx && can_use_ucx(install))
        survey_ucx(fabric, ucx, amd);
    /* Both questions cost time, and are put only where the answer can matter. */
    if ((gpus->count > 0 || install->kind == MPI_KIND_OPENMPI) && is_gpu_aware(install, amd))
        fabric->features |= FABRIC_MPI_GPU;
    if (gpus->count > 0 && (fabric->features & FABRIC_MPI_GPU) &&
        !(fabric->features & FABRIC_UCX_GPU) && gpu_list_are_peers(gpus, root))
        fabric->features |= FABRIC_GPU_PEERS;
}

void fabric_wire(struct wire *wire, struct fabric *fabric)
{
    wire_range(wire, &fabric->features, 0, INT_MAX);
    wire_strvec(wire, &fabric->rdma_ports);
    wire_strvec(wire, &fabric->site_mca);
    wire_strvec(wire, &fabric->user_mca);
}

void fabric_release(struct fabric *fabric)
{
    strvec_release(&fabric->rdma_ports);
    strvec_release(&fabric->site_mca);
    strvec_release(&fabric->user_mca);
    *fabric = (struct fabric){0};
}
