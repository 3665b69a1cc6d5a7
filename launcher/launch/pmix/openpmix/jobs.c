/* A list under one lock. Processes are listed as in "0:0-3 2:0,5", by world and ranks. */
#include "launch/pmix/openpmix/jobs.h"

#include <limits.h>
#include <pthread.h>
#include <string.h>
#include <sys/queue.h>

#include "base/alloc.h"
#include "base/text.h"
#include "topo/cpuset.h"

struct job {
    int number;
    int size;
    int *nodes; /* by rank */
    TAILQ_ENTRY(job) link;
};

static const struct pmix_order *order;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static TAILQ_HEAD(, job) spawned = TAILQ_HEAD_INITIALIZER(spawned); /* by their numbers */

void jobs_open(const struct pmix_order *given)
{
    order = given;
}

void jobs_add(const struct world *world)
{
    struct job *job = xcalloc(1, sizeof *job);
    *job = (struct job){world->number, .nodes = xcalloc((size_t)world_size(world), sizeof(int))};
    for (size_t node = 0; node < world->node_count; node++)
        for (int i = 0; i < world->counts[node]; i++)
            job->nodes[job->size++] = (int)node;
    pthread_mutex_lock(&lock);
    TAILQ_INSERT_TAIL(&spawned, job, link);
    pthread_mutex_unlock(&lock);
}

static struct job *find(int world)
{
    struct job *job = TAILQ_FIRST(&spawned);
    while (job && job->number != world)
        job = TAILQ_NEXT(job, link);
    return job;
}

bool jobs_remove(int world)
{
    pthread_mutex_lock(&lock);
    AUTO_FREE struct job *job = find(world);
    if (job) {
        TAILQ_REMOVE(&spawned, job, link);
        free(job->nodes);
    }
    pthread_mutex_unlock(&lock);
    return job;
}

int jobs_first_spawned(void)
{
    return TAILQ_EMPTY(&spawned) ? 0 : TAILQ_FIRST(&spawned)->number;
}

/* Open MPI 5 makes a job's id from a hash of what precedes the "@", and the number after it. */
pmix_proc_t jobs_name(int world, int rank)
{
    pmix_proc_t name = {.rank = (pmix_rank_t)rank};
    (void)snprintf(name.nspace, sizeof name.nspace, "%s@%d", order->part.name, world + 1);
    return name;
}

int jobs_find_world(const pmix_proc_t *name)
{
    const char *rest = text_after(name->nspace, order->part.name);
    int number = 0;
    return rest && *rest == '@' && text_to_int(rest + 1, 1, INT_MAX, &number) ? number - 1 : -1;
}

/* `job` is NULL for world 0. */
static int address_of(const struct job *job, int rank)
{
    return job ? order->job_size + job->nodes[rank] : position_of(&order->ranks, rank);
}

int jobs_find_address(const pmix_proc_t *name)
{
    const int world = jobs_find_world(name);
    pthread_mutex_lock(&lock);
    const struct job *job = find(world);
    const int size = job ? job->size : world == 0 ? order->job_size : 0;
    const int address = name->rank < (pmix_rank_t)size ? address_of(job, (int)name->rank) : -1;
    pthread_mutex_unlock(&lock);
    return address;
}

/* Adds those of the processes that are of one job, and returns how many of `names` they were. */
static size_t list_job(const struct job *job, const pmix_proc_t *names, size_t count,
                       hwloc_bitmap_t addresses, struct strvec *lists)
{
    AUTO_CPUSET hwloc_bitmap_t ranks = cpuset_create();
    const int size = job ? job->size : order->job_size;
    const pmix_proc_t own = jobs_name(job ? job->number : 0, 0);
    size_t found = 0;
    for (const pmix_proc_t *name = names; name < names + count; name++) {
        const bool is_all = name->rank == PMIX_RANK_WILDCARD;
        if (!text_equal(name->nspace, own.nspace) || (!is_all && name->rank >= (pmix_rank_t)size))
            continue;
        hwloc_bitmap_set_range(ranks, is_all ? 0 : name->rank, is_all ? size - 1 : (int)name->rank);
        found++;
    }
    CPUSET_FOR_EACH (rank, ranks)
        hwloc_bitmap_set(addresses, (unsigned)address_of(job, rank));
    AUTO_FREE char *list = cpuset_format(ranks);
    if (found > 0)
        strvec_pushf(lists, "%d:%s", job ? job->number : 0, list);
    return found;
}

bool jobs_address(struct packet *packet, const pmix_proc_t *names, size_t count)
{
    AUTO_CPUSET hwloc_bitmap_t addresses = cpuset_create();
    AUTO_STRVEC struct strvec lists = {0};
    size_t found = list_job(NULL, names, count, addresses, &lists);
    pthread_mutex_lock(&lock);
    for (const struct job *job = TAILQ_FIRST(&spawned); job && found < count;
         job = TAILQ_NEXT(job, link))
        found += list_job(job, names, count, addresses, &lists);
    pthread_mutex_unlock(&lock);
    if (found < count || count == 0)
        return false;
    packet->ranks = cpuset_format(addresses);
    packet->name = strvec_join(&lists, " ");
    return true;
}

pmix_data_array_t jobs_expand(const char *list)
{
    AUTO_FREE char *all = xstrndup(list, strcspn(list, "|"));
    pmix_proc_t *names = NULL;
    size_t count = 0;
    for (char *rest = all, *part; (part = strsep(&rest, " "));) {
        AUTO_CPUSET hwloc_bitmap_t ranks = cpuset_create();
        int world = 0;
        text_to_int(strsep(&part, ":"), 0, INT_MAX, &world);
        hwloc_bitmap_list_sscanf(ranks, part);
        names = xreallocarray(names, count + (size_t)hwloc_bitmap_weight(ranks), sizeof *names);
        CPUSET_FOR_EACH (rank, ranks)
            names[count++] = jobs_name(world, rank);
    }
    return (pmix_data_array_t){PMIX_PROC, count, names};
}
