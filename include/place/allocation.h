/* Which part of a job a step gets, when it is to take only what it needs. This is all in numbers:
 * the plan of each host later chooses the CPUs. */
#ifndef PLACE_ALLOCATION_H
#define PLACE_ALLOCATION_H

#include <stdbool.h>

#include "base/wire.h"
#include "place/request.h"

/* As in mpirun's --map-by: one host is filled after the other, or all get the same number. */
enum mapping { MAPPING_NONE, MAPPING_SLOT, MAPPING_HOST };

/* As in its --rank-by. The first goes by the mapping. */
enum numbering { NUMBERING_AS_MAPPED, NUMBERING_BY_HOST, NUMBERING_IN_TURN };

/* Whose command line it is. To a real mpirun, each of the job's nodes is a host. */
enum manner { MANNER_OWN, MANNER_OPEN_MPI, MANNER_HYDRA };

/* What a step asks beyond a struct request. Without a total, the counts for each host or node make
 * one; with a total they are upper limits. */
struct demand {
    enum mapping mapping; /* with any, each rank wants a GPU to itself */
    enum numbering numbering;
    enum manner manner;
    int ranks_per_machine; /* mpirun's count for each host */
    int ranks_per_package;
    int ranks_per_numa;
    int ranks_per_cpu;
    bool wraps;           /* a total beyond those counts goes round the hosts again */
    bool shares_nodes;    /* it has --oversubscribe or --bind-to none */
    bool lists_hosts;     /* itself, and does not just inherit the job's list */
    bool forbids_sharing; /* of a CPU by several ranks */

    int wanted_threads;   /* of a rank, if the job has room and the request does not say */
    bool is_guess;        /* that number; if it is not, a rank gets as many as there is room for */
    bool starts_at_first; /* node, even where a later one could take all ranks */
    bool chooses_gpus;    /* by a variable of its own, so that none are reserved for it */
};

/* Whether it has one of mpirun's options that say what each host gets. */
bool demand_counts_by_host(const struct demand *demand);

/* What a node has. */
struct capacity {
    int cpus;
    int gpus;
    uint64_t packages; /* a bit for each that its mask reaches */
    uint64_t numa_nodes;
    bool is_whole_host; /* it has just one CPU for each core, and may use them all */
};

void capacity_wire(struct wire *wire, struct capacity *capacity);

struct candidate {
    int host;
    int host_slots; /* as a host list gives them; or 0 */
    struct capacity capacity;
    int free_cpus;
    int free_gpus;

    int ranks; /* results */
    int threads;
    int cpus;
    int gpus;
};

enum allocation { ALLOCATION_REFUSED = -1, ALLOCATION_WAITS, ALLOCATION_GRANTED };

/* The nodes come host by host, in the order in which they are to be filled. A step is refused, with
 * STATUS_USAGE, only if it would not fit on idle nodes either. One with more ranks than there are
 * CPUs waits until its nodes are idle. */
enum allocation allocation_choose(const struct request *request, const struct demand *demand,
                                  struct candidate *nodes, size_t count, struct error *error);

#endif
