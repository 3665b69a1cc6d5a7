/* The ways to start ranks. Each has a side on the head and a side on the nodes, which talk to each
 * other in messages of their own, numbered from MSG_OF_LAUNCH_METHOD.
 *
 * The `state` below is what that side's `create` has returned. Message handlers get it too. */
#ifndef LAUNCH_METHOD_H
#define LAUNCH_METHOD_H

#include "ranks/ranks.h"
#include "report/layout.h"

struct launch_node {
    const struct identity *identity;
    const struct host_sharing *sharing; /* the same pointer for all nodes of a host */
    int first_position;
    int rank_count;
    int spawn_slots; /* processes that it has room for, with its ranks; 0 if none may be spawned */
    const struct share *share;
};

/* A planned step, as the head lends it to the method. */
struct launch_step {
    const struct options *options;
    const struct layout *layout;
    const struct programs *programs; /* as in struct assignment */
    enum mpi_kind mpi;
    enum method method;
    int protocols;                   /* as in struct resources, over all nodes */
    const struct launch_node *nodes; /* in the order of their positions */
    size_t node_count;
    struct rank_order order;
    const struct failures *failures;
    struct port_range ports; /* as local_ports() gives them */
    struct loop *loop;

    /* `node` is NULL for all of them. */
    void (*send)(void *data, const struct launch_node *node, int type, const struct wire *body);
    void (*fail)(void *data, const struct failure *failure);

    /* At the first spawn: lets the shares grow that may, and counts `spawn_slots` again. */
    void (*grow)(void *data);
    void *data;
};

/* In the order of their calls. Those from `all_started` to `conclude` may be NULL. */
struct launch_on_head {
    void *(*create)(const struct launch_step *step, struct error *error);

    /* Writes the `launch` field of a node's assignment. It comes for each node in turn. */
    void (*assign)(void *state, size_t index, struct wire *launch);

    void (*start)(void *state);
    void (*all_started)(void *state);
    const struct message_handler *messages;

    /* May take away from what the MPI's own processes have written to standard error. */
    void (*filter_errors)(void *state, struct strbuf *bytes);

    /* Whether other processes of the program are running, which are waited for as ranks are. */
    bool (*has_others)(const void *state);

    /* The ranks have ended. The step then waits, for a while, as long as `is_finishing`. */
    void (*finish)(void *state);
    bool (*is_finishing)(const void *state);

    /* Appends what is still to be printed. */
    void (*last_words)(void *state, struct strbuf *text);

    /* In place of failures_choose(). */
    struct failure (*conclude)(const void *state);

    void (*destroy)(void *state);
};

/* In the order of their calls. `greet` and `wind_down` may be NULL. */
struct launch_on_node {
    /* Both come when the assignment has; a dry run has only the first. */
    void *(*create)(struct step_context *step, struct ranks *ranks);
    int (*prepare)(void *state, struct error *error);

    const struct message_handler *messages;

    /* For a process of this host that calls the node, as a listener's greeting. */
    bool (*greet)(void *state, struct channel *channel, const struct message *message);

    /* Returns true if it needs a moment, and will then call `done`. */
    bool (*wind_down)(void *state, void (*done)(void *data), void *data);

    void (*destroy)(void *state);
};

struct launch_method {
    const struct launch_on_head *head;
    const struct launch_on_node *node;
};

struct launch_method launch_method_of(enum method method);

/* On a node: whether a direct launch could serve Open MPI there. */
bool launch_can_serve_pmix(const struct step_context *step);

/* "plain", "mpirun" or "direct". */
const char *launch_method_name(enum method method);

#endif
