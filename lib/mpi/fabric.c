/* Surveys a node's adapters and drivers, and what its MPI can do with them, from files alone but
 * for one question to NVML. Each node sends the result to the head, for transport_decide(). */
#include "mpi/fabric.h"

#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "adapters.h"
#include "base/alloc.h"
#include "base/env.h"
#include "base/file.h"
#include "base/limits.h"
#include "base/loader.h"
#include "base/text.h"
#include "descriptor.h"
#include "net/network.h"

static bool any_file(const char *root, const char *pattern)
{
    AUTO_STRVEC struct strvec paths = {0};
    file_glob(&paths, "%s%s", root, pattern);
    return paths.count > 0;
}

static void survey_hardware(struct fabric *fabric, bool amd, const char *root)
{
    static const struct {
        const char *pattern;
        int features;
    } signs[] = {
        {"/dev/hfi1*", FABRIC_PSM | FABRIC_OFI},
        {"/dev/ipath*", FABRIC_PSM | FABRIC_OFI},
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
    adapters_survey(fabric, root);
    network_list_addresses(&fabric->addresses);
}

/* Whether this slot can open every NVIDIA GPU of its host. From 23.5 on, HTCondor may shut the
 * other slots' with a cgroup's device filter, which access() obeys without waking the GPU. */
static bool can_open_all_gpus(const char *root)
{
    AUTO_STRVEC struct strvec listed = {0};
    AUTO_STRVEC struct strvec devices = {0};
    file_glob(&listed, "%s/proc/driver/nvidia/gpus/*", root);
    file_glob(&devices, "%s/dev/nvidia[0-9]*", root);
    size_t open_count = 0;
    for (size_t i = 0; i < devices.count; i++)
        open_count += access(devices.items[i], R_OK | W_OK) == 0;
    return listed.count > 0 && open_count >= listed.count;
}

/* Asks about all of the host's GPUs first, since ranks in other slots may have any of them. MIG
 * instances are never peers, even where their GPUs are. */
static void survey_peers(struct fabric *fabric, const struct gpu_list *gpus, const char *root)
{
    AUTO(gpu_list_release) struct gpu_list all = {0};
    if ((fabric->features & FABRIC_HOST_GPUS_OPEN) && !text_after(gpus->items[0].id, "MIG-") &&
        gpu_list_discover(&all, NULL, &(struct strvec){0}, root, &(struct error){0}) == 0 &&
        all.count > gpus->count && gpu_list_are_peers(&all, root))
        fabric->features |= FABRIC_HOST_GPU_PEERS | FABRIC_GPU_PEERS;
    else if (gpu_list_are_peers(gpus, root))
        fabric->features |= FABRIC_GPU_PEERS;
}

/* The folder that the dynamic loader will take UCX from, or NULL. A client that does not list UCX
 * among its needs opens it by name, and so finds it on LD_LIBRARY_PATH or not at all. */
static char *find_ucx(const char *client, const struct mpi_install *install,
                      const struct strvec *env, const char *root)
{
    const char *users_path = env_get(env, "LD_LIBRARY_PATH");
    AUTO_STRVEC struct strvec folders = {0};
    strvec_split(&folders, users_path ? users_path : "", ":");
    if (install->libdir)
        strvec_push(&folders, install->libdir);
    AUTO_FREE char *library_path = strvec_join(&folders, ":");
    AUTO(library_release) struct library library = {0};
    if (loader_find(&library, client, "libucp.so*",
                    &(struct loader_search){.library_path = library_path, .root = root}))
        return library.path ? xstrdup(dirname(library.path)) : NULL;
    for (size_t i = 0; i < folders.count; i++)
        if (file_exists("%s/libucp.so.0", folders.items[i]))
            return xstrdup(folders.items[i]);
    return NULL;
}

static void survey_ucx(struct fabric *fabric, const char *directory, bool amd)
{
    AUTO_FREE char *libucs = xformat("%s/libucs.so.0", directory);
    AUTO_FREE char *libuct = xformat("%s/libuct.so.0", directory);
    fabric->features |= FABRIC_UCX;
    if (file_exists("%s/ucx/libuct_%s.so.0", directory, amd ? "rocm" : "cuda"))
        fabric->features |= FABRIC_UCX_GPU;
    if (install_file_mentions(libucs, "BISTRO_GRACE_DURATION"))
        fabric->features |= FABRIC_UCX_GRACE;
    if (fabric->bridges.count > 0 && install_file_mentions(libuct, "BRIDGE_ENABLE"))
        fabric->features |= FABRIC_UCX_BRIDGE;
}

/* NCCL reads "NAME=value" lines from its files, and a variable of the launcher's would outrank
 * them. */
static void read_nccl_file(struct fabric *fabric, const char *folder, const char *name)
{
    AUTO_FREE char *path = xformat("%s%s", folder, name);
    AUTO_STRBUF struct strbuf contents = {0};
    AUTO_STRVEC struct strvec lines = {0};
    if (file_read(path, MAX_LINE_BYTES, &contents, &(struct error){0}) == 0)
        strvec_split(&lines, strbuf_text(&contents), "\n");
    for (size_t i = lines.count; i-- > 0;)
        if (!text_matches(lines.items[i], "NCCL_*=*"))
            strvec_remove(&lines, i);
    env_apply(&fabric->user_mca, &lines);
}

static void survey_nccl_files(struct fabric *fabric, const struct strvec *env, const char *root)
{
    const char *named = env_get_nonempty(env, "NCCL_CONF_FILE");
    const char *home = env_get_nonempty(env, "HOME");
    read_nccl_file(fabric, root, "/etc/nccl.conf");
    if (named)
        read_nccl_file(fabric, "", named);
    else if (home)
        read_nccl_file(fabric, home, "/.nccl.conf");
}

/* Whether a variable tunes an MPI, or one of the libraries that an MPI or a program runs on. */
static bool is_setting(const char *name)
{
    for (size_t i = 0; mpi_descriptors[i]; i++)
        if (text_matches(name, mpi_descriptors[i]->setting_variables))
            return true;
    return text_matches(name, "UCX_*|NCCL_*|FI_*|HWLOC_PLUGINS_PATH");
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
    survey_nccl_files(fabric, env, root);
    survey_variables(fabric, env);
    if (gpus->count > 0 && !amd && can_open_all_gpus(root))
        fabric->features |= FABRIC_HOST_GPUS_OPEN;
    if (!mpi)
        return;

    AUTO_FREE char *client =
        mpi->transport->find_ucx_client ? mpi->transport->find_ucx_client(install) : NULL;
    AUTO_FREE char *ucx = client ? find_ucx(client, install, env, root) : NULL;
    if (ucx)
        survey_ucx(fabric, ucx, amd);
    /* Searching the MPI's files and asking NVML both cost time, so each is done only where the
     * answer can matter. */
    if ((gpus->count > 0 || mpi->gpu_support_is_job_wide) &&
        mpi->layout->is_gpu_aware(install, amd))
        fabric->features |= FABRIC_MPI_GPU;
    if (mpi->transport->survey)
        mpi->transport->survey(fabric, install, amd);
    if (gpus->count > 0 && (fabric->features & FABRIC_MPI_GPU) &&
        (!(fabric->features & FABRIC_UCX_GPU) ||
         (fabric->features & (FABRIC_OFI_PORT | FABRIC_OTHER_PORT))))
        survey_peers(fabric, gpus, root);
}

void fabric_wire(struct wire *wire, struct fabric *fabric)
{
    wire_range(wire, &fabric->features, 0, INT_MAX);
    wire_u64(wire, &fabric->lockable_bytes);
    wire_strvec(wire, &fabric->rdma_ports);
    wire_strvec(wire, &fabric->addresses);
    wire_strvec(wire, &fabric->bridges);
    wire_strvec(wire, &fabric->site_mca);
    wire_strvec(wire, &fabric->user_mca);
}

void fabric_release(struct fabric *fabric)
{
    strvec_release(&fabric->rdma_ports);
    strvec_release(&fabric->addresses);
    strvec_release(&fabric->bridges);
    strvec_release(&fabric->site_mca);
    strvec_release(&fabric->user_mca);
    *fabric = (struct fabric){0};
}
