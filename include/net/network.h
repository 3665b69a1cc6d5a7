/* This host's network interfaces. A "network" is an interface's name, a shell pattern for such
 * names, or a subnet such as 10.1.0.0/16; a list of them is separated by commas. */
#ifndef NET_NETWORK_H
#define NET_NETWORK_H

#include "base/strvec.h"

/* Pushes the addresses at which other hosts might reach this one, the most promising first. They
 * are in one of the `wanted` networks and in none of the `excluded`; either may be NULL. */
void network_list_own(struct strvec *addresses, const char *wanted, const char *excluded);

/* Pushes those of another host's `offered` addresses that are worth trying from here, neighbours
 * first. One that this host has too, as every host has docker0's, is not. */
void network_choose(struct strvec *addresses, const struct strvec *offered);

/* The list of the interfaces that have these addresses, or NULL. The caller frees it. */
char *network_interfaces_of(const struct strvec *addresses);

#endif
