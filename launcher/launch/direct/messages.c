/* The bodies of a direct launch's messages. */
#include "launch/direct/messages.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/limits.h"

static void rank_range_wire(struct wire *wire, struct rank_range *range)
{
    wire_range(wire, &range->first, 0, MAX_RANKS + MAX_NODES);
    wire_range(wire, &range->count, 0, MAX_RANKS);
}

void direct_part_wire(struct wire *wire, struct direct_part *part)
{
    wire_range(wire, &part->protocols, 0, MPI_PROTOCOL_ALL);
    wire_string(wire, &part->name);
    wire_string(wire, &part->key);
    wire_optional_string(wire, &part->mapping);
    wire_range(wire, &part->host_count, 1, MAX_NODES);
    rank_range_wire(wire, &part->host);
    rank_range_wire(wire, &part->dev_shm);
    wire_range(wire, &part->node, 0, MAX_NODES);
    wire_range(wire, &part->parent, AT_HEAD, MAX_NODES);
    rank_range_wire(wire, &part->host_nodes);
    wire_int(wire, &part->universe_size);
    part->branches = wire_array(wire, part->branches, &part->branch_count, sizeof *part->branches);
    for (size_t i = 0; i < part->branch_count; i++) {
        wire_range(wire, &part->branches[i].node, 0, MAX_NODES);
        rank_range_wire(wire, &part->branches[i].ranks);
        wire_optional_string(wire, &part->branches[i].socket);
        wire_int(wire, &part->branches[i].uid);
        rank_range_wire(wire, &part->branches[i].nodes);
    }
    wire_strvec(wire, &part->cpus);
}

void direct_part_release(struct direct_part *part)
{
    for (size_t i = 0; i < part->branch_count; i++)
        free(part->branches[i].socket);
    free(part->branches);
    free(part->name);
    free(part->key);
    free(part->mapping);
    strvec_release(&part->cpus);
}

void direct_part_export(const struct direct_part *part, int protocols,
                        const struct rank_context *process, const struct programs *programs,
                        const struct rank_range near[2], struct strvec *changes)
{
    AUTO_FREE int *sizes = xcalloc(programs->count + 1, sizeof *sizes);
    sizes[0] = process->world_size;
    for (size_t i = 0; i < programs->count; i++)
        sizes[i] = programs->items[i].ranks;
    const struct mpi_rank rank = {
        .number = process->number,
        .position = process->world ? process->number
                                   : position_of(&process->step->assignment.order, process->number),
        .job_size = process->world_size,
        .program_sizes = sizes,
        .program_count = programs->count > 0 ? (int)programs->count : 1,
        .universe_size = part->universe_size,
        .host_count = part->host_count,
        .host = near[0],
        .dev_shm = near[1],
        .key = part->key,
        .directory = process->command->directory,
        .argv = process->command->argv,
    };
    mpi_direct_export(protocols, &rank, changes);
}

void host_map_wire(struct wire *wire, struct host_map *map)
{
    map->hosts = wire_array(wire, map->hosts, &map->count, sizeof *map->hosts);
    for (size_t i = 0; i < map->count; i++) {
        wire_string(wire, &map->hosts[i].name);
        rank_range_wire(wire, &map->hosts[i].ranks);
        rank_range_wire(wire, &map->hosts[i].nodes);
    }
}

void host_map_release(struct host_map *map)
{
    for (size_t i = 0; i < map->count; i++)
        free(map->hosts[i].name);
    free(map->hosts);
}

void rank_news_wire(struct wire *wire, struct rank_news *news)
{
    wire_range(wire, &news->rank, 0, MAX_RANKS);
    WIRE_ENUM(wire, &news->event, RANK_SPEAKS_OTHERWISE);
    wire_int(wire, &news->code);
    wire_int(wire, &news->world);
}
