/* How node 0 learns that the other nodes' output has arrived, which its own exit would abort. */
#ifndef CONDOR_TRANSFER_H
#define CONDOR_TRANSFER_H

#include <stdbool.h>

#include "condor/chirp.h"

/* The attribute in which the shadow adds up the finished transfers of all nodes and all runs. */
#define TRANSFER_STATISTICS "TransferOutputStats"

/* The number of files and folders in its value. */
int transfer_read_count(const char *statistics);

/* Blocks until that number has reached `count`, and no transfer is under way. Returns false if
 * instead nothing has happened for `idle_seconds`, or the shadow has gone. */
bool transfer_await(struct chirp *chirp, int count, double idle_seconds);

#endif
