/* The planner's last step: a note for each compromise of a plan, with what would cure it. Ranks are
 * counted, not listed, and no host is named, so that like hosts give like notes. */
#include <sys/param.h>

#include "base/alloc.h"
#include "base/text.h"
#include "planner.h"
#include "topo/cpuset.h"

enum compromise {
    SHARED_WITH_JOB,
    CORE_WITH_JOB,
    CORE_SHARED,
    FAR_FROM_GPU,
    OFF_GPU_CACHE,
    SPLIT,
    SLOW_CORE,
    NO_FAST_MEMORY,
    COMPROMISES,
};

/* Each follows "1 rank is" or "5 ranks are". */
static const char *const sentences[COMPROMISES] = {
    [SHARED_WITH_JOB] = "on CPUs that another htmpirun job holds, for want of free ones; have the "
                        "host offer no more CPUs than it has",
    [CORE_WITH_JOB] = "on hardware threads of cores that another htmpirun job uses, for want of "
                      "free cores; COUNT_HYPERTHREAD_CPUS = false makes a host offer whole cores",
    [CORE_SHARED] = "on hardware threads that share a physical core, for want of free cores; "
                    "request fewer CPUs a host, or use --bind cores to refuse this",
    [FAR_FROM_GPU] =
        "away from the NUMA node of the GPU, which has too few free cores in the slot; "
        "use fewer ranks or threads a GPU, or request a whole host",
    [OFF_GPU_CACHE] =
        "in the NUMA node of the GPU but away from the cache that it is attached to, which has too "
        "few free cores in the slot; use fewer ranks or threads a GPU, or request a whole host",
    [SPLIT] = "spread over several NUMA nodes, since none has enough free cores; use more ranks "
              "with fewer threads",
    [SLOW_CORE] = "on slower cores than the rest of the job; use fewer ranks or threads if the "
                  "work is divided evenly",
    [NO_FAST_MEMORY] = "left with ordinary memory, since no high-bandwidth memory is near; drop "
                       "--membind fast on such hosts",
};

static bool is_far(const struct cpu_request *request, const struct machine *machine)
{
    const struct gpu_distance *gpu_distance = request->gpu_distance;
    for (int i = 0; i < request->ncpus; i++)
        if (gpu_distance->to[machine->cpus[request->cpus[i]].domain] ==
            gpu_distance->to[gpu_distance->home])
            return false;
    return true;
}

static bool is_off_cache(const struct cpu_request *request, const struct machine *machine)
{
    for (int i = 0; i < request->ncpus; i++)
        if (cpu_request_is_attached(request, machine->cpus[request->cpus[i]].cache))
            return false;
    return !hwloc_bitmap_iszero(request->gpu_distance->caches);
}

static int top_speed_in_use(const struct load *load)
{
    int speed = 0;
    for (int core = 0; core < load->machine->core_count; core++)
        if (load->core_uses[core] > 0)
            speed = MAX(speed, load->machine->cores[core].speed);
    return speed;
}

static void count_compromises(const struct cpu_request *request, const struct load *load,
                              int top_speed, int *counts)
{
    const struct machine *machine = load->machine;
    bool made[COMPROMISES] = {false};
    for (int i = 0; i < request->ncpus; i++) {
        const int cpu = request->cpus[i];
        const struct machine_cpu *place = &machine->cpus[cpu];
        made[SHARED_WITH_JOB] |= load->cpu_taken[cpu];
        made[CORE_WITH_JOB] |= !load->cpu_taken[cpu] && load->core_taken[place->core] > 0;
        made[CORE_SHARED] |= load->core_uses[place->core] > load->cpu_uses[cpu];
        made[SPLIT] |= place->domain != machine->cpus[request->cpus[0]].domain;
        made[SLOW_CORE] |= machine->cores[place->core].speed < top_speed;
        made[NO_FAST_MEMORY] |= request->ranks->membind == MEMBIND_FAST &&
                                hwloc_bitmap_iszero(machine->domains[place->domain].fast_memory);
    }
    made[FAR_FROM_GPU] = request->gpu_distance && is_far(request, machine);
    made[OFF_GPU_CACHE] =
        request->gpu_distance && !made[FAR_FROM_GPU] && is_off_cache(request, machine);
    for (int i = 0; i < COMPROMISES; i++)
        counts[i] += made[i] ? request->rank_count : 0;
}

static void note_compromises(const struct planner *planner)
{
    const int top_speed = top_speed_in_use(&planner->load);
    int counts[COMPROMISES] = {0};
    for (int i = 0; i < planner->group_count; i++)
        for (int j = 0; j < planner->groups[i].request_count; j++)
            count_compromises(&planner->groups[i].requests[j], &planner->load, top_speed, counts);

    planner->plan->shares_cpus |= counts[SHARED_WITH_JOB] > 0;
    for (int i = 0; i < COMPROMISES; i++)
        if (counts[i] > 0)
            strvec_pushf(&planner->plan->notes, "%d %s %s", counts[i],
                         counts[i] == 1 ? "rank is" : "ranks are", sentences[i]);
}

/* How many CPUs the job runs on. Ranks that are not pinned count for what they were granted. */
static long count_cpus(const struct plan *plan, long granted_unpinned)
{
    AUTO_CPUSET hwloc_bitmap_t pinned = cpuset_create();
    AUTO_CPUSET hwloc_bitmap_t open = cpuset_create();
    for (size_t i = 0; i < plan->count; i++) {
        hwloc_bitmap_t set = plan->ranks[i].pinned ? pinned : open;
        hwloc_bitmap_or(set, set, plan->ranks[i].cpus);
    }
    hwloc_bitmap_andnot(open, open, pinned);
    return hwloc_bitmap_weight(pinned) + MIN(hwloc_bitmap_weight(open), granted_unpinned);
}

static void note_sharing(const struct planner *planner)
{
    struct plan *plan = planner->plan;
    long threads = 0;
    long granted = 0;
    long granted_unpinned = 0;
    for (size_t i = 0; i < planner->node_count; i++) {
        const struct plan_node *node = &planner->nodes[i];
        const long wanted = (long)node->ranks * node->threads;
        threads += wanted;
        granted += MIN(wanted, node->cpus);
        granted_unpinned += node->bind == BIND_NONE ? MIN(wanted, node->cpus) : 0;
    }
    const long cpus = count_cpus(plan, granted_unpinned);
    if (threads <= cpus)
        return;
    plan->shares_cpus = true;
    strvec_pushf(&plan->notes, "%ld %s share %ld CPU%s, %s", threads,
                 threads == (long)plan->count ? "ranks" : "threads", cpus, plural(cpus),
                 cpus < granted ? "since the host allows fewer than were granted; request fewer "
                                  "CPUs a host, or have it offer no more than it has"
                                : "since no more were granted; ask for fewer ranks or more CPUs");
}

static void note_gpus(const struct plan_node *node, const struct gpu_homes *homes,
                      struct strvec *notes)
{
    const int gpus = (int)node->gpus.count;
    for (int i = 0; i < gpus; i++)
        if (node->gpus.items[i].pci && hwloc_bitmap_iszero(homes->domains[i]))
            strvec_pushf(notes,
                         "the topology has no device at %s, so the ranks of GPU %s may be far from "
                         "it; check the address with lspci",
                         node->gpus.items[i].pci, node->gpus.items[i].id);
    if (gpus == 0 || node->ranks % gpus == 0 || gpus % node->ranks == 0)
        return;
    AUTO_FREE char *note = xformat("%d GPUs cannot be dealt equally to a node's %d ranks; use "
                                   "--ranks-per-gpu",
                                   gpus, node->ranks);
    strvec_push_unique(notes, note);
}

void notes_write(const struct planner *planner)
{
    struct strvec *notes = &planner->plan->notes;
    note_sharing(planner);
    note_compromises(planner);
    for (size_t i = 0; i < planner->node_count; i++) {
        const struct plan_node *node = &planner->nodes[i];
        if (node->ranks == 0)
            continue;
        note_gpus(node, &planner->homes[i], notes);
        if (node->bind == BIND_NONE && node->membind == MEMBIND_STRICT)
            strvec_push_unique(notes, "with --bind none, --membind strict only keeps memory within "
                                      "the NUMA nodes of the whole slot; use --bind auto");
    }
}
