/* --time and --time-signal, for a job or a step. Time in which the launcher is suspended does not
 * count. */
#ifndef WATCH_TIME_LIMIT_H
#define WATCH_TIME_LIMIT_H

#include "local/local.h"

struct time_limit_handler {
    void (*warn)(void *data, struct signal_notice notice);
    void (*expired)(void *data, const struct error *error);
};

/* It lives in its owner's struct, like a timer. The owner fills in the first three fields. */
struct time_limit {
    struct loop *loop;
    const struct time_limit_handler *handler;
    void *data;

    int seconds;
    const char *owner;
    const char *source;
    int signal;
    struct timer warning;
    struct timer end;
};

/* Errors give STATUS_USAGE. A parallel job without --time has its allowed_execute_duration, which
 * HTCondor enforces only on others. */
int time_limit_start_job(struct time_limit *limit, const struct local *local, struct error *error);

/* `own` are the options that the step was given itself, and `all` those with the job's. Without a
 * limit of its own, its signal comes before the job's. */
int time_limit_start_step(struct time_limit *limit, const struct time_limit *job,
                          const struct options *own, const struct options *all,
                          struct error *error);

void time_limit_stop(struct time_limit *limit);

#endif
