/* It counts places as launch/direct/places.h does on a node. */
#include "launch/direct/spawner.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/limits.h"
#include "base/text.h"
#include "launch/direct/places.h"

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

/* A name may lack its domain. */
static bool is_named(const struct launch_node *node, const struct launch_node *parent,
                     const char *name)
{
    const char *rest = text_after(node->identity->host_name, name);
    const char *more = text_after(name, node->identity->host_name);
    return (rest && (!*rest || *rest == '.')) || (more && *more == '.') ||
           (node->identity->address && text_equal(name, node->identity->address)) ||
           (text_matches(name, "localhost|localhost.*|127.*") && node->sharing == parent->sharing);
}

/* A list such as "a:2,b" gives the hosts of `count` processes, and starts over if it is too short.
 */
static void list_hosts(struct strvec *hosts, const char *list, int count)
{
    AUTO_STRVEC struct strvec entries = {0};
    strvec_split(&entries, list, ", ");
    for (size_t i = 0; entries.count > 0 && (int)hosts->count < count; i++) {
        const char *entry = entries.items[i % entries.count];
        const char *colon = strchr(entry, ':');
        int slots = 1;
        const bool has_slots = colon && text_to_int(colon + 1, 1, INT_MAX, &slots);
        for (; slots > 0 && (int)hosts->count < count; slots--)
            strvec_push_owned(hosts, has_slots ? xstrndup(entry, (size_t)(colon - entry))
                                               : xstrdup(entry));
    }
}

/* Returns the node, from `first` on, with the least used place; or -1. `host` may be NULL. */
static int place_one(struct spawner *spawner, struct world *world, const struct launch_node *parent,
                     const char *host, int first)
{
    int best = -1;
    int least = INT_MAX;
    for (int i = first; i < (int)world->node_count && least > 0; i++) {
        const struct launch_node *node = &spawner->step->nodes[i];
        const int load = find_least_load(node, spawner->loads[i]);
        if (load >= least || (host && !is_named(node, parent, host)))
            continue;
        best = i;
        least = load;
    }
    if (best < 0)
        return -1;
    spawner->loads[best]++;
    world->counts[best]++;
    world->shares_cpus |= least > 0;
    return best;
}

/* A world's ranks are numbered node by node, and program by program. So where programs name hosts,
 * none can be on an earlier node than one before it. */
static int place_all(struct spawner *spawner, struct world *world, const struct launch_node *parent,
                     struct error *error)
{
    char *const *lists = world->hosts.items;
    for (int i = 0, first = 0, last = 0; i < (int)world->programs.count; i++) {
        AUTO_STRVEC struct strvec hosts = {0};
        list_hosts(&hosts, lists[i], world->programs.items[i].ranks);
        first = i > 0 && !text_equal(lists[i], lists[i - 1]) ? last : first;
        for (int rank = 0; rank < world->programs.items[i].ranks; rank++) {
            const char *host = hosts.count > 0 ? hosts.items[rank] : NULL;
            const int node = place_one(spawner, world, parent, host, first);
            if (node < 0)
                return error_set(
                    error, "a spawn asks for the host %s, %s", host ? host : "",
                    first > 0
                        ? "but its programs can have only the step's hosts, in their order; change "
                          "their order or their hosts"
                        : "which is not one of the step's; name one as `hostname` does, or none. "
                          "In a script, --spawn yes gives a step all hosts");
            last = node > last ? node : last;
        }
    }
    return 0;
}

static int check(const struct spawner *spawner, const struct world *world, long size,
                 struct error *error)
{
    long room = 0;
    for (size_t i = 0; i < spawner->step->node_count; i++)
        room += spawner->step->nodes[i].spawn_slots;
    if (room == 0)
        return error_set(
            error, "a rank spawns processes, although the step has --spawn no; leave that out");
    if (world->names_host_file)
        return error_set(error, "a spawn names a host file or new hosts, but it can have only the "
                                "step's own; name those with the info key \"host\", or none");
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
    world->number = spawner->last_world + 1;
    world->origin = xstrdup(step->nodes[node].identity->directory);
    world->node_count = step->node_count;
    world->counts = xcalloc(step->node_count, sizeof *world->counts);
    world->rooms = xcalloc(step->node_count, sizeof *world->rooms);
    for (size_t i = 0; i < step->node_count; i++) {
        const struct share *share = step->nodes[i].share;
        world->rooms[i] = (struct share){share->cpus, hwloc_bitmap_dup(share->gpus),
                                         .ranks = step->nodes[i].spawn_slots};
    }
    if (place_all(spawner, world, &step->nodes[node], error) < 0)
        return -1;
    spawner->last_world++;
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
