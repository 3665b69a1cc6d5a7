/* MPICH's descriptor: where it is installed, and how it is started, through Hydra or directly.
 * The descriptor is at the end. Its other parts are in mpich_dialect.c and mpich_transport.c. */
#include "base/alloc.h"
#include "base/file.h"
#include "descriptor.h"
#include "intel.h"
#include "map.h"
#include "mpich_transport.h"
#include "rules.h"
#include "suggest.h"

static const struct install_place places[] = {
    {INSTALL_HEADER, "include/*-linux-*/mpich"},
    {INSTALL_HEADER, "include"},
    {INSTALL_HEADER, "../../include/mpich-*"},
    {INSTALL_LIBRARY, "lib/*-linux-*"},
    {INSTALL_LIBRARY, "lib"},
    {INSTALL_LIBRARY, "lib64"},
    {0},
};

static char *find_daemon(const char *mpirun, const char *bindir, const struct strvec *env)
{
    (void)mpirun, (void)env;
    char *intels = file_find_program(INTEL_DAEMON, bindir);
    return intels ? intels : file_find_program("hydra_pmi_proxy", bindir);
}

static const struct mpirun_variant variants[] = {
    {0, "mpiexec.hydra", "hydra_pmi_proxy", "hydra_pmi_proxy", find_daemon},
    {0},
};

static const char *const mpirun_names[] = {"mpiexec.mpich", "mpiexec.hydra", NULL};
static const char *const usual_bindirs[] = {"/usr/lib64/mpich/bin", NULL};

/* MVAPICH 4.1's header gives its own version as MPICH_VERSION, and does not have its name. */
static bool is_mvapich(const struct mpi_install *install)
{
    return file_exists("%s/lib/pkgconfig/mvapich.pc", install->prefix) ||
           file_exists("%s/lib64/pkgconfig/mvapich.pc", install->prefix);
}

static char *describe(struct mpi_install *install)
{
    if (intel_is(install))
        return intel_describe(install);
    AUTO_FREE char *header = install_header(install, places, "mpi.h");
    AUTO_FREE char *own = install_macro(header, "MVAPICH_VERSION");
    own = own ? own : install_macro(header, "MVAPICH2_VERSION");
    AUTO_FREE char *version = own ? xstrdup(own) : install_macro(header, "MPICH_VERSION");
    return xformat("%s%s%s (%s)", own || is_mvapich(install) ? "MVAPICH" : "MPICH",
                   version ? " " : "", version ? version : "", install->mpirun);
}

/* MPICH is one library, so what it was built with shows in the names that the library needs. */
static bool libmpi_mentions(const struct mpi_install *install, const char *text)
{
    AUTO_FREE char *path = mpich_find_library_with(install, text);
    return path != NULL;
}

static bool is_gpu_aware(const struct mpi_install *install, bool amd)
{
    return libmpi_mentions(install, amd ? "hipIpcGetMemHandle" : "cudaIpcGetMemHandle");
}

static const struct mpi_layout layout = {
    .variants = variants,
    .mpirun_names = mpirun_names,
    .usual_bindirs = usual_bindirs,
    .places = places,
    .mpicc = "mpicc.mpich",
    .library_names =
        "libmpi.so.0|libmpi.so.12|libmpi_abi.so*|libmpich*.so*|libmpifort.so*|libmpicxx.so*",
    .foreign_clients = "libpmix.so*",
    .describe = describe,
    .is_gpu_aware = is_gpu_aware,
};

static int write_hostfile(const struct mpi_job *job, const char *path, struct error *error)
{
    AUTO_STRBUF struct strbuf hosts = {0};
    for (size_t i = 0; i < job->map->share_count; i++) {
        AUTO_FREE char *name = mpi_share_name(i);
        strbuf_addf(&hosts, "%s:%d\n", name, job->map->share_sizes[i]);
    }
    return file_write(path, 0600, &hosts, error);
}

static int command(const struct mpi_job *job, struct strvec *arguments, struct strvec *changes,
                   struct error *error)
{
    (void)changes;
    AUTO_FREE char *hostfile = xformat("%s/hostfile", job->folder);
    if (write_hostfile(job, hostfile, error) < 0)
        return -1;
    /* Without -genvnone, mpiexec's environment would override every node's own. */
    strvec_pushl(arguments, "-launcher", "rsh", "-launcher-exec", job->agent, "-rmk", "user",
                 "-localhost", job->address, "-genvnone", "-f", hostfile, NULL);
    strvec_extend(arguments, job->arguments);
    mpi_push_programs(job, arguments);
    return 0;
}

static void settings(const struct mpi_node_context *node, struct strvec *changes)
{
    if (node->interface)
        mpi_suggest(node, changes, "MPIR_CVAR_NEMESIS_TCP_NETWORK_IFACE", node->interface);
    mpi_suggest_libraries(node, true, changes);
    if (node->in_containers)
        mpi_suggest(node, changes, "MPIR_CVAR_CH4_CMA_ENABLE", "0");
    if (intel_is(node->install))
        intel_settings(node, changes);
    if (node->ports.first > 0) {
        AUTO_FREE char *range = xformat("%d:%d", node->ports.first, node->ports.last);
        mpi_suggest(node, changes, "MPIEXEC_PORT_RANGE", range);
        mpi_suggest(node, changes, "MPIR_CVAR_CH3_PORT_RANGE", range);
    }
}

/* An error's code, and so the exit status that it gives, ends in the error's class. */
static bool means_lost_peer(int status)
{
    enum { CLASS_MASK = 0x7f, ERR_OTHER = 15, ERR_IN_STATUS = 17, ERR_PROC_FAILED = 101 };
    const int class = status & CLASS_MASK;
    return (class >= ERR_OTHER && class <= ERR_IN_STATUS) || class == ERR_PROC_FAILED;
}

const struct mpi_runtime mpi_runtime_mpich = {
    .is_hydra = true,
    .needs_one_dev_shm = true,
    .needs_lasting_agents = true,
    .rank_variable = "PMI_RANK",
    .fd_variable = "PMI_FD",
    .means_lost_peer = means_lost_peer,
    .command = command,
    .settings = settings,
};

static void direct_settings(const struct mpi_node_context *node, struct strvec *changes)
{
    settings(node, changes);
    /* MPICH 5 aborts if it is offered both protocols, and not told which to take. */
    mpi_suggest(node, changes, "MPIR_CVAR_PMI_VERSION", "1");
    mpi_suggest(node, changes, "GFORTRAN_UNBUFFERED_PRECONNECTED", "y"); /* as Hydra does */
}

static void export_rank(const struct mpi_rank *rank, struct strvec *changes)
{
    strvec_pushf(changes, "PMI_RANK=%d", rank->number);
    strvec_pushf(changes, "PMI_SIZE=%d", rank->job_size);
    strvec_pushf(changes, "MPI_LOCALRANKID=%d", rank->position - rank->dev_shm.first);
    strvec_pushf(changes, "MPI_LOCALNRANKS=%d", rank->dev_shm.count);
}

/* MPICH's error codes are far above those that programs give to MPI_Abort. */
static bool describe_abort(int rank, int code, struct error *error)
{
    enum { LEAST_ERROR_CODE = 1 << 16 };
    const bool is_error = code >= LEAST_ERROR_CODE;
    error_set(error, "rank %d %s with code %d; see its output", rank,
              is_error ? "met an MPI error or called MPI_Abort" : "called MPI_Abort", code);
    return is_error && means_lost_peer(code);
}

static const struct mpi_direct direct = {
    .protocol = MPI_PROTOCOL_PMI,
    .is_default = true,
    .mpirun_settings = "MPIEXEC_TIMEOUT=?*|MPIEXEC_PREFIX*=?*|MPIR_CVAR_PMI_VERSION=2|"
                       "I_MPI_JOB_TIMEOUT=?*|I_MPI_MPIEXEC_TIMEOUT=?*|I_MPI_GTOOL=?*|I_MPI_PMI*=?*",
    .settings = direct_settings,
    .export_rank = export_rank,
    .describe_abort = describe_abort,
};

const struct mpi_descriptor mpich_descriptor = {
    .kind = MPI_KIND_MPICH,
    .name = "MPICH",
    .mpirun_title = "Hydra",
    .layout = &layout,
    .transport = &mpich_transport_hooks,
    .runtime = &mpi_runtime_mpich,
    .direct = &direct,
    .daemon_names = "hydra_pmi_proxy|" INTEL_DAEMON,
    .rank_variables = "HYDI_CONTROL_FD|MPI_LOCALRANKID|MPI_LOCALNRANKS",
    .setting_variables = "MPIR_CVAR_*",
    .read_request = mpich_read_request,
};
