/* Stands in a rank's PMI connection to Hydra, to learn from the protocol itself that the rank has
 * aborted or has not finalized. Hydra hears of neither: it would end the job under the other ranks.
 */
#ifndef LAUNCH_MPIRUN_PMI_RELAY_H
#define LAUNCH_MPIRUN_PMI_RELAY_H

#include "base/loop.h"

struct pmi_relay;

/* Takes over `daemon_fd`, also when it fails. *rank_fd is for the rank to inherit and the caller to
 * close. `aborted` is called once at most, when the process that aborted has been killed. */
struct pmi_relay *pmi_relay_create(struct loop *loop, int daemon_fd, int *rank_fd,
                                   void (*aborted)(void *data, int code), void *data,
                                   struct error *error);

/* These accept NULL. */
void pmi_relay_destroy(struct pmi_relay *relay);

/* Once the rank has ended: takes in what it said last. Returns whether it has left MPI initialized.
 */
bool pmi_relay_finish(struct pmi_relay *relay);

/* From now on enters every barrier in the place of the rank, which has failed, so that the others
 * can finalize. */
void pmi_relay_stand_in(struct pmi_relay *relay);

#endif
