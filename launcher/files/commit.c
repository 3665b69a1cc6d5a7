/* Four passes: renamed files leave their old places, deletions go from the bottom up, new things
 * from the top down, and last the folders get their modes and times. */
#include "files/commit.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "files/scan.h"

struct commit {
    struct folder *folder;
    const struct manifest *list;
    const enum action *actions;
    bool passes_on;
    struct strvec parents; /* the folders in which something has changed */
    int parent;            /* the last of them, open */
    uint64_t newest_ctime;
};

enum action commit_plan_replacement(const struct folder *folder, struct entry *change)
{
    struct entry *old = change->type == ENTRY_FILE && change->old_path
                            ? manifest_find(&folder->manifest, change->old_path)
                            : NULL;
    if (old && old->type == ENTRY_FILE && old->version == change->old_version &&
        old->size == change->size && !old->is_contested && !old->is_early && !old->is_seen) {
        old->is_seen = true;
        return ACTION_RENAME;
    }
    change->is_wanted = change->type == ENTRY_FILE;
    return ACTION_REPLACE;
}

/* Opens the folder of `path` and makes it writable, until the last pass. Returns the name in it, or
 * NULL. */
static const char *enter_parent(struct commit *commit, const char *path, bool create)
{
    const char *slash = strrchr(path, '/');
    AUTO_FREE char *parent = xstrndup(path, slash ? (size_t)(slash - path) : 0);
    const char *name = slash ? slash + 1 : path;
    if (commit->parent >= 0 &&
        strcmp(parent, commit->parents.items[commit->parents.count - 1]) == 0)
        return name;
    fd_close(&commit->parent);
    struct stat status;
    if ((commit->parent = folder_open_parent(path, create, &name)) < 0)
        return NULL;
    strvec_push(&commit->parents, parent);
    if (fstat(commit->parent, &status) == 0 && (status.st_mode & S_IRWXU) != S_IRWXU)
        (void)chmod(slash ? parent : ".", status.st_mode | S_IRWXU);
    return name;
}

static int set_mtime(int parent, const char *name, uint64_t mtime)
{
    const int64_t second = 1000000000;
    const int64_t nanoseconds = ((int64_t)mtime % second + second) % second;
    const struct timespec times[] = {{.tv_nsec = UTIME_OMIT},
                                     {((int64_t)mtime - nanoseconds) / second, nanoseconds}};
    return utimensat(parent, name, times, AT_SYMLINK_NOFOLLOW);
}

static struct entry *record(struct commit *commit, const struct entry *change, enum action action)
{
    struct manifest *manifest = &commit->folder->manifest;
    struct entry *own = manifest_find(manifest, change->path);
    own = own ? own : manifest_add(manifest, change->path);
    if (action != ACTION_MODE)
        entry_assign(own, change);
    own->mode = change->mode;
    own->is_pending = commit->passes_on;
    own->has_new_content &= commit->passes_on;
    return own;
}

static int take_renamed(struct commit *commit, size_t index)
{
    AUTO_FREE char *staged = folder_staged_path(commit->folder, index);
    const char *name = enter_parent(commit, commit->list->items[index].old_path, false);
    return name ? renameat(commit->parent, name, AT_FDCWD, staged) : -1;
}

/* A folder stays if it holds something that the other side has never seen. */
static int delete (struct commit *commit, const struct entry *change)
{
    const char *name = enter_parent(commit, change->path, false);
    const bool is_gone =
        name && (unlinkat(commit->parent, name, 0) == 0 ||
                 (errno == EISDIR && unlinkat(commit->parent, name, AT_REMOVEDIR) == 0));
    if (!is_gone && errno == ENOTEMPTY)
        return 0;
    if (!is_gone && errno != ENOENT && errno != ENOTDIR)
        return -1;
    record(commit, change, ACTION_REPLACE);
    return 0;
}

static int make_folder(int parent, const char *name)
{
    struct stat status;
    if (fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISDIR(status.st_mode))
        return 0;
    (void)unlinkat(parent, name, 0);
    return mkdirat(parent, name, S_IRWXU);
}

static int move_in(const struct commit *commit, size_t index, const char *name)
{
    const struct entry *change = &commit->list->items[index];
    AUTO_FREE char *staged = folder_staged_path(commit->folder, index);
    if (change->type == ENTRY_LINK) {
        AUTO_FREE char *target =
            xformat("%s%s", change->is_rooted ? commit->folder->local->identity.directory : "",
                    change->target);
        (void)unlink(staged);
        if (symlink(target, staged) < 0)
            return -1;
    } else if (chmod(staged, (mode_t)change->mode) < 0) {
        return -1;
    }
    if (set_mtime(AT_FDCWD, staged, change->mtime) < 0)
        return -1;
    if (renameat(AT_FDCWD, staged, commit->parent, name) == 0)
        return 0;
    return errno == EISDIR && unlinkat(commit->parent, name, AT_REMOVEDIR) == 0
               ? renameat(AT_FDCWD, staged, commit->parent, name)
               : -1;
}

static int install(struct commit *commit, size_t index)
{
    const struct entry *change = &commit->list->items[index];
    const enum action action = commit->actions[index];
    const char *name = enter_parent(commit, change->path, action != ACTION_MODE);
    struct stat status;
    if (action == ACTION_MODE && change->type != ENTRY_FOLDER) {
        if (!name || fstatat(commit->parent, name, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
            !S_ISREG(status.st_mode))
            return 0;
        (void)fchmodat(commit->parent, name, (mode_t)change->mode, 0);
    } else if (!name || (change->type == ENTRY_FOLDER ? make_folder(commit->parent, name)
                                                      : move_in(commit, index, name)) < 0) {
        return -1;
    }
    struct entry *own = record(commit, change, action);
    if (change->type != ENTRY_FOLDER && entry_read_status(own, commit->parent, name) == 0)
        commit->newest_ctime = own->ctime;
    return 0;
}

/* Gives a folder the mode and time that the manifest has. If it had to be made again for a file in
 * it, the manifest learns of it instead. */
static void restore_folder(struct commit *commit, const char *path)
{
    const char *name = NULL;
    struct entry *own = manifest_find(&commit->folder->manifest, path);
    AUTO_CLOSE int parent = own ? folder_open_parent(path, false, &name) : -1;
    struct stat status;
    if (parent < 0 || fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
        !S_ISDIR(status.st_mode))
        return;
    if (own->type == ENTRY_FOLDER) {
        (void)set_mtime(parent, name, own->mtime);
        (void)fchmodat(parent, name, (mode_t)own->mode, 0);
    }
    (void)entry_read_status(own, parent, name);
    own->ctime = 0; /* so that the next scan reads it, in case a script has added to it meanwhile */
}

static const struct entry *apply_all(struct commit *commit)
{
    const struct entry *changes = commit->list->items;
    const size_t count = commit->list->count;
    for (size_t i = 0; i < count; i++)
        if (commit->actions[i] == ACTION_RENAME && take_renamed(commit, i) < 0)
            return &changes[i];
    for (size_t i = count; i-- > 0;)
        if (commit->actions[i] && changes[i].type == ENTRY_ABSENT &&
            delete (commit, &changes[i]) < 0)
            return &changes[i];
    fd_close(&commit->parent);
    for (size_t i = 0; i < count; i++) {
        const bool has_vanished = changes[i].is_wanted && !changes[i].is_staged;
        if (commit->actions[i] && changes[i].type != ENTRY_ABSENT && !has_vanished &&
            install(commit, i) < 0)
            return &changes[i];
    }
    return NULL;
}

int commit_changes(struct folder *folder, const struct manifest *list, const enum action *actions,
                   bool passes_on, struct error *error)
{
    struct commit commit = {folder, list, actions, passes_on, .parent = -1};
    const struct entry *failed = apply_all(&commit);
    if (failed)
        error_set(error,
                  "cannot put %s in place: %s; see that the disk has room, and that no two nodes "
                  "use one name for a file and a folder",
                  failed->path, strerror(errno));
    folder->has_changed = true;
    manifest_sort(&folder->manifest);
    for (size_t i = commit.parents.count; i-- > 0;)
        restore_folder(&commit, commit.parents.items[i]);
    for (size_t i = list->count; i-- > 0;)
        if (actions[i] && list->items[i].type == ENTRY_FOLDER)
            restore_folder(&commit, list->items[i].path);
    scan_outlast(commit.newest_ctime);
    fd_close(&commit.parent);
    strvec_release(&commit.parents);
    return failed ? -1 : 0;
}
