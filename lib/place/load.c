/* Counts the threads on each CPU and core, and prices one more. Every step of the planner that
 * picks a CPU minimises this cost. */
#include <stdlib.h>

#include "base/alloc.h"
#include "place/contention.h"
#include "planner.h"
#include "topo/cpuset.h"

/* A core's weight outweighs that of any one of its CPUs. */
static void weigh_contention(struct load *load, const int *weights)
{
    const struct machine *machine = load->machine;
    for (int cpu = 0; cpu < machine->cpu_count; cpu++) {
        const struct machine_core *core = &machine->cores[machine->cpus[cpu].core];
        const int weight = weights[machine->cpus[cpu].os_index];
        load->contention[cpu] += weight;
        for (int sibling = core->first_cpu; sibling < core->first_cpu + core->cpu_count; sibling++)
            load->contention[sibling] += weight * (CONTENTION_PINNED + CONTENTION_BUSY + 1);
    }
}

void load_init(struct load *load, const struct machine *machine, const struct plan_others *others,
               bool own_cores)
{
    *load = (struct load){.machine = machine,
                          .own_cores = own_cores,
                          .cpu_uses = xcalloc((size_t)machine->cpu_count, sizeof(int)),
                          .core_uses = xcalloc((size_t)machine->core_count, sizeof(int)),
                          .cpu_taken = xcalloc((size_t)machine->cpu_count, sizeof(bool)),
                          .core_taken = xcalloc((size_t)machine->core_count, sizeof(int)),
                          .contention = xcalloc((size_t)machine->cpu_count, sizeof(int))};
    if (others->contention)
        weigh_contention(load, others->contention);
    for (int cpu = 0; cpu < machine->cpu_count; cpu++) {
        load->cpu_taken[cpu] = cpuset_has(others->taken, machine->cpus[cpu].os_index);
        load->core_taken[machine->cpus[cpu].core] += load->cpu_taken[cpu];
    }
}

void load_release(struct load *load)
{
    free(load->cpu_uses);
    free(load->core_uses);
    free(load->cpu_taken);
    free(load->core_taken);
    free(load->contention);
}

void load_add(struct load *load, int cpu, int uses)
{
    load->cpu_uses[cpu] += uses;
    load->core_uses[load->machine->cpus[cpu].core] += uses;
}

/* Packs the terms into one number, in which each outweighs all that follow, with room to add up a
 * few costs. Sharing with another job costs less than sharing within this one, since that job may
 * end, and so that no claim can make --bind cores fail. */
int64_t load_cost(const struct load *load, int cpu)
{
    const int core = load->machine->cpus[cpu].core;
    int64_t cost = load->cpu_uses[cpu];
    cost = cost << 6 | (load->own_cores && load->core_uses[core] > 0);
    cost = cost << 6 | load->cpu_taken[cpu];
    cost = cost << 22 | (load->core_uses[core] + load->core_taken[core]);
    return cost << 6 | (load->core_taken[core] > 0);
}
