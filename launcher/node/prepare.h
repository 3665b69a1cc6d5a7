/* What a node works out about a step before anything starts, in the order of the calls. */
#ifndef NODE_PREPARE_H
#define NODE_PREPARE_H

#include "node/guesses.h"
#include "place/claims.h"
#include "ranks/context.h"

/* Sets the step's options, environment and limits. */
int prepare_adopt_order(struct step_context *step, const struct step_order *order,
                        struct error *error);

int prepare_find_mpi(struct step_context *step, struct error *error);

/* Sets the step's directory, and guesses what its command runs. */
void prepare_inspect_command(struct step_context *step, const struct step_order *order,
                             struct guesses *guesses);

/* On a host's leader: plans all of the host's nodes, and claims their CPUs. */
int prepare_place(const struct step_context *step, const struct host_order *order,
                  struct claims *claims, struct host_plan *result, struct error *error);

int prepare_find_program(struct step_context *step, struct error *error);

/* Pushes what there is to say about the assignment: in a report, and in any case. */
void prepare_remarks(const struct step_context *step, const struct guesses *guesses,
                     struct strvec *notes, struct strvec *warnings);

#endif
