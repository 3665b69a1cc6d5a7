/* The steps of plan_host(), and what they pass to each other.
 *
 * A seat is one turn on a CPU. A party is a rank that wants a seat for each of its threads, or
 * several ranks that must share them because their node was granted too few. A group is all nodes
 * with one mask: they are seated together, as if they were one large slot.
 *
 *     deal.c     gives each rank its GPUs
 *     party.c    forms the parties and groups                     (never more than was granted)
 *     seats.c    picks the least crowded seats for a group        (own CPUs, then own cores)
 *     seating.c  shares those seats out among its parties         (near GPUs, compact, spread)
 *     relieve.c  moves parties that stand in another group's way
 *     notes.c    says what had to be given up */
#ifndef PLACE_PLANNER_H
#define PLACE_PLANNER_H

#include <stdint.h>

#include "place/plan.h"
#include "topo/machine.h"

/* Where a party's GPUs draw it. */
struct pull {
    int home;       /* the nearest domain */
    int distance[]; /* to each domain */
};

struct party {
    struct rank_plan *ranks;
    int rank_count;
    int width;
    int *cpus;         /* `width` of them, by the machine's index */
    int seated;        /* how many of those are set */
    struct pull *pull; /* NULL without a located GPU; like neighbours share one */
};

/* Where the search among equally good domains, caches and cores starts, modulo their number. */
struct turns {
    int domain;
    int cache;
    int core;
};

struct group {
    hwloc_bitmap_t mask; /* the CPUs of its nodes' mask that exist */
    int size;            /* their number */
    struct turns turns;
    struct party *parties;
    int party_count;
    int demand; /* the sum of their widths */
};

/* Where a node's GPUs are. */
struct gpu_homes {
    hwloc_bitmap_t *domains; /* for each GPU; empty if it is not located */
    size_t count;
};

/* Who is on each CPU and core so far. */
struct load {
    const struct machine *machine;
    bool own_cores;  /* --bind cores */
    int *cpu_seats;  /* of this job */
    int *core_seats; /* the same, summed by core */
    bool *cpu_taken; /* by another job */
    int *core_taken; /* the same, summed by core */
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

/* deal.c */
void gpu_homes_find(struct gpu_homes *homes, const struct topology *topology,
                    const struct gpu_list *gpus);
void gpu_homes_release(struct gpu_homes *homes);
void deal_gpus(const struct machine *machine, const struct plan_node *node,
               const struct gpu_homes *homes, struct rank_plan *ranks);

/* party.c. The plan's ranks must have their GPUs, and their node's mask as their CPUs. */
void groups_form(struct planner *planner);
void groups_release(struct planner *planner);

/* load.c */
void load_init(struct load *load, const struct machine *machine, hwloc_const_bitmap_t taken,
               bool own_cores);
void load_release(struct load *load);
void load_add(struct load *load, int cpu, int seats);

/* What one more seat on `cpu` would cost; 0 on an idle core. */
int64_t load_cost(const struct load *load, int cpu);

/* seating.c. Sets the CPUs of the group's parties and adds them to the load. */
void group_seat(struct group *group, struct load *load);

/* relieve.c */
void groups_relieve(struct group *groups, int count, struct load *load);

/* notes.c. Sets the plan's notes and shares_cpus. */
void notes_write(const struct planner *planner);

#endif
