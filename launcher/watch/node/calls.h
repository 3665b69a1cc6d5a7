/* What a thread's frames mean to an MPI programmer. It does no I/O. */
#ifndef WATCH_NODE_CALLS_H
#define WATCH_NODE_CALLS_H

#include "inspect/unwind.h"
#include "watch/messages.h"

/* Where the MPI call that the thread is in will return to; or 0 if it is in none, or in a function
 * of the program that MPI has called. */
uint64_t calls_find_mpi_return(const struct frame *frames, size_t count);

/* Whether the thread is in the MPI's own code, which may spin while there is no work. */
bool calls_are_of_runtime(const struct frame *frames, size_t count);

/* Whether the thread is in an MPI_File_open that has failed for it. Open MPI then closes the file,
 * in a barrier that the ranks for which it has succeeded do not join. */
bool calls_are_in_failed_open(const struct frame *frames, size_t count);

/* Pushes the program's own calls, and the one that it has made into MPI or the C library. */
void calls_describe(const struct frame *frames, size_t count, struct rank_stack *stack);

#endif
