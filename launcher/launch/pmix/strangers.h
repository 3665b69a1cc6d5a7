/* Keeps other users from posing as ranks. The PMIx library listens on the loopback, and believes
 * what a caller says of its user, so the kernel is asked instead. */
#ifndef LAUNCH_PMIX_STRANGERS_H
#define LAUNCH_PMIX_STRANGERS_H

#include "launch/direct/messages.h"

/* For the moment at which the library has accepted a caller, on its thread. Shuts each of this
 * process's TCP connections that is new since the last call and does not come from the user of one
 * of the host's slots. Returns whether there was such a one. */
bool strangers_shut_out(const struct direct_part *part);

#endif
