/* The choice of places, and the reason that --report gives for it. */
#include "files/ways.h"

#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "files/live/mount.h"

#define FOR_EACH_WAY(way_, ways)                                                                   \
    for (struct way * (way_) = (ways)->nodes; (way_) < (ways)->nodes + (ways)->count; (way_)++)

static bool is_same_host(const struct identity *a, const struct identity *b)
{
    return strcmp(a->host_id, b->host_id) == 0;
}

void ways_find_leaders(struct ways *ways)
{
    const struct identity *head = &ways->local->identity;
    FOR_EACH_WAY (way, ways) {
        const struct way *first = ways->nodes;
        while (first->identity->uid != way->identity->uid ||
               !is_same_host(first->identity, way->identity))
            first++;
        way->leader = head->uid == way->identity->uid && is_same_host(head, way->identity)
                          ? THE_HEAD
                          : first->identity->number;
    }
}

static void place_all(struct ways *ways, bool shares_on_host)
{
    const bool is_live = ways->mode == FILES_LIVE;
    FOR_EACH_WAY (way, ways) {
        const bool can_walk =
            shares_on_host && way->survey.reaches_leader &&
            (way->leader == THE_HEAD || (!is_live && way->leader != way->identity->number &&
                                         !ways->nodes[way->leader].survey.is_separate));
        way->place = way->survey.owner == THE_HEAD || way->survey.is_separate ? PLACE_SAME
                     : can_walk                                               ? PLACE_BESIDE
                     : is_live                                                ? PLACE_MOUNT
                                                                              : PLACE_SAME;
        way->folder = way->place == PLACE_SAME             ? way->survey.owner
                      : is_live || way->leader == THE_HEAD ? THE_HEAD
                                                           : ways->nodes[way->leader].folder;
    }
}

/* Takes over `reason`. */
static int fall_back(struct ways *ways, char *reason, bool shares_on_host, struct error *error)
{
    free(ways->reason);
    ways->reason = reason;
    ways->mode = FILES_COPY;
    place_all(ways, shares_on_host);
    return ways->local->options->files == FILES_LIVE
               ? error_set(error, "--files live cannot be had, since %s; use --files auto", reason)
               : 0;
}

int ways_choose(struct ways *ways, struct error *error)
{
    const enum files asked = ways->local->options->files;
    const bool is_checked = asked != FILES_END && asked != FILES_OFF;
    ways->mode = asked == FILES_AUTO ? FILES_LIVE : asked;
    ways->reason = xstrdup("--files says so");
    FOR_EACH_WAY (way, ways)
        if (is_checked && way->survey.own_files)
            return fall_back(
                ways, xformat("node %d has %s", way->identity->number, way->survey.own_files),
                false, error);
    place_all(ways, is_checked);
    return 0;
}

static bool can_share_memory(const struct identity *a, const struct identity *b)
{
    return a->uid == b->uid && is_same_host(a, b) &&
           strcmp(a->pid_namespace, b->pid_namespace) == 0;
}

bool ways_order_mount(const struct ways *ways, size_t node, bool is_first,
                      struct mount_order *order)
{
    const struct way *own = &ways->nodes[node];
    const struct way *first = own;
    if (own->place != PLACE_MOUNT)
        return false;
    order->user_namespace = USER_NAMESPACE_NEW;
    FOR_EACH_WAY (way, ways) {
        if (can_share_memory(way->identity, own->identity) && way->place != PLACE_MOUNT)
            order->user_namespace = USER_NAMESPACE_FORBIDDEN;
        else if (can_share_memory(way->identity, own->identity) && way < first)
            first = way;
    }
    order->ways[0] = MOUNT_IN_NAMESPACE;
    order->ways[1] = MOUNT_BY_FUSERMOUNT;
    if (first == own)
        return is_first;
    order->ways[0] = first->mount.way;
    order->ways[1] = MOUNT_NONE;
    if (order->user_namespace == USER_NAMESPACE_NEW)
        order->user_namespace = first->mount.relay;
    return !is_first && first->mount.way != MOUNT_NONE;
}

int ways_confirm(struct ways *ways, struct error *error)
{
    size_t mounts = 0;
    size_t by_fusermount = 0;
    size_t beside = 0;
    bool has_root = false;
    bool has_old_kernel = false;
    if (ways->mode != FILES_LIVE)
        return 0;
    FOR_EACH_WAY (way, ways) {
        if (way->place == PLACE_MOUNT && way->mount.way == MOUNT_NONE)
            return fall_back(ways,
                             xformat("node %d (%s) cannot mount node 0's directory (%s)",
                                     way->identity->number, way->identity->host_name,
                                     way->mount.reason ? way->mount.reason : "it was not tried"),
                             true, error);
        mounts += way->place == PLACE_MOUNT;
        beside += way->place == PLACE_BESIDE;
        has_old_kernel |= way->place == PLACE_MOUNT && !way->mount.can_write_maps;
        has_root |= way->folder != THE_HEAD;
        by_fusermount += way->mount.way == MOUNT_BY_FUSERMOUNT;
    }
    const char *how = by_fusermount == 0        ? "in a namespace"
                      : by_fusermount == mounts ? "by fusermount3"
                                                : "in a namespace or by fusermount3";
    const char *limit =
        has_old_kernel ? "; a writable shared map needs Linux 6.6 there, or --files copy" : "";
    free(ways->reason);
    ways->reason = mounts > 0   ? xformat("%zu node%s can mount node 0's directory, %s%s", mounts,
                                          plural((long)mounts), how, limit)
                   : has_root   ? xstrdup("only nodes that work in / are apart")
                   : beside > 0 ? xstrdup("all nodes can work in node 0's directory")
                                : xstrdup("all nodes share one folder");
    return 0;
}

bool way_has_keeper(const struct ways *ways, const struct way *way)
{
    return ways->mode != FILES_OFF && way->survey.owner == way->identity->number &&
           !way->survey.is_separate;
}

bool way_is_whole(const struct way *way)
{
    return way->folder == way->identity->number;
}

bool way_is_watched(const struct way *way)
{
    return way->survey.has_made &&
           (way->place == PLACE_BESIDE ||
            (way->place == PLACE_MOUNT && way->mount.way == MOUNT_BY_FUSERMOUNT));
}

void ways_release(struct ways *ways)
{
    FOR_EACH_WAY (way, ways) {
        survey_release(&way->survey);
        free(way->mount.reason);
    }
    free(ways->nodes);
    free(ways->reason);
}
