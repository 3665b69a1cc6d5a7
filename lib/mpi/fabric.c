/* Surveys a node's adapters and drivers, and what its MPI can do with them, from files alone but
 * for one question to NVML. Each node sends the result to the head, for transport_decide(). */
#include "mpi/fabric.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/file.h"
#include "base/text.h"
#include "descriptor.h"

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

/* Adds an adapter's active ports, each with the adapter's PCI address. That is empty for a software
 * adapter, such as Soft-RoCE. */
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

static void survey_ucx(struct fabric *fabric, const char *directory, bool amd)
{
    AUTO_FREE char *libucs = xformat("%s/libucs.so.0", directory);
    fabric->features |= FABRIC_UCX;
    if (file_exists("%s/ucx/libuct_%s.so.0", directory, amd ? "rocm" : "cuda"))
        fabric->features |= FABRIC_UCX_GPU;
    if (install_file_mentions(libucs, "BISTRO_GRACE_DURATION"))
        fabric->features |= FABRIC_UCX_GRACE;
}

/* Whether a variable tunes an MPI, or one of the libraries that an MPI or a program runs on. */
static bool is_setting(const char *name)
{
    for (size_t i = 0; mpi_descriptors[i]; i++)
        if (text_matches(name, mpi_descriptors[i]->setting_variables))
            return true;
    return text_matches(name, "UCX_*|NCCL_*|FI_*");
}

static void survey_variables(struct fabric *fabric, const struct strvec *env)
{
    AUTO_STRVEC struct strvec chosen = {0};
    for (size_t i = 0; i < env->count; i++) {
        AUTO_FREE char *name = env_name_of(env->items[i]);
        if (is_setting(name))
            strvec_push(&chosen, env->items[i]);
    }
    env_apply(&fabric->user_mca, &chosen);
}

void fabric_survey(struct fabric *fabric, const struct mpi_install *install,
                   const struct gpu_list *gpus, const struct strvec *env, const char *root)
{
    const struct mpi_descriptor *mpi = mpi_descriptor_of(install->kind);
    const bool amd = gpus->count > 0 && gpus->items[0].vendor == GPU_AMD;
    survey_hardware(fabric, amd, root);
    if (mpi && mpi->survey_settings)
        mpi->survey_settings(fabric, install, env);
    survey_variables(fabric, env);
    if (!mpi)
        return;

    AUTO_FREE char *ucx = find_ucx(install, env, root);
    if (ucx && mpi->layout->can_use_ucx(install))
        survey_ucx(fabric, ucx, amd);
    /* Searching the MPI's files and asking NVML both cost time, so each is done only where the
     * answer can matter. */
    if ((gpus->count > 0 || mpi->gpu_support_is_job_wide) &&
        mpi->layout->is_gpu_aware(install, amd))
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
