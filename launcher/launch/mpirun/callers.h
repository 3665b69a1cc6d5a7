/* The roles in which mpirun and its daemons start htmpirun. Each returns its status. */
#ifndef LAUNCH_MPIRUN_CALLERS_H
#define LAUNCH_MPIRUN_CALLERS_H

#include "base/strvec.h"

/* The path of their callback file. */
#define ROSTER_VARIABLE "HTMPI_INTERNAL_ROSTER"

/* The name under which a daemon finds the proxy on its PATH. */
#define PROXY_NAME "htmpirun-rank"

int agent_main(char *const *arguments, const struct strvec *env);
int proxy_main(const struct strvec *env);

#endif
