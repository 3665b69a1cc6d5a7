/* The map of ranks to daemon groups (struct mpi_map), from which each MPI writes its hostfile. */
#include "map.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/limits.h"
#include "mpi/runtime.h"

void mpi_map_wire(struct wire *wire, struct mpi_map *map)
{
    map->share_sizes = wire_array(wire, map->share_sizes, &map->share_count, sizeof(int));
    for (size_t i = 0; i < map->share_count; i++)
        wire_range(wire, &map->share_sizes[i], 0, MAX_HOST_RANKS);
    wire_range(wire, &map->rank_count, 1, MAX_RANKS);
    rank_order_wire(wire, &map->order);
    map->program_sizes = wire_array(wire, map->program_sizes, &map->program_count, sizeof(int));
    for (size_t i = 0; i < map->program_count; i++)
        wire_range(wire, &map->program_sizes[i], 1, MAX_RANKS);
    wire_strvec(wire, &map->cores);
    wire_strvec(wire, &map->cpus);
}

void mpi_map_release(struct mpi_map *map)
{
    rank_order_release(&map->order);
    free(map->share_sizes);
    free(map->program_sizes);
    strvec_release(&map->cores);
    strvec_release(&map->cpus);
}

char *mpi_share_name(size_t group)
{
    return xformat("%s%zu", DAEMON_HOST_PREFIX, group);
}

void mpi_push_programs(const struct mpi_job *job, struct strvec *arguments)
{
    const struct mpi_map *map = job->map;
    for (size_t i = 0; i == 0 || i < map->program_count; i++) {
        if (i > 0)
            strvec_push(arguments, ":");
        strvec_pushl(arguments, "-wdir", "/", "-n", NULL);
        strvec_pushf(arguments, "%d", map->program_count ? map->program_sizes[i] : map->rank_count);
        strvec_extend(arguments, job->proxy);
    }
}
