/* Starting MPICH through Hydra. */
#include "base/alloc.h"
#include "base/env.h"
#include "base/file.h"
#include "mpi/runtime.h"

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
                 "-localhost", job->address, "-genvnone", "-wdir", "/", "-f", hostfile, NULL);
    strvec_extend(arguments, job->arguments);
    strvec_push(arguments, "-n");
    strvec_pushf(arguments, "%d", job->map->rank_count);
    strvec_extend(arguments, job->proxy);
    return 0;
}

static void suggest(const struct mpi_locale *locale, struct strvec *changes, const char *name,
                    const char *value)
{
    if (!env_get(locale->env, name))
        strvec_pushf(changes, "%s=%s", name, value);
}

static void settings(const struct mpi_locale *locale, struct strvec *changes)
{
    if (locale->interface) {
        suggest(locale, changes, "MPIR_CVAR_NEMESIS_TCP_NETWORK_IFACE", locale->interface);
        suggest(locale, changes, "FI_TCP_IFACE", locale->interface);
        suggest(locale, changes, "FI_SOCKETS_IFACE", locale->interface);
    }
    mpi_suggest_ucx(locale, true, changes);
    if (locale->ports.first > 0) {
        AUTO_FREE char *range = xformat("%d:%d", locale->ports.first, locale->ports.last);
        suggest(locale, changes, "MPIEXEC_PORT_RANGE", range);
        suggest(locale, changes, "MPIR_CVAR_CH3_PORT_RANGE", range);
    }
}

const struct mpi_runtime mpi_runtime_mpich = {
    .needs_one_dev_shm = true,
    .needs_lasting_agents = true,
    .rank_variable = "PMI_RANK",
    .fd_variable = "PMI_FD",
    .command = command,
    .settings = settings,
};
