/* The daemons that a script's steps have left running on this node, as `ray start` does. They live
 * until the head sweeps the node at the script's end. Each is kept with what remains of its step,
 * which goes on measuring it and reading its output. */
#ifndef NODE_DAEMONS_H
#define NODE_DAEMONS_H

#include "node/step.h"

/* It lives in its owner's struct. */
struct daemons {
    const struct local *local;
    struct link *head;
    struct node_step **steps;
    size_t count;
    struct timer look;
    double cpu_seconds; /* of those that are gone */

    /* While they are being swept. */
    struct message request;
    struct strvec names;
    double deadline;
};

void daemons_init(struct daemons *daemons, const struct local *local, struct link *head);

/* Takes over a step that has ended. */
void daemons_keep(struct daemons *daemons, struct node_step *step);

/* Gives them SIGTERM and the grace, and then answers the MSG_SWEEP. */
void daemons_sweep(struct daemons *daemons, const struct message *request);

/* Kills what is left. */
void daemons_release(struct daemons *daemons);

#endif
