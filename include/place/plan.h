/* The plan of one host: the CPUs, memory and GPUs of each of its ranks. A host's leader makes it,
 * and lib/bind applies it. */
#ifndef PLACE_PLAN_H
#define PLACE_PLAN_H

#include "base/strvec.h"
#include "base/wire.h"
#include "gpu/gpu.h"
#include "place/request.h"
#include "topo/topology.h"

/* One slot: what it was granted and what it is to run. */
struct plan_node {
    int number;
    char *slot_name; /* breaks ties between equal cores; NULL outside a job: the lowest wins */
    int cpus;
    int ranks;
    int threads;
    enum bind bind;
    enum membind membind;
    hwloc_bitmap_t mask;
    struct gpu_list gpus;

    /* Ranks see every GPU, and local rank r takes GPU r modulo the count. */
    bool gpus_by_local_rank;

    /* 0 if the GPUs are its own. Otherwise other jobs have them too, and it takes one for each
     * rank, but no more than so many; see place/gpu_claims.h. */
    int gpu_limit;
};

void plan_node_wire(struct wire *wire, struct plan_node *node);
void plan_node_release(struct plan_node *node);

struct rank_plan {
    int node;       /* its number */
    int local_rank; /* within the node */
    int threads;
    bool pinned;         /* if not, `cpus` is the node's whole mask */
    hwloc_bitmap_t cpus; /* the kernel's numbers, as for `numa` and `memory` */
    hwloc_bitmap_t numa; /* where those CPUs are */
    enum membind membind;
    hwloc_bitmap_t memory; /* the nodes that its memory policy names */
    int *gpus;             /* indices into the node's list */
    int *gpu_numa;         /* the NUMA node of each, or -1 */
    size_t gpu_count;
    char *logical_cores; /* "4-5": its cores as a rankfile numbers them */
    char *rdma_port;     /* the nearest active one, "mlx5_0:1", or NULL */
};

void rank_plan_wire(struct wire *wire, struct rank_plan *rank);
void rank_plan_release(struct rank_plan *rank);

/* Start it as {0}. Ranks come node by node, in the order of the nodes given. */
struct plan {
    struct rank_plan *ranks;
    size_t count;
    bool shares_cpus;    /* within the job or with another, so that waiting ranks should yield */
    struct strvec notes; /* a sentence for each compromise, with its cure */
};

void plan_wire(struct wire *wire, struct plan *plan);
void plan_release(struct plan *plan);

/* What else runs on a host. Either may be NULL. */
struct plan_others {
    hwloc_const_bitmap_t taken; /* the CPUs of other htmpirun jobs */
    const int *contention;      /* from contention_survey() */
};

/* Plans a host, as a pure function. `others` may be NULL. The plan has passed plan_verify(). */
int plan_host(const struct topology *topology, const struct plan_node *nodes, size_t node_count,
              const struct plan_others *others, struct plan *plan, struct error *error);

/* As in mpirun's --bind-to. */
enum bind_level { LEVEL_CPU, LEVEL_CACHE, LEVEL_NUMA, LEVEL_PACKAGE };

/* Lets each pinned rank run on all CPUs of its node's mask that share that level with its own. */
void plan_widen(struct plan *plan, const struct topology *topology, const struct plan_node *nodes,
                size_t node_count, enum bind_level level);

/* The invariant checker: fails if `plan` is no sound answer to these arguments of plan_host(). */
int plan_verify(const struct topology *topology, const struct plan_node *nodes, size_t node_count,
                hwloc_const_bitmap_t taken, const struct plan *plan, struct error *error);

/* Sets each rank's rdma_port from `ports`, each written "mlx5_0:1=0000:3b:00.0". */
void plan_choose_ports(struct plan *plan, const struct topology *topology,
                       const struct plan_node *nodes, size_t node_count,
                       const struct strvec *ports);

#endif
