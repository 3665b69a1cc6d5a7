/* The remote shell of a script, for a real mpirun and for tools that want ssh.
 *
 * It takes ssh's command line, and runs the command as a step of one process in that node's slot.
 * The step reserves nothing, and has all of the slot's CPUs and GPUs. No network connection is made
 * for it, so it can reach only the job's nodes. Under the name ssh, a call that it cannot serve
 * goes to the real ssh. */
#ifndef CLIENT_REMOTE_SHELL_H
#define CLIENT_REMOTE_SHELL_H

#include "base/strvec.h"

/* Returns the command's status, or as ssh does 255 for a failure of its own. */
int remote_shell_main(int argc, char **argv, struct strvec *env);

#endif
