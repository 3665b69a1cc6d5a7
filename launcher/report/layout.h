/* The whole job's plan, host by host, as the head holds it and the reports show it. */
#ifndef REPORT_LAYOUT_H
#define REPORT_LAYOUT_H

#include "mpi/rank_order.h"
#include "mpi/transport.h"
#include "place/plan.h"

struct layout_host {
    const char *name;
    struct plan_node *nodes; /* the leader first */
    size_t node_count;
    int first_position; /* that of plan.ranks[0] */
    bool is_one_to_mpi; /* MPI takes its slots for one host */
    struct plan plan;
    char *topology; /* from topology_export(); NULL unless a picture was asked for */
    const struct rank_order *order; /* the step's; or NULL */
};

/* The number of plan.ranks[index]. */
int layout_rank(const struct layout_host *host, size_t index);

struct layout {
    struct layout_host *hosts;
    size_t host_count;
    int rank_count;
    bool hides_cpus;          /* on some host, a process may not see every CPU of the plan */
    const char *mpi;          /* "Open MPI 4.1.6 (/usr/bin/mpirun)", or NULL for none */
    const char *launch;       /* the way in which the ranks are started */
    char *launch_reason;      /* completes "since ..."; or NULL */
    const char *files;        /* how the nodes come by one working directory; or NULL */
    const char *files_reason; /* completes "since ..."; NULL if `files` is */
    const char *transport;    /* a few words, or NULL */
    struct strvec notes;      /* about the whole job; each host's plan has its own */
    struct transport_account account; /* its texts are borrowed */
};

/* Pushes a warning, or adds a note, where a local rank does not index the GPUs that a rank sees.
 * `has_torchrun_variables` is true under --mpi none. */
void layout_note_local_ranks(struct layout *layout, bool has_torchrun_variables,
                             struct strvec *warnings);

/* The hosts' names and what their nodes point to are borrowed. */
void layout_release(struct layout *layout);

#endif
