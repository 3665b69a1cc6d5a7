/* What a node finds out about itself: where it is, and what it may use. */
#ifndef LAUNCHER_SURVEY_H
#define LAUNCHER_SURVEY_H

#include "node.h"

void survey_identity(struct identity *identity, int number, const struct workspace *workspace);

/* The slot's CPUs and GPUs; outside a job the machine's, or what the options put in their place. */
int survey_grant(struct plan_node *grant, struct node *node, const struct options *options,
                 const struct strvec *env, struct strvec *notes, struct error *error);

#endif
