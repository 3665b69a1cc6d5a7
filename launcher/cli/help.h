/* --help and --version. */
#ifndef CLI_HELP_H
#define CLI_HELP_H

#include "cli/options.h"

/* Prints the help or the version, whichever was asked for, and returns the status. */
int help_print(const struct options *options);

#endif
