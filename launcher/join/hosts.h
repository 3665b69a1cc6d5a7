/* The way in outside any job, where --hostfile or --host names other machines: the head starts a
 * node on each through a remote shell. */
#ifndef JOIN_HOSTS_H
#define JOIN_HOSTS_H

#include "join/join.h"

extern const struct join_method join_hosts;

#endif
