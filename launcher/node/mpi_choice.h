/* Chooses a step's MPI on one node, with regard to the one that its program was linked with. */
#ifndef NODE_MPI_CHOICE_H
#define NODE_MPI_CHOICE_H

#include "node/command.h"
#include "ranks/context.h"

/* What is wrong with the choice, once the step has several ranks. Start it as {0}. */
struct mpi_mismatch {
    char *text; /* or NULL */
    bool is_fatal;
};

/* Sets the step's install and what its ranks' search paths gain, and pushes notes on a guess. */
int mpi_choice_make(struct step_context *step, const struct command_traits *command,
                    struct mpi_mismatch *mismatch, struct error *error);

#endif
