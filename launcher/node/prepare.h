/* What a node works out about a step before anything starts, in the order of the calls. */
#ifndef NODE_PREPARE_H
#define NODE_PREPARE_H

#include "node/command.h"
#include "place/claims.h"
#include "ranks/context.h"

/* Sets the step's options, environment and limits. */
int prepare_adopt_order(struct step_context *step, const struct step_order *order,
                        struct error *error);

/* Sets the step's directory, inspects its command, and finds the MPI for that. */
int prepare_find_mpi(struct step_context *step, const struct step_order *order,
                     struct command_facts *command, struct error *error);

/* Inspects it again if mpirun's options or the MPI's folders could change what it loads, and keeps
 * what the ranks need of the facts. */
void prepare_settle_command(struct step_context *step, const struct step_order *order,
                            struct command_facts *command);

/* On a host's leader: plans all of the host's nodes, and claims their CPUs. */
int prepare_place(const struct step_context *step, const struct host_order *order,
                  struct claims *claims, struct host_plan *result, struct error *error);

/* Also refuses a program that cannot run under the step's MPI. */
int prepare_find_programs(struct step_context *step, const struct command_facts *command,
                          struct error *error);

/* Pushes what there is to say about the assignment: in a report, and in any case. */
void prepare_remarks(const struct step_context *step, const struct command_facts *command,
                     struct strvec *notes, struct strvec *warnings);

#endif
