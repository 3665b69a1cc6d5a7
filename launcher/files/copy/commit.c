/* A lease shows that no process has a file open, and whether one has tried to open it since. */
#include "files/copy/commit.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"

/* A path that is about to change. */
struct place {
    struct folder *folder;
    const char *path;
    int parent;
    const char *name;
    struct entry now;
    int leased; /* the file that is there; or -1 */
};

static enum commit fail(const struct place *place)
{
    folder_note_trouble(place->folder, "cannot put %s in place: %s; see that the disk has room",
                        place->path, strerror(errno));
    return COMMIT_FAILED;
}

static void place_release(struct place *place)
{
    fd_close(&place->parent);
    folder_close_file(place->folder, place->path, place->leased);
}

static void place_open(struct place *place, struct folder *folder, const char *path)
{
    struct statx status;
    *place = (struct place){folder, path, .leased = -1};
    activity_read(&folder->activity, NULL);
    place->parent = folder_open_parent(folder, path, true, &place->name);
    if (place->parent >= 0 && status_read(place->parent, place->name, &status) == 0)
        entry_take_status(&place->now, &status);
}

static bool is_as_scanned(const struct place *place)
{
    const struct entry *own = manifest_find_present(&place->folder->manifest, place->path);
    const struct entry *now = &place->now;
    if (!own || now->type != own->type)
        return !own && now->type == ENTRY_ABSENT;
    return now->type == ENTRY_FOLDER ||
           (now->inode == own->inode && now->size == own->size && now->mtime == own->mtime);
}

static bool is_free(struct place *place)
{
    struct statx status;
    if (place->now.type == ENTRY_FILE)
        place->leased = folder_open_file(place->folder, place->path);
    if (place->leased >= 0 && fcntl(place->leased, F_SETLEASE, F_WRLCK) < 0 && errno == EAGAIN)
        return false;
    if (place->leased >= 0 && status_read(place->leased, "", &status) == 0)
        entry_take_status(&place->now, &status);
    return is_as_scanned(place) && !activity_find(&place->folder->activity, place->path);
}

/* A process that has opened the old file in the last moment has missed the new one. */
static void check_lease(const struct place *place, int lease)
{
    if (lease == F_WRLCK && fcntl(place->leased, F_GETLEASE) != F_WRLCK)
        folder_note_trouble(place->folder,
                            "%s was opened just as another node's version replaced it; let one "
                            "node at a time use it",
                            place->path);
}

static int remove_old(const struct place *place)
{
    return unlinkat(place->parent, place->name, place->now.type == ENTRY_FOLDER ? AT_REMOVEDIR : 0);
}

enum commit commit_deletion(struct folder *folder, const char *path)
{
    struct entry *own = manifest_find_present(&folder->manifest, path);
    struct statx status;
    if (!own)
        return COMMIT_DONE;
    if (status_read(AT_FDCWD, path, &status) == 0 || errno == EACCES) {
        AUTO(place_release) struct place place;
        place_open(&place, folder, path);
        if (!is_free(&place))
            return COMMIT_IN_USE;
        const int lease = fcntl(place.leased, F_GETLEASE);
        if (remove_old(&place) < 0)
            return errno == ENOTEMPTY || errno == EBUSY ? COMMIT_IN_USE : fail(&place);
        check_lease(&place, lease);
    }
    own->type = ENTRY_ABSENT;
    return COMMIT_DONE;
}

static int make_at(const struct place *place, const char *name, const struct entry *change,
                   const struct part *part)
{
    if (change->type == ENTRY_FOLDER)
        return mkdirat(place->parent, name, S_IRWXU);
    if (change->type == ENTRY_FILE)
        return fchmod(part->fd, (mode_t)change->mode) < 0 ||
                       folder_set_mtime(part->fd, NULL, change->mtime) < 0
                   ? -1
                   : linkat(AT_FDCWD, part->path, place->parent, name, AT_SYMLINK_FOLLOW);
    AUTO_FREE char *target = xformat(
        "%s%s", change->is_rooted ? place->folder->local->identity.directory : "", change->target);
    return symlinkat(target, place->parent, name) < 0
               ? -1
               : folder_set_mtime(place->parent, name, change->mtime);
}

static enum commit replace(const struct place *place, const struct entry *change,
                           const struct part *part)
{
    const int lease = fcntl(place->leased, F_GETLEASE);
    const bool is_swap = place->now.type > ENTRY_FOLDER && change->type > ENTRY_FOLDER;
    AUTO_FREE char *name = is_swap ? random_name(".htmpirun-") : xstrdup(place->name);
    struct statx status;
    if (!is_swap && status_read(place->parent, name, &status) == 0 && remove_old(place) < 0)
        return errno == ENOTEMPTY ? COMMIT_IN_USE : fail(place);
    if (make_at(place, name, change, part) < 0)
        return errno == EEXIST ? COMMIT_IN_USE : fail(place);
    if (is_swap && renameat(place->parent, name, place->parent, place->name) < 0) {
        const enum commit result = fail(place);
        (void)unlinkat(place->parent, name, 0);
        return result;
    }
    check_lease(place, lease);
    return COMMIT_DONE;
}

static void note_split(struct folder *folder, const struct entry *own)
{
    struct split *split = table_find(&folder->split, own->inode);
    if (!split) {
        split = xcalloc(1, sizeof *split);
        split->inode = own->inode;
        table_add(&folder->split, split);
        activity_watch_file(&folder->activity, own->path);
    }
    *split = (struct split){own->inode, own->size, own->mtime, own->mode};
}

static void record(const struct place *place, struct entry *own, const struct entry *change)
{
    struct statx status;
    const bool has_new_mode = own->mode != change->mode;
    if (status_read(place->parent, place->name, &status) == 0 && own->type != ENTRY_FOLDER) {
        own->ctime = status_time(status.stx_ctime);
        own->inode = status_identity(&status);
        own->own_links = (int)status.stx_nlink;
    }
    own->mode = change->mode;
    own->mtime = change->mtime;
    own->is_linked = own->type == ENTRY_FILE && (change->is_linked || own->own_links > 1);
    if (own->is_linked)
        note_split(place->folder, own);
    if (own->type == ENTRY_FOLDER) /* a process may have set another mode since the scan */
        folder_defer(place->folder, own, has_new_mode);
}

void commit_status(struct folder *folder, struct entry *own, const struct entry *change)
{
    AUTO(place_release) struct place place;
    place_open(&place, folder, own->path);
    if (place.now.type == ENTRY_FILE && place.now.inode == own->inode && own->mode != change->mode)
        (void)fchmodat(place.parent, place.name, (mode_t)change->mode, 0);
    if (!is_as_scanned(&place))
        return; /* the next scan finds a newer change */
    if (own->type != ENTRY_FOLDER && own->mtime != change->mtime)
        (void)folder_set_mtime(place.parent, place.name, change->mtime);
    record(&place, own, change);
}

enum commit commit_content(struct folder *folder, const struct entry *change,
                           const struct part *part, struct entry **entry)
{
    struct entry *own = *entry = manifest_find(&folder->manifest, change->path);
    if (own && own->type == change->type &&
        (own->type == ENTRY_FOLDER || part->arrival == ARRIVAL_SAME)) {
        commit_status(folder, own, change);
        return COMMIT_DONE;
    }
    AUTO(place_release) struct place place;
    place_open(&place, folder, change->path);
    if (place.parent < 0)
        return errno == ENOTDIR || errno == ELOOP ? COMMIT_IN_USE : fail(&place);
    const bool is_made = change->type == ENTRY_FOLDER && place.now.type == ENTRY_FOLDER;
    const enum commit result = is_made           ? COMMIT_DONE
                               : is_free(&place) ? replace(&place, change, part)
                                                 : COMMIT_IN_USE;
    if (result != COMMIT_DONE)
        return result;
    own = *entry = own ? own : manifest_add(&folder->manifest, change->path);
    own->type = change->type;
    own->size = change->type == ENTRY_FILE ? (uint64_t)lseek(part->fd, 0, SEEK_END) : 0;
    own->mode = -1; /* so record() sets it */
    own->own_links = 1;
    own->is_early = change->is_early;
    own->is_rooted = change->is_rooted;
    free(own->target);
    own->target = xstrdup(change->target);
    record(&place, own, change);
    if (own->type == ENTRY_FOLDER)
        activity_watch(&folder->activity, own->path);
    return COMMIT_DONE;
}
