/* What a node tells the head about how its ranks can be started. */
#ifndef NODE_LAUNCH_NEEDS_H
#define NODE_LAUNCH_NEEDS_H

#include "node/command.h"
#include "ranks/context.h"

/* Reads what the user has asked of mpirun, which may amount to options of the launcher's own. */
int launch_needs_read_request(struct step_context *step, const struct command_facts *command,
                              struct error *error);

/* Then sets the protocols, the spawning and the need in the step's resources. Refuses a setting or
 * a --launch that cannot be met. */
int launch_needs_decide(struct step_context *step, const struct command_facts *command,
                        struct error *error);

#endif
