/* Open MPI's descriptor, and how it is started: version 4, whose runtime is ORTE, and 5, whose
 * runtime is PRRTE. The descriptor is at the end, and openmpi.h lists the files with its other
 * parts. */
#include "openmpi.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/file.h"
#include "base/text.h"
#include "map.h"
#include "openmpi_mapping.h"
#include "openmpi_ranks.h"
#include "parameters.h"
#include "rules.h"
#include "suggest.h"

/* Sets a parameter of the ssh launcher. It goes in the environment, since mpirun refuses a key that
 * its command line has twice. */
static void set_launcher(const struct mpi_install *install, struct strvec *changes, const char *key,
                         const char *value)
{
    strvec_pushf(changes, "%s_%s=%s",
                 openmpi_uses_prrte(install) ? "PRTE_MCA_plm_ssh" : "OMPI_MCA_plm_rsh", key, value);
}

static void push_mpirun_settings(const struct mpi_job *job, struct strvec *changes)
{
    const bool prrte = openmpi_uses_prrte(job->install);
    strvec_push(changes, prrte ? "PRTE_MCA_plm=ssh" : "OMPI_MCA_plm=rsh");
    set_launcher(job->install, changes, "pass_environ_mca_params", "0");
    /* Raises the limit on concurrent agents to cover every daemon. mpirun refuses daemons beyond
     * it, however soon their agents exit. */
    AUTO_FREE char *all = xformat("%zu", job->map->share_count + 1);
    set_launcher(job->install, changes, "num_concurrent", all);
    /* The hosts are the hostfile's, even in a glidein that has another batch system around it. */
    strvec_pushf(changes, "%s_MCA_ras=^slurm,tm,pbs,lsf,gridengine", prrte ? "PRTE" : "OMPI");
    /* PRRTE 3.0.12 and 4 would otherwise take every host to have the same cores. */
    if (prrte)
        strvec_push(changes, "PRTE_MCA_prte_hetero_nodes=1");
    else
        strvec_push(changes, "OMPI_MCA_opal_if_do_not_resolve=1");
}

static int command(const struct mpi_job *job, struct strvec *arguments, struct strvec *changes,
                   struct error *error)
{
    push_mpirun_settings(job, changes);
    /* Running as root is allowed, since whoever starts htmpirun as root has chosen to. */
    strvec_pushl(arguments, "--allow-run-as-root", "--stdin", "none", NULL);
    /* Keeps prted (5) from forking, which would put the real daemon out of its launcher's reach. */
    if (openmpi_uses_prrte(job->install))
        strvec_push(arguments, "--leave-session-attached");
    if (openmpi_push_mapping(job, arguments, error) < 0)
        return -1;
    strvec_extend(arguments, job->arguments);
    mpi_push_programs(job, arguments);
    return 0;
}

static void suggest_network(const struct mpi_node_context *node, struct strvec *changes)
{
    const char *interface = node->interface;
    if (!openmpi_uses_prrte(node->install)) {
        openmpi_suggest_interface(node, changes, "OMPI_MCA_oob_tcp", interface);
        return;
    }
    /* Its PMIx server would listen on the network, though only this host's ranks call it. */
    openmpi_suggest_interface(node, changes, "PMIX_MCA_ptl_base", "lo");
    /* PRRTE still obeys the old names, and never takes the loopback. */
    static const char *const old_names[] = {
        "OMPI_MCA_oob_tcp_if_include", "OMPI_MCA_oob_tcp_if_exclude", "PRTE_MCA_oob_tcp_if_include",
        "PRTE_MCA_oob_tcp_if_exclude"};
    for (size_t i = 0; i < LENGTH(old_names); i++)
        if (mpi_is_set(node, old_names[i]))
            return;
    openmpi_suggest_interface(node, changes, "PRTE_MCA_prte",
                              text_equal(interface, "lo") ? NULL : interface);
}

/* Picks one free port of the range for mpirun or a daemon, which would take every port that it is
 * offered. */
static char *find_daemon_port(struct port_range ports)
{
    int port = ports.first;
    AUTO_CLOSE int probe = socket_listen_tcp(ports, &port, &(struct error){0});
    return xformat("%d", probe < 0 ? ports.first : port);
}

static void suggest_ports(const struct mpi_node_context *node, struct strvec *changes)
{
    AUTO_FREE char *daemon_port = find_daemon_port(node->ports);
    const char *project = openmpi_uses_prrte(node->install) ? "PRTE_MCA" : "OMPI_MCA";
    for (int version = 4; version <= 6; version += 2) {
        AUTO_FREE char *daemon_name = xformat("%s_oob_tcp_dynamic_ipv%d_ports", project, version);
        mpi_suggest(node, changes, daemon_name, daemon_port);
        /* PRRTE 4.0 renamed it, and knows no synonym. */
        AUTO_FREE char *new_name = xformat("PRTE_MCA_prte_dynamic_ipv%d_ports", version);
        if (openmpi_uses_prrte(node->install))
            mpi_suggest(node, changes, new_name, daemon_port);
    }
}

/* ORTE loads every component of a framework before it chooses one. These it never chooses here, and
 * leaving them out shortens the start by a twentieth. */
static void skip_unused_components(const struct mpi_node_context *node, struct strvec *changes)
{
    static const char *const unused[][2] = {
        {"OMPI_MCA_schizo", "^slurm,jsm,flux"},  {"OMPI_MCA_regx", "^reverse,naive"},
        {"OMPI_MCA_routed", "^binomial"},        {"OMPI_MCA_odls", "^pspawn"},
        {"OMPI_MCA_errmgr", "^default_tool"},    {"OMPI_MCA_state", "^tool"},
        {"PMIX_MCA_psensor", "^file,heartbeat"}, {"PMIX_MCA_ptl", "^usock"},
    };
    for (size_t i = 0; i < LENGTH(unused); i++)
        if (!env_get(&node->fabric->site_mca, unused[i][0]))
            mpi_suggest(node, changes, unused[i][0], unused[i][1]);
}

static void settings(const struct mpi_node_context *node, struct strvec *changes)
{
    const bool prrte = openmpi_uses_prrte(node->install);
    openmpi_rank_settings(node, changes);
    /* Names the agent to daemons too. They start no other daemons, yet fail without one. */
    set_launcher(node->install, changes, "agent", node->agent);
    set_launcher(node->install, changes, "no_tree_spawn", "1");
    /* The session folder is shared too: smcuda and shared file pointers keep files there. */
    mpi_suggest(node, changes, prrte ? "PRTE_MCA_prte_tmpdir_base" : "OMPI_MCA_orte_tmpdir_base",
                node->folder);
    mpi_suggest(node, changes, "PMIX_MCA_gds", "hash");
    suggest_network(node, changes);
    if (node->ports.first > 0)
        suggest_ports(node, changes);
    /* Switches off PMIx's check of users, which turns away a rank whose user is not the
     * daemon's. */
    mpi_suggest(node, changes, "PMIX_MCA_psec", node->mixed_users ? "none" : NULL);
    if (prrte) {
        mpi_suggest(node, changes, "PRTE_MCA_prte_keep_fqdn_hostnames", "1");
        /* PMIx 5.0 crashes a daemon of several programs if its own parameter file sets anything
         * that looks like Open MPI's, as Debian's does. */
        mpi_suggest(node, changes, "PMIX_MCA_mca_base_param_files",
                    node->has_several_programs ? "none" : NULL);
        return;
    }
    /* orted need not wait before SIGKILL: it kills only proxies, which have nothing to save. */
    strvec_push(changes, "OMPI_MCA_odls_base_sigkill_timeout=0");
    skip_unused_components(node, changes);
}

/* Where `phrase` ends in `output`, or NULL. */
static const char *find_phrase(const struct strbuf *output, const char *phrase)
{
    const char *found = memmem(strbuf_text(output), output->length, phrase, strlen(phrase));
    return found ? found + strlen(phrase) : NULL;
}

static int number_after(const struct strbuf *output, const char *phrase)
{
    const char *digits = find_phrase(output, phrase);
    if (!digits)
        return -1;
    char *end = NULL;
    const long number = strtol(digits, &end, 10);
    return end > digits && number >= INT_MIN && number <= INT_MAX ? (int)number : -1;
}

static void read_errors(const struct strbuf *output, struct mpi_diagnosis *diagnosis)
{
    static const char *const phrases[] = {
        "MPI_ERRORS_ARE_FATAL",  /* an MPI error */
        "improperly. There are", /* a rank exited without MPI_Finalize */
        "\n\"abort\". This may", /* 5.0: a rank called MPI_Abort or met an MPI error */
        "show_help.c", /* all that 4.1 may leave of a rank's message, if it has a newer PMIx */
    };
    for (size_t i = 0; i < LENGTH(phrases); i++)
        diagnosis->blames_program |= find_phrase(output, phrases[i]) != NULL;
    diagnosis->has_refused_spawn |= find_phrase(output, "error occurred in MPI_Comm_spawn") != NULL;
    diagnosis->blames_daemon |= find_phrase(output, "lost communication with a remote") != NULL;
    if (diagnosis->blamed_rank < 0)
        diagnosis->blamed_rank = number_after(output, "has exited due to process rank ");
    const char *job_and_rank = find_phrase(output, "*** reported by process [");
    if (diagnosis->blamed_rank < 0 && job_and_rank)
        diagnosis->blamed_rank = number_after(
            &(struct strbuf){.data = (char *)job_and_rank, .length = strcspn(job_and_rank, "]")},
            ",");
    if (diagnosis->aborting_rank < 0)
        diagnosis->aborting_rank = number_after(output, "MPI_ABORT was invoked on rank ");
    if (diagnosis->aborting_rank >= 0 && diagnosis->abort_code == -1)
        diagnosis->abort_code = number_after(
            output, find_phrase(output, "Errorcode: ") ? "Errorcode: " : "with errorcode ");
}

static bool means_lost_peer(int status)
{
    return status == OPENMPI_ERR_UNKNOWN;
}

const struct mpi_runtime mpi_runtime_openmpi = {
    .rank_variable = "OMPI_COMM_WORLD_RANK",
    .noise = ": Warning: setpgid(", /* when an agent is quicker to start than mpirun expects */
    .means_lost_peer = means_lost_peer,
    .command = command,
    .settings = settings,
    .read_errors = read_errors,
};

const struct mpi_descriptor openmpi_descriptor = {
    .kind = MPI_KIND_OPENMPI,
    .name = "Open MPI",
    .mpirun_title = "Open MPI's",
    .layout = &openmpi_layout,
    .transport = &openmpi_transport_hooks,
    .runtime = &mpi_runtime_openmpi,
    .direct = &openmpi_direct,
    .daemon_names = "orted|prted|ompi-prted",
    .rank_variables =
        "PRTE_LAUNCHED|PRTEPROXY_USE_DVM|OMPI_COMM_WORLD_*|OMPI_WORLD_*|OMPI_UNIVERSE_SIZE|"
        "OMPI_COMMAND|OMPI_ARGV|OMPI_APP_CTX_NUM_PROCS|OMPI_NUM_APP_CTX|OMPI_FIRST_RANKS|"
        "OMPI_FILE_LOCATION|OMPI_MCA_ess|OMPI_MCA_pmix|OMPI_MCA_ess_base_[jv]*id|"
        "OMPI_MCA_orte_ess_*|OMPI_MCA_orte_*_uri|OMPI_MCA_orte_*_session_dir|"
        "OMPI_MCA_orte_launch|OMPI_MCA_orte_app_num|OMPI_MCA_orte_num_*|"
        "OMPI_MCA_orte_precondition_transports|OMPI_MCA_schizo|OMPI_MCA_num_procs|"
        "OMPI_MCA_orte_bound_at_launch|OMPI_MCA_initial_wdir",
    .setting_variables = "OMPI_MCA_*",
    .detach_option = "--daemonize",
    .gpu_support_is_job_wide = true,
    .survey_settings = parameters_survey,
    .read_request = openmpi_read_request,
    .drop_local_parameters = parameters_drop_local,
};
