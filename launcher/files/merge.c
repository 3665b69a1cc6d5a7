/* Chooses an action for each received change. commit.c carries them out. */
#include "files/merge.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"
#include "files/commit.h"

static bool takes(const struct folder *folder, const struct entry *own, const char *path)
{
    bool is_taken =
        !folder->only_under || (folder->updates_copies && own && own->type != ENTRY_ABSENT);
    for (size_t i = 0; !is_taken && i < folder->only_under->count; i++)
        is_taken = file_is_within(path, folder->only_under->items[i]);
    return is_taken && folder_admits(folder, path);
}

/* Whether a running step has changed the path since the last scan. The next one then finds that,
 * and the head decides between the two versions. */
static bool is_being_written(const struct folder *folder, const char *path)
{
    const struct entry *own = manifest_find(&folder->manifest, path);
    struct entry now = {0};
    if (entry_read_status(&now, AT_FDCWD, path) < 0 || now.type != ENTRY_FILE)
        return false;
    return !own || own->type != ENTRY_FILE || own->inode != now.inode || own->size != now.size ||
           own->mtime != now.mtime;
}

/* This node's own change comes back to it, by when a running step may have undone it. */
static bool is_echo(const struct entry *own, const struct entry *change)
{
    return own && own->type == change->type && own->version == change->version &&
           own->author == change->author &&
           (own->type == ENTRY_ABSENT || (own->type == ENTRY_FOLDER && own->mode == change->mode &&
                                          own->mtime == change->mtime));
}

static enum action plan_on_node(struct folder *folder, struct entry *change)
{
    struct entry *own = manifest_find(&folder->manifest, change->path);
    if (!takes(folder, own, change->path) || is_echo(own, change))
        return ACTION_NONE;
    if (change->type == ENTRY_FOLDER)
        return ACTION_REPLACE;
    const bool has_own =
        own && own->type != ENTRY_ABSENT &&
        (!own->is_doubtful || own->author != folder->author || change->is_doubtful);
    if (has_own && change->is_contested && own->author == folder->author && own->version > 0) {
        own->is_contested = true;
        return ACTION_NONE;
    }
    if (has_own && own->type == change->type && own->version == change->version &&
        !own->is_contested)
        return own->mode == change->mode ? ACTION_NONE : ACTION_MODE;
    if (is_being_written(folder, change->path))
        return ACTION_NONE;
    if (change->old_path && is_being_written(folder, change->old_path)) {
        free(change->old_path);
        change->old_path = NULL;
    }
    return commit_plan_replacement(folder, change);
}

int merge_from_head(struct folder *folder, struct stream *stream, struct manifest *list,
                    bool *is_complete, struct error *error)
{
    if (transfer_receive_list(stream, list, error) < 0)
        return -1;
    AUTO_FREE enum action *actions = xcalloc(list->count, sizeof *actions);
    for (size_t i = 0; i < list->count; i++)
        actions[i] = plan_on_node(folder, &list->items[i]);
    if (transfer_receive_contents(stream, folder, list, &(uint64_t){0}, error) < 0 ||
        commit_changes(folder, list, actions, false, error) < 0)
        return -1;
    *is_complete = true;
    for (const struct entry *change = list->items; change < list->items + list->count; change++) {
        const struct entry *own = manifest_find(&folder->manifest, change->path);
        if (change->type == ENTRY_FILE)
            *is_complete &= own && own->version == change->version && own->version > 0 &&
                            !(own->is_contested && own->author != change->author);
    }
    return 0;
}

/* Whether the head has a version that the node cannot have seen. */
static bool is_rival(const struct entry *own, const struct entry *change)
{
    return own && own->type != ENTRY_ABSENT && own->author != change->author &&
           (own->version > change->base || own->is_contested);
}

static enum action plan_on_head(const struct folder *folder, struct entry *change)
{
    const struct entry *own = manifest_find(&folder->manifest, change->path);
    if (!folder_admits(folder, change->path))
        return ACTION_NONE;
    if (change->is_early)
        return own ? ACTION_NONE : commit_plan_replacement(folder, change);
    if (change->type == ENTRY_FOLDER && own && own->type == ENTRY_FOLDER)
        return ACTION_REPLACE;
    if (!change->has_new_content)
        return own && own->type == ENTRY_FILE && own->mode != change->mode ? ACTION_MODE
                                                                           : ACTION_NONE;
    if (!is_rival(own, change))
        return commit_plan_replacement(folder, change);
    change->is_wanted = change->type == ENTRY_FILE;
    return ACTION_NONE;
}

static bool have_same_bytes(const char *a, const char *b)
{
    enum { BLOCK_BYTES = 32 << 10 };
    AUTO_CLOSE int first = open(a, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    AUTO_CLOSE int second = open(b, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    char blocks[2][BLOCK_BYTES];
    ssize_t count = 0;
    do
        count = read(first, blocks[0], BLOCK_BYTES);
    while (count > 0 && read(second, blocks[1], BLOCK_BYTES) == count &&
           memcmp(blocks[0], blocks[1], (size_t)count) == 0);
    return count == 0 && read(second, blocks[1], 1) == 0;
}

static char *aside_path(const struct folder *folder, size_t index)
{
    return xformat("%s/aside.%zu", folder->staging, index);
}

static void forget_aside(const struct folder *folder, size_t index)
{
    AUTO_FREE char *path = aside_path(folder, index);
    (void)unlink(path);
    folder->set_aside.items[index].type = ENTRY_ABSENT;
}

static bool is_set_aside(const struct folder *folder, const char *path)
{
    const struct entry *own = manifest_find(&folder->manifest, path);
    for (size_t i = folder->set_aside.count; own->is_contested && i-- > 0;)
        if (strcmp(folder->set_aside.items[i].path, path) == 0)
            return true;
    return false;
}

/* A file's content is at `from`. */
static int set_aside(struct folder *folder, const struct entry *version, const char *from,
                     struct error *error)
{
    AUTO_FREE char *path = aside_path(folder, folder->set_aside.count);
    if (version->type == ENTRY_FILE && rename(from, path) < 0)
        return error_set(error, "cannot set %s aside: %s; raise request_disk", version->path,
                         strerror(errno));
    manifest_add_copy(&folder->set_aside, version);
    return 0;
}

/* Such a version loses to any other, and is not kept. */
static bool is_weak(const struct entry *version)
{
    return version->is_doubtful || (version->type == ENTRY_FILE && version->size == 0);
}

/* Each node compiles its own, and they differ only in the sandbox's path. Python checks that one is
 * still valid before it uses it. */
static bool is_python_cache(const char *path)
{
    return text_matches(path, "__pycache__/*.pyc|*/__pycache__/*.pyc");
}

static int contest(struct folder *folder, struct entry *change, size_t index, enum action *action,
                   struct strvec *contested, struct error *error)
{
    struct entry *own = manifest_find(&folder->manifest, change->path);
    AUTO_FREE char *staged = folder_staged_path(folder, index);
    if (change->type == ENTRY_ABSENT || (change->type == ENTRY_FILE && !change->is_staged))
        return 0;
    if (own->type == ENTRY_FOLDER || change->type == ENTRY_FOLDER)
        return error_set(error,
                         "node %d and a lower one use the name %s for a file and for a folder; "
                         "give them different names",
                         change->author, change->path);
    if (own->type == change->type &&
        (own->type == ENTRY_LINK
             ? text_equal(own->target, change->target)
             : is_python_cache(own->path) || have_same_bytes(staged, own->path))) {
        (void)unlink(staged);
        return 0;
    }
    if (is_weak(own) != is_weak(change)) {
        const struct entry *loser = is_weak(own) ? own : change;
        own->is_contested = change->is_contested = own->is_contested || !loser->is_doubtful;
        own->is_pending = true;
        *action = loser == own ? ACTION_REPLACE : ACTION_NONE;
        if (loser == change)
            (void)unlink(staged);
        return 0;
    }
    if (!is_set_aside(folder, change->path))
        strvec_push(contested, change->path);
    own->is_contested = own->is_pending = change->is_contested = true;
    if (own->author < change->author)
        return set_aside(folder, change, staged, error);
    *action = ACTION_REPLACE;
    return set_aside(folder, own, own->path, error);
}

/* The node's new versions take the place of its earlier ones. */
static void forget_replaced(const struct folder *folder, const struct manifest *list, int node)
{
    for (size_t i = 0; i < folder->set_aside.count; i++) {
        const struct entry *aside = &folder->set_aside.items[i];
        const struct entry *change =
            aside->author == node && aside->type ? manifest_find(list, aside->path) : NULL;
        if (change && change->has_new_content)
            forget_aside(folder, i);
    }
}

int merge_from_node(struct folder *folder, struct stream *stream, int node, uint64_t *bytes,
                    struct strvec *contested, struct error *error)
{
    AUTO(manifest_release) struct manifest list = {0};
    if (transfer_receive_list(stream, &list, error) < 0)
        return -1;
    AUTO_FREE enum action *actions = xcalloc(list.count, sizeof *actions);
    for (size_t i = 0; i < list.count; i++) {
        struct entry *change = &list.items[i];
        const struct entry *own = manifest_find(&folder->manifest, change->path);
        change->author = node;
        change->is_contested = own && own->is_contested;
        actions[i] = plan_on_head(folder, change);
    }
    if (transfer_receive_contents(stream, folder, &list, bytes, error) < 0)
        return -1;
    folder->has_changed = true;
    forget_replaced(folder, &list, node);
    for (size_t i = 0; i < list.count; i++) {
        struct entry *change = &list.items[i];
        if (!actions[i] && change->has_new_content &&
            is_rival(manifest_find(&folder->manifest, change->path), change) &&
            contest(folder, change, i, &actions[i], contested, error) < 0)
            return -1;
    }
    return commit_changes(folder, &list, actions, true, error);
}

void merge_forget_ended(struct folder *folder)
{
    for (size_t i = 0; i < folder->set_aside.count; i++) {
        const struct entry *own = manifest_find(&folder->manifest, folder->set_aside.items[i].path);
        if (folder->set_aside.items[i].type && !(own && own->is_contested))
            forget_aside(folder, i);
    }
}

/* The lowest of those that are left takes the plain name, if a rank has deleted that. A file that
 * is there already, as after a checkpoint, is replaced. */
static char *choose_name(const struct folder *folder, const struct entry *version)
{
    bool takes_name = manifest_find(&folder->manifest, version->path)->type == ENTRY_ABSENT;
    for (size_t i = 0; takes_name && i < folder->set_aside.count; i++) {
        const struct entry *other = &folder->set_aside.items[i];
        takes_name = !other->type || other->author >= version->author ||
                     strcmp(other->path, version->path) != 0;
    }
    return takes_name ? xstrdup(version->path)
                      : xformat("%s.node%d", version->path, version->author);
}

int merge_conclude(struct folder *folder, int move, bool ends_contests, struct error *error)
{
    AUTO(manifest_release) struct manifest list = {0};
    AUTO_FREE enum action *actions = xcalloc(folder->set_aside.count, sizeof *actions);
    for (size_t i = 0; i < folder->set_aside.count; i++) {
        const struct entry *version = &folder->set_aside.items[i];
        if (version->type == ENTRY_ABSENT)
            continue;
        AUTO_FREE char *from = aside_path(folder, i);
        AUTO_FREE char *staged = folder_staged_path(folder, list.count);
        (void)rename(from, staged);
        actions[list.count] = ACTION_REPLACE;
        struct entry *change = manifest_add_copy(&list, version);
        free(change->path);
        free(change->old_path);
        change->path = choose_name(folder, version);
        change->old_path = NULL;
        change->is_contested = strcmp(change->path, version->path) == 0;
        change->version = move;
    }
    const int result = list.count > 0 ? commit_changes(folder, &list, actions, true, error) : 0;
    manifest_release(&folder->set_aside);
    for (size_t i = 0; i < folder->manifest.count; i++) {
        struct entry *own = &folder->manifest.items[i];
        if (!(own->is_contested && ends_contests) && !(own->is_early && own->is_pending))
            continue;
        own->is_contested = own->is_early = false;
        own->is_pending = folder->has_changed = true;
        own->version = move;
    }
    return result;
}
