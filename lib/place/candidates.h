/* The CPU uses that a group may have, which are called its candidates. assign_cpus.c chooses among
 * them.
 *
 * A group that wants N uses gets the N cheapest. Those that cost less than the Nth are required: to
 * leave one out would crowd a core for no need. Those that cost the same as the Nth are optional,
 * and the choice among them is all the freedom that the lower-priority rules get. */
#ifndef PLACE_CANDIDATES_H
#define PLACE_CANDIDATES_H

#include "planner.h"

/* The candidates left in a cache, a domain or a package. */
struct zone {
    int required;
    int optional;
    int busy;       /* CPU uses there, by any job */
    int contention; /* that of all its CPUs, summed */
};

struct candidates {
    const struct machine *machine;
    struct candidate *items; /* cache by cache, in the order in which they are given out */
    int count;
    int *next; /* for each cache, its first item that is still free */
    int spare; /* how many more optional ones may be taken */
    struct zone *caches;
    struct zone *domains;
    struct zone *packages;
};

/* Finds the group's candidates, and leaves the load as it found it. */
void candidates_find(struct candidates *candidates, const struct group *group, struct load *load);
void candidates_release(struct candidates *candidates);

/* How many candidates can still be taken in a zone. */
static inline int candidates_room(const struct candidates *candidates, const struct zone *zone)
{
    return zone->required +
           (zone->optional < candidates->spare ? zone->optional : candidates->spare);
}

/* The summed speed of the next `count` candidates of a cache, or of as many as it has. */
int candidates_speed(const struct candidates *candidates, int cache, int count);

/* The same for their contention. */
int candidates_contention(const struct candidates *candidates, int cache, int count);

/* Reserves `count` candidates of a cache for the group's request number `request`. */
void candidates_reserve(struct candidates *candidates, int cache, int request, int count);

/* Gives each request its reserved CPUs, in ascending order. Within a cache each gets a run of
 * neighbours, so that threads that share a core belong to one rank. */
void candidates_assign(const struct candidates *candidates, struct group *group);

#endif
