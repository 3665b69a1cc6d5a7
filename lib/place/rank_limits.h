/* The most ranks that a step's counts for each node, GPU, socket and so on allow. */
#ifndef PLACE_RANK_LIMITS_H
#define PLACE_RANK_LIMITS_H

#include "base/limits.h"
#include "place/allocation.h"

enum { UNLIMITED = MAX_HOST_RANKS };

/* A count of 0 for each of the `units` was not asked for. */
int limit_lower(int limit, int each, int units);

int limit_of_node(const struct request *request, const struct demand *demand,
                  const struct capacity *capacity, int threads);

/* Without the limits of its single nodes. */
int limit_of_host(const struct request *request, const struct demand *demand,
                  const struct candidate *nodes, size_t count);

/* Always fails, with STATUS_USAGE: there is only `room` for a step of so many ranks. */
int limit_refuse(const struct request *request, long ranks, long room, int threads,
                 struct error *error);

#endif
