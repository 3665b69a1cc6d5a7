/* All that a node needs which the head has started itself, since a remote shell brings along
 * neither the job's environment nor its arguments. It comes on the node's standard input. */
#ifndef JOIN_RSH_BOOTSTRAP_H
#define JOIN_RSH_BOOTSTRAP_H

#include "local/local.h"

/* What differs from node to node. */
struct bootstrap_node {
    int number;
    char *directory;
    int batch_slots; /* as for local_take_batch_slots(); or 0 */
};

/* Returns a descriptor from which it can be read. */
int bootstrap_write(const struct local *head, const struct invitation *invitation,
                    const struct bootstrap_node *node, struct error *error);

/* Start it as {0}. */
struct bootstrap {
    struct invitation invitation;
    int number;
    int batch_slots;
    struct options options;
    struct strvec env;
    struct error misuse; /* what the head has to be told */
};

/* Reads it, and enters the node's directory. */
int bootstrap_read(struct bootstrap *bootstrap, const struct strvec *own_env, struct error *error);
void bootstrap_release(struct bootstrap *bootstrap);

#endif
