/* Requests that wait for a lock. They may be more than a relay has threads, so one thread asks the
 * server for all of them, again and again. In between it checks that the server is there. */
#ifndef FILES_LIVE_WAITERS_H
#define FILES_LIVE_WAITERS_H

#include "files/live/lane.h"

/* Copies a FUSE_SETLKW that the server has refused for now. */
void waiters_add(const struct fuse_in_header *request);

/* The caller of that request has got a signal. It need not have been added yet, nor ever. */
void waiters_interrupt(uint64_t unique);

/* Sleeps for `seconds`, or less if there are waiters. Then it calls `answer` for each that has got
 * its lock or has been interrupted. */
void waiters_tend(const struct lane *lane, double seconds,
                  void (*answer)(uint64_t unique, int error));

#endif
