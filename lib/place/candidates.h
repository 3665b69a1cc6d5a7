/* The seats that a group may have.
 *
 * A group that wants N seats gets the N cheapest. Those that cost less than the Nth are required:
 * to leave one empty would crowd a core for no need. Those that cost the same as the Nth are
 * optional, and the choice among them is all the freedom that the lighter rules get. */
#ifndef PLACE_CANDIDATES_H
#define PLACE_CANDIDATES_H

#include "planner.h"

/* The seats left in a cache, a domain or a package. */
struct zone {
    int required;
    int optional;
    int busy; /* seats in use there, by any job */
};

struct seats {
    const struct machine *machine;
    struct seat *items; /* cache by cache, in the order in which they are given out */
    int count;
    int *next; /* for each cache, its first item that is still free */
    int spare; /* how many more optional seats may be taken */
    struct zone *caches;
    struct zone *domains;
    struct zone *packages;
};

/* Leaves the load as it found it. */
void seats_find(struct seats *seats, const struct group *group, struct load *load);
void seats_release(struct seats *seats);

/* How many seats can still be taken in a zone. */
static inline int seats_room(const struct seats *seats, const struct zone *zone)
{
    return zone->required + (zone->optional < seats->spare ? zone->optional : seats->spare);
}

/* The summed speed of the next `count` seats of a cache, or of as many as it has. */
int seats_speed(const struct seats *seats, int cache, int count);

/* Promises the group's party number `party` that many seats of a cache. */
void seats_take(struct seats *seats, int cache, int party, int count);

/* Turns the promises into CPUs, in ascending order. Within a cache each party gets a run of
 * neighbours, so that it is one rank's threads that share a core. */
void seats_hand_out(const struct seats *seats, struct group *group);

#endif
