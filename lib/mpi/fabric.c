/* Surveys a node's adapters and drivers, and what its MPI can do with them. Files tell most of it.
 * A node with GPUs also asks NVML which are peers, and tries to load UCX's module for them. Each
 * node sends the result to the head, for transport_decide(). */
#include "mpi/fabric.h"

#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "adapters.h"
#include "base/alloc.h"
#include "base/env.h"
#include "base/file.h"
#include "base/limits.h"
#include "base/load_trial.h"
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

static bool are_amd(const struct gpu_list *gpus)
{
    return gpus->count > 0 && gpus->items[0].vendor == GPU_AMD;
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

/* The folders of the ranks' LD_LIBRARY_PATH. */
static void list_library_folders(struct strvec *folders, const struct mpi_install *install,
                                 const struct strvec *env)
{
    const char *users_path = env_get(env, "LD_LIBRARY_PATH");
    strvec_split(folders, users_path ? users_path : "", ":");
    if (install->libdir)
        strvec_push(folders, install->libdir);
}

static char *find_folder_with_ucx(const struct strvec *folders)
{
    for (size_t i = 0; i < folders->count; i++)
        if (file_exists("%s/libucp.so.0", folders->items[i]))
            return xstrdup(folders->items[i]);
    return NULL;
}

static char *find_any_ucx(const struct strvec *folders, const char *root)
{
    AUTO_STRVEC struct strvec in_sight = {0};
    strvec_extend(&in_sight, folders);
    file_glob(&in_sight, "%s/usr/lib/*-linux-gnu", root);
    strvec_pushf(&in_sight, "%s/usr/lib64", root);
    return find_folder_with_ucx(&in_sight);
}

/* The folder that the dynamic loader will take UCX from, or NULL. A client that does not list UCX
 * among its needs opens it by name, and so finds it on LD_LIBRARY_PATH or not at all.
 *
 * Asking the loader takes 3 ms. Where UCX `is_idle`, and so is only kept from starting, any copy
 * that is in sight will do. */
static char *find_ucx(const char *client, const struct strvec *folders, bool is_idle,
                      const char *root)
{
    char *any = is_idle ? find_any_ucx(folders, root) : NULL;
    if (any)
        return any;
    AUTO_FREE char *library_path = strvec_join(folders, ":");
    const char *entry = loader_find_installed(client, "libucp.so*", library_path);
    AUTO_FREE char *path = xstrdup(loader_path(entry));
    if (entry)
        return path ? xstrdup(dirname(path)) : NULL;
    return find_folder_with_ucx(folders);
}

/* UCX says nothing when its module for GPUs does not load, as under a driver that is too old for
 * it, and then crashes on the first device pointer. The trial wakes no GPU, and spares UCX the
 * slow patching of libc. */
static void try_ucx_gpu_module(struct fabric *fabric, const char *directory, bool amd,
                               const struct strvec *folders)
{
    AUTO_STRVEC struct strvec paths = {0};
    AUTO_STRVEC struct strvec env = {0};
    AUTO_FREE char *library_path = strvec_join(folders, ":");
    struct error error = {0};
    strvec_pushf(&paths, "%s/libucp.so.0", directory);
    strvec_pushf(&paths, "%s/ucx/libuct_%s.so.0", directory, amd ? "rocm" : "cuda");
    if (!file_exists("%s", paths.items[1]))
        return;
    strvec_pushl(&env, "CUDA_VISIBLE_DEVICES=", "UCX_MEM_MMAP_HOOK_MODE=none", NULL);
    env_set(&env, "LD_LIBRARY_PATH", library_path);
    if (load_trial_run(&paths, &env, &error) == 0)
        fabric->features |= FABRIC_UCX_GPU;
    else
        fabric->ucx_gpu_error = xstrdup(error.text);
}

static void survey_ucx(struct fabric *fabric, const char *directory)
{
    AUTO_FREE char *libucs = xformat("%s/libucs.so.0", directory);
    AUTO_FREE char *libuct = xformat("%s/libuct.so.0", directory);
    fabric->features |= FABRIC_UCX;
    if (install_file_mentions(libucs, "BISTRO_GRACE_DURATION"))
        fabric->features |= FABRIC_UCX_GRACE;
    if (fabric->bridges.count > 0 && install_file_mentions(libuct, "BRIDGE_ENABLE"))
        fabric->features |= FABRIC_UCX_BRIDGE;
}

/* NCCL and UCX read "NAME=value" lines from their files, and a variable of the launcher's would
 * outrank them. UCX's are in INI form, where a line such as "CPU model=Grace" makes the rest of its
 * section conditional. Those parts are not read. */
static void read_settings(struct fabric *fabric, const char *folder, const char *name)
{
    AUTO_FREE char *path = xformat("%s%s", folder ? folder : "", name);
    AUTO_STRBUF struct strbuf contents = {0};
    AUTO_STRVEC struct strvec lines = {0};
    if (!folder || file_read(path, MAX_LINE_BYTES, &contents, &(struct error){0}) < 0)
        return;
    const char *after_mark = text_after(strbuf_text(&contents), BYTE_ORDER_MARK);
    strvec_split(&lines, after_mark ? after_mark : strbuf_text(&contents), "\n");
    bool is_conditional = false;
    for (size_t i = 0; i < lines.count; i++) {
        char *value = lines.items[i];
        const char *variable = text_trim(strsep(&value, "=:"));
        is_conditional =
            *variable != '[' && (is_conditional || text_matches(variable, "CPU *|Product name"));
        if (value && !is_conditional && text_matches(variable, "NCCL_*|UCX_*"))
            env_set(&fabric->user_mca, variable, text_trim(strsep(&value, ";")));
    }
}

static void survey_nccl_files(struct fabric *fabric, const struct strvec *env, const char *root)
{
    const char *named = env_get_nonempty(env, "NCCL_CONF_FILE");
    read_settings(fabric, root, "/etc/nccl.conf");
    if (named)
        read_settings(fabric, named, "");
    else
        read_settings(fabric, env_get_nonempty(env, "HOME"), "/.nccl.conf");
}

static void survey_ucx_files(struct fabric *fabric, const char *directory, const struct strvec *env,
                             const char *root)
{
    read_settings(fabric, root, "/etc/ucx/ucx.conf");
    read_settings(fabric, directory, "/../etc/ucx/ucx.conf");
    read_settings(fabric, env_get_nonempty(env, "HOME"), "/ucx.conf");
    read_settings(fabric, env_get_nonempty(env, "UCX_CONFIG_DIR"), "/ucx.conf");
    read_settings(fabric, ".", "/ucx.conf");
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

static void survey_mpi(struct fabric *fabric, const struct mpi_install *install,
                       const struct gpu_list *gpus, const struct strvec *env, const char *root)
{
    const struct mpi_descriptor *mpi = mpi_descriptor_of(install->kind);
    const bool amd = are_amd(gpus);
    AUTO_STRVEC struct strvec folders = {0};
    list_library_folders(&folders, install, env);
    if (mpi->survey_settings)
        mpi->survey_settings(fabric, install, env);
    AUTO_FREE char *client =
        mpi->transport->find_ucx_client ? mpi->transport->find_ucx_client(install) : NULL;
    const bool is_idle = install->kind == MPI_KIND_OPENMPI && gpus->count == 0 &&
                         !(fabric->features & (FABRIC_RDMA | FABRIC_GPU_DRIVER));
    AUTO_FREE char *ucx = client ? find_ucx(client, &folders, is_idle, root) : NULL;
    if (ucx) {
        survey_ucx(fabric, ucx);
        survey_ucx_files(fabric, ucx, env, root);
    }
    if (ucx && gpus->count > 0)
        try_ucx_gpu_module(fabric, ucx, amd, &folders);
    /* Searching the MPI's files costs time, so it is done only where the answer can matter. */
    if ((gpus->count > 0 || mpi->gpu_support_is_job_wide) &&
        mpi->layout->is_gpu_aware(install, amd))
        fabric->features |= FABRIC_MPI_GPU;
    if (mpi->transport->survey)
        mpi->transport->survey(fabric, install, amd);
}

void fabric_survey(struct fabric *fabric, const struct mpi_install *install,
                   const struct gpu_list *gpus, const struct strvec *env, const char *root)
{
    survey_hardware(fabric, are_amd(gpus), root);
    gpu_list_find_readers(gpus, root, &fabric->gpu_readers);
    if (fabric->gpu_readers.count > 0)
        fabric->features |= FABRIC_GPU_DRIVER;
    if (mpi_descriptor_of(install->kind))
        survey_mpi(fabric, install, gpus, env, root);
    survey_nccl_files(fabric, env, root);
    survey_variables(fabric, env);
}

void fabric_wire(struct wire *wire, struct fabric *fabric)
{
    wire_range(wire, &fabric->features, 0, INT_MAX);
    wire_u64(wire, &fabric->lockable_bytes);
    wire_strvec(wire, &fabric->rdma_ports);
    wire_strvec(wire, &fabric->addresses);
    wire_strvec(wire, &fabric->bridges);
    wire_strvec(wire, &fabric->site_mca);
    wire_strvec(wire, &fabric->gpu_readers);
    wire_optional_string(wire, &fabric->ucx_gpu_error);
    wire_strvec(wire, &fabric->user_mca);
}

void fabric_release(struct fabric *fabric)
{
    strvec_release(&fabric->rdma_ports);
    strvec_release(&fabric->addresses);
    strvec_release(&fabric->bridges);
    strvec_release(&fabric->site_mca);
    strvec_release(&fabric->gpu_readers);
    free(fabric->ucx_gpu_error);
    strvec_release(&fabric->user_mca);
    *fabric = (struct fabric){0};
}
