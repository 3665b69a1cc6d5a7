/* What the two halves of the PMI-1 server share. server.c keeps the worlds and the connections, and
 * answers.c carries out the commands. */
#ifndef LAUNCH_PMI_STATE_H
#define LAUNCH_PMI_STATE_H

#include <sys/queue.h>

#include "launch/pmi/server.h"
#include "launch/pmi/store.h"

/* What tells the processes of one rank apart. */
struct pmi_speaker {
    unsigned long inode; /* of its end of a connection */
    pid_t pid;           /* on an inherited connection, which several may share; otherwise 0 */
};

struct pmi_rank {
    struct pmi_world *world;
    int number;
    int id;                     /* for PMI_ID */
    struct process *process;    /* NULL unless it is admitted */
    struct pmi_speaker speaker; /* what has said "init", and not yet "finalize"; or {0} */
    bool has_waited;            /* in a barrier, since its last "init" */
    bool in_barrier;
    bool is_stood_in_for;
};

/* A world, as far as it has processes on this node. */
struct pmi_world {
    struct pmi_server *server;
    int number;
    int size;
    struct programs programs; /* counted; or none if there is one */
    char *addresses;          /* in the tree, of all its processes */
    struct pmi_rank *ranks;
    int count;
    int barrier_count; /* of those that are in it */
    struct pmi_store store;
    LIST_ENTRY(pmi_world) link;
};

struct pmi_client {
    struct pmi_server *server;
    struct watch watch;
    struct pmi_rank *rank; /* NULL until it has given its id */
    struct pmi_speaker speaker;
    struct strbuf input;
    bool awaits_barrier;
    bool has_aborted;      /* its message may have more lines, which are no commands */
    int request;           /* the number of the one that the head has yet to answer; or 0 */
    enum packet_kind kind; /* of that */
    struct world spawn;    /* while its programs arrive */
    LIST_ENTRY(pmi_client) link;
};

struct pmi_server {
    struct pmi_service service;
    struct watch listener; /* its descriptor is -1 until a process needs it */
    LIST_HEAD(, pmi_world) worlds;
    LIST_HEAD(, pmi_client) clients;
    int address; /* of this node, in the tree */
    int request_count;
};

/* Carries out a command, which has no fields if it made no sense. Returns false if the client is to
 * be dropped. */
bool pmi_answer_command(struct pmi_client *client, const struct strvec *fields);

/* Takes a PACKET_RELEASE or a PACKET_ANSWER. */
void pmi_answer_packet(struct pmi_server *server, const struct packet *packet);

/* Returns NULL if it has no processes on this node, or has ended. */
struct pmi_world *pmi_find_world(const struct pmi_server *server, int number);

void pmi_enter_barrier(struct pmi_rank *rank);

#endif
