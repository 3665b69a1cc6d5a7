/* It counts places as launch/places.h does on a node. */
#include "launch/direct/spawner.h"

#include <limits.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/limits.h"
#include "launch/places.h"

enum { LAST_WORLD = UINT16_MAX - 1 }; /* Open MPI 5 has 16 bits for the number, from 1 on */

/* The load of the node's least used place. */
static int find_least_load(const struct launch_node *node, int spawned)
{
    const int free_places = node->spawn_slots - node->rank_count;
    if (spawned < RANK_LOAD * free_places)
        return spawned / free_places;
    return node->spawn_slots == 0
               ? INT_MAX
               : RANK_LOAD + (spawned - RANK_LOAD * free_places) / node->spawn_slots;
}

static void place_one(struct spawner *spawner, struct world *world)
{
    size_t best = 0;
    int least = INT_MAX;
    for (size_t i = 0; i < world->node_count && least > 0; i++) {
        const int load = find_least_load(&spawner->step->nodes[i], spawner->loads[i]);
        best = load < least ? i : best;
        least = load < least ? load : least;
    }
    spawner->loads[best]++;
    world->counts[best]++;
    world->shares_cpus |= least > 0;
}

static int check(const struct spawner *spawner, const struct world *world, long size,
                 struct error *error)
{
    long room = 0;
    for (size_t i = 0; i < spawner->step->node_count; i++)
        room += spawner->step->nodes[i].spawn_slots;
    if (room == 0)
        return error_set(error, "a rank spawns processes, for which the step has no room; give "
                                "--spawn yes");
    if (world->names_hosts)
        return error_set(error, "a spawn names hosts, which are for htmpirun to choose; leave out "
                                "that info key");
    if (size < 1 || size > MAX_HOST_RANKS)
        return error_set(error, "a spawn asks for %ld processes; ask for 1 to %d at a time", size,
                         MAX_HOST_RANKS);
    if (spawner->last_world == LAST_WORLD)
        return error_set(error,
                         "the step has spawned %d times, which is all that Open MPI can "
                         "tell apart; divide the work among several steps",
                         LAST_WORLD);
    return 0;
}

int spawner_place(struct spawner *spawner, struct world *world, int node, struct error *error)
{
    const struct launch_step *step = spawner->step;
    long size = 0;
    for (size_t i = 0; i < world->programs.count; i++)
        size += world->programs.items[i].ranks;
    if (check(spawner, world, size, error) < 0)
        return -1;
    if (!spawner->loads)
        spawner->loads = xcalloc(step->node_count, sizeof *spawner->loads);
    world->number = ++spawner->last_world;
    world->origin = xstrdup(step->nodes[node].identity->directory);
    world->node_count = step->node_count;
    world->counts = xcalloc(step->node_count, sizeof *world->counts);
    for (long i = 0; i < size; i++)
        place_one(spawner, world);
    spawner->running = xreallocarray(spawner->running, (size_t)world->number + 1, sizeof(int));
    spawner->running[world->number] = (int)size;
    spawner->total += (int)size;
    return 0;
}

int spawner_note_end(struct spawner *spawner, int world, int node)
{
    if (world < 1 || world > spawner->last_world || spawner->running[world] == 0 ||
        spawner->loads[node] == 0)
        return -1;
    spawner->loads[node]--;
    spawner->total--;
    return --spawner->running[world];
}

void spawner_release(struct spawner *spawner)
{
    free(spawner->loads);
    free(spawner->running);
}
