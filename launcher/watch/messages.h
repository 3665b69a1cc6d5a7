/* What the nodes tell the head of their ranks: what they use, and where they are. */
#ifndef WATCH_MESSAGES_H
#define WATCH_MESSAGES_H

#include "gpu/gpu.h"
#include "proto/messages.h"

/* All are about a step. */
enum watch_message {
    MSG_ASK_USAGE = MSG_OF_WATCH, /* bool: from a new sample -> struct node_usage */
    MSG_ASK_STACKS,               /* -> struct stacks */

    /* bool: only glance at the ranks -> u64: the ms for which all have waited inside MPI, or 0
     * after a glance; bool: one is in an MPI_File_open that has failed; struct error */
    MSG_ASK_WAIT,

    /* From a node, unasked. */
    MSG_LAST_USAGE,  /* struct node_usage, before the reply to MSG_END */
    MSG_LAST_STACKS, /* struct stacks, before the ranks get a signal that asks for them */
};

/* In place of a rank: the processes that MPI_Comm_spawn has started. */
enum { SPAWNED_RANKS = -1, THE_SCRIPT = -2 };

/* In place of a time: no rank is left. */
#define WAITED_FOR_EVER UINT64_MAX

/* As HTCondor counts them: 2^20 bytes each, rounded up. */
int to_megabytes(uint64_t bytes);

struct usage_point {
    uint64_t ms;     /* since the node began the step */
    uint64_t cpu_ms; /* until then */
    uint64_t bytes;  /* the most since the point before */
};

enum rank_state { RANK_ENDED, RANK_SLEEPS, RANK_RUNS };

/* As --status and the JSON have it. */
const char *rank_state_name(enum rank_state state);

/* A rank with all that it has started. */
struct rank_usage {
    int rank;
    int threads;
    enum rank_state state;
    int cpu_percent; /* between the last two samples */
    uint64_t cpu_ms;
    uint64_t bytes;
    uint64_t peak_bytes;
    struct usage_point *history; /* only for --usage-json and --usage-svg */
    size_t point_count;
};

struct gpu_usage {
    char *id;
    struct gpu_load load;
};

struct node_usage {
    int cpus;                 /* that the step's ranks could keep busy */
    uint64_t peak_bytes;      /* of those ranks together */
    uint64_t slot_bytes;      /* with all else that runs there */
    uint64_t slot_peak_bytes; /* since the job began */
    struct rank_usage *ranks;
    size_t rank_count;
    struct gpu_usage *gpus;
    size_t gpu_count;
};

void node_usage_wire(struct wire *wire, struct node_usage *usage);
void node_usage_release(struct node_usage *usage);

struct rank_stack {
    int rank;
    int node;                /* it does not travel */
    char *problem;           /* in place of calls, as in "cannot be traced"; or NULL */
    struct strvec functions; /* innermost first */
    struct strvec places;    /* for each, its file and line, or "" */
};

struct stacks {
    struct rank_stack *items;
    size_t count;
};

struct rank_stack *stacks_add(struct stacks *stacks, int rank);
void stacks_wire(struct wire *wire, struct stacks *stacks);
void stacks_release(struct stacks *stacks);

#endif
