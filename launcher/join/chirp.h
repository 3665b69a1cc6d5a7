/* The way in for a parallel job: the head leaves an invitation in the job's spool on the access
 * point, and the other nodes fetch it, all through Chirp. */
#ifndef JOIN_CHIRP_H
#define JOIN_CHIRP_H

#include "join/join.h"

extern const struct join_method join_chirp;

#endif
