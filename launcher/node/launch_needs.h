/* What a node tells the head about how its ranks can be started. */
#ifndef NODE_LAUNCH_NEEDS_H
#define NODE_LAUNCH_NEEDS_H

#include "node/command.h"
#include "ranks/context.h"

/* Reads what the user has asked of mpirun, which may amount to options of the launcher's own, and
 * sets `mpirun_reason` in the step's resources. Refuses a --launch that cannot be met. */
int launch_needs_survey(struct step_context *step, const struct command_traits *command,
                        struct error *error);

#endif
