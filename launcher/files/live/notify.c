/* Pages are dropped by the caller's thread, and each entry by a thread of its own. */
#include "files/live/notify.h"

#include <limits.h>
#include <pthread.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "files/live/device.h"
#include "files/live/known.h"

static _Atomic int undropped_entries;

/* The first page goes last, since a header there may tell readers that the rest is ready, as
 * SQLite's does. */
void notify_drop_pages(uint64_t id)
{
    const struct fuse_notify_inval_inode_out ranges[] = {{id, getpagesize(), 0},
                                                         {id, 0, getpagesize()}};
    for (size_t i = 0; i < LENGTH(ranges); i++)
        device_notify(FUSE_NOTIFY_INVAL_INODE, &ranges[i], sizeof *ranges);
}

struct old_entry {
    struct fuse_notify_inval_entry_out notice;
    char name[PATH_MAX];
};

/* It waits for the lock of the old parent, which the rename may hold. */
static void *drop_entry(void *data)
{
    AUTO_FREE struct old_entry *old = data;
    device_notify(FUSE_NOTIFY_INVAL_ENTRY, old, sizeof old->notice + old->notice.namelen + 1);
    undropped_entries--;
    return NULL;
}

/* The old name may be another folder's by now. Dropping that would break getcwd() in it. */
void notify_found_folder(const struct lane *lane, uint64_t id, uint64_t parent)
{
    uint64_t old_parent = 0;
    AUTO_FREE char *name = known_name(id, &old_parent);
    if (!name || old_parent == parent)
        return;
    struct fuse_out_header *reply = lane_look_up(lane, old_parent, name);
    const struct fuse_entry_out *heir = REPLY_BODY(reply);
    if (!reply->error && S_ISDIR(heir->attr.mode) && known_find(heir->nodeid))
        return;
    struct old_entry *old = xcalloc(1, sizeof *old);
    old->notice = (struct fuse_notify_inval_entry_out){old_parent, (uint32_t)strlen(name)};
    memcpy(old->name, name, strlen(name));
    pthread_t thread;
    if (pthread_create(&thread, NULL, drop_entry, old) != 0) {
        free(old);
        return;
    }
    undropped_entries++;
    pthread_detach(thread);
}

/* Not for long, since this caller may hold that lock too. */
void notify_await_entries(void)
{
    enum { MOST_MILLISECONDS = 500 };
    for (int waited = 0; undropped_entries > 0 && waited < MOST_MILLISECONDS; waited++)
        usleep(1000);
}
