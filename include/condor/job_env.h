/* The variables by which HTCondor tells a process of its job. They are spelled nowhere outside
 * lib/condor. */
#ifndef CONDOR_JOB_ENV_H
#define CONDOR_JOB_ENV_H

#include "base/strvec.h"

/* Where a process stands in a parallel job. Elsewhere it is node 0 of 1. */
struct job_position {
    bool parallel;
    int number;
    int node_count;
};

int job_env_read_position(const struct strvec *env, struct job_position *position,
                          struct error *error);

/* Whether `env` is that of a condor_ssh_to_job into a running job, which has the job's variables.
 */
bool job_env_is_ssh_session(const struct strvec *env);

/* Those of such a session's variables that are about the session, as for text_matches(). */
extern const char JOB_ENV_OF_SSH_SESSION[];

/* A shell's word for the sandbox, in such a session. */
extern const char JOB_ENV_SANDBOX_IN_SHELL[];

/* Each is NULL where it is not set. */
const char *job_env_sandbox(const struct strvec *env);
const char *job_env_chirp_config(const struct strvec *env);
const char *job_env_contact_file(const struct strvec *env);
const char *job_env_assigned(const struct strvec *env, const char *tag);

/* The job's folder on the access point. Fails with NULL. */
const char *job_env_spool(const struct strvec *env, struct error *error);

void job_env_set_contact_file(struct strvec *env, const char *path);

/* For node `number`, which a remote shell has started with `own_env` and without the job's: pushes
 * the head's variables, but this place's for those that describe a slot or a host. */
void job_env_rebuild(struct strvec *env, const struct strvec *head_env,
                     const struct strvec *own_env, int number, const char *sandbox);

#endif
