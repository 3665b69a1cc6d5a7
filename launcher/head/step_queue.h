/* The job's steps: its own, or those that its script asks for. Each waits until it can have its
 * part of the job, and none overtakes an earlier one on a node that this could use. A step
 * that overlaps, or that divides its nodes as in place/mapping.h, waits for nothing. */
#ifndef HEAD_STEP_QUEUE_H
#define HEAD_STEP_QUEUE_H

#include "files/files.h"
#include "head/step.h"
#include "watch/time_limit.h"

struct step_queue;

/* Everything is borrowed. */
struct step_queue *step_queue_create(struct local *local, struct nodes *nodes,
                                     struct files_head *files, const struct time_limit *job_limit,
                                     struct job_watch *watch);

/* Only once it is empty. */
void step_queue_destroy(struct step_queue *queue);

/* Adds the step of the job's own command line, whose end will fill in `outcome`. */
void step_queue_add_own(struct step_queue *queue, struct error *outcome);

/* Takes a MSG_RUN_STEP or a MSG_VISIT_STEP, as a listener's greeting does.
 *
 * A visitor's step runs at once, beside the job's own and perhaps on their CPUs. It holds up none
 * of them, and is no part of the job's outcome. */
bool step_queue_greet(struct step_queue *queue, struct channel *channel,
                      const struct message *message);

/* For a node's message about a step. One about a step that has ended is dropped. */
bool step_queue_deliver(struct step_queue *queue, const struct message *message);

/* Gives the ranks a signal that does not stop them, and that has reached a node's launcher. */
void step_queue_pass_signal(struct step_queue *queue, int node, struct signal_notice notice);

/* The files have moved. */
void step_queue_resume(struct step_queue *queue);

void step_queue_lose_node(struct step_queue *queue, int node);

/* The job is ending: stops the running steps, and refuses all others. */
void step_queue_close(struct step_queue *queue, const struct stop *stop);

/* The job's own work is done: stops the visitors' steps, and refuses more. */
void step_queue_dismiss_visitors(struct step_queue *queue);

bool step_queue_is_empty(const struct step_queue *queue);
bool step_queue_has_only_visitors(const struct step_queue *queue); /* or is empty */

/* Pushes a name for each step of the job's own that waits, or runs and has not been told to stop.
 */
void step_queue_name_unfinished(const struct step_queue *queue, struct strvec *names);

struct ledger *step_queue_ledger(const struct step_queue *queue);

#endif
