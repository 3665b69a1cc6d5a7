/* MPICH and UCX keep shared memory in files of /dev/shm, and cannot be given another folder. A rank
 * that ends without MPI_Finalize leaves them there, where they take up the host's memory. */
#ifndef NODE_SEGMENTS_H
#define NODE_SEGMENTS_H

#include <time.h>

/* Removes those that this user has made since `start`, unless a process still uses them. */
void segments_remove_abandoned(time_t start);

#endif
