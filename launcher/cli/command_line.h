/* Reading a command line, in htmpirun's own dialect or in mpirun's. */
#ifndef CLI_COMMAND_LINE_H
#define CLI_COMMAND_LINE_H

#include "cli/options.h"

/* All take htmpirun's options and most of mpirun's. In mpirun's dialect -c and -N have its meaning,
 * so has every count, and a lone colon always separates programs. A job that was moved from
 * openmpiscript has that dialect too, but no other step for which to leave CPUs or GPUs. */
enum dialect { DIALECT_OWN, DIALECT_MPIRUN, DIALECT_MOVED };

/* Reads the variables, and then `arguments`, which end with NULL. One error, of STATUS_USAGE, names
 * all options that cannot be met. */
int command_line_read(struct options *options, enum dialect dialect, char *const *arguments,
                      const struct strvec *env, struct error *error);

#endif
