/* A rankfile says it best, but gets in the way of MPI_Comm_spawn. ORTE (4) holds spawned processes
 * to it, and PRRTE (5) spawns none onto cores that it has bound. Both oversubscribe rightly only if
 * those processes inherit a mapping by slot. */
#include "openmpi_mapping.h"

#include <string.h>
#include <sys/utsname.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"
#include "map.h"
#include "openmpi.h"

/* mpirun cuts a rankfile's CPU list short at this length. */
enum { SLOT_LIST_BYTES = 64 };

/* The first daemon group is on localhost, so that mpirun is its daemon and none need be started. */
static char *host_name(size_t group)
{
    return group == 0 ? xstrdup("localhost") : mpi_share_name(group);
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
        strbuf_addf(out, "%s slots=%d\n", name,
                    (map->share_slots ? map->share_slots : map->share_sizes)[i]);
    }
}

static int push_hostfile(const struct mpi_job *job, struct strvec *arguments, struct error *error)
{
    AUTO_STRBUF struct strbuf hosts = {0};
    AUTO_FREE char *path = NULL;
    format_hostfile(job->map, &hosts);
    if (write_file(job, "hostfile", &hosts, &path, error) < 0)
        return -1;
    strvec_pushl(arguments, "--hostfile", path, NULL);
    return 0;
}

/* Formats the rankfile, or returns false for a plan that no rankfile can express: both versions
 * want a short CPU list for every rank.
 *
 * ORTE (4) takes the kernel's CPU numbers. It binds by a rankfile whatever it is told, and fails on
 * a CPU that its daemon cannot see. PRRTE (5) takes logical cores, and since it renames a host when
 * its daemon reports, hosts go by position. */
static bool format_rankfile(const struct mpi_job *job, struct strbuf *out)
{
    const bool prrte = openmpi_uses_prrte(job->install);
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

/* Formats one of which only the hosts count, for a PRRTE that binds nothing. */
static void format_rank_hosts(const struct mpi_map *map, struct strbuf *out)
{
    for (size_t i = 0, rank = 0; i < map->share_count; i++)
        for (int j = 0; j < map->share_sizes[i]; j++)
            strbuf_addf(out, "rank %zu=+n%zu slot=0\n", rank++, i);
}

static int push_orte_rankfile(const struct mpi_job *job, const struct strbuf *ranks,
                              struct strvec *arguments, struct error *error)
{
    AUTO_FREE char *path = NULL;
    if (write_file(job, "rankfile", ranks, &path, error) < 0)
        return -1;
    strvec_pushl(arguments, "--mca", "rmaps_rank_file_physical", "1", "--rankfile", path, NULL);
    return 0;
}

static int push_prrte_rankfile(const struct mpi_job *job, const struct strbuf *ranks, bool binds,
                               struct strvec *arguments, struct error *error)
{
    AUTO_FREE char *path = NULL;
    if (write_file(job, "rankfile", ranks, &path, error) < 0)
        return -1;
    strvec_pushl(arguments, "--bind-to", binds ? "core:overload-allowed:if-supported" : "none",
                 "--map-by", NULL);
    strvec_pushf(arguments, "rankfile:file=%s", path);
    return 0;
}

/* That fills host after host, which gives the ranks the right order if fills_hosts_in_turn(). */
static int push_by_slot(const char *policy, struct strvec *arguments)
{
    strvec_pushl(arguments, "--map-by", policy, "--bind-to", "none", NULL);
    return 0;
}

static bool fills_hosts_in_turn(const struct mpi_map *map)
{
    bool has_gap = false;
    for (size_t i = 0; map->share_slots && i < map->share_count; i++) {
        if (has_gap && map->share_sizes[i] > 0)
            return false;
        has_gap |= map->share_sizes[i] < map->share_slots[i];
    }
    return true;
}

static bool may_oversubscribe(const struct mpi_job *job)
{
    for (size_t i = 0; i < job->arguments->count; i++)
        if (text_matches(job->arguments->items[i], "*-nooversubscribe"))
            return false;
    return true;
}

/* ORTE (4) maps spawned processes from the first free slot on. If it has to go round to an earlier
 * host, its daemons number them differently, and their MPI_Init fails. */
static bool spawning_starts_on_first_host(const struct mpi_map *map)
{
    return map->share_count == 1 || map->share_sizes[0] < map->share_slots[0];
}

/* For ORTE (4): a line for each rank in turn, and then one for each slot that is left. That mapper
 * does not know "localhost". */
static int push_sequence(const struct mpi_job *job, struct strvec *arguments, struct error *error)
{
    const struct mpi_map *map = job->map;
    AUTO_STRBUF struct strbuf hosts = {0};
    AUTO_FREE char *path = NULL;
    struct utsname self = {0};
    uname(&self);
    for (int is_spare = 0; is_spare <= 1; is_spare++) {
        for (size_t i = 0; i < map->share_count; i++) {
            AUTO_FREE char *name = host_name(i);
            int count = is_spare ? map->share_slots[i] - map->share_sizes[i] : map->share_sizes[i];
            while (count-- > 0)
                strbuf_addf(&hosts, "%s\n", i == 0 ? self.nodename : name);
        }
    }
    if (write_file(job, "hostfile", &hosts, &path, error) < 0)
        return -1;
    strvec_pushl(arguments, "--default-hostfile", path, "--map-by", "seq", "--bind-to", "none",
                 NULL);
    return 0;
}

static int push_for_orte(const struct mpi_job *job, struct strvec *arguments,
                         struct strvec *changes, struct error *error)
{
    AUTO_STRBUF struct strbuf ranks = {0};
    if (!fills_hosts_in_turn(job->map)) {
        strvec_push(changes,
                    "OMPI_MCA_orte_set_default_slots=1"); /* of a host that is named once */
        return push_sequence(job, arguments, error);
    }
    if (push_hostfile(job, arguments, error) < 0)
        return -1;
    if (job->map->share_slots) {
        strvec_push(changes, "OMPI_MCA_rmaps_base_inherit=1");
        strvec_pushf(changes, "OMPI_MCA_rmaps_base_oversubscribe=%d",
                     may_oversubscribe(job) && spawning_starts_on_first_host(job->map));
        return push_by_slot("slot", arguments);
    }
    return format_rankfile(job, &ranks) ? push_orte_rankfile(job, &ranks, arguments, error)
                                        : push_by_slot("slot", arguments);
}

/* PRRTE's binding reaches only the proxies, but it is also what tells a rank of Open MPI 5 that it
 * is bound. One that is not told takes libfabric's adapters in turn instead of the nearest, and
 * knows no neighbours in its NUMA node. PRRTE fails on a core that its daemon cannot see, so it
 * binds only where all are seen. */
static int push_for_prrte(const struct mpi_job *job, struct strvec *arguments,
                          struct strvec *changes, struct error *error)
{
    const struct mpi_map *map = job->map;
    AUTO_STRBUF struct strbuf ranks = {0};
    if (push_hostfile(job, arguments, error) < 0)
        return -1;
    if (map->share_slots) /* a spawn that inherits nothing takes only the qualifier */
        strvec_push(changes, "PRTE_MCA_hwloc_default_binding_policy=none:overload-allowed");
    if ((!map->share_slots || job->needs_locality) && format_rankfile(job, &ranks))
        return push_prrte_rankfile(job, &ranks, map->cpus.count > 0, arguments, error);
    if (!map->share_slots)
        return push_by_slot("slot", arguments);
    if (fills_hosts_in_turn(map)) {
        strvec_push(changes, "PRTE_MCA_rmaps_default_inherit=1");
        return push_by_slot(may_oversubscribe(job) ? "slot:oversubscribe" : "slot", arguments);
    }
    strbuf_release(&ranks);
    format_rank_hosts(map, &ranks);
    return push_prrte_rankfile(job, &ranks, false, arguments, error);
}

int openmpi_push_mapping(const struct mpi_job *job, struct strvec *arguments,
                         struct strvec *changes, struct error *error)
{
    return openmpi_uses_prrte(job->install) ? push_for_prrte(job, arguments, changes, error)
                                            : push_for_orte(job, arguments, changes, error);
}
