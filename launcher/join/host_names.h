/* Tells hosts by their names, without asking a name server. */
#ifndef JOIN_HOST_NAMES_H
#define JOIN_HOST_NAMES_H

#include "join/join.h"

/* Whether `name` is one of this host's names or addresses. */
bool host_name_is_own(const struct local *local, const char *name);

/* For a join whose node 0 is this host, and that has one node for each host: the number of the
 * node that is called `name`, or -1. */
int host_names_find(const struct join *join, const char *name);

/* Makes this host node 0 of such a join. */
void host_names_begin(struct join *join);

/* The number of the node for `name`, which is added if it is new. */
size_t host_names_add(struct join *join, const char *name);

#endif
