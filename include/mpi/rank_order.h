/* The numbers of a step's ranks.
 *
 * The launcher lists a step's processes host by host, and within a host node by node. A process's
 * index in that list is its *position*, so that a node, a host or a run of hosts always has one
 * range of positions. Usually the position is also the rank. It is not where mpirun would deal the
 * ranks out in turn, as with --map-by node. Within one host, the ranks always rise with the
 * positions, so rank 0 is at position 0. */
#ifndef MPI_RANK_ORDER_H
#define MPI_RANK_ORDER_H

#include "base/wire.h"

/* Start it as {0}, in which every rank is at the position of its own number. */
struct rank_order {
    int *ranks;     /* by position */
    int *positions; /* by rank */
    int count;
};

/* Makes the order in which rank r is on hosts[r]. Hosts count from 0, in the list's order. */
void rank_order_from_hosts(struct rank_order *order, const int *hosts, int count);

/* Both return a number that is outside the step as it is. `order` may be NULL. */
int rank_at(const struct rank_order *order, int position);
int position_of(const struct rank_order *order, int rank);

/* Writing borrows the order; only one that was read or made needs releasing. */
void rank_order_wire(struct wire *wire, struct rank_order *order);
void rank_order_release(struct rank_order *order);

#endif
