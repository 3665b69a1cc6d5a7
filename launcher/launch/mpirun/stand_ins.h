/* MPI_Comm_spawn under mpirun, which chooses the host. Its daemon starts a stand-in, as for a rank,
 * and that has one of the host's launchers start the process in its slot.
 *
 * A daemon does not tell the stand-in of a spawn's directory if its host lacks that. So this way is
 * taken only where the working directory has one path on all hosts. */
#ifndef LAUNCH_MPIRUN_STAND_INS_H
#define LAUNCH_MPIRUN_STAND_INS_H

#include "launch/spawned.h"

/* The status with which a node answers when it has no free place. */
enum { SPAWN_DECLINED = 255 };

/* Once the step has its assignment. `shared_folder` is borrowed, or -1. */
void stand_ins_init(struct spawned *all, const struct step_context *step, struct ranks *ranks,
                    int shared_folder);

/* Takes a MSG_SPAWN, as a listener's greeting does. */
bool stand_ins_accept(struct spawned *all, struct channel *channel, const struct message *message);

/* Has the stand-ins of those that have ended exit with `status`. */
void stand_ins_dismiss(const struct spawned *all, int status);

/* Accepts {0}. */
void stand_ins_release(struct spawned *all);

#endif
