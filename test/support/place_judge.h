/* A second opinion on a plan, by all six rules of placement.
 *
 * The judge reads the topology from hwloc by itself and knows nothing of how plans are made. For
 * the lighter rules it lifts each rank off the machine in turn, and looks for a place that is as
 * good by the heavier rules and better by this one. */
#ifndef TEST_PLACE_JUDGE_H
#define TEST_PLACE_JUDGE_H

#include "place/plan.h"

struct judge;

struct judge *judge_create(const char *xml);
void judge_destroy(struct judge *judge);

/* Adds the machine's GPUs, known by their PCI class and vendor, with their addresses as ids. */
void judge_list_gpus(const struct judge *judge, struct gpu_list *gpus);

/* The CPUs of the core or NUMA node that has `cpu`. The judge owns them. */
hwloc_const_bitmap_t judge_core_of(const struct judge *judge, int cpu);
hwloc_const_bitmap_t judge_numa_of(const struct judge *judge, int cpu);

/* The rule that the plan breaks, or NULL. Every node must pin, and neither part of `others` may be
 * NULL. */
const char *judge_plan(struct judge *judge, const struct plan_node *nodes, size_t node_count,
                       const struct plan_others *others, const struct plan *plan);

#endif
