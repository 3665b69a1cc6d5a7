/* Checks a rank's CPU mask against the plan, and whether the ranks of a host share memory. */
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "parts.h"

enum { SET_COUNT = 16, CPU_LIMIT = SET_COUNT * CPU_SETSIZE };

struct mask {
    cpu_set_t sets[SET_COUNT];
};

static bool holds(const struct mask *mask, size_t cpu)
{
    return CPU_ISSET_S(cpu, sizeof *mask, mask->sets);
}

static struct mask parse_list(const char *list)
{
    struct mask mask = {0};
    for (char *end = NULL; *list; list = end + (*end != '\0')) {
        const size_t first = strtoul(list, &end, 10);
        const size_t last = *end == '-' ? strtoul(end + 1, &end, 10) : first;
        for (size_t cpu = first; cpu <= last && cpu < CPU_LIMIT; cpu++)
            CPU_SET_S(cpu, sizeof mask, mask.sets);
    }
    return mask;
}

static void format_list(const struct mask *mask, char text[NAME_BYTES])
{
    for (size_t cpu = 0; cpu < CPU_LIMIT; cpu++) {
        if (!holds(mask, cpu))
            continue;
        const size_t used = strlen(text);
        if (cpu == 0 || !holds(mask, cpu - 1))
            snprintf(text + used, NAME_BYTES - used, "%s%zu", used > 0 ? "," : "", cpu);
        else if (!holds(mask, cpu + 1))
            snprintf(text + used, NAME_BYTES - used, "-%zu", cpu);
    }
}

static bool overlaps_earlier_rank(const struct job *job, const struct mask *mask)
{
    struct mask earlier = {0};
    int local_rank = 0;
    MPI_Comm_rank(job->host, &local_rank);
    MPI_Exscan(mask, &earlier, sizeof earlier, MPI_BYTE, MPI_BOR, job->host);
    CPU_AND_S(sizeof earlier, earlier.sets, earlier.sets, mask->sets);
    return local_rank > 0 && CPU_COUNT_S(sizeof earlier, earlier.sets) > 0;
}

void check_binding(struct job *job)
{
    const char *list = getenv("HTMPI_RANK_CPUS");
    const struct mask planned = parse_list(list ? list : "");
    struct mask actual = {0};
    sched_getaffinity(0, sizeof actual, actual.sets);
    format_list(&actual, job->cpus);
    if (!list)
        find(LEFT_OUT, "the comparison of CPUs, since HTMPI_RANK_CPUS holds no plan");
    else if (!CPU_EQUAL_S(sizeof actual, actual.sets, planned.sets))
        find(FAILURE,
             "runs on CPUs %s, but the plan has %.80s; look for a preloaded library or an MCA "
             "setting that binds it again",
             job->cpus, list);
    if (overlaps_earlier_rank(job, &actual))
        find(WARNING, "shares a CPU with another rank, which slows both; --report says why");
}

/* Without its component for shared windows, Open MPI 5 tries another, which can crash. */
static bool shared_windows_are_off(void)
{
    const char *components = getenv("OMPI_MCA_osc");
    return components && *components == '^' && strstr(components, "sm");
}

/* Each rank stores its number in a shared window and looks for the others'. Returns how many it
 * saw, its own included. */
static int count_sharers(MPI_Comm group)
{
    int rank = 0;
    int size = 0;
    int *own = NULL;
    MPI_Win window;
    MPI_Comm_rank(group, &rank);
    MPI_Comm_size(group, &size);
    MPI_Comm_set_errhandler(group, MPI_ERRORS_RETURN);
    if (size == 1 || shared_windows_are_off() ||
        MPI_Win_allocate_shared(sizeof *own, sizeof *own, MPI_INFO_NULL, group, &own, &window) !=
            MPI_SUCCESS)
        return 1;
    MPI_Win_fence(0, window);
    *own = rank + 1;
    MPI_Win_fence(0, window);
    int seen = 0;
    for (int i = 0; i < size; i++) {
        MPI_Aint bytes = 0;
        int unit = 0;
        int *theirs = NULL;
        MPI_Win_shared_query(window, i, &bytes, &unit, &theirs);
        seen += *theirs == i + 1;
    }
    MPI_Win_free(&window);
    return seen;
}

void check_shared_memory(struct job *job)
{
    MPI_Comm group;
    int local_size = 0;
    int place = 0;
    MPI_Comm_size(job->host, &local_size);
    MPI_Comm_split_type(job->host, MPI_COMM_TYPE_SHARED, job->rank, MPI_INFO_NULL, &group);
    MPI_Comm_rank(group, &place);
    const int sharers = count_sharers(group);
    MPI_Comm_free(&group);

    if (sharers > 1)
        snprintf(job->memory, sizeof job->memory, "ranks %d-%d", job->rank - place,
                 job->rank - place + sharers - 1);
    else
        snprintf(job->memory, sizeof job->memory, "-");
    if (sharers < local_size)
        find(WARNING, "cannot share memory with every rank of its host; --report says why, and "
                      "one larger slot a host would cure it");
}
