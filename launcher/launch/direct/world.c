/* The format of a spawned world, and where its ranks are. */
#include "launch/direct/world.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/limits.h"

void world_wire(struct wire *wire, struct world *world)
{
    programs_wire(wire, &world->programs);
    wire_strvec(wire, &world->hosts);
    wire_bool(wire, &world->names_host_file);
    WIRE_ENUM(wire, &world->protocol, MPI_PROTOCOL_PMIX);
    wire_bool(wire, &world->uses_mpi);
    wire_strvec(wire, &world->pairs);
    wire_int(wire, &world->number);
    wire_int(wire, &world->generation);
    wire_optional_string(wire, &world->origin);
    wire_optional_string(wire, &world->mapping);
    wire_bool(wire, &world->shares_cpus);
    world->rooms = wire_array(wire, world->rooms, &world->node_count, sizeof *world->rooms);
    if (!world->counts && world->node_count > 0)
        world->counts = xcalloc(world->node_count, sizeof *world->counts);
    for (size_t i = 0; i < world->node_count; i++) {
        share_wire(wire, &world->rooms[i]);
        wire_range(wire, &world->counts[i], 0, MAX_HOST_RANKS);
    }
    wire->failed |= world->hosts.count != world->programs.count;
}

void world_release(struct world *world)
{
    programs_release(&world->programs);
    strvec_release(&world->hosts);
    strvec_release(&world->pairs);
    free(world->origin);
    free(world->mapping);
    free(world->counts);
    for (size_t i = 0; i < world->node_count; i++)
        share_release(&world->rooms[i]);
    free(world->rooms);
    *world = (struct world){0};
}

struct program *world_add_program(struct world *world, const char *hosts)
{
    strvec_push(&world->hosts, hosts ? hosts : "");
    return programs_add(&world->programs);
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
