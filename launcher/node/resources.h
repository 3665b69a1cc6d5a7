/* What a node finds out about itself: where it is, and what it may use. */
#ifndef NODE_RESOURCES_H
#define NODE_RESOURCES_H

#include "node/node.h"

void survey_identity(struct identity *identity, int number, const struct workspace *workspace);

/* The slot's CPUs and GPUs; outside a job the machine's, or what the options put in their place. */
int survey_grant(struct plan_node *grant, struct node *node, const struct options *options,
                 const struct strvec *env, struct strvec *notes, struct error *error);

#endif
