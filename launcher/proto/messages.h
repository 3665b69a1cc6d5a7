/* What launchers say to each other. docs/architecture.md shows a whole conversation.
 *
 * Each struct here has one function for both writing and reading it, and is safe to release after a
 * failed read. A change to any of them needs a new PROTOCOL_VERSION. */
#ifndef PROTO_MESSAGES_H
#define PROTO_MESSAGES_H

#include <signal.h>

#include "base/rlimits.h"
#include "mpi/direct.h"
#include "mpi/rank_order.h"
#include "net/seal.h"
#include "place/allocation.h"
#include "place/plan.h"
#include "proto/programs.h"

/* The first argument with which htmpirun starts itself. */
#define ROLE_NODE "--internal-node"
#define ROLE_PROXY "--internal-proxy"
#define ROLE_PMIX "--internal-pmix"
#define ROLE_VISITOR "--internal-visitor"
#define ROLE_ENVIRONMENT "--internal-environment"

/* With the body of each, and after an arrow that of its reply. */
enum message_type {
    MSG_REPLY,

    /* From a node to the head, about the whole job. */
    MSG_JOIN,       /* struct identity */
    MSG_SETUP_DONE, /* it can take part in steps */
    MSG_FATAL,      /* struct error: it cannot, or can no longer */
    MSG_SIGNALLED,  /* struct signal_notice. Also from a script's step */

    /* From the head to a node, about the whole job. */
    MSG_PING,     /* -> nothing */
    MSG_BYE,      /* struct farewell */
    MSG_CAPACITY, /* -> struct error; unless that is one, struct capacity */
    MSG_SWEEP,    /* ends what ranks have left running -> strvec: its names; u64: its CPU ms */

    /* From the head to a node, about a step. */
    MSG_STEP,   /* struct step_order; strvec: leader's shared folders; struct share -> resources */
    MSG_PLACE,  /* struct host_order -> struct host_plan */
    MSG_ASSIGN, /* struct assignment, and rank 0's input -> strvec: notes; strvec: warnings */
    MSG_INPUT,  /* strbuf: for rank 0, and empty at the end -> nothing, once it is written */
    MSG_CREDIT, /* int: bytes of its output that were written */
    MSG_SIGNAL, /* struct signal_notice -> nothing. With WHOLE_JOB it is for every step */
    MSG_END,    /* -> nothing, once nothing of the step is left */

    /* From a node to the head, about a step. */
    MSG_STARTED, /* all of its ranks have started */
    MSG_OUTPUT,  /* int: the world; int: the rank; int: the stream; strbuf */
    MSG_FAILED,  /* struct failure */
    MSG_DONE,    /* all of its ranks have ended, and their output is sent */

    /* Between an htmpirun in a script and the head. */
    MSG_RUN_STEP, /* struct step_order -> struct error */
    MSG_STREAMS,  /* from the head, at the step's turn -> three descriptors */

    /* Between a visitor, such as `htmpirun --status`, and the head. */
    MSG_VISIT_STEP, /* as MSG_RUN_STEP */
    MSG_VISIT,      /* enum visit -> struct error */
    MSG_PRINT,      /* from the head; strbuf: for its standard output, or a waiting step's error */
    MSG_FOLLOW, /* from the head, with its output and error to read, and a pipe that ends with it */

    /* Each launch method numbers its own messages from here. A feature takes the next hundred. */
    MSG_OF_LAUNCH_METHOD = 100,
    MSG_OF_FILES = 200,
    MSG_OF_WATCH = 300,
};

/* Who has written some output. The step's ranks are world 0, and each spawn makes another. */
struct speaker {
    int world;
    int rank;
};

/* In place of a rank: mpirun, its daemons or the PMIx server; and htmpirun. */
enum { OUTPUT_OF_RUNTIME = -1, OUTPUT_OF_LAUNCHER = -2 };
#define SPEAKER_RUNTIME ((struct speaker){.rank = OUTPUT_OF_RUNTIME})
#define SPEAKER_LAUNCHER ((struct speaker){.rank = OUTPUT_OF_LAUNCHER})

/* How to reach the head. */
struct invitation {
    struct secret secret;
    char *socket;
    struct strvec addresses; /* from network_offer() */
    int port;
};

/* Reading fails for one of another PROTOCOL_VERSION. */
void invitation_wire(struct wire *wire, struct invitation *invitation);
void invitation_release(struct invitation *invitation);

/* Whether another attempt might end otherwise. */
enum ending {
    ENDING_FINAL,
    ENDING_INTERRUPTED, /* by a signal to a launcher */
    ENDING_INCOMPLETE,  /* a node has not come, or was lost */
};

struct farewell {
    int status; /* the job's */
    enum ending ending;
};

void farewell_wire(struct wire *wire, struct farewell *farewell);

/* What a visitor asks. */
enum visit { VISIT_STATUS, VISIT_STATUS_AS_JSON, VISIT_STACKS, VISIT_FOLLOW };

/* Whether the ranks' stacks are taken before they get a signal. */
enum last_stacks { STACKS_NONE, STACKS_IN_HASTE, STACKS_AT_LEISURE };

struct signal_notice {
    int signal;
    bool stops; /* it asks the ranks to end, so the grace begins */
    bool typed; /* the processes in the launcher's own group have it from the terminal */
    enum last_stacks stacks;
};

#define SIGNAL_TERMINATE ((struct signal_notice){SIGTERM, .stops = true})
#define SIGNAL_KILL ((struct signal_notice){SIGKILL, .stops = true})

void signal_notice_wire(struct wire *wire, struct signal_notice *notice);

struct identity {
    int number;
    char *host_id; /* equal for the nodes of one host */
    char *host_name;
    char *user;
    char *directory;         /* in which its ranks work */
    char *directory_id;      /* of its own: the kernel, a blank, and file_identity() */
    char *socket;            /* where the other processes of its host reach it */
    char *address;           /* from which it reached the head; NULL from the head's own host */
    struct strvec addresses; /* all of its host's */
    int uid;
    int proc;      /* as in struct slot */
    int cpus;      /* the same */
    int memory_mb; /* that it has requested, or 0 */
    char *pid_namespace;
    char *dev_shm;                /* equal for nodes that see the same one */
    struct strvec shared_folders; /* ways in which other slots might reach a folder of its own */
};

void identity_wire(struct wire *wire, struct identity *identity);
void identity_release(struct identity *identity);

/* Puts "node 3 (host): " before the text, and returns -1. */
int error_name_node(struct error *error, const struct identity *node);

/* In a plain run only the limits are set, and each node goes by its own command line. */
struct step_order {
    bool from_script;
    struct strvec options; /* as words */
    struct programs programs;
    struct strvec env_changes;
    char *directory;              /* relative to each node's own, or absolute; or NULL */
    char *origin;                 /* the head's directory */
    struct rlimits script_limits; /* with which the script started */
    struct rlimits limits;        /* the step's; each node takes what differs between the two */
    uint64_t output;              /* the inodes of the step's standard output and error */
    uint64_t errors;
};

void step_order_wire(struct wire *wire, struct step_order *order);
void step_order_release(struct step_order *order);

/* A file's name as the user meant it, where the step was called. The caller frees it. */
char *step_order_path(const struct step_order *order, const char *name);

/* A step's part of one node. Start it as {0}, which is all of it. */
struct share {
    int cpus;            /* or 0 for all */
    hwloc_bitmap_t gpus; /* by their positions in the slot's list; or NULL for all */
    bool is_counted;     /* so the next two hold, and not the node's own options */
    int ranks;
    int threads;

    /* The node's CPUs, if the share is to grow by those that are free when a rank first spawns
     * processes; otherwise 0. Until then, one without ranks holds nothing. */
    int most_cpus;

    bool is_interleaved; /* the step's ranks are not numbered host by host */
    bool is_divided;     /* as with SHAPE_DIVIDED */
};

void share_wire(struct wire *wire, struct share *share);
void share_release(struct share *share);

/* Whether a step's ranks will call MPI_Comm_spawn. That is served in any case; this only tells for
 * which processes the transport is chosen. */
enum spawning { SPAWNING_NONE, SPAWNING_POSSIBLE, SPAWNING_LIKELY };

/* How a node's ranks are best started. Among nodes, the later one wins. */
enum launch_need { SUITS_MPIRUN, SUITS_DIRECT, LACKS_PMIX, NEEDS_MPIRUN, NEEDS_DIRECT };

/* What a node brings to a step. */
struct resources {
    struct request request;
    struct plan_node grant;   /* without ranks and threads */
    struct gpu_list all_gpus; /* of the node, if its share may grow */
    int gpu_count;            /* of the node, before any share or choice */
    struct mpi_install install;
    struct fabric fabric;
    struct strvec options;      /* as words: those that stand for what was asked of mpirun */
    struct output_style output; /* as mpirun was asked for */
    int protocols;              /* enum mpi_protocol, or'ed: those that its ranks may speak */
    enum launch_need need;
    char *need_reason;     /* completes "since ..."; NULL without an MPI */
    bool may_load_any_mpi; /* whatever `install` is, as a script could */
    enum spawning spawning;
    bool in_container;
    int reachable_folders; /* a bit for each of the leader's shared folders */
    struct strvec notes;
};

void resources_wire(struct wire *wire, struct resources *resources);
void resources_release(struct resources *resources);

struct host_order {
    struct plan_node *nodes;
    size_t node_count;
    bool wants_topology;
    int job; /* as in struct claims */
};

/* Writing borrows the nodes; only an order that was read needs releasing. */
void host_order_wire(struct wire *wire, struct host_order *order);
void host_order_release(struct host_order *order);

struct host_plan {
    struct plan plan;
    char *topology;  /* or NULL */
    bool hides_cpus; /* a process there may not see every CPU of the plan */
};

void host_plan_wire(struct wire *wire, struct host_plan *plan);
void host_plan_release(struct host_plan *plan);

/* What the slots of one host have in common. */
struct host_sharing {
    char *folder; /* for shared memory; or NULL */
    bool has_containers;
    bool one_dev_shm;
    bool one_user;
    bool one_pid_namespace;
};

/* The ways to start ranks, of launch/method.h. */
enum method { METHOD_PLAIN, METHOD_MPIRUN, METHOD_DIRECT };

/* Where rank 0 reads. */
enum input {
    INPUT_NONE,    /* it is on another node */
    INPUT_OWN,     /* its launcher's standard input */
    INPUT_PASSED,  /* the descriptor that comes with MSG_ASSIGN */
    INPUT_RELAYED, /* MSG_INPUT */
};

/* A node's part of the plan. */
struct assignment {
    enum method method;
    int job_size;
    int first_position;
    struct rank_order order;
    int threads;
    enum input input;
    struct programs programs; /* counted, if there are several; otherwise none */
    bool keeps_going;
    bool has_devices;        /* as in struct transport */
    struct plan plan;        /* its own ranks */
    struct strvec transport; /* changes to the environment: the launcher's */
    struct strvec exports;   /* and the user's */
    struct host_sharing sharing;
    struct strvec addresses; /* of its host, on the networks by which the nodes have joined */
    char *master_address;    /* of rank 0's host */
    struct strbuf launch;    /* what the launch method tells its own side on the node */
};

/* The number of plan.ranks[index]; and the reverse, which is plan.count or more for the rank of
 * another node. */
int assignment_rank(const struct assignment *assignment, size_t index);
size_t assignment_index(const struct assignment *assignment, int rank);

/* Writing borrows everything; only an assignment that was read needs releasing. */
void assignment_wire(struct wire *wire, struct assignment *assignment);
void assignment_release(struct assignment *assignment);

#endif
