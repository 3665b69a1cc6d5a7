/* An event gets the time at which it is read, so a keeper reads them as they come. */
#include "files/copy/activity.h"

#include <errno.h>
#include <limits.h>
#include <search.h>
#include <string.h>
#include <sys/inotify.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"

/* Closing counts as reading, since nothing else tells of a map. So does renaming, which takes the
 * contents elsewhere. */
enum {
    READS = IN_ACCESS | IN_CLOSE_NOWRITE | IN_MOVED_FROM,
    WRITES = IN_MODIFY | IN_MOVE | IN_CREATE | IN_DELETE,
    CHANGES = WRITES | IN_CLOSE_WRITE | IN_ATTRIB,
};

struct watched {
    uint64_t descriptor;
    char *prefix;
};

/* Takes over `prefix`. */
static void watch(struct activity *activity, const char *path, uint32_t events, char *prefix)
{
    if (activity->fd < 0)
        activity->fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    const int descriptor = inotify_add_watch(activity->fd, path, events | IN_DONT_FOLLOW);
    activity->is_complete &= descriptor >= 0 || errno == ENOENT;
    if (descriptor < 0) {
        free(prefix);
        return;
    }
    struct watched *folder = table_find(&activity->folders, (uint64_t)descriptor);
    if (!folder) {
        folder = xcalloc(1, sizeof *folder);
        folder->descriptor = (uint64_t)descriptor;
        table_add(&activity->folders, folder);
    }
    free(folder->prefix);
    folder->prefix = prefix;
}

void activity_watch(struct activity *activity, const char *path)
{
    watch(activity, *path ? path : ".", READS | CHANGES | IN_EXCL_UNLINK,
          xformat("%s%s", path, *path ? "/" : ""));
}

void activity_watch_file(struct activity *activity, const char *path)
{
    watch(activity, path, IN_MODIFY, xstrdup(path));
}

static int by_path(const void *a, const void *b)
{
    return strcmp(((const struct use *)a)->path, ((const struct use *)b)->path);
}

static struct use *find(const struct activity *activity, const char *path)
{
    struct use *const *found = tfind(&(struct use){(char *)path}, &activity->index, by_path);
    return found ? *found : NULL;
}

const struct use *activity_find(const struct activity *activity, const char *path)
{
    return find(activity, path);
}

static void note_use(struct activity *activity, const char *path, uint32_t events, uint64_t now)
{
    struct use *use = find(activity, path);
    if (!use) {
        use = xcalloc(1, sizeof *use);
        *use = (struct use){xstrdup(path), .next = activity->uses};
        xcheck(tsearch(activity->uses = use, &activity->index, by_path));
    }
    use->events |= events;
    use->last_at = now;
    if (events & READS)
        *(use->changed_at ? &use->read_at : &use->read_old_at) = now;
    if (events & WRITES && !use->changed_at)
        use->changed_at = now;
}

static void take_event(struct activity *activity, const struct inotify_event *event,
                       const char *own_path, uint64_t now)
{
    struct watched *folder = table_find(&activity->folders, (uint64_t)event->wd);
    activity->is_complete &= !(event->mask & IN_Q_OVERFLOW);
    if (folder && event->mask & IN_IGNORED) {
        table_remove(&activity->folders, folder);
        free(folder->prefix);
        free(folder);
    } else if (folder && event->len == 0) {
        if (event->mask == IN_MODIFY && !own_path && !activity->written_file)
            activity->written_file = xstrdup(folder->prefix);
    } else if (folder) {
        AUTO_FREE char *path = xformat("%s%s", folder->prefix, event->name);
        if (text_after(event->name, ".htmpirun-"))
            return;
        activity->has_changes |= (event->mask & CHANGES) != 0;
        if ((!(event->mask & IN_ISDIR) || event->mask & IN_MOVED_FROM) &&
            !text_equal(path, own_path))
            note_use(activity, path, event->mask, now);
    }
}

void activity_read(struct activity *activity, const char *own_path)
{
    _Alignas(struct inotify_event) char block[64 << 10];
    for (bool is_full = activity->fd >= 0; is_full;) {
        const ssize_t length = read(activity->fd, block, sizeof block);
        is_full = length > (ssize_t)(sizeof block - sizeof(struct inotify_event) - NAME_MAX - 1);
        const uint64_t now = file_time_now();
        for (const char *at = block; at - block < length;) {
            const struct inotify_event *event = (const void *)at;
            take_event(activity, event, own_path, now);
            at += sizeof *event + event->len;
        }
    }
}

static void release_use(void *use)
{
    free(((struct use *)use)->path);
    free(use);
}

void activity_forget_uses(struct activity *activity)
{
    tdestroy(activity->index, release_use);
    free(activity->written_file);
    activity->written_file = NULL;
    activity->index = activity->uses = NULL;
}
