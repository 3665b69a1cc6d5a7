/* The format of a roster. */
#include "launch/mpirun/roster.h"

#include <stdlib.h>

#include "base/limits.h"

void roster_wire(struct wire *wire, struct roster *roster)
{
    WIRE_ENUM(wire, &roster->mpi, MPI_KIND_NONE);
    roster->routes = wire_array(wire, roster->routes, &roster->count, sizeof *roster->routes);
    for (size_t i = 0; i < roster->count; i++) {
        wire_range(wire, &roster->routes[i].first_position, 0, MAX_RANKS);
        wire_range(wire, &roster->routes[i].rank_count, 0, MAX_HOST_RANKS);
        wire_string(wire, &roster->routes[i].socket);
    }
    rank_order_wire(wire, &roster->order);
}

void roster_read(struct roster *roster, const struct strbuf *bytes)
{
    struct wire wire = wire_reader(bytes->data, bytes->length);
    roster_wire(&wire, roster);
}

void roster_release(struct roster *roster)
{
    for (size_t i = 0; i < roster->count; i++)
        free(roster->routes[i].socket);
    free(roster->routes);
    rank_order_release(&roster->order);
}
