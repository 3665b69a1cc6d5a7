/* Chooses a step's MPI on one node, with regard to the one that its program loads. */
#ifndef NODE_MPI_CHOICE_H
#define NODE_MPI_CHOICE_H

#include "node/command.h"
#include "ranks/context.h"

/* Sets the step's install and what its ranks' search paths gain, and pushes notes on the choice. */
int mpi_choice_make(struct step_context *step, const struct command_facts *command,
                    struct error *error);

/* Why the program does not suit the MPI that the user has named; or NULL. The caller frees it.
 * `is_fatal` says whether each rank would run alone. */
char *mpi_choice_find_mismatch(const struct step_context *step, const struct command_facts *command,
                               bool *is_fatal);

#endif
