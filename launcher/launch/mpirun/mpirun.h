/* The launch method that goes through the MPI's own mpirun.
 *
 * The step's first node runs mpirun. In place of ssh, that calls an *agent* for each daemon that it
 * wants, and the head has the right node start the daemon. In place of the program, a daemon starts
 * a *proxy* for each rank, which has the rank's own launcher start it. Agents and proxies are
 * htmpirun too; see callers.h. */
#ifndef LAUNCH_MPIRUN_MPIRUN_H
#define LAUNCH_MPIRUN_MPIRUN_H

#include "launch/attendance.h"
#include "mpi/runtime.h"

extern const struct launch_on_head mpirun_on_head;
extern const struct launch_on_node mpirun_on_node;

enum mpirun_message {
    /* From the head to a node. */
    MSG_START_MPIRUN = MSG_ATTENDANCE + 1, /* struct mpi_map */
    MSG_START_DAEMON,                      /* strvec: its arguments */
    MSG_ALL_STARTED,
    MSG_ROLL_CALL,   /* a rank seems to have ended without MPI_Init */
    MSG_MPIRUN_GONE, /* it has exited with 0, so no more ranks will start */
    MSG_RELEASE,     /* int: a rank, or -1 for all; int: the status for its proxy */

    /* From a node to the head. */
    MSG_FIRST_SUCCESS, /* int: the first of its ranks to exit with 0 */
    MSG_MPIRUN_ENDED,  /* int: its wait status */

    /* From others on the host to a node. */
    MSG_AGENT,      /* strvec: what mpirun passed, which goes on to the head -> struct error */
    MSG_START_RANK, /* int: its rank; strvec: changes to the environment; any PMI socket -> struct
                     * error
                     */
    MSG_PROXY_EXITS,
};

#endif
