/* Finds out whether shared libraries work by loading them. That happens in a new process of this
 * program, since the dynamic loader reads LD_LIBRARY_PATH only when a process starts, and since a
 * library may crash or hang as it is loaded. */
#ifndef BASE_LOAD_TRIAL_H
#define BASE_LOAD_TRIAL_H

#include "base/strvec.h"

/* A program whose first argument is this must pass the others to load_trial_main(). */
#define ROLE_LOAD_TRIAL "--internal-load"

/* Loads the libraries in turn, with the variables of `env`. The error has the loader's words. */
int load_trial_run(const struct strvec *paths, const struct strvec *env, struct error *error);

/* Does not return. */
_Noreturn void load_trial_main(char *const *paths);

#endif
