/* The options of Open MPI's mpirun and of Hydra, in terms of htmpirun's own. */
#ifndef CLI_MPIRUN_OPTIONS_H
#define CLI_MPIRUN_OPTIONS_H

#include "cli/typed_option.h"

/* Before a word that would otherwise be for one of several programs. */
#define FOR_ALL_PROGRAMS "all:"

/* Returns false, having done nothing, for an option that is not taken here. */
bool mpirun_option_take(struct typed_option *option);

#endif
