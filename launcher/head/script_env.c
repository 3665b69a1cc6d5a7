/* A step's ranks get what the script has changed in the environment with which it started. So a
 * variable that is in the callback file stays on node 0, and one that is set afterwards goes to the
 * ranks too. */
#include "head/script_env.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/file.h"
#include "base/text.h"
#include "head/selection.h"
#include "mpi/runtime.h"
#include "mpi/span.h"
#include "net/network.h"
#include "proto/script_facts.h"

/* The nodes that steps can use. */
struct allocation_summary {
    struct strvec names;
    struct strbuf hostfile;
    struct strbuf hydra_hostfile;
    long cpus;
    long gpus;
    bool has_whole_hosts;
};

static void summary_release(struct allocation_summary *summary)
{
    strvec_release(&summary->names);
    strbuf_release(&summary->hostfile);
    strbuf_release(&summary->hydra_hostfile);
}

static int compare_names(const void *a, const void *b)
{
    return strcasecmp(a, b);
}

/* Open MPI tells hosts apart by their names without the domain. */
static char *choose_name(const struct identity *node, void **taken)
{
    char *start = xstrndup(node->host_name, strcspn(node->host_name, "."));
    if (*(char **)xcheck(tsearch(start, taken, compare_names)) == start)
        return xstrdup(node->host_name);
    free(start);
    return node_own_name(node);
}

static int summarize(struct allocation_summary *summary, const struct nodes *nodes,
                     const struct ledger *ledger, struct error *error)
{
    AUTO(selection_release) struct selection selection = {0};
    if (ledger_check_capacities(ledger, error) < 0 ||
        selection_make(&selection, nodes, nodes_join(nodes)->local->options, error) < 0)
        return -1;
    void *taken = NULL;
    summary->has_whole_hosts = true;
    for (size_t i = 0; i < selection.count; i++) {
        const struct selected_node *node = &selection.items[i];
        const struct capacity *capacity = ledger_capacity(ledger, (size_t)node->number);
        const bool is_alone = (i == 0 || node[-1].host != node->host) &&
                              (i + 1 == selection.count || node[1].host != node->host);
        const int cpus = node->host_slots && is_alone ? node->host_slots : capacity->cpus;
        char *name = choose_name(&nodes_get(nodes, (size_t)node->number)->identity, &taken);
        strbuf_addf(&summary->hostfile, "%s slots=%d\n", name, cpus);
        strbuf_addf(&summary->hydra_hostfile, "%s:%d\n", name, cpus);
        strvec_push_owned(&summary->names, name);
        summary->cpus += cpus;
        summary->gpus += capacity->gpus;
        summary->has_whole_hosts &= capacity->is_whole_host && is_alone;
    }
    tdestroy(taken, free);
    return 0;
}

static int write_nodes(const struct nodes *nodes, const char *folder, struct error *error)
{
    AUTO_FREE struct identity *items = xcalloc(nodes_count(nodes), sizeof *items);
    AUTO_FREE char *path = xformat("%s/" SCRIPT_NODES, folder);
    AUTO_WIRE struct wire wire = {0};
    for (size_t i = 0; i < nodes_count(nodes); i++)
        items[i] = nodes_get(nodes, i)->identity;
    node_table_wire(&wire, &(struct node_table){items, nodes_count(nodes)});
    return file_write(path, 0600, &wire.written, error);
}

/* This host's that --network names; or NULL. */
static char *list_interfaces(const struct options *options)
{
    AUTO_STRVEC struct strvec offered = {0};
    AUTO_STRVEC struct strvec names = {0};
    if (options->network)
        network_offer(&offered, options->network);
    for (size_t i = 0; i < offered.count; i++) {
        AUTO_FREE char *name = env_name_of(offered.items[i]);
        strvec_push_unique(&names, name);
    }
    return names.count > 0 ? strvec_join(&names, ",") : NULL;
}

static int offer_hosts(const struct local *local, const struct allocation_summary *summary,
                       struct strvec *env, struct error *error)
{
    const struct workspace *workspace = &local->workspace;
    const char *folder = strpbrk(workspace->folder, " \t:,") ? workspace->alias : workspace->folder;
    AUTO_FREE char *hostfile = xformat("%s/hostfile", folder);
    AUTO_FREE char *hydra_hostfile = xformat("%s/hostfile.hydra", folder);
    AUTO_FREE char *remote_shell = xformat("%s/bin/" REMOTE_SHELL_NAME, folder);
    AUTO_FREE char *interfaces = list_interfaces(local->options);
    AUTO_FREE char *names = strvec_join(&summary->names, ",");
    AUTO_STRVEC struct strvec changes = {0};
    mpi_span_settings(&(struct mpi_span){hostfile, hydra_hostfile, remote_shell, interfaces,
                                         local_ports(local, local->options),
                                         summary->has_whole_hosts},
                      &changes);
    env_apply(env, &changes);
    env_set(env, "HTMPI_JOB_HOSTS", names);
    env_set(env, "HTMPI_JOB_HOSTFILE", hostfile);
    env_set(env, "HTMPI_JOB_RSH", remote_shell);
    return file_write(hostfile, 0600, &summary->hostfile, error) < 0
               ? -1
               : file_write(hydra_hostfile, 0600, &summary->hydra_hostfile, error);
}

static int write_key(const struct local *local, const struct invitation *invitation,
                     struct strvec *env, struct error *error)
{
    const struct options *options = local->options;
    AUTO_FREE char *path = xformat("%s/" SCRIPT_KEY, local->workspace.folder);
    AUTO_FREE char *knob = xstrdup(env_get_nonempty(&local->knobs.values, "OPENMPI_INSTALL_PATH"));
    AUTO_STRVEC struct strvec exports = {0};
    AUTO_WIRE struct wire facts = {0};
    mpi_parameters_to_env(&options->mca, &exports);
    for (size_t i = 0; i < options->exports.count; i++)
        if (strchr(options->exports.items[i], '='))
            strvec_push(&exports, options->exports.items[i]);
    script_facts_wire(&facts, &(struct script_facts){
                                  options->mpi, options->mpi_prefix, knob, local->path_before_setup,
                                  exports, fd_inode(STDIN_FILENO),
                                  local->files.is_apart && text_equal(local->files.way, "copy")});
    env_set(env, STEP_VARIABLE, path);
    struct callback_file file = {
        invitation->secret, invitation->socket,     WHOLE_JOB, local->identity.directory, *env,
        local->limits,      .launch = facts.written};
    return callback_file_write(&file, path, error);
}

int script_env_make(const struct nodes *nodes, const struct ledger *ledger,
                    const struct invitation *invitation, struct strvec *env, struct error *error)
{
    const struct local *local = nodes_join(nodes)->local;
    const char *folder = local->workspace.folder;
    AUTO(summary_release) struct allocation_summary summary = {0};
    AUTO_FREE char *bin = workspace_make_bin(
        &local->workspace, folder, "htmpirun|" MPIRUN_NAMES "|" REMOTE_SHELL_NAMES, error);
    if (!bin || summarize(&summary, nodes, ledger, error) < 0)
        return -1;

    /* Steps get the job's options from the head, so variables would only override them. */
    strvec_extend(env, &local->env);
    options_remove_variables(env);
    env_remove_matching(env, "HTMPI_JOB_*");
    env_set_default(env, "PATH", "/usr/bin:/bin");
    env_prepend_path(env, "PATH", bin);
    if (!env_get_nonempty(env, "HOME")) /* Open MPI 5's mpicc does not start without one */
        env_set(env, "HOME", workspace_home(&local->workspace));
    if (write_nodes(nodes, folder, error) < 0 || offer_hosts(local, &summary, env, error) < 0 ||
        write_key(local, invitation, env, error) < 0)
        return -1;
    env_setf(env, "HTMPI_JOB_NODES", "%zu", summary.names.count);
    env_setf(env, "HTMPI_JOB_CPUS", "%ld", summary.cpus);
    env_setf(env, "HTMPI_JOB_GPUS", "%ld", summary.gpus);
    return 0;
}
