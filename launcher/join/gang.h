/* --gang: the jobs of an ordinary `queue N` meet by files in their submit folder. */
#ifndef JOIN_GANG_H
#define JOIN_GANG_H

#include "join/join.h"

extern const struct join_method join_gang;

#endif
