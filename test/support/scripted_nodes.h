/* Stand-ins for all nodes of a job, and for its ranks and mpirun. They run on the head's own loop,
 * call its local socket and speak the real protocol, but start no process.
 *
 * They delay every message, reorder those whose order the protocol leaves open, and repeat messages
 * of finished steps. On top of that one node, the culprit, may have one fault. */
#ifndef TEST_SCRIPTED_NODES_H
#define TEST_SCRIPTED_NODES_H

#include "base/loop.h"
#include "proto/messages.h"

enum { MOST_NODES = 4, MOST_NODE_RANKS = 3, MOST_STEPS = 3, RANK_LINES = 4 };
enum { MOST_RANKS = MOST_NODES * MOST_NODE_RANKS };
enum { LONGEST_DELAY_SECONDS = 1 };

/* What each rank prints, with its step, its rank and the line's number. */
#define RANK_LINE_FORMAT "step %d rank %d line %d\n"

enum fault {
    FAULT_NONE,

    /* Once all ranks run. Other nodes may then report the vaguer failures that follow from it. */
    FAULT_RANK_EXITS,
    FAULT_RANK_ABORTS, /* mpirun exits with the rank's status too */
    FAULT_RANK_CRASHES,
    FAULT_DAEMON_EXITS,
    FAULT_MPIRUN_KILLED,

    FAULT_TOLERATED_EXIT, /* under --keep-going */
    FAULT_MPIRUN_HANGS,   /* after every rank has succeeded */

    /* In place of the message of the scenario's moment. */
    FAULT_REFUSAL, /* MSG_FAILED */
    FAULT_DROP,
    FAULT_SILENCE,
    FAULT_HANG_UP,
    FAULT_NONSENSE,
    FAULT_GARBLE, /* the message with a byte changed, which may still make sense */

    /* Just before that message. */
    FAULT_OUT_OF_TURN, /* a well-formed message, at any stage */
    FAULT_FATAL,
    FAULT_STOP_SIGNAL,
    FAULT_USER_SIGNAL, /* other nodes may report it too */
};

/* The messages of a node, in their order. */
enum moment {
    AT_NO_MOMENT,
    AT_JOIN,
    AT_SETUP_DONE,
    AT_SURVEY_REPLY,
    AT_PLACE_REPLY, /* only a host's leader has it */
    AT_ASSIGN_REPLY,
    AT_STARTED,
    AT_OUTPUT,
    AT_DONE,
    AT_END_REPLY,
};

struct scenario {
    uint64_t dice; /* for all that is not settled here */
    int node_count;
    const char *hosts[MOST_NODES];
    bool has_one_rank; /* and so nodes without any */
    enum mpi_kind mpi;

    enum fault fault;
    int culprit;
    int step; /* in which the fault comes, from 1 */
    enum moment moment;
    int status;        /* of the failure that the culprit reports; above 128 for a signal */
    bool ranks_run_on; /* in that step the other nodes' ranks run until they are stopped */
};

/* What a node has seen. */
struct node_record {
    int bye_status; /* or -1 */
    bool has_left;  /* unasked, or it has never joined */
    int user_signals;
    int ended_steps;
    long uncredited_bytes;
};

struct scripted_record {
    bool had_fault;
    int rank_count;
    int lines_sent[MOST_STEPS + 1][MOST_RANKS];
    struct node_record nodes[MOST_NODES];
    struct error violation; /* of the protocol, by the head */
};

struct scripted_nodes;

/* Every message to and from the nodes is listed on `trace_fd`. */
struct scripted_nodes *scripted_nodes_create(struct loop *loop, const struct scenario *scenario,
                                             const struct invitation *invitation, int trace_fd,
                                             struct scripted_record *record);
void scripted_nodes_destroy(struct scripted_nodes *all);

#endif
