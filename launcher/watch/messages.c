/* Writes and reads usage and stacks. */
#include "watch/messages.h"

#include <limits.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/limits.h"

int to_megabytes(uint64_t bytes)
{
    return (int)((bytes + (1 << 20) - 1) >> 20);
}

const char *rank_state_name(enum rank_state state)
{
    static const char *const names[] = {
        [RANK_ENDED] = "ended", [RANK_SLEEPS] = "asleep", [RANK_RUNS] = "running"};
    return names[state];
}

static void rank_usage_wire(struct wire *wire, struct rank_usage *rank)
{
    wire_range(wire, &rank->rank, SPAWNED_RANKS, MAX_RANKS);
    wire_range(wire, &rank->threads, 1, INT_MAX);
    WIRE_ENUM(wire, &rank->state, RANK_RUNS);
    wire_int(wire, &rank->cpu_percent);
    wire_u64(wire, &rank->cpu_ms);
    wire_u64(wire, &rank->bytes);
    wire_u64(wire, &rank->peak_bytes);
    rank->history = wire_array(wire, rank->history, &rank->point_count, sizeof *rank->history);
    for (size_t i = 0; i < rank->point_count; i++) {
        wire_u64(wire, &rank->history[i].ms);
        wire_u64(wire, &rank->history[i].cpu_ms);
        wire_u64(wire, &rank->history[i].bytes);
    }
}

static void gpu_usage_wire(struct wire *wire, struct gpu_usage *gpu)
{
    wire_string(wire, &gpu->id);
    wire_u64(wire, &gpu->load.readings);
    wire_u64(wire, &gpu->load.percent_sum);
    wire_u64(wire, &gpu->load.peak_bytes);
    wire_u64(wire, &gpu->load.total_bytes);
}

void node_usage_wire(struct wire *wire, struct node_usage *usage)
{
    wire_range(wire, &usage->cpus, 0, INT_MAX);
    wire_u64(wire, &usage->peak_bytes);
    wire_u64(wire, &usage->slot_bytes);
    wire_u64(wire, &usage->slot_peak_bytes);
    usage->ranks = wire_array(wire, usage->ranks, &usage->rank_count, sizeof *usage->ranks);
    for (size_t i = 0; i < usage->rank_count; i++)
        rank_usage_wire(wire, &usage->ranks[i]);
    usage->gpus = wire_array(wire, usage->gpus, &usage->gpu_count, sizeof *usage->gpus);
    for (size_t i = 0; i < usage->gpu_count; i++)
        gpu_usage_wire(wire, &usage->gpus[i]);
}

void node_usage_release(struct node_usage *usage)
{
    for (size_t i = 0; i < usage->rank_count; i++)
        free(usage->ranks[i].history);
    for (size_t i = 0; i < usage->gpu_count; i++)
        free(usage->gpus[i].id);
    free(usage->ranks);
    free(usage->gpus);
    *usage = (struct node_usage){0};
}

struct rank_stack *stacks_add(struct stacks *stacks, int rank)
{
    stacks->items = xreallocarray(stacks->items, stacks->count + 1, sizeof *stacks->items);
    stacks->items[stacks->count] = (struct rank_stack){rank};
    return &stacks->items[stacks->count++];
}

void stacks_wire(struct wire *wire, struct stacks *stacks)
{
    stacks->items = wire_array(wire, stacks->items, &stacks->count, sizeof *stacks->items);
    for (size_t i = 0; i < stacks->count; i++) {
        struct rank_stack *stack = &stacks->items[i];
        wire_range(wire, &stack->rank, SPAWNED_RANKS, MAX_RANKS);
        wire_optional_string(wire, &stack->problem);
        wire_strvec(wire, &stack->functions);
        wire_strvec(wire, &stack->places);
        wire->failed |= stack->places.count != stack->functions.count ||
                        (!stack->problem && stack->functions.count == 0);
    }
}

void stacks_release(struct stacks *stacks)
{
    for (size_t i = 0; i < stacks->count; i++) {
        free(stacks->items[i].problem);
        strvec_release(&stacks->items[i].functions);
        strvec_release(&stacks->items[i].places);
    }
    free(stacks->items);
    *stacks = (struct stacks){0};
}
