/* Finding the program that a user named. */
#ifndef LAUNCHER_PROGRAM_H
#define LAUNCHER_PROGRAM_H

#include "base/strvec.h"

/* `directory` is where it will run, and `origin` is the node's own working directory. Returns an
 * absolute path for the caller to free, or NULL with status 126 or 127. */
char *program_find(const char *name, const char *directory, const char *origin,
                   const struct strvec *env, struct error *error);

/* Whether the command, or the script that it names, seems to start a container. */
bool program_uses_container(const struct strvec *argv, const char *path);

#endif
