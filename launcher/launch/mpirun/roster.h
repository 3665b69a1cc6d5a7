/* Where a daemon's proxies find the launcher of each rank. It travels in the assignment of the node
 * that runs the daemon, and from there in the callback file. */
#ifndef LAUNCH_MPIRUN_ROSTER_H
#define LAUNCH_MPIRUN_ROSTER_H

#include "mpi/install.h"
#include "mpi/rank_order.h"

struct route {
    int first_position;
    int rank_count;
    char *socket;
};

struct roster {
    enum mpi_kind mpi;
    struct route *routes;
    size_t count;
    struct rank_order order;
};

void roster_wire(struct wire *wire, struct roster *roster);

/* Only a roster that was read needs releasing. */
void roster_read(struct roster *roster, const struct strbuf *bytes);
void roster_release(struct roster *roster);

#endif
