/* The invariant checker. It judges a plan by its result alone, and shares no code with the planner.
 * Each check returns what is wrong, or NULL. */
#include "place/plan.h"

#include <sys/param.h>

#include "base/alloc.h"
#include "topo/cpuset.h"
#include "topo/machine.h"

struct census {
    const struct machine *machine;
    hwloc_const_bitmap_t taken;
    bool own_cores;
    bool shares_cpus;
    int *on_cpu;  /* this job's pinned ranks, by the kernel's number */
    int *in_core; /* CPUs that any job uses */
    int *own_in_core;
};

static const char *check_rank(const struct machine *machine, const struct plan_node *node,
                              const struct rank_plan *rank)
{
    AUTO_CPUSET hwloc_bitmap_t numa = cpuset_create();
    if (hwloc_bitmap_iszero(rank->cpus))
        return "a rank has no CPU";
    if (!hwloc_bitmap_isincluded(rank->cpus, node->mask))
        return "a rank is outside its slot's mask";
    if (rank->threads != node->threads || rank->pinned != (node->bind != BIND_NONE))
        return "a rank is not what was asked for";
    if (rank->pinned && hwloc_bitmap_weight(rank->cpus) > rank->threads)
        return "a rank has more CPUs than threads";
    CPUSET_FOR_EACH (os_index, rank->cpus) {
        const struct machine_cpu *cpu = machine_find_cpu(machine, os_index);
        if (!cpu)
            return "a rank has a CPU that does not exist";
        cpuset_add(numa, machine->domains[cpu->domain].os_index);
    }
    if (!hwloc_bitmap_isequal(numa, rank->numa))
        return "a rank's NUMA nodes are not those of its CPUs";
    if (hwloc_bitmap_iszero(rank->memory) != (rank->membind == MEMBIND_NONE))
        return "a rank's memory policy does not match its nodes";
    return NULL;
}

static const char *check_gpus(const struct plan_node *node, const struct rank_plan *ranks)
{
    const int count = (int)node->gpus.count;
    AUTO_FREE int *users = xcalloc(node->gpus.count, sizeof *users);
    for (const struct rank_plan *rank = ranks; rank < ranks + node->ranks; rank++) {
        if ((int)rank->gpu_count < MAX(count / node->ranks, count > 0) ||
            (int)rank->gpu_count > howmany(count, node->ranks))
            return "a rank has an uneven share of the GPUs";
        for (size_t i = 0; i < rank->gpu_count; i++) {
            if (rank->gpus[i] < 0 || rank->gpus[i] >= count)
                return "a rank has a GPU that was not granted";
            users[rank->gpus[i]]++;
        }
    }
    for (int i = 0; i < count; i++)
        if (users[i] < MAX(node->ranks / count, 1) || users[i] > howmany(node->ranks, count))
            return "a GPU has an uneven share of the ranks";
    return NULL;
}

static const char *check_grant(const struct machine *machine, const struct plan_node *node,
                               const struct rank_plan *ranks)
{
    AUTO_CPUSET hwloc_bitmap_t used = cpuset_create();
    for (int i = 0; i < node->ranks; i++) {
        const char *fault = ranks[i].node != node->number || ranks[i].local_rank != i
                                ? "the ranks are out of order"
                                : check_rank(machine, node, &ranks[i]);
        if (fault)
            return fault;
        hwloc_bitmap_or(used, used, ranks[i].cpus);
    }
    if (node->bind != BIND_NONE && hwloc_bitmap_weight(used) > node->cpus)
        return "the node uses more CPUs than were granted";
    return check_gpus(node, ranks);
}

static void take_census(struct census *census, const struct plan *plan)
{
    const struct machine *machine = census->machine;
    for (size_t i = 0; i < plan->count; i++)
        if (plan->ranks[i].pinned)
            CPUSET_FOR_EACH (os_index, plan->ranks[i].cpus)
                census->on_cpu[os_index]++;
    for (const struct machine_cpu *cpu = machine->cpus; cpu < machine->cpus + machine->cpu_count;
         cpu++) {
        const int own = census->on_cpu[cpu->os_index];
        census->in_core[cpu->core] += own > 0 || cpuset_has(census->taken, cpu->os_index);
        census->own_in_core[cpu->core] += own;
    }
}

/* What is left unused within a node's mask. */
struct vacancy {
    bool cpu;
    bool core;
};

static struct vacancy find_vacancy(const struct census *census, hwloc_const_bitmap_t mask)
{
    struct vacancy vacancy = {false, false};
    CPUSET_FOR_EACH (os_index, mask) {
        const struct machine_cpu *cpu = machine_find_cpu(census->machine, os_index);
        if (!cpu || census->on_cpu[os_index] > 0 || cpuset_has(census->taken, os_index))
            continue;
        vacancy.cpu |= !census->own_cores || census->own_in_core[cpu->core] == 0;
        vacancy.core |= census->in_core[cpu->core] == 0;
    }
    return vacancy;
}

static const char *check_cpu(const struct census *census, int os_index, struct vacancy vacancy,
                             bool must_share)
{
    const int core = machine_find_cpu(census->machine, os_index)->core;
    const bool taken = cpuset_has(census->taken, os_index);
    const bool doubled = census->on_cpu[os_index] > 1;
    if ((taken || doubled) && !census->shares_cpus)
        return "a CPU is shared, but the plan does not say so";
    if ((taken || (doubled && !must_share)) && vacancy.cpu)
        return "a CPU is shared while another is free";
    if (census->in_core[core] > 1 && vacancy.core)
        return "a core is shared while another is free";
    if (census->own_cores && census->own_in_core[core] > 1)
        return "a core is shared in spite of --bind cores";
    return NULL;
}

static const char *check_sharing(const struct census *census, const struct plan_node *node,
                                 const struct rank_plan *ranks)
{
    if (node->bind == BIND_NONE)
        return NULL;
    const struct vacancy vacancy = find_vacancy(census, node->mask);
    const bool must_share = (long)node->ranks * node->threads > node->cpus;
    for (int i = 0; i < node->ranks; i++) {
        CPUSET_FOR_EACH (os_index, ranks[i].cpus) {
            const char *fault = check_cpu(census, os_index, vacancy, must_share);
            if (fault)
                return fault;
        }
    }
    return NULL;
}

static int reject(struct error *error, int node, const char *fault)
{
    return error_set(error,
                     "the plan for node %d is unsound: %s; this is a bug in htmpirun, which --bind "
                     "none may get round",
                     node, fault);
}

int plan_verify(const struct topology *topology, const struct plan_node *nodes, size_t node_count,
                hwloc_const_bitmap_t taken, const struct plan *plan, struct error *error)
{
    const struct machine *machine = topology_machine(topology);
    AUTO_FREE int *on_cpu = xcalloc((size_t)machine->os_index_count, sizeof(int));
    AUTO_FREE int *in_core = xcalloc((size_t)machine->core_count, sizeof(int));
    AUTO_FREE int *own_in_core = xcalloc((size_t)machine->core_count, sizeof(int));
    struct census census = {machine, taken, false, plan->shares_cpus, on_cpu, in_core, own_in_core};
    const char *fault = NULL;

    size_t first = 0;
    for (size_t i = 0; i < node_count; first += (size_t)nodes[i++].ranks) {
        if (first + (size_t)nodes[i].ranks > plan->count)
            return reject(error, nodes[i].number, "a rank is missing");
        if (nodes[i].ranks > 0 && (fault = check_grant(machine, &nodes[i], plan->ranks + first)))
            return reject(error, nodes[i].number, fault);
        census.own_cores |= nodes[i].ranks > 0 && nodes[i].bind == BIND_CORES;
    }
    if (first < plan->count)
        return reject(error, plan->ranks[first].node, "there is a rank too many");

    take_census(&census, plan);
    first = 0;
    for (size_t i = 0; i < node_count; first += (size_t)nodes[i++].ranks)
        if ((fault = check_sharing(&census, &nodes[i], plan->ranks + first)))
            return reject(error, nodes[i].number, fault);
    return 0;
}
