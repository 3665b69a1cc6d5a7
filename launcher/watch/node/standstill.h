/* Whether all ranks of a node have been waiting inside MPI, and for how long.
 *
 * No number of looks can tell a call that never returns from a loop that is nearly always in the
 * same call. So once a snapshot finds them all inside MPI, each gets a trap where its call returns
 * to. The standstill lasts while none is sprung, and no other thread computes or does I/O. */
#ifndef WATCH_NODE_STANDSTILL_H
#define WATCH_NODE_STANDSTILL_H

#include "watch/node/snapshot.h"

struct standstill;

/* Returns NULL if some rank is at work, and also with an error if that cannot be known. `subjects`
 * is borrowed. */
struct standstill *standstill_begin(const struct subjects *subjects,
                                    const struct snapshot_result *snapshot, struct error *error);

/* Whether it has held since the last call. Only then is `seconds` set, to its whole length. */
bool standstill_lasts(struct standstill *standstill, double *seconds);

/* Accepts NULL. */
void standstill_destroy(struct standstill *standstill);

#endif
