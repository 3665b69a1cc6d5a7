/* Keeps other users away from the PMIx server. The library listens on the loopback, believes what a
 * caller says of its user, and waits for ever for a caller that says nothing. */
#ifndef LAUNCH_PMIX_STRANGERS_H
#define LAUNCH_PMIX_STRANGERS_H

#include "launch/direct/messages.h"

/* From now on the library sees only callers that the kernel knows for the user of one of the host's
 * slots. */
void strangers_keep_out(const struct direct_part *part);

#endif
