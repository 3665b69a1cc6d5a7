/* Merges equal stacks, so that the odd one stands out. It does no I/O. */
#ifndef WATCH_HEAD_STACK_TEXT_H
#define WATCH_HEAD_STACK_TEXT_H

#include "watch/head/usage.h"

/* Appends a line such as "ranks 0,2-63 in MPI_Barrier from main; rank 1 in MPI_Recv from
 * exchange_halo", and then each of those stacks whole. It reorders `stacks`. */
void stacks_write(struct stacks *stacks, const struct step_usage *step, struct strbuf *out);

#endif
