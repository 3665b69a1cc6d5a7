/* Samples the CPU time and memory of all ranks of a node, whatever their step.
 *
 * It spaces the samples so that they cost less than a thousandth of a CPU. What falls between two
 * is not lost, since the kernel keeps each process's time and its highest memory. */
#ifndef WATCH_NODE_METER_H
#define WATCH_NODE_METER_H

#include "local/local.h"
#include "watch/node/account.h"

struct meter;

/* `sampled` comes after each sample. */
struct meter *meter_create(struct local *local, void (*sampled)(void *data), void *data);
void meter_destroy(struct meter *meter);

/* In this order, for each process. Both are borrowed until the last, and several processes may have
 * one account. */
void meter_add(struct meter *meter, struct process *process, struct account *account);
void meter_note_end(struct meter *meter, const struct process *process);
void meter_remove(struct meter *meter, const struct process *process);

/* Has the next sample taken now. */
void meter_hurry(struct meter *meter);

/* Brings the figures of the slot up to date, and the peak of the step. */
void meter_complete(struct meter *meter, struct node_usage *step);

#endif
