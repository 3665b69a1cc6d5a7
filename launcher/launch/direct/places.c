/* They are planned when the first process is spawned, so a step that spawns none claims no more
 * than its ranks' CPUs. */
#include "launch/direct/places.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "topo/cpuset.h"

static void add_cpus(hwloc_bitmap_t cpus, const struct plan *plan)
{
    for (size_t i = 0; i < plan->count; i++)
        hwloc_bitmap_or(cpus, cpus, plan->ranks[i].cpus);
}

/* Sets `cpus` to those of the node's ranks, and as many more as its share has. */
static int claim_share(struct places *places, const struct step_context *step,
                       const struct topology *topology, hwloc_bitmap_t cpus, struct error *error)
{
    struct plan_node rest = places->grant;
    AUTO(plan_release) struct plan plan = {0};
    AUTO_CPUSET hwloc_bitmap_t others = cpuset_create();
    add_cpus(cpus, &step->assignment.plan);
    hwloc_bitmap_andnot(others, rest.mask, cpus); /* on a full host, claims do not keep them off */
    rest.mask = others;
    rest.ranks = rest.cpus =
        MIN(rest.cpus - hwloc_bitmap_weight(cpus), hwloc_bitmap_weight(others));
    rest.threads = 1;
    if (rest.cpus > 0 && claims_plan_host(&places->claims, topology, &rest, 1, &plan, error) < 0)
        return -1;
    add_cpus(cpus, &plan);
    return 0;
}

static size_t find_least_used(const struct places *places, hwloc_const_bitmap_t among)
{
    size_t best = 0;
    bool is_found = false;
    for (size_t i = 0; i < places->plan.count; i++) {
        if ((among && !hwloc_bitmap_intersects(among, places->plan.ranks[i].cpus)) ||
            (is_found && places->loads[i] >= places->loads[best]))
            continue;
        best = i;
        is_found = true;
    }
    return best;
}

/* GPUs that other jobs have too were claimed when the step began, and stay as they are. */
static void adopt_room(struct plan_node *grant, const struct step_context *step,
                       const struct share *room)
{
    const struct resources *resources = &step->resources;
    const bool has_grown = step->share.most_cpus > 0 && !resources->grant.gpu_limit && room->gpus;
    gpu_list_release(&grant->gpus);
    *grant = resources->grant;
    grant->cpus = room->cpus ? room->cpus : grant->cpus;
    grant->gpus = (struct gpu_list){0};
    gpu_list_copy(&grant->gpus, has_grown ? &resources->all_gpus : &resources->grant.gpus);
    if (has_grown)
        gpu_list_keep(&grant->gpus, room->gpus);
}

int places_plan(struct places *places, const struct step_context *step, const struct share *room,
                struct error *error)
{
    adopt_room(&places->grant, step, room);
    const struct topology *topology = local_topology(step->local, error);
    const struct plan *ranks = &step->assignment.plan;
    AUTO_CPUSET hwloc_bitmap_t cpus = cpuset_create();
    if (!topology || claim_share(places, step, topology, cpus, error) < 0)
        return -1;
    struct plan_node node = places->grant;
    node.mask = cpus;
    node.ranks = room->ranks;
    node.threads = MAX(step->resources.request.threads_per_rank, 1);
    if (plan_host(topology, &node, 1, NULL, &places->plan, error) < 0)
        return -1;
    plan_widen(&places->plan, topology, &node, 1, step->options.bind_level);
    plan_choose_ports(&places->plan, topology, &node, 1, &step->resources.fabric.rdma_ports);
    places->loads = xcalloc(places->plan.count, sizeof *places->loads);
    for (size_t i = 0; i < ranks->count; i++)
        places->loads[find_least_used(places, ranks->ranks[i].cpus)] += RANK_LOAD;
    return 0;
}

size_t places_take(struct places *places)
{
    const size_t index = find_least_used(places, NULL);
    places->loads[index]++;
    return index;
}

void places_leave(struct places *places, size_t index)
{
    places->loads[index]--;
}

void places_release(struct places *places)
{
    gpu_list_release(&places->grant.gpus);
    plan_release(&places->plan);
    claims_release(&places->claims);
    free(places->loads);
}
