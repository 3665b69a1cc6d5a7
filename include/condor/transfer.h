/* What node 0 can know about the other nodes' output transfers, which its own exit would abort. */
#ifndef CONDOR_TRANSFER_H
#define CONDOR_TRANSFER_H

#include "condor/chirp.h"
#include "condor/slot.h"

/* Whether node 0, whose slot this is, must outlast the transfer of a node with these
 * `stream_files`. They are NULL for a node that is not known. */
bool transfer_is_at_risk(const struct slot *slot, const struct strvec *stream_files);

/* Blocks, for `seconds` at most, until transfers have begun and then fallen quiet. Nothing tells a
 * job that a node is through. */
void transfer_await_quiet(struct chirp *chirp, double seconds);

#endif
