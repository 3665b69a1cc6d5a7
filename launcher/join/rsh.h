/* The way in through a contact file: the head starts the other nodes itself, through a remote
 * shell. */
#ifndef JOIN_RSH_H
#define JOIN_RSH_H

#include "join/join.h"

extern const struct join_method join_rsh;

#endif
