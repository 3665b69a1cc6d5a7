/* Phrases that the reports on usage and stacks have in common. The caller frees them. */
#ifndef WATCH_HEAD_WORDS_H
#define WATCH_HEAD_WORDS_H

#include "topo/cpuset.h"
#include "watch/head/usage.h"

/* "rank 3" or "ranks 0,2-63", for the noun "rank". A long list ends in "and 480 more". */
char *words_for_numbers(const char *noun, hwloc_const_bitmap_t numbers);

/* "4.2 s", "12:05" or "3:12:05". */
char *words_for_seconds(double seconds);

/* "612 of 1024 MB", or "612 MB" on a node that has requested none. */
char *words_for_memory(uint64_t bytes, const struct identity *node);

/* "Step 2 (solver)". */
char *words_for_step(const struct step_usage *step);

#endif
