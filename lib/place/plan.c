/* plan_host(): takes one host through the steps that planner.h describes, and has verify.c check
 * the result. */
#include "place/plan.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/limits.h"
#include "base/text.h"
#include "planner.h"
#include "topo/cpuset.h"

static hwloc_bitmap_t existing_cpus(const struct machine *machine, hwloc_const_bitmap_t mask)
{
    hwloc_bitmap_t cpus = cpuset_create();
    for (int i = 0; i < machine->domain_count; i++)
        hwloc_bitmap_or(cpus, cpus, machine->domains[i].cpus);
    hwloc_bitmap_and(cpus, cpus, mask);
    return cpus;
}

static int check_node(const struct plan_node *node, hwloc_const_bitmap_t cpus, struct error *error)
{
    if (node->cpus < 1 || node->threads < 1)
        return error_set(error, "node %d cannot run ranks of %d thread%s on %d CPU%s", node->number,
                         node->threads, plural(node->threads), node->cpus, plural(node->cpus));
    if (!hwloc_bitmap_iszero(cpus))
        return 0;
    AUTO_FREE char *list = cpuset_format(node->mask);
    return error_set_status(error, STATUS_USAGE,
                            "the machine has none of the CPUs that node %d may use (%s); name CPUs "
                            "that exist and are online",
                            node->number, list);
}

/* Adds a node's ranks to the plan, with their GPUs, and for now with the whole mask. */
static int add_ranks(struct planner *planner, size_t index, struct error *error)
{
    const struct plan_node *node = &planner->nodes[index];
    struct plan *plan = planner->plan;
    AUTO_CPUSET hwloc_bitmap_t cpus = existing_cpus(planner->machine, node->mask);
    if (check_node(node, cpus, error) < 0)
        return -1;
    struct rank_plan *ranks = plan->ranks + plan->count;
    for (int i = 0; i < node->ranks; i++)
        plan->ranks[plan->count++] = (struct rank_plan){.node = node->number,
                                                        .local_rank = i,
                                                        .threads = node->threads,
                                                        .pinned = node->bind != BIND_NONE,
                                                        .cpus = cpuset_copy(cpus),
                                                        .membind = node->membind};
    gpu_homes_find(&planner->homes[index], planner->topology, &node->gpus);
    assign_gpus(planner->machine, node, &planner->homes[index], ranks);
    return 0;
}

static int add_all_ranks(struct planner *planner, struct error *error)
{
    long count = 0;
    for (size_t i = 0; i < planner->node_count; i++)
        count += planner->nodes[i].ranks;
    if (count > MAX_HOST_RANKS)
        return error_set_status(error, STATUS_USAGE,
                                "a host would run %ld ranks; ask for at most %d", count,
                                MAX_HOST_RANKS);
    planner->plan->ranks = xcalloc((size_t)count, sizeof(struct rank_plan));
    for (size_t i = 0; i < planner->node_count; i++)
        if (planner->nodes[i].ranks > 0 && add_ranks(planner, i, error) < 0)
            return -1;
    return 0;
}

static void pin_request(const struct cpu_request *request, const struct machine *machine)
{
    for (int i = 0; i < request->rank_count; i++) {
        hwloc_bitmap_zero(request->ranks[i].cpus);
        for (int j = 0; j < request->ncpus; j++)
            cpuset_add(request->ranks[i].cpus, machine->cpus[request->cpus[j]].os_index);
    }
}

static void choose_cpus(struct planner *planner)
{
    groups_form(planner);
    for (int i = 0; i < planner->group_count; i++)
        assign_cpus(&planner->groups[i], &planner->load);
    groups_rebalance(planner->groups, planner->group_count, &planner->load);
    for (int i = 0; i < planner->group_count; i++)
        for (int j = 0; j < planner->groups[i].request_count; j++)
            pin_request(&planner->groups[i].requests[j], planner->machine);
}

static int check_own_cores(const struct planner *planner, struct error *error)
{
    long threads = 0;
    int cores = 0;
    for (size_t i = 0; i < planner->plan->count; i++)
        threads += planner->plan->ranks[i].pinned ? planner->plan->ranks[i].threads : 0;
    for (int core = 0; core < planner->machine->core_count; core++)
        cores += planner->load.core_uses[core] > 0;
    if (threads <= cores)
        return 0;
    return error_set_status(
        error, STATUS_USAGE,
        "--bind cores needs %ld physical cores, one for each thread of each "
        "rank, but the job has %d on this host; ask for fewer ranks or threads, "
        "or use --bind auto",
        threads, cores);
}

static void add_memory(struct rank_plan *rank, const struct machine_domain *domain)
{
    if (rank->membind == MEMBIND_FAST && !hwloc_bitmap_iszero(domain->fast_memory))
        hwloc_bitmap_or(rank->memory, rank->memory, domain->fast_memory);
    else if (rank->membind != MEMBIND_NONE)
        cpuset_add(rank->memory, domain->memory_os_index);
}

/* Fills in all that follows from a rank's CPUs. */
static void describe_rank(struct rank_plan *rank, const struct machine *machine)
{
    AUTO_CPUSET hwloc_bitmap_t cores = cpuset_create();
    rank->numa = cpuset_create();
    rank->memory = cpuset_create();
    /* An unpinned rank gets no preferred node, since the kernel's default policy follows it as it
     * moves. */
    if (!rank->pinned && rank->membind == MEMBIND_PREFERRED)
        rank->membind = MEMBIND_NONE;
    CPUSET_FOR_EACH (os_index, rank->cpus) {
        const struct machine_cpu *cpu = machine_find_cpu(machine, os_index);
        cpuset_add(cores, machine->cores[cpu->core].rankfile_index);
        cpuset_add(rank->numa, machine->domains[cpu->domain].os_index);
        add_memory(rank, &machine->domains[cpu->domain]);
    }
    rank->logical_cores = cpuset_format(cores);
}

static int unit_of(const struct machine *machine, const struct machine_cpu *cpu,
                   enum bind_level level)
{
    return level == LEVEL_CACHE  ? cpu->cache
           : level == LEVEL_NUMA ? cpu->domain
                                 : machine->domains[cpu->domain].package;
}

static void widen_rank(struct rank_plan *rank, const struct machine *machine,
                       hwloc_const_bitmap_t mask, enum bind_level level)
{
    AUTO_CPUSET hwloc_bitmap_t units = cpuset_create();
    CPUSET_FOR_EACH (os_index, rank->cpus)
        cpuset_add(units, unit_of(machine, machine_find_cpu(machine, os_index), level));
    for (const struct machine_cpu *cpu = machine->cpus; cpu < machine->cpus + machine->cpu_count;
         cpu++)
        if (cpuset_has(mask, cpu->os_index) && cpuset_has(units, unit_of(machine, cpu, level)))
            cpuset_add(rank->cpus, cpu->os_index);
    cpuset_release(&rank->numa);
    cpuset_release(&rank->memory);
    free(rank->logical_cores);
    describe_rank(rank, machine);
}

void plan_widen(struct plan *plan, const struct topology *topology, const struct plan_node *nodes,
                size_t node_count, enum bind_level level)
{
    struct rank_plan *rank = plan->ranks;
    for (size_t i = 0; i < node_count && level != LEVEL_CPU; i++)
        for (int j = 0; j < nodes[i].ranks; j++, rank++)
            if (rank->pinned)
                widen_rank(rank, topology_machine(topology), nodes[i].mask, level);
}

static int make_plan(struct planner *planner, struct error *error)
{
    if (add_all_ranks(planner, error) < 0)
        return -1;
    choose_cpus(planner);
    if (planner->load.own_cores && check_own_cores(planner, error) < 0)
        return -1;
    for (size_t i = 0; i < planner->plan->count; i++)
        describe_rank(&planner->plan->ranks[i], planner->machine);
    notes_write(planner);
    return 0;
}

static bool wants_own_cores(const struct plan_node *nodes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (nodes[i].bind == BIND_CORES && nodes[i].ranks > 0)
            return true;
    return false;
}

int plan_host(const struct topology *topology, const struct plan_node *nodes, size_t node_count,
              const struct plan_others *others, struct plan *plan, struct error *error)
{
    static const struct plan_others nobody = {0};
    others = others ? others : &nobody;
    struct planner planner = {.topology = topology,
                              .machine = topology_machine(topology),
                              .nodes = nodes,
                              .node_count = node_count,
                              .homes = xcalloc(node_count, sizeof(struct gpu_homes)),
                              .plan = plan};
    load_init(&planner.load, planner.machine, others, wants_own_cores(nodes, node_count));
    const int result = make_plan(&planner, error);
    load_release(&planner.load);
    groups_release(&planner);
    for (size_t i = 0; i < node_count; i++)
        gpu_homes_release(&planner.homes[i]);
    free(planner.homes);

    if (result == 0 && plan_verify(topology, nodes, node_count, others->taken, plan, error) == 0)
        return 0;
    plan_release(plan);
    return -1;
}
