/* This host's network interfaces. A "network" is an interface's name, a shell pattern for such
 * names, or a subnet such as 10.1.0.0/16; a list of them is separated by commas. */
#ifndef NET_NETWORK_H
#define NET_NETWORK_H

#include "base/strvec.h"

/* False if the list is empty, or has something that looks like a subnet but is none. */
bool network_list_is_valid(const char *networks);

/* Pushes the addresses at which other hosts might reach this one, the most promising first, each as
 * "interface=address". They are in one of the `wanted` networks, unless that is NULL. */
void network_offer(struct strvec *offered, const char *wanted);

/* Pushes those of another host's `offered` addresses that are worth trying from here, neighbours
 * first. One that this host has too, as every host has docker0's, is not; nor is one in the
 * `excluded` networks, which may be NULL. */
void network_choose(struct strvec *addresses, const struct strvec *offered, const char *excluded);

/* Pushes "address=interface" for each address of this host. */
void network_list_addresses(struct strvec *addresses);

/* The list of the interfaces that have these addresses, or NULL. The caller frees it. */
char *network_interfaces_of(const struct strvec *addresses);

#endif
