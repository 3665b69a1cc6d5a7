/* Two timers: the warning, and the end. */
#include "watch/time_limit.h"

#include "base/clock.h"

static void warn(void *data)
{
    const struct time_limit *limit = data;
    limit->handler->warn(limit->data, (struct signal_notice){limit->signal});
}

static void expire(void *data)
{
    const struct time_limit *limit = data;
    struct error error;
    error_set_status(&error, STATUS_TIME_LIMIT,
                     "the %s has run for its limit of %d s, and is stopped; raise %s", limit->owner,
                     limit->seconds, limit->source);
    limit->handler->expired(limit->data, &error);
}

static void start_end(struct time_limit *limit, const char *owner, const char *source, int seconds)
{
    limit->owner = owner;
    limit->source = source;
    limit->seconds = seconds;
    limit->end = (struct timer){limit->loop, expire, limit};
    if (seconds > 0)
        timer_start(&limit->end, seconds);
}

/* `before` is the limit that the signal announces. Where it is due already, it would come before
 * the ranks could catch it, and so does not come at all. */
static int start_warning(struct time_limit *limit, const struct time_limit *before,
                         struct time_signal signal, struct error *error)
{
    if (!signal.signal)
        return 0;
    if (!before->seconds)
        return error_set_status(error, STATUS_USAGE,
                                "--time-signal has no limit to warn of; give --time too");
    if (signal.seconds >= before->seconds)
        return error_set_status(error, STATUS_USAGE,
                                "--time-signal would come %d s before a limit of %d s; give it "
                                "less time, or raise %s",
                                signal.seconds, before->seconds, before->source);
    const double delay = before->end.deadline - signal.seconds - clock_now();
    limit->signal = signal.signal;
    limit->warning = (struct timer){limit->loop, warn, limit};
    if (delay > 0)
        timer_start(&limit->warning, delay);
    return 0;
}

int time_limit_start_job(struct time_limit *limit, const struct local *local, struct error *error)
{
    const struct options *options = local->options;
    if (options->time || !local->position.parallel)
        start_end(limit, "job", "--time", options->time);
    else
        start_end(limit, "job", "allowed_execute_duration", local->slot.allowed_seconds);
    return start_warning(limit, limit, options->time_signal, error);
}

int time_limit_start_step(struct time_limit *limit, const struct time_limit *job,
                          const struct options *own, const struct options *all, struct error *error)
{
    start_end(limit, "step", "its --time", own->time);
    const bool inherits = own->time > all->time_signal.seconds;
    return start_warning(limit, own->time ? limit : job,
                         inherits ? all->time_signal : own->time_signal, error);
}

void time_limit_stop(struct time_limit *limit)
{
    timer_stop(&limit->warning);
    timer_stop(&limit->end);
}
