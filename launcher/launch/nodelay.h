/* Cures a stall of 40 ms in Open MPI's MPI_Finalize.
 *
 * A PMIx client (3.2 to 5.0 at least) leaves Nagle's algorithm on, and there sends two messages in
 * a row. The second waits for the server's delayed acknowledgement of the first. No setting changes
 * that, so the launcher sets TCP_NODELAY on the rank's own socket. That takes Linux 5.6 and leave
 * to trace the rank; without them the stall stays. */
#ifndef LAUNCH_NODELAY_H
#define LAUNCH_NODELAY_H

#include <sys/types.h>

#include "base/strvec.h"

/* The port of the PMIx server that these variables name, or 0. */
int nodelay_find_port(const struct strvec *env);

/* Returns the process that was found connected to the port, which is `pid` or a descendant; or 0.
 */
pid_t nodelay_set(pid_t pid, int port);

#endif
