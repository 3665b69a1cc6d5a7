/* How each node comes by the job's directory. The first that fits decides:
 *
 *   PLACE_SAME    its folder is node 0's already
 *   PLACE_BESIDE  it is on node 0's host, and may use that folder
 *   PLACE_MOUNT   it mounts it
 *
 * If any node has none of these, none mounts. The slots of a host then work in their leader's
 * folder where they may (PLACE_BESIDE), and each leader in its own (PLACE_SAME). Nothing here does
 * I/O. */
#ifndef FILES_WAYS_H
#define FILES_WAYS_H

#include "files/messages.h"
#include "local/local.h"

enum place { PLACE_SAME, PLACE_BESIDE, PLACE_MOUNT };

struct way {
    const struct identity *identity;
    int leader; /* the lowest node of its host and its user, or THE_HEAD */
    struct survey survey;
    struct mount_result mount;
    enum place place;
    int folder; /* the owner of the folder in which it works, or THE_HEAD */
};

/* `nodes` is by number. Each call goes on from the one before. */
struct ways {
    const struct local *local;
    struct way *nodes;
    size_t count;
    enum files mode; /* never FILES_AUTO once it is chosen */
    char *reason;
};

void ways_find_leaders(struct ways *ways);

/* After the survey: chooses the places, as if every mount would work. The second is for when the
 * mounts have been tried. They fail if --files live cannot be had. */
int ways_choose(struct ways *ways, struct error *error);
int ways_confirm(struct ways *ways, struct error *error);

/* Slots that can share memory must be in one user namespace. So one of them mounts first, and the
 * others follow it. Returns false if it is not this node's turn, or there is no point. */
bool ways_order_mount(const struct ways *ways, size_t node, bool is_first,
                      struct mount_order *order);

/* Whether it has a folder of its own to look after, and whether ranks work there. */
bool way_has_keeper(const struct ways *ways, const struct way *way);
bool way_is_whole(const struct way *way);

/* Whether ranks that work elsewhere may reach that folder all the same, by a path that --setup or a
 * wrapper has stored. No mount covers it, so its keeper watches what they do there. */
bool way_is_watched(const struct way *way);

void ways_release(struct ways *ways);

#endif
