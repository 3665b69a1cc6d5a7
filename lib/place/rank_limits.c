/* Where several counts are given, the lowest holds. */
#include "rank_limits.h"

#include <sys/param.h>

#include "base/text.h"

int limit_lower(int limit, int each, int units)
{
    return each ? (int)MIN(limit, (long)each * units) : limit;
}

int limit_of_node(const struct request *request, const struct demand *demand,
                  const struct capacity *capacity, int threads)
{
    int limit = limit_lower(UNLIMITED, request->ranks_per_node, 1);
    limit = limit_lower(limit, request->ranks_per_gpu, capacity->gpus);
    return limit_lower(limit, demand->ranks_per_cpu, capacity->cpus / threads);
}

int limit_of_host(const struct request *request, const struct demand *demand,
                  const struct candidate *nodes, size_t count)
{
    uint64_t packages = 0;
    uint64_t numa_nodes = 0;
    for (size_t i = 0; i < count; i++) {
        packages |= nodes[i].capacity.packages;
        numa_nodes |= nodes[i].capacity.numa_nodes;
    }
    int limit = limit_lower(UNLIMITED, request->ranks_per_host, 1);
    limit = limit_lower(limit, demand->ranks_per_machine, 1);
    limit = limit_lower(limit, demand->ranks_per_package, __builtin_popcountll(packages));
    return limit_lower(limit, demand->ranks_per_numa, __builtin_popcountll(numa_nodes));
}

int limit_refuse(const struct request *request, long ranks, long room, int threads,
                 struct error *error)
{
    if (ranks == 0)
        return error_set_status(error, STATUS_USAGE,
                                "no node of the step has the %s for a rank; ask for less, or "
                                "request more",
                                request->ranks_per_gpu ? "GPU or the CPUs" : "CPUs");
    return error_set_status(error, STATUS_USAGE,
                            "the step's nodes and its other options leave room for %ld rank%s of "
                            "%d thread%s, and not for %ld; ask for fewer, or request more",
                            MIN(room, MAX_RANKS), plural(room), threads, plural(threads), ranks);
}
