/* Tells when a slot nears its memory limit.
 *
 * Where a control group holds the slot to that limit, the kernel kills all of it at once, the
 * launcher included. So the group's own figure is read, and the more often the nearer it is. */
#ifndef WATCH_NODE_MEMORY_ALARM_H
#define WATCH_NODE_MEMORY_ALARM_H

#include "base/loop.h"
#include "inspect/memory.h"

/* It lives in its owner's struct, like a timer. The owner fills in the first five fields. */
struct memory_alarm {
    struct loop *loop;
    uint64_t limit; /* the slot's, or 0 for none; then its group's */
    int cpus;
    void (*ring)(void *data); /* once */
    void *data;

    uint64_t bytes;
    uint64_t peak_bytes;
    bool has_rung;
    double time; /* of `bytes` */
    struct memory_group group;
    struct timer timer;
};

/* `root` is as for memory_group_find(). */
void memory_alarm_start(struct memory_alarm *alarm, const char *root);

/* Takes what a sample has found the ranks to have now, and at most since the last. */
void memory_alarm_note(struct memory_alarm *alarm, uint64_t bytes, uint64_t top_bytes);

void memory_alarm_stop(struct memory_alarm *alarm);

#endif
