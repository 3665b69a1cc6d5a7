/* The head: the launcher that gathers a job's nodes, runs its steps, and sends the nodes home. */
#ifndef HEAD_JOB_H
#define HEAD_JOB_H

#include "join/join.h"

struct job;
struct meter;

/* From now on the process's signals are the job's. */
struct job *job_create(struct local *local, const struct join_method *way_in);

/* Calls the other nodes. Returns the invitation if this process is to join as node 0. */
const struct invitation *job_invite(struct job *job);

/* Ends the job for a failure of node 0. */
void job_fail(struct job *job, const struct error *error);

/* Runs the loop until the job is over, and returns its status. `meter` is that of this process's
 * node, and measures any script too; it may be NULL. */
int job_run(struct job *job, struct meter *meter);

void job_destroy(struct job *job);

#endif
