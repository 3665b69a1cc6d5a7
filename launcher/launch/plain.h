/* The launch method of --mpi none: each node starts its ranks at once, with the variables of
 * PyTorch's torchrun. */
#ifndef LAUNCH_PLAIN_H
#define LAUNCH_PLAIN_H

#include "launch/method.h"

extern const struct launch_on_head plain_on_head;
extern const struct launch_on_node plain_on_node;

#endif
