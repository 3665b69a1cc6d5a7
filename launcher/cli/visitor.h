/* An htmpirun that calls on a running job of its own machine: for --status, --stacks or --follow,
 * or with a step from a condor_ssh_to_job. head/visitors.h is the other side. */
#ifndef CLI_VISITOR_H
#define CLI_VISITOR_H

#include "cli/options.h"

/* The sandbox, or outside a job the folder for temporary files. A visitor calls only on a launcher
 * that has the same. */
const char *visitor_find_origin(const struct strvec *env);

/* The key file of the job that this process is in, or else of the user's only running launcher. The
 * caller frees the path. */
char *visitor_find_key(const struct strvec *env, struct error *error);

/* Takes away the options' variables that a session has from that job, and not from its user. */
void visitor_forget_job_variables(struct strvec *env);

/* Returns the exit status. */
int visitor_ask(const struct options *options, const char *key);

#endif
