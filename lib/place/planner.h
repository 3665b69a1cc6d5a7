/* The steps of plan_host(), and what they pass to each other.
 *
 * A CPU use is one thread's place on a CPU; an oversubscribed CPU has several. A CPU request is a
 * rank that wants a CPU for each of its threads, or several ranks that must share CPUs because
 * their node was granted too few. A group is all nodes with one affinity mask: they are placed
 * together, as if they were one large slot.
 *
 *     assign_gpus.c  gives each rank its GPUs
 *     cpu_request.c  forms the requests and groups               (never more than was granted)
 *     candidates.c   finds the least crowded CPUs for a group    (own CPUs, then own cores)
 *     assign_cpus.c  divides those among the group's requests    (near GPUs, compact, spread)
 *     rebalance.c    moves threads that are in another group's way
 *     notes.c        says what had to be given up */
#ifndef PLACE_PLANNER_H
#define PLACE_PLANNER_H

#include <stdint.h>

#include "place/plan.h"
#include "topo/machine.h"

/* How far a request's GPUs are from each domain, and where within a domain they are. */
struct gpu_distance {
    hwloc_bitmap_t caches; /* those of struct gpu_homes, for all of the GPUs */
    int home;              /* the nearest domain */
    int to[];              /* by domain */
};

struct cpu_request {
    struct rank_plan *ranks;
    int rank_count;
    int ncpus;
    int *cpus;                         /* `ncpus` of them, by the machine's index */
    int assigned;                      /* how many of those are set */
    struct gpu_distance *gpu_distance; /* NULL without a located GPU; neighbours may share one */
};

/* Where the search among equally good domains, caches and cores starts, modulo their number. */
struct start_offsets {
    int domain;
    int cache;
    int core;
};

struct group {
    hwloc_bitmap_t mask; /* the CPUs of its nodes' mask that exist */
    int size;            /* their number */
    struct start_offsets start_offsets;
    struct cpu_request *requests;
    int request_count;
    int demand; /* the sum of their ncpus */
};

/* Where a node's GPUs are. */
struct gpu_homes {
    hwloc_bitmap_t *domains; /* for each GPU; empty if it is not located */
    hwloc_bitmap_t *caches;  /* those that it is attached to; empty if only its domains are known */
    size_t count;
};

/* How many threads are on each CPU and core so far. */
struct load {
    const struct machine *machine;
    bool own_cores;  /* --bind cores */
    int *cpu_uses;   /* of this job */
    int *core_uses;  /* the same, summed by core */
    bool *cpu_taken; /* by another job */
    int *core_taken; /* the same, summed by core */
    int *contention; /* for each CPU, how much other programs want its core, and then itself */
};

struct planner {
    const struct topology *topology;
    const struct machine *machine;
    const struct plan_node *nodes;
    size_t node_count;
    struct gpu_homes *homes; /* for each node */
    struct group *groups;    /* the smallest mask first */
    int group_count;
    struct load load;
    struct plan *plan;
};

/* assign_gpus.c */
void gpu_homes_find(struct gpu_homes *homes, const struct topology *topology,
                    const struct gpu_list *gpus);
void gpu_homes_release(struct gpu_homes *homes);
void assign_gpus(const struct machine *machine, const struct plan_node *node,
                 const struct gpu_homes *homes, struct rank_plan *ranks);

/* cpu_request.c. The plan's ranks must have their GPUs, and their node's mask as their CPUs. */
void groups_form(struct planner *planner);
void groups_release(struct planner *planner);

/* Whether one of the request's GPUs is attached to this very cache. */
bool cpu_request_is_attached(const struct cpu_request *request, int cache);

/* load.c */
void load_init(struct load *load, const struct machine *machine, const struct plan_others *others,
               bool own_cores);
void load_release(struct load *load);
void load_add(struct load *load, int cpu, int uses);

/* What one more thread on `cpu` would cost; 0 on an idle core. */
int64_t load_cost(const struct load *load, int cpu);

/* assign_cpus.c. Sets the CPUs of the group's requests and adds them to the load. */
void assign_cpus(struct group *group, struct load *load);

/* rebalance.c */
void groups_rebalance(struct group *groups, int count, struct load *load);

/* notes.c. Sets the plan's notes and shares_cpus. */
void notes_write(const struct planner *planner);

#endif
