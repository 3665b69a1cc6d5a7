/* Writes what MSG_INPUT brings into a pipe, for rank 0. */
#ifndef NODE_FEEDER_H
#define NODE_FEEDER_H

#include "base/loop.h"
#include "proto/link.h"

struct feeder;

/* Sets *input to the rank's end, which the caller takes over. */
struct feeder *feeder_create(struct loop *loop, struct link *head, int *input, struct error *error);

bool feeder_handle(struct feeder *feeder, const struct message *message);

/* Accepts NULL. */
void feeder_destroy(struct feeder *feeder);

#endif
