/* Carries a step's standard input to a rank 0 that is on another node than the head. Like mpirun,
 * it reads ahead of the rank. */
#ifndef HEAD_INPUT_H
#define HEAD_INPUT_H

#include "base/loop.h"
#include "proto/peer.h"

struct input_relay;

/* Everything is borrowed. */
struct input_relay *input_relay_start(struct loop *loop, int fd, const struct peer *node, int step,
                                      struct error *error);

/* Accepts NULL. */
void input_relay_destroy(struct input_relay *relay);

#endif
