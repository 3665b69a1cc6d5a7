/* htmpirun inside --script: it has the head run a step, and waits. */
#ifndef CLI_STEP_CLIENT_H
#define CLI_STEP_CLIENT_H

#include "cli/options.h"

/* For `mpirun --version`: becomes the job's real mpirun, and returns only if there is none. */
void step_client_exec_version(const struct strvec *env);

/* Returns the step's status. */
int step_client_main(const struct options *options, const struct strvec *env);

/* The same for a step from a session of condor_ssh_to_job. `key` is from visitor_find_key(). */
int step_client_visit(const struct options *options, const struct strvec *env, const char *key);

#endif
