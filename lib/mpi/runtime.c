#include "mpi/runtime.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/limits.h"
#include "base/text.h"

/* Real names would not do: mpirun resolves them, merges those that share a first label, and skips
 * the agent for any that looks local. */
static const char SHARE_PREFIX[] = "hmpi";

const struct mpi_runtime *mpi_runtime_of(enum mpi_kind kind)
{
    if (kind == MPI_KIND_NONE)
        return NULL;
    return kind == MPI_KIND_MPICH ? &mpi_runtime_mpich : &mpi_runtime_openmpi;
}

void mpi_map_wire(struct wire *wire, struct mpi_map *map)
{
    map->share_sizes = wire_array(wire, map->share_sizes, &map->share_count, sizeof(int));
    for (size_t i = 0; i < map->share_count; i++)
        wire_range(wire, &map->share_sizes[i], 1, MAX_HOST_RANKS);
    wire_range(wire, &map->rank_count, 1, MAX_RANKS);
    wire_strvec(wire, &map->cores);
    wire_strvec(wire, &map->cpus);
}

void mpi_map_release(struct mpi_map *map)
{
    free(map->share_sizes);
    strvec_release(&map->cores);
    strvec_release(&map->cpus);
}

char *mpi_share_name(size_t share)
{
    return xformat("%s%zu", SHARE_PREFIX, share);
}

/* mpirun wraps a value in double quotes and escapes nothing inside. */
static char *unquote(const char *word)
{
    const size_t length = strlen(word);
    if (length >= 2 && word[0] == '"' && word[length - 1] == '"')
        return xstrndup(word + 1, length - 2);
    return xstrdup(word);
}

/* Assignments, in the dialect of the user's login shell, may come before the daemon's path. */
static bool ends_with_daemon(const char *word)
{
    static const char *const daemons[] = {"orted", "prted", "hydra_pmi_proxy",
                                          "hydra_bstrap_proxy"};
    AUTO_STRVEC struct strvec pieces = {0};
    strvec_split(&pieces, word, " /;\"");
    for (size_t i = 0; i < LENGTH(daemons) && pieces.count > 0; i++)
        if (text_equal(pieces.items[pieces.count - 1], daemons[i]))
            return true;
    return false;
}

int mpi_parse_daemon_command(const struct strvec *words, int *share, struct strvec *arguments,
                             struct error *error)
{
    size_t host = 0; /* options for ssh, from a parameter file, may come first */
    while (host < words->count && !text_after(words->items[host], SHARE_PREFIX))
        host++;
    const char *number = host < words->count ? text_after(words->items[host], SHARE_PREFIX) : NULL;
    size_t daemon = host + 1;
    while (daemon < words->count && !ends_with_daemon(words->items[daemon]))
        daemon++;
    if (!number || !text_to_int(number, 0, MAX_NODES, share) || daemon >= words->count) {
        AUTO_FREE char *command = strvec_join(words, " ");
        return error_set(error,
                         "mpirun asked for something other than a daemon on one of the job's "
                         "hosts; remove any setting that names hosts or a launch agent (it asked "
                         "for: %s)",
                         command);
    }
    const size_t end = words->count - text_equal(words->items[words->count - 1], ")");
    for (size_t i = daemon + 1; i < end; i++)
        if (!text_equal(words->items[i], "--daemonize")) /* it is to stay a supervised child */
            strvec_push_owned(arguments, unquote(words->items[i]));
    return 0;
}

void mpi_drop_local_parameters(struct strvec *arguments, const struct strvec *settings)
{
    for (size_t i = 0; i + 2 < arguments->count;) {
        const char *project = text_equal(arguments->items[i], "--prtemca")   ? "PRTE"
                              : text_equal(arguments->items[i], "--pmixmca") ? "PMIX"
                                                                             : "";
        AUTO_FREE char *name = xformat("%s_MCA_%s", project, arguments->items[i + 1]);
        if (!env_get(settings, name) && !strvec_contains(settings, name))
            i++;
        else
            for (int word = 0; word < 3; word++)
                strvec_remove(arguments, i);
    }
}

static void suggest(const struct mpi_locale *locale, struct strvec *changes, const char *name,
                    const char *value)
{
    if (!env_get(locale->env, name) && !env_get(locale->transport, name))
        strvec_pushf(changes, "%s=%s", name, value);
}

void mpi_suggest_ucx(const struct mpi_locale *locale, bool in_use, struct strvec *changes)
{
    /* It has one list for all devices, which must not hide an RDMA port. */
    if (in_use && locale->interface && locale->fabric->rdma_ports.count == 0)
        suggest(locale, changes, "UCX_NET_DEVICES", locale->interface);
    /* Both reach into the peer's process, which a user namespace forbids. */
    if (locale->in_containers)
        suggest(locale, changes, "UCX_TLS", "^posix,cma");
    AUTO_FREE char *range = xformat("%d-%d", locale->ports.first, locale->ports.last);
    if (locale->ports.first > 0)
        suggest(locale, changes, "UCX_TCP_PORT_RANGE", range);
}
