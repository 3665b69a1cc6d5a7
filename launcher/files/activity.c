/* Where the limits on instances or watches are reached, every scan is made. */
#include "files/activity.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/inotify.h>
#include <sys/vfs.h>
#include <unistd.h>

enum { TOP_WATCH = 1 }; /* an instance numbers its watches from 1 */

void activity_start_worker(struct folder *folder, struct worker *worker)
{
    if (folder->staging)
        (void)fcntl(folder->inotify, F_SETFD, 0);
    worker_start(worker);
    if (folder->staging)
        (void)fcntl(folder->inotify, F_SETFD, FD_CLOEXEC);
}

static bool is_local(void)
{
    struct statfs system;
    return statfs(".", &system) == 0 &&
           (system.f_type == EXT4_SUPER_MAGIC || system.f_type == XFS_SUPER_MAGIC ||
            system.f_type == TMPFS_MAGIC || system.f_type == BTRFS_SUPER_MAGIC ||
            system.f_type == OVERLAYFS_SUPER_MAGIC);
}

void activity_watch(struct folder *folder, const char *path)
{
    const uint32_t events =
        IN_MODIFY | IN_ATTRIB | IN_CLOSE_WRITE | IN_MOVE | IN_CREATE | IN_DELETE | IN_DONT_FOLLOW;
    if (!*path)
        folder->is_watched = is_local();
    folder->is_watched =
        folder->is_watched && inotify_add_watch(folder->inotify, *path ? path : ".", events) >= 0;
}

bool activity_is_none(const struct folder *folder)
{
    _Alignas(struct inotify_event) char block[16 << 10];
    bool is_none = folder->is_watched;
    for (ssize_t length; (length = read(folder->inotify, block, sizeof block)) > 0;) {
        for (const char *at = block; at < block + length;) {
            const struct inotify_event *event = (const void *)at;
            is_none &=
                event->wd == TOP_WATCH && event->len > 0 && !folder_admits(folder, event->name);
            at += sizeof *event + event->len;
        }
    }
    return is_none;
}
