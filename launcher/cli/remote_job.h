/* --job: runs the command line in a session on the job's node 0. condor_ssh_to_job makes that
 * session, so HTCondor decides who may, and no port is opened for it. */
#ifndef CLI_REMOTE_JOB_H
#define CLI_REMOTE_JOB_H

#include "cli/options.h"

/* Returns only on failure, with the exit status. */
int remote_job_exec(const struct options *options, const struct strvec *env);

/* On the node: sets what the argument after ROLE_VISITOR stands for. */
int remote_job_read(struct options *options, const char *argument, struct error *error);

#endif
