/* The head's watch on the whole job: it adds up the steps, keeps the job's attributes current,
 * answers visitors, and reports at the end. */
#ifndef WATCH_HEAD_JOB_WATCH_H
#define WATCH_HEAD_JOB_WATCH_H

#include "watch/head/step_watch.h"

struct job_watch;
struct meter;

/* Everything is borrowed. `failed` is for a report that could not be written. */
struct job_watch *job_watch_create(struct local *local, const struct peer *const *peers,
                                   size_t count,
                                   void (*failed)(void *data, const struct error *error),
                                   void *data);
void job_watch_destroy(struct job_watch *watch);

/* The nodes are ready, and the job's time begins. Fails if it could not write its files. */
int job_watch_start(struct job_watch *watch, struct error *error);

/* From the start of its ranks until it is destroyed. */
void job_watch_add_step(struct job_watch *watch, struct step_watch *step, int rank_count);
void job_watch_remove_step(struct job_watch *watch, struct step_watch *step);

/* A script counts for the job with all that it starts, such as a real mpirun's ranks on node 0.
 * `meter` may be NULL. `other_seconds` is the CPU time of daemons that steps have left running. */
void job_watch_add_script(struct job_watch *watch, struct meter *meter, struct process *script);
void job_watch_remove_script(struct job_watch *watch, double other_seconds);

/* `answer` comes from the loop with the text for --status or --stacks, unless it is forgotten. */
void job_watch_ask(struct job_watch *watch, enum visit visit,
                   void (*answer)(void *data, const struct strbuf *text), void *data);
void job_watch_forget(struct job_watch *watch, const void *data);

/* A signal is ending the job. */
void job_watch_note_interruption(struct job_watch *watch);
bool job_watch_is_interrupted(const struct job_watch *watch);

/* The steps are over. The reports are then made, and after that the access point is told. */
void job_watch_report(struct job_watch *watch, int status);
bool job_watch_is_reporting(const struct job_watch *watch);
bool job_watch_is_sending(const struct job_watch *watch);

#endif
