/* Sets options on the sockets of Open MPI's processes, for which it has no settings. That takes
 * Linux 5.7 and leave to trace the process; without them the sockets stay as they are. */
#ifndef LAUNCH_FOREIGN_SOCKETS_H
#define LAUNCH_FOREIGN_SOCKETS_H

#include <sys/types.h>

#include "base/loop.h"
#include "base/strvec.h"

/* The port of the PMIx server that these variables name, or 0. */
int foreign_sockets_find_port(const struct strvec *env);

/* Cures a stall of 40 ms in MPI_Finalize. A PMIx client (3.2 to 5.0 at least) leaves Nagle's
 * algorithm on, and there sends two messages in a row. The second waits for the server's delayed
 * acknowledgement of the first. So this sets TCP_NODELAY on the rank's connection to `port`.
 *
 * Returns the process that was found connected, which is the rank or a descendant; or 0. */
pid_t foreign_sockets_hurry(const struct process *rank, int port);

/* mpirun and its daemons listen on every address, whatever interface they are told to use. From now
 * on that process gets calls only by this interface. */
void foreign_sockets_confine(pid_t pid, const char *interface);

#endif
