/* Compares each path's status with the manifest's. It opens no file. */
#include "files/copy/scan.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/param.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"

struct scan {
    struct folder *folder;
    uint64_t before;   /* a new path that is older than this is no change */
    bool knows_all;    /* the activity has missed nothing */
    uint64_t began_at; /* the scan before */
    struct statx top;
    struct strvec unread; /* folders */
};

static void note_split_change(struct folder *folder, const char *path)
{
    if (folder->is_checked)
        folder_note_trouble(folder,
                            "%s was changed, but its hard links have become separate files in a "
                            "copy of the directory; make copies or symbolic links instead",
                            path);
}

static void note_change(const struct scan *scan, struct entry *entry, int changes, uint64_t ctime)
{
    const struct use *use = activity_find(&scan->folder->activity, entry->path);
    if (!entry->changes)
        entry->old_mode = entry->mode;
    if (changes & ~entry->changes & CHANGED_CONTENT) {
        entry->was_absent = entry->type == ENTRY_ABSENT;
        entry->was_empty = entry->was_absent || (entry->type == ENTRY_FILE && entry->size == 0);
        entry->changed_at = !scan->knows_all         ? scan->began_at
                            : use && use->changed_at ? MIN(use->changed_at, ctime)
                            : use                    ? scan->began_at
                                                     : ctime;
        entry->read_old_at =
            MAX(entry->read_old_at, MAX(entry->read_at, use ? use->read_old_at : 0));
        entry->read_at = 0;
        entry->is_early = entry->is_pointer = entry->was_sent_open = false;
        if (!entry->was_empty && use &&
            (use->events & (IN_CLOSE_WRITE | IN_MODIFY | IN_ATTRIB)) == IN_CLOSE_WRITE)
            entry->read_old_at = ctime; /* it was changed through a map */
    }
    entry->changes |= changes;
}

static void read_target(const struct scan *scan, struct entry *entry, int parent, const char *name)
{
    char target[PATH_MAX + 1] = {0};
    const char *root = scan->folder->local->identity.directory;
    const bool is_read =
        entry->type == ENTRY_LINK && readlinkat(parent, name, target, PATH_MAX) > 0;
    entry->is_rooted = is_read && file_is_within(target, root);
    free(entry->target);
    entry->target =
        entry->type == ENTRY_LINK ? xstrdup(target + (entry->is_rooted ? strlen(root) : 0)) : NULL;
}

/* A program can write a file and put its old time back. Only the activity tells that from a chmod.
 */
static int find_changes(const struct scan *scan, const struct entry *old, const struct entry *now)
{
    const struct use *use = activity_find(&scan->folder->activity, old->path);
    const uint32_t events = use ? use->events : 0;
    const int changes =
        (now->mode != old->mode ? CHANGED_MODE : 0) |
        (now->mtime != old->mtime || now->own_links != old->own_links ? CHANGED_OTHER : 0);
    if (now->type == ENTRY_FOLDER && old->type == ENTRY_FOLDER)
        return changes;
    const bool is_touched = now->ctime != old->ctime;
    const bool is_new =
        now->type != old->type || now->inode != old->inode || now->size != old->size ||
        now->mtime != old->mtime || events & (IN_MODIFY | IN_CREATE | IN_DELETE) ||
        (events & IN_CLOSE_WRITE && (is_touched || old->was_sent_open)) ||
        (is_touched && (!scan->knows_all || (!use && now->own_links == 1 && old->own_links == 1)));
    return changes | (is_new ? CHANGED_CONTENT : 0);
}

static void note_read(struct entry *entry, uint64_t at)
{
    if (at > entry->read_at && at != entry->read_old_at) {
        entry->read_at = at;
        entry->reader = READER_HERE;
    }
}

static void compare(const struct scan *scan, struct entry *entry, const struct statx *status)
{
    struct entry now = {0};
    entry_take_status(&now, status);
    const int changes = find_changes(scan, entry, &now);
    const struct use *use = activity_find(&scan->folder->activity, entry->path);
    const bool is_in_place = entry->type == ENTRY_FILE && now.type == ENTRY_FILE &&
                             now.inode == entry->inode && !(use && use->events & IN_DELETE);
    struct split *split = table_find(&scan->folder->split, now.inode);
    if (split &&
        (now.size != split->size || now.mtime != split->mtime || now.mode != split->mode)) {
        *split = (struct split){now.inode, now.size, now.mtime, now.mode};
        note_split_change(scan->folder, entry->path);
    }
    if (changes)
        note_change(scan, entry, changes, now.ctime);
    if (is_in_place && now.own_links > entry->own_links)
        note_read(entry, now.ctime); /* it can be read by its new name */
}

/* What has vanished meanwhile is simply not seen. */
static void visit(struct scan *scan, int parent, const char *path)
{
    struct folder *folder = scan->folder;
    struct statx status;
    if (status_read(parent, basename(path), &status) < 0) {
        if (errno != ENOENT && errno != EACCES)
            folder_note_trouble(folder, "cannot look at %s: %s; remove it", path, strerror(errno));
        return;
    }
    const mode_t mode = status.stx_mode;
    if (S_ISDIR(mode) ? status.stx_dev_major != scan->top.stx_dev_major ||
                            status.stx_dev_minor != scan->top.stx_dev_minor
                      : !S_ISREG(mode) && !S_ISLNK(mode))
        return;
    struct entry *entry = manifest_find(&folder->manifest, path);
    const uint64_t ctime = status_time(status.stx_ctime);
    const bool is_original = !entry && ctime < scan->before;
    entry = entry ? entry : manifest_add(&folder->manifest, path);
    if (is_original) {
        entry->is_original = true;
        entry->is_early = status_is_early(&status, folder->local, path);
        entry->is_delivered = ctime < folder->local->times.job;
    } else {
        compare(scan, entry, &status);
    }
    const bool is_same = entry->type == ENTRY_LINK && entry->ctime == ctime && !entry->changes;
    entry_take_status(entry, &status);
    entry->is_linked = entry->own_links > 1 || table_find(&folder->split, entry->inode);
    entry->is_seen = true;
    if (!is_same)
        read_target(scan, entry, parent, basename(path));
    if (S_ISDIR(mode)) {
        folder_unlock(folder, path, entry->mode, S_IRUSR | S_IXUSR);
        strvec_push(&scan->unread, path);
    }
}

static void read_folder(struct scan *scan, const char *path)
{
    struct folder *folder = scan->folder;
    activity_watch(&folder->activity, path);
    for (size_t i = 0; !*path && !folder->is_whole && i < folder->roots.count; i++)
        if (folder_admits(folder, folder->roots.items[i]))
            visit(scan, AT_FDCWD, folder->roots.items[i]);
    DIR *list = *path || folder->is_whole ? opendir(*path ? path : ".") : NULL;
    if (!list && (*path || folder->is_whole) && errno != ENOENT && errno != ENOTDIR &&
        errno != EACCES)
        folder_note_trouble(folder, "cannot read the folder ./%s: %s; remove it", path,
                            strerror(errno));
    AUTO_STRBUF struct strbuf child = {0};
    strbuf_addf(&child, "%s%s", path, *path ? "/" : "");
    const size_t length = child.length;
    for (const struct dirent *found; list && (found = readdir(list));) {
        child.length = length;
        strbuf_adds(&child, found->d_name);
        if (folder_admits(folder, child.data))
            visit(scan, dirfd(list), child.data);
    }
    if (list)
        closedir(list);
}

/* After a failure, what was not seen may well be there. */
static void walk(struct scan *scan)
{
    struct folder *folder = scan->folder;
    const int status_before = folder->trouble.status;
    (void)status_read(AT_FDCWD, "", &scan->top);
    folder_unlock(folder, "", scan->top.stx_mode, S_IRUSR | S_IXUSR);
    strvec_push(&scan->unread, "");
    for (size_t i = 0; i < scan->unread.count; i++)
        read_folder(scan, scan->unread.items[i]);
    strvec_release(&scan->unread);
    FOR_EACH_PATH (entry, &folder->manifest) {
        if (!entry->is_seen && entry->type != ENTRY_ABSENT && folder_keeps(folder, entry->path) &&
            folder->trouble.status == status_before) {
            const bool is_timed = activity_find(&folder->activity, entry->path);
            note_change(scan, entry, CHANGED_CONTENT,
                        is_timed ? folder->scanned_at : scan->began_at);
            entry->type = ENTRY_ABSENT;
        }
        entry->is_seen = false;
        if (scan->knows_all || !scan->began_at || entry->type != ENTRY_FILE)
            continue;
        entry->reader = READER_HERE;
        if (!(entry->changes & CHANGED_CONTENT))
            entry->read_at = folder->scanned_at;
        else if (!entry->was_absent)
            entry->read_old_at = folder->scanned_at;
    }
    manifest_sort(&folder->manifest);
}

/* A file that has come and gone between two scans has taken its name for free until then. */
static void note_reads(struct folder *folder)
{
    for (const struct use *use = folder->activity.uses; use; use = use->next) {
        struct entry *entry = manifest_find(&folder->manifest, use->path);
        if (entry && (entry->type != ENTRY_ABSENT || entry->changes))
            note_read(entry, MAX(use->read_at, use->read_old_at));
        else if (use->changed_at && folder->is_checked && folder_keeps(folder, use->path) &&
                 folder_admits(folder, use->path))
            note_read(entry ? entry : manifest_add(&folder->manifest, use->path), use->last_at);
    }
    manifest_sort(&folder->manifest);
}

/* Nothing tells that a link was followed, so it counts as read whenever what it leads to is used.
 */
static void note_followed_links(const struct folder *folder)
{
    const struct manifest *all = &folder->manifest;
    AUTO_FREE char *top = realpath(".", NULL);
    FOR_EACH_PATH (link, all) {
        AUTO_FREE char *real = link->type == ENTRY_LINK && !link->changes && !link->is_pointer
                                   ? realpath(link->path, NULL)
                                   : NULL;
        const char *rest = real && top ? text_after(real, top) : NULL;
        const struct entry *next = rest && *rest == '/' ? manifest_find(all, ++rest) : NULL;
        for (; next && next < all->items + all->count && text_after(next->path, rest); next++) {
            const struct use *use = activity_find(&folder->activity, next->path);
            if (use && file_is_within(next->path, rest))
                note_read(link, use->last_at);
        }
    }
}

/* On a file server, other hosts can change it too. */
static bool is_local(void)
{
    struct statfs system;
    return statfs(".", &system) == 0 &&
           (system.f_type == EXT4_SUPER_MAGIC || system.f_type == XFS_SUPER_MAGIC ||
            system.f_type == TMPFS_MAGIC || system.f_type == BTRFS_SUPER_MAGIC ||
            system.f_type == OVERLAYFS_SUPER_MAGIC);
}

static bool look(struct folder *folder, uint64_t before)
{
    struct activity *activity = &folder->activity;
    if (!folder->is_whole && folder->roots.count == 0)
        return false;
    activity_read(activity, NULL);
    struct scan scan = {folder, before, activity->is_complete, folder->scanned_at};
    const bool walks = before || !scan.knows_all || activity->has_changes || !is_local();
    const bool has_uses = activity->uses;
    folder->scanned_at = file_time_now();
    activity->is_complete = true;
    activity->has_changes = false;
    if (walks)
        walk(&scan);
    if (activity->written_file)
        note_split_change(folder, activity->written_file); /* though it may have gone since */
    note_reads(folder);
    if (has_uses && folder->is_checked)
        note_followed_links(folder);
    activity_forget_uses(activity);
    folder_settle(folder);
    return walks || has_uses;
}

bool scan_folder(struct folder *folder)
{
    return look(folder, 0);
}

void scan_widen(struct folder *folder, const struct strvec *names, uint64_t before)
{
    const size_t count = folder->roots.count;
    folder->activity.has_changes |=
        !names; /* inotify misses a write through a map that is still open */
    look(folder, 0);
    for (size_t i = 0; names && !folder->is_whole && i < names->count; i++)
        strvec_push_unique(&folder->roots, names->items[i]);
    if (folder->is_whole || (names && folder->roots.count == count))
        return;
    folder->is_whole = !names;
    look(folder, before);
}
