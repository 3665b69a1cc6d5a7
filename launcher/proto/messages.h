/* What launchers say to each other. docs/architecture.md shows a whole conversation.
 *
 * A job is a series of steps; a plain run has one. Each struct here has one function for both
 * writing and reading it, and is safe to release after a failed read. */
#ifndef PROTO_MESSAGES_H
#define PROTO_MESSAGES_H

#include "base/rlimits.h"
#include "mpi/dialect.h"
#include "mpi/runtime.h"
#include "place/plan.h"
#include "proto/failure.h"

/* The first argument with which htmpirun starts itself. */
#define ROLE_NODE "--internal-node"
#define ROLE_PROXY "--internal-proxy"
#define ROLE_ENVIRONMENT "--internal-environment"

/* The path of a key file: for mpirun's agents and proxies, and for a script's steps. */
#define ROSTER_VARIABLE "HTMPI_INTERNAL_ROSTER"
#define STEP_VARIABLE "HTMPI_INTERNAL_STEP"

enum message {
    /* From a node to the head. */
    MSG_JOIN,        /* struct identity */
    MSG_SETTLED,     /* its --setup is done */
    MSG_UNFIT,       /* struct error: it can take part in no step */
    MSG_SIGNALLED,   /* struct signal_notice */
    MSG_OFFER,       /* struct offer */
    MSG_PLAN,        /* struct host_plan */
    MSG_READY,       /* strvec: notes; strvec: warnings */
    MSG_STARTED,     /* all of its ranks have started */
    MSG_OUTPUT,      /* int: the rank; int: the stream; strbuf */
    MSG_FAILED,      /* struct failure */
    MSG_MPIRUN_DONE, /* int: its wait status */
    MSG_DONE,        /* int: the first of its ranks to succeed, or -1. All have ended, and their
                      * output is sent. Also a proxy's last word: it was not killed */
    MSG_ENDED,       /* nothing of the step is left */

    /* From the head to a node. */
    MSG_STEP,         /* struct step_order; strvec: the leader's shared folders */
    MSG_PLACE,        /* struct host_order */
    MSG_ASSIGN,       /* struct assignment; for node 0 of a script's step, its standard input */
    MSG_START_RANKS,  /* where there is no MPI */
    MSG_START_MPIRUN, /* struct mpi_map */
    MSG_START_DAEMON, /* strvec: arguments */
    MSG_ALL_STARTED,  /* for node 0 */
    MSG_MPIRUN_GONE,  /* it has exited with 0, so no more ranks will start */
    MSG_RELEASE,      /* int: a rank, or -1 for all; int: the status for its proxy */
    MSG_CREDIT,       /* int: bytes of its output that were written */
    MSG_SIGNAL,       /* struct signal_notice */
    MSG_END,
    MSG_BYE, /* int: the job's status. Also the answer to MSG_AGENT and MSG_RANK */

    /* From others on the same host. */
    MSG_AGENT,    /* strvec: what mpirun passed. Node 0 hands it on to the head */
    MSG_RANK,     /* int: rank; strvec: changes to the environment; any PMI socket */
    MSG_RUN_STEP, /* struct step_order; three descriptors */
    MSG_RESULT,   /* struct error: the answer to that */
};

/* In MSG_OUTPUT, in place of a rank. */
enum { OUTPUT_OF_RUNTIME = -1, OUTPUT_OF_LAUNCHER = -2 };

struct signal_notice {
    int signal;
    bool stops; /* it asks the ranks to end, so the grace begins */
    bool typed; /* the processes in the launcher's own group have it from the terminal */
};

void signal_notice_wire(struct wire *wire, struct signal_notice *notice);

struct identity {
    int number;
    char *host_id; /* equal for the nodes of one host */
    char *host_name;
    char *user;
    char *directory;
    char *socket;  /* where proxies reach it */
    char *address; /* from which it reached the head; NULL from the head's own host */
    int uid;
    char *pid_namespace;
    char *dev_shm;                /* equal for nodes that see the same one */
    struct strvec stream_files;   /* as in struct slot */
    struct strvec shared_folders; /* ways in which other slots might reach a folder of its own */
};

void identity_wire(struct wire *wire, struct identity *identity);
void identity_release(struct identity *identity);

/* All empty for a plain run, where each node goes by its own command line. */
struct step_order {
    bool from_script;
    struct strvec options; /* as words */
    struct strvec program;
    struct strvec env_changes;
    char *directory;              /* relative to each node's own, or absolute; or NULL */
    struct rlimits script_limits; /* with which the script started */
    struct rlimits limits;        /* the step's; each node takes what differs between the two */
};

void step_order_wire(struct wire *wire, struct step_order *order);
void step_order_release(struct step_order *order);

/* What a node brings to a step. */
struct offer {
    struct request request;
    struct plan_node grant; /* without ranks and threads */
    struct mpi_install install;
    struct fabric fabric;
    struct strvec options;      /* as words: those that take the place of some of mpirun's */
    struct output_style output; /* as mpirun was asked for */
    bool in_container;
    int reachable_folders; /* a bit for each of the leader's shared folders */
    struct strvec notes;
};

void offer_wire(struct wire *wire, struct offer *offer);
void offer_release(struct offer *offer);

struct host_order {
    struct plan_node *nodes;
    size_t node_count;
    bool wants_topology;
};

/* Writing borrows the nodes; only an order that was read needs releasing. */
void host_order_wire(struct wire *wire, struct host_order *order);
void host_order_release(struct host_order *order);

struct host_plan {
    struct plan plan;
    char *topology;  /* or NULL */
    bool hides_cpus; /* a daemon there may not see every CPU of the plan */
};

void host_plan_wire(struct wire *wire, struct host_plan *plan);
void host_plan_release(struct host_plan *plan);

/* Where a daemon's proxies find the launcher of each rank. */
struct route {
    int first_rank;
    int rank_count;
    char *socket;
};

struct route *routes_wire(struct wire *wire, struct route *routes, size_t *count);
void routes_free(struct route *routes, size_t count);

/* A node's part of the plan. */
struct assignment {
    int job_size;
    int first_rank;
    int node_rank; /* among the nodes that have ranks */
    int node_count;
    int threads;
    bool keeps_going;
    struct plan plan;        /* its own ranks */
    struct strvec transport; /* changes to the environment: the launcher's */
    struct strvec exports;   /* and the user's */
    char *shared_folder;     /* or NULL where the slots have none in common */
    bool by_descriptor;      /* ranks are to inherit that folder, rather than find it */
    bool has_containers;
    bool mixed_users;
    struct strvec addresses; /* of its host, on the networks that the meeting proved */
    char *master_address;    /* of rank 0's host */
    int master_port;
    struct route *routes; /* if it is to run a daemon or mpirun */
    size_t route_count;
};

/* Writing borrows everything; only an assignment that was read needs releasing. */
void assignment_wire(struct wire *wire, struct assignment *assignment);
void assignment_release(struct assignment *assignment);

#endif
