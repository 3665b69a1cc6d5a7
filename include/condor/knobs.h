/* HTCondor's settings for Open MPI and for ports, which condor_config_val fetches while the meeting
 * goes on. */
#ifndef CONDOR_KNOBS_H
#define CONDOR_KNOBS_H

#include "base/loop.h"

/* Start it as {0}. */
struct knobs {
    struct strvec values; /* "NAME=value" */
    struct error error;   /* why there are none, if the query has timed out */

    struct process query;
    struct timer limit;
    int output;
    void (*done)(void *data);
    void *data;
};

/* Calls `done`, unless HTCondor is not installed and there is nothing to wait for. */
void knobs_fetch(struct knobs *knobs, struct loop *loop, const struct strvec *env,
                 void (*done)(void *data), void *data);
bool knobs_are_ready(const struct knobs *knobs);

/* Finds the ports on which the site lets HTCondor listen, without those that only root may use. */
bool knobs_find_ports(const struct knobs *knobs, const struct strvec *env, int *first, int *last);

void knobs_release(struct knobs *knobs);

#endif
