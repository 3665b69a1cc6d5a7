/* Starting Open MPI: 4, whose runtime is ORTE, and 5, whose runtime is PRRTE. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/file.h"
#include "base/text.h"
#include "mpi/runtime.h"

/* A rankfile's CPU list is cut short at this length. */
enum { SLOT_LIST_BYTES = 64 };

static bool uses_prrte(const struct mpi_install *install)
{
    return install->major >= 5;
}

/* mpirun is the first share's daemon itself, which saves starting one. */
static char *host_name(size_t share)
{
    return share == 0 ? xstrdup("localhost") : mpi_share_name(share);
}

static int write_file(const struct mpi_job *job, const char *name, const struct strbuf *contents,
                      char **path, struct error *error)
{
    *path = xformat("%s/%s", job->folder, name);
    return file_write(*path, 0600, contents, error);
}

static void format_hostfile(const struct mpi_map *map, struct strbuf *out)
{
    for (size_t i = 0; i < map->share_count; i++) {
        AUTO_FREE char *name = host_name(i);
        strbuf_addf(out, "%s slots=%d\n", name, map->share_sizes[i]);
    }
}

/* ORTE takes the kernel's CPU numbers. It binds by a rankfile whatever it is told, and fails on a
 * CPU that its daemon cannot see. PRRTE takes logical cores, and since it renames a host when its
 * daemon reports, hosts go by position. Both want a short list for every rank. So there are plans
 * that no rankfile can express, and for those this returns false. */
static bool format_rankfile(const struct mpi_job *job, struct strbuf *out)
{
    const bool prrte = uses_prrte(job->install);
    const struct strvec *lists = prrte ? &job->map->cores : &job->map->cpus;
    size_t rank = 0;
    for (size_t i = 0; i < job->map->share_count; i++) {
        AUTO_FREE char *name = prrte ? xformat("+n%zu", i) : host_name(i);
        for (int j = 0; j < job->map->share_sizes[i]; j++, rank++) {
            if (rank >= lists->count || !*lists->items[rank] ||
                strlen(lists->items[rank]) >= SLOT_LIST_BYTES)
                return false;
            strbuf_addf(out, "rank %zu=%s slot=%s\n", rank, name, lists->items[rank]);
        }
    }
    return true;
}

static int push_mapping(const struct mpi_job *job, struct strvec *arguments, struct error *error)
{
    AUTO_STRBUF struct strbuf hosts = {0};
    AUTO_STRBUF struct strbuf ranks = {0};
    AUTO_FREE char *hostfile = NULL;
    AUTO_FREE char *rankfile = NULL;
    format_hostfile(job->map, &hosts);
    if (write_file(job, "hostfile", &hosts, &hostfile, error) < 0)
        return -1;
    strvec_pushl(arguments, "--hostfile", hostfile, NULL);

    if (!format_rankfile(job, &ranks)) {
        /* Filling host after host gives the same order. */
        strvec_pushl(arguments, "--map-by", "slot", "--bind-to", "none", NULL);
        return 0;
    }
    if (write_file(job, "rankfile", &ranks, &rankfile, error) < 0)
        return -1;
    if (uses_prrte(job->install)) {
        /* It would refuse two ranks on a core, and binds only proxies in any case. */
        strvec_pushl(arguments, "--bind-to", "none", "--map-by", NULL);
        strvec_pushf(arguments, "rankfile:file=%s", rankfile);
    } else {
        strvec_pushl(arguments, "--mca", "rmaps_rank_file_physical", "1", "--rankfile", rankfile,
                     NULL);
    }
    return 0;
}

/* Through the environment, since mpirun refuses a key that its command line has twice. */
static void set_launcher(const struct mpi_install *install, struct strvec *changes, const char *key,
                         const char *value)
{
    strvec_pushf(changes, "%s_%s=%s", uses_prrte(install) ? "PRTE_MCA_plm_ssh" : "OMPI_MCA_plm_rsh",
                 key, value);
}

static void push_mpirun_settings(const struct mpi_job *job, struct strvec *changes)
{
    const bool prrte = uses_prrte(job->install);
    strvec_push(changes, prrte ? "PRTE_MCA_plm=ssh" : "OMPI_MCA_plm=rsh");
    set_launcher(job->install, changes, "pass_environ_mca_params", "0");
    /* More daemons than this are refused, however soon their agents exit. */
    AUTO_FREE char *all = xformat("%zu", job->map->share_count + 1);
    set_launcher(job->install, changes, "num_concurrent", all);
    /* The hosts are the hostfile's, even in a glidein that has another batch system around it. */
    strvec_pushf(changes, "%s_MCA_ras=^slurm,tm,pbs,lsf,gridengine", prrte ? "PRTE" : "OMPI");
    if (!prrte)
        strvec_push(changes, "OMPI_MCA_opal_if_do_not_resolve=1");
}

static int command(const struct mpi_job *job, struct strvec *arguments, struct strvec *changes,
                   struct error *error)
{
    push_mpirun_settings(job, changes);
    /* Whoever starts htmpirun as root has decided that already. */
    strvec_pushl(arguments, "--allow-run-as-root", "--stdin", "none", "--wdir", "/", NULL);
    /* Or prted would fork, and the real daemon would be out of its launcher's reach. */
    if (uses_prrte(job->install))
        strvec_push(arguments, "--leave-session-attached");
    if (push_mapping(job, arguments, error) < 0)
        return -1;
    strvec_extend(arguments, job->arguments);
    strvec_push(arguments, "-n");
    strvec_pushf(arguments, "%d", job->map->rank_count);
    strvec_extend(arguments, job->proxy);
    return 0;
}

static bool is_set(const struct mpi_locale *locale, const char *name)
{
    return env_get(locale->env, name) || env_get(&locale->fabric->user_mca, name);
}

/* A NULL value undoes what mpirun would pass on from its own host. */
static void suggest(const struct mpi_locale *locale, struct strvec *changes, const char *name,
                    const char *value)
{
    if (!is_set(locale, name))
        strvec_pushf(changes, "%s%s%s", name, value ? "=" : "", value ? value : "");
}

/* Open MPI rejects a list of interfaces to use together with one to avoid. */
static void suggest_interface(const struct mpi_locale *locale, struct strvec *changes,
                              const char *prefix, const char *interface)
{
    AUTO_FREE char *include = xformat("%s_if_include", prefix);
    AUTO_FREE char *exclude = xformat("%s_if_exclude", prefix);
    const struct strvec *site = &locale->fabric->site_mca;
    const bool chosen = is_set(locale, exclude) || env_get(site, include) || env_get(site, exclude);
    suggest(locale, changes, include, chosen ? NULL : interface);
}

static void suggest_network(const struct mpi_locale *locale, struct strvec *changes)
{
    const char *interface = locale->interface;
    suggest_interface(locale, changes, "OMPI_MCA_btl_tcp", interface);
    if (!uses_prrte(locale->install)) {
        suggest_interface(locale, changes, "OMPI_MCA_oob_tcp", interface);
        return;
    }
    /* PRRTE still obeys the old names, and never takes the loopback. */
    static const char *const old_names[] = {
        "OMPI_MCA_oob_tcp_if_include", "OMPI_MCA_oob_tcp_if_exclude", "PRTE_MCA_oob_tcp_if_include",
        "PRTE_MCA_oob_tcp_if_exclude"};
    for (size_t i = 0; i < LENGTH(old_names); i++)
        if (is_set(locale, old_names[i]))
            return;
    suggest_interface(locale, changes, "PRTE_MCA_prte",
                      text_equal(interface, "lo") ? NULL : interface);
}

/* mpirun takes every port that it is offered, so it is offered one. */
static char *find_daemon_port(struct port_range ports)
{
    int port = ports.first;
    AUTO_CLOSE int probe = socket_listen_tcp(ports, &port, &(struct error){0});
    return xformat("%d", probe < 0 ? ports.first : port);
}

static void suggest_ports(const struct mpi_locale *locale, struct strvec *changes)
{
    const struct port_range ports = locale->ports;
    AUTO_FREE char *first = xformat("%d", ports.first);
    AUTO_FREE char *count = xformat("%d", ports.last - ports.first + 1);
    AUTO_FREE char *daemon_port = find_daemon_port(ports);
    const char *project = uses_prrte(locale->install) ? "PRTE_MCA" : "OMPI_MCA";
    for (int version = 4; version <= 6; version += 2) {
        AUTO_FREE char *min_name = xformat("OMPI_MCA_btl_tcp_port_min_v%d", version);
        AUTO_FREE char *count_name = xformat("OMPI_MCA_btl_tcp_port_range_v%d", version);
        AUTO_FREE char *daemon_name = xformat("%s_oob_tcp_dynamic_ipv%d_ports", project, version);
        suggest(locale, changes, min_name, first);
        suggest(locale, changes, count_name, count);
        suggest(locale, changes, daemon_name, daemon_port);
    }
}

/* Each slot has a /tmp and a /dev/shm of its own, so all that the ranks of a host share must be
 * moved. That includes the session folder, where smcuda and shared file pointers keep files. */
static void suggest_folders(const struct mpi_locale *locale, struct strvec *changes)
{
    const bool prrte = uses_prrte(locale->install);
    const char *const names[] = {
        prrte ? "OMPI_MCA_btl_sm_backing_directory" : "OMPI_MCA_btl_vader_backing_directory",
        prrte ? "PRTE_MCA_prte_tmpdir_base" : "OMPI_MCA_orte_tmpdir_base",
        "OMPI_MCA_osc_sm_backing_directory",
        "OMPI_MCA_osc_rdma_backing_directory",
        "OMPI_MCA_osc_ucx_backing_directory",
    };
    for (size_t i = 0; i < LENGTH(names); i++)
        suggest(locale, changes, names[i], locale->folder);
    suggest(locale, changes, "PMIX_MCA_gds", "hash");
}

static void settings(const struct mpi_locale *locale, struct strvec *changes)
{
    /* A daemon starts no others, yet it does not start without an agent. */
    set_launcher(locale->install, changes, "agent", locale->agent);
    set_launcher(locale->install, changes, "no_tree_spawn", "1");
    suggest_folders(locale, changes);
    suggest_network(locale, changes);
    mpi_suggest_ucx(locale, text_equal(env_get(locale->transport, "OMPI_MCA_pml"), "ucx"), changes);
    /* 4.1 hangs on large messages when it has to give this up by itself. */
    if (!uses_prrte(locale->install) && locale->in_containers)
        suggest(locale, changes, "OMPI_MCA_btl_vader_single_copy_mechanism", "none");
    if (locale->ports.first > 0)
        suggest_ports(locale, changes);
    /* Open MPI cannot tell: it sees a slot for every rank. */
    suggest(locale, changes, "OMPI_MCA_mpi_yield_when_idle", locale->shares_cpus ? "1" : NULL);
    /* MPI_Finalize would wait for the dead ranks for ever. */
    if (locale->keeps_going)
        suggest(locale, changes, "OMPI_MCA_async_mpi_finalize", "1");
    /* PMIx would turn away a rank whose user is not the daemon's. */
    suggest(locale, changes, "PMIX_MCA_psec", locale->mixed_users ? "none" : NULL);
    if (uses_prrte(locale->install))
        suggest(locale, changes, "PRTE_MCA_prte_keep_fqdn_hostnames", "1");
    else /* its daemon kills only proxies, which have nothing to save */
        suggest(locale, changes, "OMPI_MCA_odls_base_sigkill_timeout", "0");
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

const struct mpi_runtime mpi_runtime_openmpi = {
    .rank_variable = "OMPI_COMM_WORLD_RANK",
    .noise = ": Warning: setpgid(", /* when an agent is quicker to start than mpirun expects */
    .lost_peer_status = 14,         /* MPI_ERR_UNKNOWN */
    .command = command,
    .settings = settings,
    .read_errors = read_errors,
};
