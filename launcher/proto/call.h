/* The roles in which the launcher is started by one of its own descendants, and calls back. Each
 * returns its exit status. */
#ifndef PROTO_CALL_H
#define PROTO_CALL_H

#include "cli/options.h"

/* What mpirun runs in place of ssh. It hands the daemon's command to the head. */
int agent_main(char *const *arguments, const struct strvec *env);

/* What a daemon runs in place of a rank. It has the rank's own slot start the rank, and waits. */
int proxy_main(const struct strvec *env);

/* htmpirun inside --script. It has the head run a step, and waits. */
int step_client_main(const struct options *options, const struct strvec *env);

#endif
