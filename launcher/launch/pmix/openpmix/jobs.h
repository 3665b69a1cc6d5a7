/* The step's worlds as the library names them, and where their processes are. It calls each a job.
 * The library's thread may call any of these but the first four. */
#ifndef LAUNCH_PMIX_OPENPMIX_JOBS_H
#define LAUNCH_PMIX_OPENPMIX_JOBS_H

#include "launch/pmix/openpmix.h"
#include "launch/pmix/openpmix/library.h"

/* Begins a step, whose order it borrows. */
void jobs_open(const struct pmix_order *given);

void jobs_add(const struct world *world);

/* Returns false if it was not known. */
bool jobs_remove(int world);

/* The lowest number of a spawned world that is known; or 0. */
int jobs_first_spawned(void);

pmix_proc_t jobs_name(int world, int rank);

/* The number of that process's world; or -1. */
int jobs_find_world(const pmix_proc_t *name);

/* Its address in the tree; or -1. */
int jobs_find_address(const pmix_proc_t *name);

/* Sets a packet's `ranks` to the addresses of these processes, and its `name` to a list of them
 * that is the same however they were given. Returns false if one is unknown. */
bool jobs_address(struct packet *packet, const pmix_proc_t *names, size_t count);

/* The processes of such a list, which ends at a "|" if it has one. The caller frees the array. */
pmix_data_array_t jobs_expand(const char *list);

#endif
