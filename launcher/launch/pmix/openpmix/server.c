/* Starts the library's server, and tells it of the step. The attributes are those that Open MPI 4.1
 * and 5.0 read. */
#include <search.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/text.h"
#include "launch/pmix/openpmix/jobs.h"
#include "launch/pmix/openpmix/upcalls.h"
#include "net/seal.h"

static const struct pmix_order *order;
static int known_generation; /* of the step's latest spawn; or 0 */

static const char TOPOLOGY_KEY[] = "pmix.hwlocxml2";

/* For the server and its clients alike. */
static const char *const SHARED_SETTINGS[][2] = {
    /* The other stores are files, which another slot cannot open and older clients cannot read. */
    {"PMIX_MCA_gds", "hash"},
    /* "native" takes a caller's word for its user, and so only turns away ranks whose container has
     * changed theirs. strangers.h checks for real. */
    {"PMIX_MCA_psec", "none"},
};

static const char *const SERVER_SETTINGS[][2] = {
    /* The library insists on discovering a topology, which no rank is given. */
    {"HWLOC_SYNTHETIC", "pu:1"},
    {"HWLOC_PLUGINS_PATH", ""},
    /* A client may have been built without zlib. */
    {"PMIX_MCA_pcompress", "^zlib,zlibng"},
    {"PMIX_MCA_pcompress_base_silence_warning", "1"},
    {"PMIX_MCA_preg", "^compress"},
    /* Fences within one host are upcalls too; see pass_news() in main.c. */
    {"PMIX_MCA_pmix_server_fence_localonly_opt", "0"},
    /* A choice of interfaces that was meant for mpirun would take the server off the loopback. */
    {"PMIX_MCA_ptl_base_if_include", NULL},
    {"PMIX_MCA_ptl_base_if_exclude", NULL},
    {"PMIX_MCA_ptl_tcp_if_include", NULL},
    {"PMIX_MCA_ptl_tcp_if_exclude", NULL},
};

static void apply(const char *const settings[][2], size_t count)
{
    for (size_t i = 0; i < count; i++)
        (void)(settings[i][1] ? setenv(settings[i][0], settings[i][1], 1)
                              : unsetenv(settings[i][0]));
}

/* The library packs data that a client has had to wait for in its own format, whichever the client
 * speaks. So all are made to speak that of PMIx 3, which is inside many an Open MPI 4.1. Only
 * PMIx 6 cannot connect two worlds in it. */
static bool speaks_old_format(void)
{
    return libpmix.major < 6;
}

static int start_server(pmix_server_module_t *upcalls, struct error *error)
{
    apply(SHARED_SETTINGS, LENGTH(SHARED_SETTINGS));
    apply(SERVER_SETTINGS, LENGTH(SERVER_SETTINGS));
    if (libpmix_load(&order->libraries, error) < 0)
        return -1;
    apply((const char *const[][2]){{"PMIX_MCA_bfrops", speaks_old_format() ? "v3" : NULL}}, 1);
    AUTO_FREE char *name = random_name("htmpirun-server-");
    struct attributes list = {0};
    ATTRIBUTE(&list, PMIX_SERVER_TMPDIR, PMIX_STRING, string, order->own_folder);
    ATTRIBUTE(&list, PMIX_SYSTEM_TMPDIR, PMIX_STRING, string, order->own_folder);
    ATTRIBUTE(&list, PMIX_HOSTNAME, PMIX_STRING, string, order->host_name);
    ATTRIBUTE(&list, PMIX_HOSTNAME_KEEP_FQDN, PMIX_BOOL, flag, true);
    ATTRIBUTE(&list, PMIX_SERVER_NSPACE, PMIX_STRING, string, name);
    ATTRIBUTE(&list, PMIX_SERVER_RANK, PMIX_PROC_RANK, rank, 0);
    const pmix_status_t status = libpmix.server_init(upcalls, list.items, list.count);
    free(list.items);
    return libpmix_check(status, "start its server", error);
}

int openpmix_load(const struct strvec *libraries, struct error *error)
{
    return libpmix_load(libraries, error);
}

int openpmix_open(const struct pmix_order *given, int upcalls, struct error *error)
{
    const bool is_first = !order;
    jobs_open(order = given);
    return is_first ? start_server(upcalls_open(upcalls), error) : 0;
}

static void deregister(int world)
{
    libpmix.server_deregister_nspace(jobs_name(world, 0).nspace, NULL, NULL);
}

void openpmix_forget(int world)
{
    if (jobs_remove(world))
        deregister(world);
}

void openpmix_close(void)
{
    for (int world; (world = jobs_first_spawned()) > 0;)
        openpmix_forget(world);
    deregister(0);
    known_generation = 0;
}

/* A world that is being registered. */
struct job {
    const struct host_map *map;
    const struct world *world; /* NULL for the step's ranks */
    pmix_proc_t name;
    struct rank_range own; /* the ranks of this host */
    uint32_t host;         /* its index among those that have any */
    uint32_t host_count;
};

static int rank_of(const struct job *job, int position)
{
    return rank_at(job->world ? NULL : &order->ranks, position);
}

static char *list_range(const struct job *job, struct rank_range ranks)
{
    struct strbuf list = {0};
    for (int i = 0; i < ranks.count; i++)
        strbuf_addf(&list, "%s%d", i ? "," : "", rank_of(job, ranks.first + i));
    return strbuf_detach(&list);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(a, b);
}

static void keep(void *name)
{
    (void)name;
}

/* PMIx tells hosts apart by name, so one that has this host's name, or an earlier one's, is given
 * another. */
static void describe_hosts(struct job *job, struct strbuf *names, struct strbuf *ranks)
{
    void *taken = NULL;
    xcheck(tsearch(order->host_name, &taken, compare_names));
    for (size_t i = 0; i < job->map->count; i++) {
        const struct map_host *host = &job->map->hosts[i];
        const struct rank_range range =
            job->world ? world_ranks(job->world, host->nodes) : host->ranks;
        const bool is_own = host->nodes.first == order->part.node;
        char *const *first = xcheck(tsearch(host->name, &taken, compare_names));
        if (range.count == 0)
            continue;
        AUTO_FREE char *list = list_range(job, range);
        strbuf_adds(names, job->host_count ? "," : "");
        if (!is_own && *first != host->name)
            strbuf_addf(names, "host%zu-", i);
        strbuf_adds(names, host->name);
        strbuf_addf(ranks, "%s%s", job->host_count ? ";" : "", list);
        job->own = is_own ? range : job->own;
        job->host = is_own ? job->host_count : job->host;
        job->host_count++;
    }
    tdestroy(taken, keep);
}

/* Only this host's ranks have an entry; the library derives what it needs of others from the maps.
 */
static void describe_rank(const struct job *job, size_t index, struct strvec *texts,
                          pmix_data_array_t *entry)
{
    const struct programs *programs = job->world ? &job->world->programs : &order->programs;
    const int number = rank_of(job, job->own.first + (int)index);
    struct attributes list = {0};
    ATTRIBUTE(&list, PMIX_RANK, PMIX_PROC_RANK, rank, (pmix_rank_t)number); /* it must be first */
    ATTRIBUTE(&list, PMIX_LOCAL_RANK, PMIX_UINT16, uint16, (uint16_t)index);
    ATTRIBUTE(&list, PMIX_NODE_RANK, PMIX_UINT16, uint16, (uint16_t)index);
    ATTRIBUTE(&list, PMIX_NODEID, PMIX_UINT32, uint32, job->host);
    ATTRIBUTE(&list, PMIX_APPNUM, PMIX_UINT32, uint32, (uint32_t)programs_find(programs, number));
    ATTRIBUTE(&list, PMIX_HOSTNAME, PMIX_STRING, string, order->host_name);
    /* Open MPI 5 would make one, and crash in a container from which it cannot. */
    ATTRIBUTE(&list, PMIX_PROCDIR, PMIX_STRING, string, order->shared_folder);
    if (!job->world && *order->localities.items[index]) {
        strvec_pushf(texts, "hwloc:%s", order->part.cpus.items[index]);
        ATTRIBUTE(&list, PMIX_CPUSET, PMIX_STRING, string, texts->items[texts->count - 1]);
        ATTRIBUTE(&list, PMIX_LOCALITY_STRING, PMIX_STRING, string, order->localities.items[index]);
    }
    *entry = (pmix_data_array_t){PMIX_INFO, list.count, list.items};
}

static void describe_job(struct job *job, struct attributes *list, char *peers)
{
    const uint32_t size = (uint32_t)(job->world ? world_size(job->world) : order->job_size);
    ATTRIBUTE(list, PMIX_JOBID, PMIX_STRING, string, job->name.nspace);
    ATTRIBUTE(list, PMIX_JOB_SIZE, PMIX_UINT32, uint32, size);
    ATTRIBUTE(list, PMIX_UNIV_SIZE, PMIX_UINT32, uint32, (uint32_t)order->part.universe_size);
    ATTRIBUTE(list, PMIX_MAX_PROCS, PMIX_UINT32, uint32, size);
    ATTRIBUTE(list, PMIX_JOB_NUM_APPS, PMIX_UINT32, uint32, 1);
    ATTRIBUTE(list, PMIX_NUM_NODES, PMIX_UINT32, uint32, job->host_count);
    if (job->own.count > 0) {
        ATTRIBUTE(list, PMIX_LOCAL_SIZE, PMIX_UINT32, uint32, (uint32_t)job->own.count);
        ATTRIBUTE(list, PMIX_LOCAL_PEERS, PMIX_STRING, string, peers);
        ATTRIBUTE(list, PMIX_LOCALLDR, PMIX_PROC_RANK, rank,
                  (pmix_rank_t)rank_of(job, job->own.first));
    }
    ATTRIBUTE(list, PMIX_TMPDIR, PMIX_STRING, string, order->shared_folder);
    ATTRIBUTE(list, PMIX_NSDIR, PMIX_STRING, string, order->shared_folder);
    ATTRIBUTE(list, PMIX_TDIR_RMCLEAN, PMIX_BOOL, flag, true); /* no rank is to remove them */
    if (order->shares_cpus || (job->world && job->world->shares_cpus))
        ATTRIBUTE(list, "pmix.ndosub", PMIX_BOOL, flag, true); /* PMIX_NODE_OVERSUBSCRIBED */
    if (order->topology && !job->world)
        ATTRIBUTE(list, TOPOLOGY_KEY, PMIX_STRING, string, order->topology);
}

static int register_job(struct job *job, struct error *error)
{
    AUTO_STRBUF struct strbuf names = {0};
    AUTO_STRBUF struct strbuf ranks = {0};
    AUTO_FREE char *node_map = NULL;
    AUTO_FREE char *rank_map = NULL;
    describe_hosts(job, &names, &ranks);
    const size_t count = (size_t)job->own.count;
    if (libpmix_check(libpmix.generate_regex(names.data, &node_map), "list the hosts", error) < 0 ||
        libpmix_check(libpmix.generate_ppn(ranks.data, &rank_map), "list the ranks", error) < 0)
        return -1;

    AUTO_FREE char *peers = list_range(job, job->own);
    AUTO_FREE pmix_data_array_t *entries = xcalloc(count, sizeof *entries);
    AUTO_STRVEC struct strvec texts = {0};
    struct attributes list = {0};
    describe_job(job, &list, peers);
    ATTRIBUTE(&list, PMIX_NODE_MAP, PMIX_STRING, string, node_map);
    ATTRIBUTE(&list, PMIX_PROC_MAP, PMIX_STRING, string, rank_map);
    for (size_t i = 0; i < count; i++) {
        describe_rank(job, i, &texts, &entries[i]);
        ATTRIBUTE(&list, "pmix.pdata", PMIX_DATA_ARRAY, darray, &entries[i]);
    }
    const pmix_status_t status = libpmix.server_register_nspace(job->name.nspace, (int)count,
                                                                list.items, list.count, NULL, NULL);
    for (size_t i = 0; i < count; i++)
        free(entries[i].array);
    free(list.items);
    return libpmix_check(status, "register the step", error);
}

/* The library leaks a copy of a world's description whenever another world looks into it. So from
 * the first spawn on there is no topology in any, and a process discovers its own. */
static void withdraw_topology(void)
{
    const pmix_proc_t ranks = jobs_name(0, (int)PMIX_RANK_WILDCARD);
    libpmix.Store_internal(&ranks, TOPOLOGY_KEY, &(pmix_value_t){PMIX_STRING});
}

/* The library keeps an address that it has fetched, but the ranks' next program has other ones. A
 * fence replaces them only on a host that has ranks. Any other must forget the ranks' world. */
static int renew_ranks(const struct host_map *map, int generation, struct error *error)
{
    const bool is_stale = known_generation > 0 && generation != known_generation;
    known_generation = generation;
    if (!is_stale || order->part.host.count > 0)
        return 0;
    deregister(0);
    return register_job(&(struct job){map, NULL, jobs_name(0, 0)}, error);
}

/* All ranks are registered before any starts, or a fence could count too few. */
int openpmix_register(const struct host_map *map, const struct world *world, struct error *error)
{
    const int number = world ? world->number : 0;
    struct job job = {map, world, jobs_name(number, 0)};
    if (world) {
        if (renew_ranks(map, world->generation, error) < 0)
            return -1;
        jobs_add(world);
        withdraw_topology();
    }
    if (register_job(&job, error) < 0)
        return -1;
    for (int i = 0; i < job.own.count; i++) {
        const pmix_proc_t name = jobs_name(number, rank_of(&job, job.own.first + i));
        if (libpmix_check(
                libpmix.server_register_client(&name, getuid(), getgid(), NULL, NULL, NULL),
                "register a rank", error) < 0)
            return -1;
    }
    return 0;
}

int openpmix_admit(int world, int rank, struct strvec *changes, struct error *error)
{
    const pmix_proc_t name = jobs_name(world, rank);
    char **variables = xcalloc(1, sizeof *variables);
    const pmix_status_t status = libpmix.server_setup_fork(&name, &variables);
    for (size_t i = 0; variables[i]; i++)
        strvec_push_owned(changes, variables[i]);
    free(variables);
    if (speaks_old_format()) /* a client takes the newest format for which it finds a variable */
        env_remove_matching(changes, "PMIX_SERVER_URI[4-9]*");
    for (size_t i = 0; i < LENGTH(SHARED_SETTINGS); i++)
        strvec_pushf(changes, "%s=%s", SHARED_SETTINGS[i][0], SHARED_SETTINGS[i][1]);
    return libpmix_check(status, "prepare a rank", error);
}
