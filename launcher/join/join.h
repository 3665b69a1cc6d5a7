/* The ways in which a job's nodes find the head. Each is a file in this folder and a row in join.c.
 */
#ifndef JOIN_JOIN_H
#define JOIN_JOIN_H

#include "local/local.h"

/* The head's side. The method's `open` fills in the middle part. */
struct join {
    const struct join_method *method;
    struct local *local;

    size_t node_count;
    struct strvec host_names; /* by node; empty where they are not known beforehand */
    bool includes_self;       /* this process is node 0 */
    bool is_simulated;        /* a dry run, in which no other node is called */
    bool has_contact_file;
    bool takes_nodes_back;    /* one that leaves while the others gather may come again */
    bool head_has_checkpoint; /* if there is any; the other nodes start afresh */
    bool only_leads;          /* node 0 is to run no ranks */
    const char *host_list;    /* that the nodes were made from, or NULL */
    void *state;

    /* The head sets these before it invites. `node` is -1 if the text says which it is about. A
     * failure of a node that has joined meanwhile means nothing. */
    void (*failed)(void *data, int node, const struct error *error);
    void *data;
};

/* Some nodes that are to leave. */
struct turn {
    const struct identity *first;
    int file_count; /* 0 if they have no file to send; otherwise with those of earlier turns */
    void (*dismiss)(void *data);
    void *data;
};

/* Any but `applies` may be NULL. */
struct join_method {
    bool (*applies)(const struct local *local);

    /* On the head. `invite` comes only if there are others to call. `close` ends the gathering,
     * with the reason if some have not come. `linger` runs the loop until the other nodes, which
     * have left, have sent home so many files. */
    int (*open)(struct join *join, struct error *error);
    int (*invite)(struct join *join, const struct invitation *invitation, struct error *error);
    void (*close)(struct join *join, const struct error *why);
    void (*linger)(struct join *join, int file_count);
    void (*release)(struct join *join);

    /* On the other nodes, if they start by themselves. Both run the loop. `await_invitation` may
     * fail without a text, if the head has called the job off. `give_up` is for a node that cannot
     * reach the head: it tells whom it can, and returns the status to exit with. */
    int (*await_invitation)(struct local *local, struct invitation *invitation,
                            struct error *error);
    int (*give_up)(struct local *local, const struct invitation *invitation,
                   const struct error *why);

    /* On the head, where nodes save their files at a checkpoint or an eviction; may be NULL. It has
     * the nodes of a turn leave, and runs the loop until their transfer is over. Returns false if
     * none was seen. */
    bool (*take_turn)(struct join *join, const struct turn *turn);

    /* On every node, last. It may have the job run again, as `local->ending` suggests.
     * Returns the status to exit with. */
    int (*leave)(struct local *local, int status);

    /* On the head: the node that was started under that host name, or -1. Its host may well call
     * itself otherwise. */
    int (*find_host)(const struct join *join, const char *name);

    /* How long a node's call may go unanswered by the head's host; 0 for --peer-timeout. */
    double connect_seconds;

    /* What a node that has not come may still have to do, if that is not "transfer files". */
    const char *first_hurdle;
};

/* The first that applies. */
const struct join_method *join_choose(const struct local *local);

/* The contact file that the options or the environment name, or NULL. */
const char *join_find_contact_file(const struct options *options, const struct strvec *env);

#endif
