/* Two lines that MPI's libraries print about GPU buffers. No setting prevents them, and each would
 * do harm if it were only passed on. */
#ifndef MPI_GPU_MESSAGES_H
#define MPI_GPU_MESSAGES_H

#include <stdbool.h>

#include "base/strbuf.h"

/* Open MPI's smcuda prints a line for every message between two GPUs that cannot reach each other,
 * and then sends it through host memory. That could fill a disk. This removes all such lines from
 * `output` but the stream's first, which `has_complained` remembers. */
void mpi_drop_repeated_complaints(struct strbuf *output, bool *has_complained);

/* UCX prints a line and then waits for ever if a GPU buffer is sent to a process that has no GPU.
 * Open MPI's transport prevents that where the plan has such a rank, but a program can also hide
 * its GPU. Returns -1, with the cause and the cure, if `output` has that line. */
int mpi_notice_stuck_transfer(const struct strbuf *output, int rank, struct error *error);

#endif
