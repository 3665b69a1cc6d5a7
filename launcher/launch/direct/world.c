/* The format of a spawned world, and where its ranks are. */
#include "launch/direct/world.h"

#include <stdlib.h>

#include "base/limits.h"

void world_wire(struct wire *wire, struct world *world)
{
    programs_wire(wire, &world->programs);
    wire_bool(wire, &world->uses_mpi);
    wire_bool(wire, &world->names_hosts);
    wire_int(wire, &world->number);
    wire_optional_string(wire, &world->origin);
    wire_bool(wire, &world->shares_cpus);
    world->counts = wire_array(wire, world->counts, &world->node_count, sizeof *world->counts);
    for (size_t i = 0; i < world->node_count; i++)
        wire_range(wire, &world->counts[i], 0, MAX_HOST_RANKS);
}

void world_release(struct world *world)
{
    programs_release(&world->programs);
    free(world->origin);
    free(world->counts);
}

int world_size(const struct world *world)
{
    return world_ranks(world, (struct rank_range){0, (int)world->node_count}).count;
}

struct rank_range world_ranks(const struct world *world, struct rank_range nodes)
{
    struct rank_range ranks = {0};
    for (int i = 0; i < nodes.first + nodes.count && i < (int)world->node_count; i++)
        *(i < nodes.first ? &ranks.first : &ranks.count) += world->counts[i];
    return ranks;
}
