/* What the parts of a direct launch say to each other. Here a node is named by its index in the
 * step. */
#ifndef LAUNCH_DIRECT_MESSAGES_H
#define LAUNCH_DIRECT_MESSAGES_H

#include "launch/attendance.h"

enum direct_message {
    /* From the head to a node. */
    MSG_DIRECT_START = MSG_ATTENDANCE + 1,
    MSG_CALL_PARENT, /* string: the address, or "" to go through the head; int: the port */

    /* From a node to the head. */
    MSG_LISTENING,   /* int: the node; int: the port for its children, or 0 */
    MSG_SPAWNED_END, /* int: the world of a spawned process that has ended; int: the node */

    /* From a PMIx helper to a node. */
    MSG_SERVER_HELLO,
    MSG_SERVER_READY,  /* a strvec for each of the node's ranks: its variables */
    MSG_SERVER_FAILED, /* struct error; bool: whether the ranks cannot do without it */
    MSG_SERVER_SPAWNS, /* struct world; then as MSG_SERVER_READY, for the node's part of it */
    MSG_RANK_NEWS,     /* struct rank_news -> nothing */

    /* Between the two ends of an edge. */
    MSG_PIECE, /* see edge.h */
};

/* In place of a node's index. */
enum { AT_HEAD = -1, AT_HELPER = -2 };

/* A child in the tree, with all that is below it. */
struct branch {
    int node;
    struct rank_range ranks;
    char *socket; /* if it is a slot of the same host; otherwise NULL */
    int uid;
    struct rank_range nodes; /* their addresses, as in packet.h */
};

/* A node's part in the launch, which travels in its assignment. */
struct direct_part {
    int protocols;
    char *name;    /* of the step among the ranks; a secret */
    char *key;     /* as in struct mpi_rank */
    char *mapping; /* as PMI_process_mapping; or NULL */
    int host_count;
    struct rank_range host;
    struct rank_range dev_shm;
    int node;
    int parent;
    struct rank_range host_nodes;
    int universe_size; /* the processes that the step has room for */

    /* For a host's leader: itself, the host's other slots that may get processes, and then other
     * hosts. */
    struct branch *branches;
    size_t branch_count;
    struct strvec cpus; /* of each of the host's ranks; "" for one that is not pinned */
};

/* Writing borrows everything; only a part that was read needs releasing. */
void direct_part_wire(struct wire *wire, struct direct_part *part);
void direct_part_release(struct direct_part *part);

/* Pushes what tells a process of any world its place in that. `near` has the ranks of its host, and
 * then those that count as having its /dev/shm. */
void direct_part_export(const struct direct_part *part, int protocols,
                        const struct rank_context *process, const struct programs *programs,
                        const struct rank_range near[2], struct strvec *changes);

/* A host of the tree. */
struct map_host {
    char *name;
    struct rank_range ranks;
    struct rank_range nodes;
};

struct host_map {
    struct map_host *hosts;
    size_t count;
};

void host_map_wire(struct wire *wire, struct host_map *map);
void host_map_release(struct host_map *map);

enum rank_event {
    RANK_INITIALIZES, /* under PMIx it then waits for the others */
    RANK_WAITS,       /* under PMI-1: it has entered its first barrier since */
    RANK_FINALIZES,
    RANK_ABORTS,
    RANK_SPEAKS_OTHERWISE,
};

/* What a server has seen a rank do. */
struct rank_news {
    int rank;
    enum rank_event event;
    int code; /* of an abort */
    int world;
};

void rank_news_wire(struct wire *wire, struct rank_news *news);

#endif
