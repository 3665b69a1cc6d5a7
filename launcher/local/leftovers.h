/* How long to wait for the processes that a rank or a script has left running.
 *
 * Some are still on their way to delivering its output, as with `exec > >(tee log)`. Such a filter
 * is known by its input, a pipe that nobody writes to any more, and gets the job's grace. Anything
 * else gets a second. Only time in which they sleep of their own accord counts, and the processor
 * time that they use: waiting for a slow reader or a busy host costs them nothing. */
#ifndef LOCAL_LEFTOVERS_H
#define LOCAL_LEFTOVERS_H

#include "base/family.h"

/* How often to call leftovers_check(). */
#define LEFTOVERS_TICK_SECONDS 0.05

/* Start it as {0}, when the processes themselves have ended. */
struct leftovers {
    size_t count;
    bool has_filter;
    bool has_runnable;
    bool has_launcher; /* one of them is an htmpirun */

    double idle_seconds;
    double cpu_seconds;
    double cpu_total; /* at the last look */
    bool seen;
};

/* Fills in the first four fields. */
void leftovers_look(struct leftovers *leftovers, struct family family);

/* After a look, on a tick on which their output was not held up: whether their time is used up. */
bool leftovers_are_overdue(struct leftovers *leftovers, int grace);

/* Whether it is a part of an ended process's output pipeline, which a stop signal should spare. */
bool leftovers_is_filter(const struct relative *relative);

#endif
