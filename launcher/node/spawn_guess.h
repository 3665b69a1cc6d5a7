/* Whether a command seems to start or look up MPI processes, from the names in its files. */
#ifndef NODE_SPAWN_GUESS_H
#define NODE_SPAWN_GUESS_H

#include "cli/options.h"
#include "node/command.h"

/* The name of the first program or script that does; or NULL. */
const char *spawn_find(const struct command_traits *command);

/* The same for a step that is yet to be queued, as seen from this process. Only a step that takes a
 * part of the job needs to know so early. */
bool spawn_guess(const struct options *options, const struct strvec *env);

#endif
