/* Finding out what a node may use for a step. These fill in step->resources. */
#ifndef NODE_RESOURCES_H
#define NODE_RESOURCES_H

#include "ranks/context.h"

int resources_survey_cpus(struct step_context *step, struct error *error);

/* The GPUs and the fabric. It needs the MPI to have been found, and may block on a GPU driver. */
int resources_survey_devices(struct step_context *step, struct error *error);

/* What the node has for all steps together. It may block too. */
int resources_measure(struct local *local, struct capacity *capacity, struct error *error);

/* Whether the survey of devices is likely enough to block to be worth a worker. */
bool resources_may_ask_driver(const struct step_context *step);

#endif
