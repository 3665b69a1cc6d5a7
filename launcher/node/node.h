/* The launcher of one slot. It does as the head tells it, also where the head is in the same
 * process. */
#ifndef NODE_NODE_H
#define NODE_NODE_H

#include "cli/options.h"
#include "condor/slot.h"
#include "local/condor_config.h"
#include "local/setup_script.h"
#include "local/workspace.h"
#include "net/listener.h"
#include "proto/messages.h"

/* How to reach the head. */
struct invitation {
    struct secret secret;
    char *socket;
    struct strvec addresses; /* from network_offer() */
    int port;
};

void invitation_wire(struct wire *wire, struct invitation *invitation);
void invitation_release(struct invitation *invitation);

struct node {
    const struct options *options; /* from its own command line */
    struct loop *loop;
    struct workspace workspace;
    struct identity identity;
    bool in_job;
    struct slot slot;
    struct strvec env;
    struct strvec user_env; /* the part of `env` that the user chose */
    struct rlimits limits;  /* for ranks and scripts: those it was started with, or of --setup */
    char *path_before_setup;
    struct knobs knobs;
    struct setup *setup; /* or NULL */
    struct topology *topology;

    struct secret secret;
    struct channel *head;
    struct listener *callers;
    struct task *task; /* its part of the current step, or NULL */

    struct error unfit; /* why it can take part in no step */
    bool finished;
    struct error outcome; /* has a text only if the head could not be told */
};

/* Takes stock of the slot and starts to settle in. What goes wrong with that is left in `unfit`,
 * which may be set beforehand too, so that the head can be told. */
int node_init(struct node *node, int number, const struct options *options,
              const struct strvec *env, struct error *error);
void node_release(struct node *node);

int node_join(struct node *node, const struct invitation *invitation, struct error *error);

/* Joins, and serves the head until the job is over. For all nodes but the head's. */
int node_serve(struct node *node, const struct invitation *invitation, struct error *error);

/* Has the loop hand over every signal that is passed on to ranks. */
void node_catch_signals(const struct node *node, signal_handler *caught, void *data);
struct signal_notice node_read_signal(const struct node *node, int signal, bool typed);
void node_signal_ranks(const struct node *node, struct signal_notice notice);

/* Loaded at the first call. */
const struct topology *node_topology(struct node *node, struct error *error);

#endif
