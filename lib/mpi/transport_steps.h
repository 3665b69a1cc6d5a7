/* The steps of transport_decide() that have files of their own, in the order of the calls. They are
 * not for an MPI's hooks. */
#ifndef MPI_TRANSPORT_STEPS_H
#define MPI_TRANSPORT_STEPS_H

#include "transport_settings.h"

/* gpu_reach.c, for the next step: fills in what the hardware allows GPU buffers. */
void transport_find_gpu_reach(struct decision *decision);

/* transport_gpu.c: makes the settings for GPU buffers. */
void transport_choose_gpu_path(struct decision *decision);

/* transport_gpu.c: forecasts their routes, and names what stands in the way of GPUDirect, in a note
 * or, under --gpudirect require, in an error. It needs the forecast, as do those below. */
int transport_judge_gpu_path(struct decision *decision, struct error *error);

/* transport_memlock.c: the words for a node that cannot lock enough memory for the RDMA that the
 * job may do, which the caller frees; or NULL. */
char *transport_find_low_memlock(const struct decision *decision,
                                 const struct transport_node *node);

/* transport_memlock.c: adds a note or a warning about such nodes, and a claim for --check. */
void transport_judge_memlock(struct decision *decision);

/* transport_account.c: fills in the transport's account, summary and claims. */
void transport_write_account(const struct decision *decision);

#endif
