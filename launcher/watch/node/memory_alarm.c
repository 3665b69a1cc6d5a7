/* It rings at nine tenths of the limit, or from three quarters on if a kill is a moment away. */
#include "watch/node/memory_alarm.h"

#include <sys/param.h>

#include "base/clock.h"

static const double NEAR = 0.9;
static const double SOON = 0.75;
static const double MOMENT_SECONDS = 1;

static const double BYTES_PER_CPU_SECOND = 1e9; /* about as fast as new pages can be filled */
static const double GROWING_PAUSE_SECONDS = 0.02;
static const double STEADY_PAUSE_SECONDS = 0.25;
static const double LONGEST_PAUSE_SECONDS = 15;

/* Returns whether the use is growing. */
static bool take(struct memory_alarm *alarm, uint64_t bytes)
{
    const double now = clock_now();
    const double limit = (double)alarm->limit;
    const double growth = (double)bytes - (double)alarm->bytes;
    const double rate = growth / fmax(now - alarm->time, GROWING_PAUSE_SECONDS);
    const bool is_near =
        (double)bytes >= NEAR * limit || ((double)bytes >= SOON * limit && alarm->group.limit &&
                                          (double)bytes + rate * MOMENT_SECONDS >= limit);
    alarm->bytes = bytes;
    alarm->peak_bytes = MAX(alarm->peak_bytes, bytes);
    alarm->time = now;
    if (alarm->limit && is_near && !alarm->has_rung) {
        alarm->has_rung = true;
        alarm->ring(alarm->data);
    }
    return growth > limit / 100;
}

static void look(void *data)
{
    struct memory_alarm *alarm = data;
    const bool is_growing = take(alarm, memory_group_use(&alarm->group));
    const double room = SOON * (double)alarm->limit - (double)alarm->bytes;
    const double pause = fmax(room / (BYTES_PER_CPU_SECOND * MAX(alarm->cpus, 1)),
                              is_growing ? GROWING_PAUSE_SECONDS : STEADY_PAUSE_SECONDS);
    timer_start(&alarm->timer,
                alarm->has_rung ? LONGEST_PAUSE_SECONDS : fmin(pause, LONGEST_PAUSE_SECONDS));
}

/* A group with a much higher limit is not the slot's, and holds other jobs too. */
void memory_alarm_start(struct memory_alarm *alarm, const char *root)
{
    alarm->timer = (struct timer){alarm->loop, look, alarm};
    if (alarm->limit)
        memory_group_find(&alarm->group, root);
    if (alarm->group.limit > alarm->limit + alarm->limit / 2)
        memory_group_release(&alarm->group);
    if (!alarm->group.limit)
        return;
    alarm->limit = alarm->group.limit;
    timer_start(&alarm->timer, 0);
}

void memory_alarm_note(struct memory_alarm *alarm, uint64_t bytes, uint64_t top_bytes)
{
    take(alarm, alarm->group.limit ? memory_group_use(&alarm->group) : bytes);
    alarm->peak_bytes = MAX(alarm->peak_bytes, top_bytes);
}

void memory_alarm_stop(struct memory_alarm *alarm)
{
    timer_stop(&alarm->timer);
    memory_group_release(&alarm->group);
}
