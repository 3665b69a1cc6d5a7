/* The hostfile has a slot for each rank, and so none for a spawned process. */
#include "openmpi_mapping.h"

#include <string.h>

#include "base/alloc.h"
#include "base/file.h"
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
        strbuf_addf(out, "%s slots=%d\n", name, map->share_sizes[i]);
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
    size_t position = 0;
    for (size_t i = 0; i < job->map->share_count; i++) {
        AUTO_FREE char *name = prrte ? xformat("+n%zu", i) : host_name(i);
        for (int j = 0; j < job->map->share_sizes[i]; j++, position++) {
            if (position >= lists->count || !*lists->items[position] ||
                strlen(lists->items[position]) >= SLOT_LIST_BYTES)
                return false;
            strbuf_addf(out, "rank %d=%s slot=%s\n", rank_at(&job->map->order, (int)position), name,
                        lists->items[position]);
        }
    }
    return true;
}

/* PRRTE's binding reaches only the proxies, but it is also what tells a rank of Open MPI 5 that it
 * is bound. One that is not told takes libfabric's adapters in turn instead of the nearest, and
 * knows no neighbours in its NUMA node. PRRTE fails on a core that its daemon cannot see, so it
 * binds only where all are seen. */
static void push_rankfile(const struct mpi_job *job, const char *path, struct strvec *arguments)
{
    if (!openmpi_uses_prrte(job->install)) {
        strvec_pushl(arguments, "--mca", "rmaps_rank_file_physical", "1", "--rankfile", path, NULL);
        return;
    }
    strvec_pushl(arguments, "--bind-to",
                 job->map->cpus.count > 0 ? "core:overload-allowed:if-supported" : "none",
                 "--map-by", NULL);
    strvec_pushf(arguments, "rankfile:file=%s", path);
}

int openmpi_push_mapping(const struct mpi_job *job, struct strvec *arguments, struct error *error)
{
    AUTO_STRBUF struct strbuf ranks = {0};
    AUTO_FREE char *path = NULL;
    if (push_hostfile(job, arguments, error) < 0)
        return -1;
    if (!format_rankfile(job, &ranks)) /* each proxy checks that it is where the plan says */
        strvec_pushl(arguments, "--map-by", "slot", "--bind-to", "none",
                     job->map->order.count > 0 ? "--rank-by" : NULL, "node", NULL);
    else if (write_file(job, "rankfile", &ranks, &path, error) < 0)
        return -1;
    else
        push_rankfile(job, path, arguments);
    return 0;
}
