/* The settings of Open MPI's ranks, and then what they get from the launcher in mpirun's place. */
#include "openmpi_ranks.h"

#include <string.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/text.h"
#include "suggest.h"

/* Suggests PREFIX_if_include, unless the user or the site has chosen interfaces. Open MPI rejects a
 * list of interfaces to use together with one to avoid. */
void openmpi_suggest_interface(const struct mpi_node_context *node, struct strvec *changes,
                               const char *prefix, const char *interface)
{
    AUTO_FREE char *include = xformat("%s_if_include", prefix);
    AUTO_FREE char *exclude = xformat("%s_if_exclude", prefix);
    const struct strvec *site = &node->fabric->site_mca;
    const bool chosen =
        mpi_is_set(node, exclude) || env_get(site, include) || env_get(site, exclude);
    mpi_suggest(node, changes, include, chosen ? NULL : interface);
}

/* Whether the launcher, the user or the site has put the job on UCX. Where Open MPI selects UCX
 * unasked, it does so for an RDMA port, and needs no interface. */
static bool uses_ucx(const struct mpi_node_context *node)
{
    const struct strvec *const sources[] = {node->transport, node->env, &node->fabric->user_mca,
                                            &node->fabric->site_mca};
    for (size_t i = 0; i < LENGTH(sources); i++)
        if (text_equal(env_get(sources[i], "OMPI_MCA_pml"), "ucx") ||
            env_get(sources[i], "OMPI_MCA_opal_common_ucx_devices"))
            return true;
    return false;
}

/* 0 if the ranks may have any. */
static int find_major(const struct mpi_node_context *node)
{
    const bool is_known = node->install->kind == MPI_KIND_OPENMPI && !node->may_be_any_version;
    return is_known ? node->install->major : 0;
}

const char *const OPENMPI_BACKING_VARIABLES[] = {
    "OMPI_MCA_btl_sm_backing_directory",  "OMPI_MCA_btl_vader_backing_directory",
    "OMPI_MCA_osc_sm_backing_directory",  "OMPI_MCA_osc_rdma_backing_directory",
    "OMPI_MCA_osc_ucx_backing_directory", NULL};

/* Moves the files that the ranks of a host share to the shared folder, since each slot has a /tmp
 * and a /dev/shm of its own. */
static void suggest_folders(const struct mpi_node_context *node, struct strvec *changes)
{
    const int major = find_major(node);
    for (const char *const *name = OPENMPI_BACKING_VARIABLES; *name; name++)
        if (!text_matches(*name, major == 4 ? "*_btl_sm_*" : major > 4 ? "*_vader_*" : ""))
            mpi_suggest(node, changes, *name, node->folder);
}

static void suggest_ports(const struct mpi_node_context *node, struct strvec *changes)
{
    AUTO_FREE char *first = xformat("%d", node->ports.first);
    AUTO_FREE char *count = xformat("%d", node->ports.last - node->ports.first + 1);
    mpi_suggest(node, changes, "OMPI_MCA_btl_tcp_port_min_v4", first);
    mpi_suggest(node, changes, "OMPI_MCA_btl_tcp_port_range_v4", count);
    mpi_suggest(node, changes, "OMPI_MCA_btl_tcp_port_min_v6", first);
    mpi_suggest(node, changes, "OMPI_MCA_btl_tcp_port_range_v6", count);
}

void openmpi_rank_settings(const struct mpi_node_context *node, struct strvec *changes)
{
    suggest_folders(node, changes);
    openmpi_suggest_interface(node, changes, "OMPI_MCA_btl_tcp", node->interface);
    mpi_suggest_libraries(node, uses_ucx(node), changes);
    /* Switches off single-copy transfers, which containers forbid. 4.1 hangs on large messages when
     * it has to find that out by itself. */
    if (find_major(node) < 5 && node->in_containers)
        mpi_suggest(node, changes, "OMPI_MCA_btl_vader_single_copy_mechanism", "none");
    if (node->ports.first > 0)
        suggest_ports(node, changes);
    /* Makes waiting ranks yield where they share CPUs. Open MPI cannot tell that they do, since it
     * is given a slot for every rank. */
    mpi_suggest(node, changes, "OMPI_MCA_mpi_yield_when_idle", node->shares_cpus ? "1" : NULL);
    /* Drops the barrier in MPI_Finalize, which would wait for dead ranks for ever. */
    if (node->keeps_going)
        mpi_suggest(node, changes, "OMPI_MCA_async_mpi_finalize", "1");
}

static void direct_settings(const struct mpi_node_context *node, struct strvec *changes)
{
    openmpi_rank_settings(node, changes);
    /* Without these, 4.1 looks for its own daemon or for Slurm, and finding none runs each rank as
     * a job of one. 5.0 ignores them. */
    strvec_pushl(changes, "OMPI_MCA_ess=pmi", "OMPI_MCA_schizo=ompi",
                 "OMPI_MCA_pmix=^s1,s2,cray,flux,isolated", NULL);
    /* This outranks the session folder that 4.1 has from the server, which may be one for ranks
     * outside containers. */
    if (node->in_containers)
        strvec_pushf(changes, "OMPI_MCA_orte_top_session_dir=%s", node->folder);
    /* Keeps a rank of 4.1 from binding itself. */
    strvec_push(changes, "OMPI_MCA_orte_bound_at_launch=1");
}

static void export_programs(const struct mpi_rank *rank, struct strvec *changes)
{
    AUTO_STRBUF struct strbuf sizes = {0};
    AUTO_STRBUF struct strbuf firsts = {0};
    for (int i = 0, first = 0; i < rank->program_count; first += rank->program_sizes[i++]) {
        strbuf_addf(&sizes, "%s%d", i ? " " : "", rank->program_sizes[i]);
        strbuf_addf(&firsts, "%s%d", i ? " " : "", first);
    }
    strvec_pushf(changes, "OMPI_NUM_APP_CTX=%d", rank->program_count);
    strvec_pushf(changes, "OMPI_APP_CTX_NUM_PROCS=%s", strbuf_text(&sizes));
    strvec_pushf(changes, "OMPI_FIRST_RANKS=%s", strbuf_text(&firsts));
}

/* Those of mpirun's variables that scripts, MPI_INFO_ENV and the networks read. */
static void export_rank(const struct mpi_rank *rank, struct strvec *changes)
{
    const int local_rank = rank->position - rank->host.first;
    AUTO_FREE char *arguments =
        strvec_join(&(struct strvec){rank->argv->items + 1, rank->argv->count - 1}, " ");
    strvec_pushf(changes, "OMPI_COMM_WORLD_RANK=%d", rank->number);
    strvec_pushf(changes, "OMPI_COMM_WORLD_SIZE=%d", rank->job_size);
    strvec_pushf(changes, "OMPI_COMM_WORLD_LOCAL_RANK=%d", local_rank);
    strvec_pushf(changes, "OMPI_COMM_WORLD_NODE_RANK=%d", local_rank);
    strvec_pushf(changes, "OMPI_COMM_WORLD_LOCAL_SIZE=%d", rank->host.count);
    strvec_pushf(changes, "OMPI_WORLD_SIZE=%d", rank->job_size);
    strvec_pushf(changes, "OMPI_WORLD_LOCAL_SIZE=%d", rank->host.count);
    strvec_pushf(changes, "OMPI_UNIVERSE_SIZE=%d", rank->universe_size);
    export_programs(rank, changes);
    strvec_pushf(changes, "OMPI_MCA_num_procs=%d", rank->job_size);
    strvec_pushf(changes, "OMPI_MCA_orte_ess_num_procs=%d", rank->job_size);
    strvec_pushf(changes, "OMPI_MCA_orte_num_nodes=%d", rank->host_count);
    strvec_pushf(changes, "OMPI_MCA_initial_wdir=%s", rank->directory);
    strvec_pushf(changes, "OMPI_COMMAND=%s", basename(rank->argv->items[0]));
    if (*arguments && strlen(arguments) < 4096) /* one variable cannot hold every command line */
        strvec_pushf(changes, "OMPI_ARGV=%s", arguments);
    /* The job's key on Omni-Path. */
    strvec_pushf(changes, "OMPI_MCA_orte_precondition_transports=%.16s-%.16s", rank->key,
                 rank->key + 16);
}

/* A fatal error is an abort with the error's class as its code. */
static bool describe_abort(int rank, int code, struct error *error)
{
    enum { LAST_ERROR_CLASS = 92 };
    error_set(error, "rank %d called MPI_Abort with code %d; see its output%s", rank, code,
              code > 0 && code <= LAST_ERROR_CLASS ? ", as a fatal MPI error does that too" : "");
    return code == OPENMPI_ERR_UNKNOWN;
}

const struct mpi_direct openmpi_direct = {
    .protocol = MPI_PROTOCOL_PMIX,
    .mpirun_settings = "MPIEXEC_TIMEOUT=?*",
    .settings = direct_settings,
    .export_rank = export_rank,
    .describe_abort = describe_abort,
};
