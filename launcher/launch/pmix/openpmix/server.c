/* Starts the library's server, and tells it of the step. The attributes are those that Open MPI 4.1
 * and 5.0 read. */
#include <search.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/text.h"
#include "launch/pmix/openpmix/upcalls.h"
#include "net/seal.h"

static const struct pmix_order *order;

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

static int start_server(pmix_server_module_t *upcalls, struct error *error)
{
    apply(SHARED_SETTINGS, LENGTH(SHARED_SETTINGS));
    apply(SERVER_SETTINGS, LENGTH(SERVER_SETTINGS));
    if (libpmix_load(&order->libraries, error) < 0)
        return -1;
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

int openpmix_open(const struct pmix_order *given, int upcalls, struct error *error)
{
    const bool is_first = !order;
    pmix_server_module_t *table = upcalls_open(given, upcalls);
    order = given;
    return is_first ? start_server(table, error) : 0;
}

void openpmix_close(void)
{
    libpmix.server_deregister_nspace(upcalls_name_rank(0).nspace, NULL, NULL);
}

static char *list_range(struct rank_range ranks)
{
    struct strbuf list = {0};
    for (int i = 0; i < ranks.count; i++)
        strbuf_addf(&list, "%s%d", i ? "," : "", ranks.first + i);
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
 * another. Returns this host's index. */
static uint32_t describe_hosts(const struct host_map *map, struct strbuf *names,
                               struct strbuf *ranks)
{
    void *taken = NULL;
    uint32_t own = 0;
    xcheck(tsearch(order->host_name, &taken, compare_names));
    for (uint32_t i = 0; i < map->count; i++) {
        const struct map_host *host = &map->hosts[i];
        const bool is_own = host->ranks.first == order->part.host.first;
        char *const *first = xcheck(tsearch(host->name, &taken, compare_names));
        AUTO_FREE char *list = list_range(host->ranks);
        strbuf_adds(names, i ? "," : "");
        if (!is_own && *first != host->name)
            strbuf_addf(names, "host%u-", i);
        strbuf_adds(names, host->name);
        strbuf_addf(ranks, "%s%s", i ? ";" : "", list);
        own = is_own ? i : own;
    }
    tdestroy(taken, keep);
    return own;
}

/* Only this host's ranks have an entry; the library derives what it needs of others from the maps.
 */
static void describe_rank(size_t index, uint32_t host, struct strvec *texts,
                          pmix_data_array_t *entry)
{
    struct attributes list = {0};
    ATTRIBUTE(&list, PMIX_RANK, PMIX_PROC_RANK, rank, /* it must be the first */
              (pmix_rank_t)order->part.host.first + (pmix_rank_t)index);
    ATTRIBUTE(&list, PMIX_LOCAL_RANK, PMIX_UINT16, uint16, (uint16_t)index);
    ATTRIBUTE(&list, PMIX_NODE_RANK, PMIX_UINT16, uint16, (uint16_t)index);
    ATTRIBUTE(&list, PMIX_NODEID, PMIX_UINT32, uint32, host);
    ATTRIBUTE(&list, PMIX_APPNUM, PMIX_UINT32, uint32,
              (uint32_t)programs_find(&order->programs, order->part.host.first + (int)index));
    ATTRIBUTE(&list, PMIX_HOSTNAME, PMIX_STRING, string, order->host_name);
    if (*order->localities.items[index]) {
        strvec_pushf(texts, "hwloc:%s", order->part.cpus.items[index]);
        ATTRIBUTE(&list, PMIX_CPUSET, PMIX_STRING, string, texts->items[texts->count - 1]);
        ATTRIBUTE(&list, PMIX_LOCALITY_STRING, PMIX_STRING, string, order->localities.items[index]);
    }
    *entry = (pmix_data_array_t){PMIX_INFO, list.count, list.items};
}

static void describe_job(struct attributes *list, uint32_t host_count, char *peers)
{
    const uint32_t size = (uint32_t)order->job_size;
    ATTRIBUTE(list, PMIX_JOBID, PMIX_STRING, string, order->part.name);
    ATTRIBUTE(list, PMIX_JOB_SIZE, PMIX_UINT32, uint32, size);
    ATTRIBUTE(list, PMIX_UNIV_SIZE, PMIX_UINT32, uint32, size);
    ATTRIBUTE(list, PMIX_MAX_PROCS, PMIX_UINT32, uint32, size);
    ATTRIBUTE(list, PMIX_JOB_NUM_APPS, PMIX_UINT32, uint32, 1);
    ATTRIBUTE(list, PMIX_NUM_NODES, PMIX_UINT32, uint32, host_count);
    ATTRIBUTE(list, PMIX_LOCAL_SIZE, PMIX_UINT32, uint32, (uint32_t)order->part.host.count);
    ATTRIBUTE(list, PMIX_LOCAL_PEERS, PMIX_STRING, string, peers);
    ATTRIBUTE(list, PMIX_LOCALLDR, PMIX_PROC_RANK, rank, (pmix_rank_t)order->part.host.first);
    ATTRIBUTE(list, PMIX_TMPDIR, PMIX_STRING, string, order->shared_folder);
    ATTRIBUTE(list, PMIX_NSDIR, PMIX_STRING, string, order->shared_folder);
    ATTRIBUTE(list, PMIX_TDIR_RMCLEAN, PMIX_BOOL, flag, true); /* no rank is to remove them */
    if (order->shares_cpus)
        ATTRIBUTE(list, "pmix.ndosub", PMIX_BOOL, flag, true); /* PMIX_NODE_OVERSUBSCRIBED */
    if (order->topology)
        ATTRIBUTE(list, "pmix.hwlocxml2", PMIX_STRING, string, order->topology);
}

static int register_job(const struct host_map *map, struct error *error)
{
    const size_t count = (size_t)order->part.host.count;
    AUTO_STRBUF struct strbuf names = {0};
    AUTO_STRBUF struct strbuf ranks = {0};
    AUTO_FREE char *node_map = NULL;
    AUTO_FREE char *rank_map = NULL;
    const uint32_t host = describe_hosts(map, &names, &ranks);
    if (libpmix_check(libpmix.generate_regex(names.data, &node_map), "list the hosts", error) < 0 ||
        libpmix_check(libpmix.generate_ppn(ranks.data, &rank_map), "list the ranks", error) < 0)
        return -1;

    AUTO_FREE char *peers = list_range(order->part.host);
    AUTO_FREE pmix_data_array_t *entries = xcalloc(count, sizeof *entries);
    AUTO_STRVEC struct strvec texts = {0};
    struct attributes list = {0};
    describe_job(&list, (uint32_t)map->count, peers);
    ATTRIBUTE(&list, PMIX_NODE_MAP, PMIX_STRING, string, node_map);
    ATTRIBUTE(&list, PMIX_PROC_MAP, PMIX_STRING, string, rank_map);
    for (size_t i = 0; i < count; i++) {
        describe_rank(i, host, &texts, &entries[i]);
        ATTRIBUTE(&list, "pmix.pdata", PMIX_DATA_ARRAY, darray, &entries[i]);
    }
    const pmix_status_t status = libpmix.server_register_nspace(
        upcalls_name_rank(0).nspace, (int)count, list.items, list.count, NULL, NULL);
    for (size_t i = 0; i < count; i++)
        free(entries[i].array);
    free(list.items);
    return libpmix_check(status, "register the step", error);
}

/* All ranks are registered before any starts, or a fence could count too few. */
int openpmix_register(const struct host_map *map, struct error *error)
{
    if (register_job(map, error) < 0)
        return -1;
    for (int i = 0; i < order->part.host.count; i++) {
        const pmix_proc_t name = upcalls_name_rank(order->part.host.first + i);
        if (libpmix_check(
                libpmix.server_register_client(&name, getuid(), getgid(), NULL, NULL, NULL),
                "register a rank", error) < 0)
            return -1;
    }
    return 0;
}

int openpmix_admit(int rank, struct strvec *changes, struct error *error)
{
    const pmix_proc_t name = upcalls_name_rank(rank);
    char **variables = xcalloc(1, sizeof *variables);
    const pmix_status_t status = libpmix.server_setup_fork(&name, &variables);
    for (size_t i = 0; variables[i]; i++)
        strvec_push_owned(changes, variables[i]);
    free(variables);
    for (size_t i = 0; i < LENGTH(SHARED_SETTINGS); i++)
        strvec_pushf(changes, "%s=%s", SHARED_SETTINGS[i][0], SHARED_SETTINGS[i][1]);
    return libpmix_check(status, "prepare a rank", error);
}
