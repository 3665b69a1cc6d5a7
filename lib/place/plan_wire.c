/* Sending and releasing the structs of place/plan.h, which pass between the head and each host's
 * leader. */
#include "place/plan.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/limits.h"
#include "topo/cpuset.h"
#include "topo/machine.h"

void plan_node_wire(struct wire *wire, struct plan_node *node)
{
    wire_range(wire, &node->number, 0, MAX_NODES);
    wire_optional_string(wire, &node->slot_name);
    wire_range(wire, &node->cpus, 0, MAX_CPUS);
    wire_range(wire, &node->ranks, 0, MAX_HOST_RANKS);
    wire_range(wire, &node->threads, 0, MAX_CPUS);
    WIRE_ENUM(wire, &node->bind, BIND_NONE);
    WIRE_ENUM(wire, &node->membind, MEMBIND_NONE);
    cpuset_wire(wire, &node->mask);
    gpu_list_wire(wire, &node->gpus);
    wire_bool(wire, &node->gpus_by_local_rank);
    wire_range(wire, &node->gpu_limit, 0, MAX_GPUS);
}

void plan_node_release(struct plan_node *node)
{
    free(node->slot_name);
    hwloc_bitmap_free(node->mask);
    gpu_list_release(&node->gpus);
    *node = (struct plan_node){0};
}

static void gpus_wire(struct wire *wire, struct rank_plan *rank)
{
    rank->gpus = wire_array(wire, rank->gpus, &rank->gpu_count, sizeof *rank->gpus);
    if (wire->reading)
        rank->gpu_numa = xcalloc(rank->gpu_count, sizeof *rank->gpu_numa);
    for (size_t i = 0; i < rank->gpu_count; i++) {
        wire_range(wire, &rank->gpus[i], 0, MAX_GPUS - 1);
        wire_range(wire, &rank->gpu_numa[i], -1, MAX_NUMA_NODES - 1);
    }
}

void rank_plan_wire(struct wire *wire, struct rank_plan *rank)
{
    wire_range(wire, &rank->node, 0, MAX_NODES);
    wire_range(wire, &rank->local_rank, 0, MAX_HOST_RANKS);
    wire_range(wire, &rank->threads, 0, MAX_CPUS);
    wire_bool(wire, &rank->pinned);
    cpuset_wire(wire, &rank->cpus);
    cpuset_wire(wire, &rank->numa);
    WIRE_ENUM(wire, &rank->membind, MEMBIND_NONE);
    cpuset_wire(wire, &rank->memory);
    gpus_wire(wire, rank);
    wire_string(wire, &rank->logical_cores);
    wire_optional_string(wire, &rank->rdma_port);
}

void rank_plan_release(struct rank_plan *rank)
{
    hwloc_bitmap_free(rank->cpus);
    hwloc_bitmap_free(rank->numa);
    hwloc_bitmap_free(rank->memory);
    free(rank->gpus);
    free(rank->gpu_numa);
    free(rank->logical_cores);
    free(rank->rdma_port);
    *rank = (struct rank_plan){0};
}

void plan_wire(struct wire *wire, struct plan *plan)
{
    int count = (int)plan->count;
    wire_range(wire, &count, 0, MAX_HOST_RANKS);
    if (wire->reading)
        *plan = (struct plan){.ranks = xcalloc((size_t)count, sizeof *plan->ranks),
                              .count = (size_t)count};
    for (size_t i = 0; i < plan->count && !wire->failed; i++)
        rank_plan_wire(wire, &plan->ranks[i]);
    wire_bool(wire, &plan->shares_cpus);
    wire_strvec(wire, &plan->notes);
}

void plan_release(struct plan *plan)
{
    for (size_t i = 0; i < plan->count; i++)
        rank_plan_release(&plan->ranks[i]);
    free(plan->ranks);
    strvec_release(&plan->notes);
    *plan = (struct plan){0};
}
