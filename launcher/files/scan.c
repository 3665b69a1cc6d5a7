/* Compares each path's status with the manifest's. It opens no file. */
#include "files/scan.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"
#include "files/activity.h"

struct scan {
    struct folder *folder;
    const struct scan_order *order;
    dev_t device;
    struct strvec unread; /* folders */
    struct strvec unchanged;
    struct manifest left; /* files that are no longer at their paths */
    uint64_t newest_ctime;
};

void scan_order_wire(struct wire *wire, struct scan_order *order)
{
    wire_range(wire, &order->move, 0, INT_MAX);
    wire_bool(wire, &order->by_script);
    wire_bool(wire, &order->is_last);
}

void scan_outlast(uint64_t ctime)
{
    /* The kernel's coarse clock ticks within this time. A file server's clock may be further ahead.
     */
    enum { MOST_MILLISECONDS = 12 };
    struct timespec now;
    for (int i = 0; i < MOST_MILLISECONDS; i++)
        if (clock_gettime(CLOCK_REALTIME_COARSE, &now) == 0 && file_time(now) <= ctime)
            poll(NULL, 0, 1);
}

static void note_change(struct scan *scan, struct entry *entry, bool of_content)
{
    scan->folder->has_changed = true;
    entry->is_pending = scan->order->move > 0;
    if (!of_content || !entry->is_pending)
        return;
    entry->base = entry->has_new_content ? entry->base : entry->version;
    entry->has_new_content = true;
    entry->version = scan->order->move;
    entry->author = scan->folder->author;
    entry->is_early = entry->is_doubtful = false;
    entry->is_contested &= !scan->order->by_script;
    free(entry->old_path);
    entry->old_path = NULL;
}

static void note_leaving(struct scan *scan, const struct entry *entry)
{
    if (entry->type == ENTRY_FILE && entry->birth && !entry->is_early)
        manifest_add_copy(&scan->left, entry);
}

static void read_target(const struct scan *scan, struct entry *entry, int parent, const char *name)
{
    char target[PATH_MAX + 1] = {0};
    const char *root = scan->folder->local->identity.directory;
    const bool is_read =
        entry->type == ENTRY_LINK && readlinkat(parent, name, target, PATH_MAX) > 0;
    entry->is_rooted = is_read && file_is_within(target, root);
    free(entry->target);
    entry->target = is_read ? xstrdup(target + (entry->is_rooted ? strlen(root) : 0)) : NULL;
}

/* A new ctime alone is a doubtful change: a program may have put the old mtime back, or only have
 * set the mode that the file had. That is too little to end a contest. */
static void compare(struct scan *scan, struct entry *entry, int parent, const char *name,
                    const struct entry *now)
{
    entry->is_seen = true;
    const bool is_folder = now->type == ENTRY_FOLDER;
    const bool is_same = now->type == entry->type &&
                         (is_folder || (now->inode == entry->inode && now->birth == entry->birth));
    const bool looks_same = is_same && now->size == entry->size && now->mtime == entry->mtime;
    if (looks_same && now->mode == entry->mode && now->ctime == entry->ctime)
        return;
    if (looks_same && now->mode == entry->mode && is_folder) {
        scan->folder->has_changed = true;
        entry_copy_status(entry, now);
        scan->newest_ctime = MAX(scan->newest_ctime, now->ctime);
        return;
    }
    if (!is_same)
        note_leaving(scan, entry);
    const bool is_doubtful = looks_same && now->mode == entry->mode && !entry->is_contested;
    note_change(scan, entry, is_folder ? !is_same : !looks_same || is_doubtful);
    entry->is_doubtful |= is_doubtful;
    entry_copy_status(entry, now);
    read_target(scan, entry, parent, name);
    entry->is_early |= scan->order->move == 0 && entry->ctime >= scan->folder->local->start_time;
    scan->newest_ctime = MAX(scan->newest_ctime, now->ctime);
}

/* Another file system, or another node's working directory. */
static bool is_foreign(const struct scan *scan, const char *path, const struct entry *status)
{
    return status->device != scan->device || file_exists("%s/%s", path, scan->folder->staging);
}

/* What is in a folder that cannot be read stays as it was. */
static int keep_unreadable(const struct scan *scan, const char *path, struct error *error)
{
    if (errno != EACCES && errno != ENOENT && errno != ENOTDIR)
        return error_set(error, "cannot read the folder ./%s: %s; remove it, or use --files off",
                         path, strerror(errno));
    const struct manifest *manifest = &scan->folder->manifest;
    for (size_t i = 0; errno == EACCES && i < manifest->count; i++)
        manifest->items[i].is_seen |= file_is_within(manifest->items[i].path, path);
    return 0;
}

/* `entry` is the manifest's for that path, or NULL. */
static int visit(struct scan *scan, struct entry *entry, int parent, const char *path,
                 struct error *error)
{
    struct entry now = {0};
    if (entry_read_status(&now, parent, basename(path)) < 0)
        return keep_unreadable(scan, path, error);
    if (now.type == ENTRY_ABSENT || (now.type == ENTRY_FOLDER && is_foreign(scan, path, &now)))
        return 0; /* the first is a socket, a FIFO or a device */
    entry = entry ? entry : manifest_add(&scan->folder->manifest, path);
    if (now.type == ENTRY_FOLDER) {
        activity_watch(scan->folder, path);
        (void)entry_read_status(&now, parent,
                                basename(path)); /* with what has happened before the watch */
        const bool has_same_names =
            entry->type == ENTRY_FOLDER && entry->inode == now.inode && entry->ctime == now.ctime;
        strvec_push(has_same_names ? &scan->unchanged : &scan->unread, entry->path);
    }
    compare(scan, entry, parent, basename(path), &now);
    return 0;
}

static int read_folder(struct scan *scan, const char *path, struct error *error)
{
    DIR *folder = opendir(*path ? path : ".");
    if (!folder)
        return keep_unreadable(scan, path, error);
    AUTO_STRBUF struct strbuf child = {0};
    strbuf_addf(&child, "%s%s", path, *path ? "/" : "");
    const size_t length = child.length;
    int result = 0;
    for (const struct dirent *found; result == 0 && (found = readdir(folder));) {
        child.length = length;
        strbuf_adds(&child, found->d_name);
        if (folder_admits(scan->folder, child.data))
            result = visit(scan, manifest_find(&scan->folder->manifest, child.data), dirfd(folder),
                           child.data, error);
    }
    closedir(folder);
    return result;
}

/* A folder with its old ctime has its old names, so the manifest can list them, which saves a third
 * of the time. */
static int revisit_folder(struct scan *scan, const char *path, struct error *error)
{
    const struct manifest *manifest = &scan->folder->manifest;
    AUTO_CLOSE int folder = open(*path ? path : ".", O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO_FREE char *prefix = xformat("%s%s", path, *path ? "/" : "");
    if (folder < 0)
        return keep_unreadable(scan, path, error);
    const char *name = NULL;
    for (size_t i = manifest_seek(manifest, prefix);
         i < manifest->sorted && (name = text_after(manifest->items[i].path, prefix)); i++)
        if (manifest->items[i].type != ENTRY_ABSENT && !strchr(name, '/') &&
            visit(scan, &manifest->items[i], folder, manifest->items[i].path, error) < 0)
            return -1;
    return 0;
}

static int walk(struct scan *scan, struct error *error)
{
    struct entry root = {0};
    activity_watch(scan->folder, "");
    (void)entry_read_status(&root, AT_FDCWD, ".");
    const bool has_same_names = root.ctime == scan->folder->root_ctime;
    strvec_push(has_same_names ? &scan->unchanged : &scan->unread, "");
    scan->device = root.device;
    scan->newest_ctime = has_same_names ? 0 : root.ctime;
    int result = 0;
    for (size_t read = 0, revisited = 0;
         result == 0 && read + revisited < scan->unread.count + scan->unchanged.count;)
        result = read < scan->unread.count
                     ? read_folder(scan, scan->unread.items[read++], error)
                     : revisit_folder(scan, scan->unchanged.items[revisited++], error);
    scan->folder->root_ctime = root.ctime;
    return result;
}

static int by_inode(const void *a, const void *b)
{
    const uint64_t first = ((const struct entry *)a)->inode;
    const uint64_t second = ((const struct entry *)b)->inode;
    return (first > second) - (first < second);
}

/* The versions that were set aside follow a contested file to its new name. */
static void move_contest(const struct scan *scan, struct entry *entry, const char *old_path)
{
    const struct manifest *set_aside = &scan->folder->set_aside;
    entry->is_contested = true;
    for (struct entry *other = set_aside->items; other < set_aside->items + set_aside->count;
         other++) {
        if (strcmp(other->path, old_path) != 0)
            continue;
        free(other->path);
        other->path = xstrdup(entry->path);
    }
}

/* The other side can then rename its own copy. */
static void find_renames(struct scan *scan)
{
    const struct manifest *manifest = &scan->folder->manifest;
    struct manifest *left = &scan->left;
    if (left->count == 0)
        return;
    qsort(left->items, left->count, sizeof *left->items, by_inode);
    for (struct entry *entry = manifest->items; entry < manifest->items + manifest->count;
         entry++) {
        if (entry->type != ENTRY_FILE || entry->version != scan->order->move)
            continue;
        struct entry *old = bsearch(entry, left->items, left->count, sizeof *old, by_inode);
        if (!old || !old->path || old->birth != entry->birth || old->size != entry->size ||
            old->mtime != entry->mtime)
            continue;
        if (old->is_contested && scan->order->by_script)
            move_contest(scan, entry, old->path);
        if (old->is_contested)
            continue;
        entry->old_path = old->path;
        entry->old_version = old->version;
        old->path = NULL;
    }
}

static void conclude(struct scan *scan, struct entry *entry)
{
    const struct slot *slot = &scan->folder->local->slot;
    if (!entry->is_seen && entry->type != ENTRY_ABSENT) {
        note_leaving(scan, entry);
        note_change(scan, entry, true);
        entry->type = ENTRY_ABSENT;
    }
    if (scan->order->is_last && entry->is_early && slot->transfers_files &&
        outputs_cover(&slot->outputs, entry->path) &&
        (entry->type != ENTRY_FOLDER || slot->outputs.is_named))
        note_change(scan, entry, false);
    entry->is_seen = false;
}

int scan_folder(struct folder *folder, const struct scan_order *order, struct error *error)
{
    if (activity_is_none(folder) && !order->is_last)
        return 0;
    struct scan scan = {folder, order};
    const int result = walk(&scan, error);
    for (size_t i = 0; result == 0 && i < folder->manifest.count; i++)
        conclude(&scan, &folder->manifest.items[i]);
    folder->is_watched &= result == 0;
    find_renames(&scan);
    manifest_sort(&folder->manifest);
    scan_outlast(scan.newest_ctime);
    strvec_release(&scan.unread);
    strvec_release(&scan.unchanged);
    manifest_release(&scan.left);
    return result;
}

void scan_offer_all(struct folder *folder, int move)
{
    struct scan scan = {folder, &(struct scan_order){move}};
    for (size_t i = 0; i < folder->manifest.count; i++)
        if (folder->manifest.items[i].ctime < folder->local->own_start_time)
            note_change(&scan, &folder->manifest.items[i], true);
}
