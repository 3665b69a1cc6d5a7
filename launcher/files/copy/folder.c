/* Says which paths belong to the job, and reaches them safely. */
#include "files/copy/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdarg.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/file.h"
#include "base/text.h"

static void keep_private(struct folder *folder, const char *path)
{
    AUTO_FREE char *real = path ? realpath(path, NULL) : NULL;
    const char *rest = real ? text_after(real, folder->local->identity.directory) : NULL;
    if (rest && *rest == '/')
        strvec_push(&folder->private_paths, rest + 1);
}

void folder_init(struct folder *folder, const struct local *local, const struct secret *secret)
{
    *folder = (struct folder){local, secret, .activity.fd = -1};
    keep_private(folder, env_get(&local->env, "TMPDIR"));
    keep_private(folder, "/proc/self/fd/1");
    keep_private(folder, "/proc/self/fd/2");
    static const char *const mounted[] = {"/tmp", "/var/tmp"}; /* by HTCondor, from the sandbox */
    for (size_t i = 0; i < LENGTH(mounted); i++)
        if (file_is_same(mounted[i], mounted[i] + 1))
            strvec_push(&folder->private_paths, mounted[i] + 1);
}

void folder_release(struct folder *folder)
{
    strvec_release(&folder->private_paths);
}

/* A mount follows its folder to a new name. */
void folder_free_tmp(struct folder *folder)
{
    const struct outputs *outputs = &folder->local->slot.outputs;
    struct strvec *private = &folder->private_paths;
    AUTO_FREE char *name = random_name(".htmpirun-tmp-");
    bool is_named = file_holds_any("tmp", &outputs->names);
    for (size_t i = 0; i < outputs->inputs.count; i++)
        is_named |= text_matches(outputs->inputs.items[i], "tmp|tmp/*|*/tmp");
    if (!file_is_same("/tmp", "tmp") || (!is_named && rename("tmp", name) < 0))
        return;
    for (size_t i = private->count; i-- > 0;)
        if (strcmp(private->items[i], "tmp") == 0)
            strvec_remove(private, i);
}

bool folder_admits(const struct folder *folder, const char *path)
{
    for (const char *name = path;; name = strchr(name, '/') + 1) {
        const size_t length = strcspn(name, "/");
        if ((length <= 2 && strspn(name, ".") >= length) || text_after(name, ".htmpirun-"))
            return false;
        if (!name[length])
            break;
    }
    return !file_is_within_any(path, &folder->private_paths) &&
           (!folder->local->in_job || !strchr("._c", path[0]) ||
            !text_matches(path, SANDBOX_OWN_NAMES));
}

bool folder_keeps(const struct folder *folder, const char *path)
{
    return (folder->is_whole || file_is_within_any(path, &folder->roots)) &&
           folder_admits(folder, path);
}

void folder_note_trouble(struct folder *folder, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (!folder->trouble.status)
        (void)vsnprintf(folder->trouble.text, sizeof folder->trouble.text, format, arguments);
    folder->trouble.status = STATUS_LAUNCHER;
    va_end(arguments);
}

/* In the list of what is deferred, `changes` says what to set, and `version` gives the order. What
 * was unlocked is locked again before it gets a new mode. */
static struct entry *defer(struct folder *folder, const char *path, int changes)
{
    struct entry *entry = manifest_add(&folder->deferred, path);
    entry->changes = changes;
    entry->version = changes == CHANGED_MODE ? 0 : (int)folder->deferred.count;
    return entry;
}

void folder_unlock(struct folder *folder, const char *path, int mode, int access)
{
    if ((mode & access) != access && chmod(*path ? path : ".", (mode_t)(mode | S_IRWXU)) == 0)
        defer(folder, path, CHANGED_MODE)->mode = mode & ALLPERMS;
}

void folder_defer(struct folder *folder, const struct entry *entry, bool with_mode)
{
    const struct manifest *all = &folder->deferred;
    const struct entry *last = all->count > 0 ? &all->items[all->count - 1] : NULL;
    if (!with_mode && last && text_equal(last->path, entry->path) &&
        last->changes & CHANGED_OTHER && last->mtime == entry->mtime)
        return;
    struct entry *later =
        defer(folder, entry->path, CHANGED_OTHER | (with_mode ? CHANGED_MODE : 0));
    later->mode = entry->mode;
    later->mtime = entry->mtime;
}

int folder_set_mtime(int parent, const char *name, uint64_t mtime)
{
    const int64_t second = 1000000000;
    const int64_t nanoseconds = ((int64_t)mtime % second + second) % second;
    const struct timespec times[] = {{.tv_nsec = UTIME_OMIT},
                                     {((int64_t)mtime - nanoseconds) / second, nanoseconds}};
    return name ? utimensat(parent, name, times, AT_SYMLINK_NOFOLLOW) : futimens(parent, times);
}

/* The deepest first, since a mode may shut a folder. */
static int by_depth(const void *a, const void *b)
{
    const struct entry *first = a;
    const struct entry *second = b;
    const int order = strcmp(second->path, first->path);
    return order ? order : first->version - second->version;
}

void folder_settle(struct folder *folder)
{
    AUTO_MANIFEST struct manifest deferred = folder->deferred;
    folder->deferred = (struct manifest){0};
    if (deferred.count > 0)
        qsort(deferred.items, deferred.count, sizeof *deferred.items, by_depth);
    manifest_sort(&folder->manifest);
    FOR_EACH_PATH (entry, &deferred) {
        const char *path = *entry->path ? entry->path : ".";
        const struct entry *known = manifest_find(&folder->manifest, path);
        struct statx status;
        if (known && known->type != ENTRY_FOLDER)
            continue; /* it has gone, and its path may now lead through a link */
        if (status_read(AT_FDCWD, path, &status) < 0 || !S_ISDIR(status.stx_mode))
            continue;
        activity_read(&folder->activity, NULL);
        if (entry->changes & CHANGED_OTHER)
            (void)folder_set_mtime(AT_FDCWD, path, entry->mtime);
        if (entry->changes & CHANGED_MODE)
            (void)chmod(path, (mode_t)entry->mode);
        activity_read(&folder->activity, entry->path);
    }
}

int folder_open_parent(struct folder *folder, const char *path, bool for_writing, const char **name)
{
    enum { FLAGS = O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC };
    int parent = open(".", FLAGS);
    for (*name = path; parent >= 0; *name = strchr(*name, '/') + 1) {
        AUTO_FREE char *so_far = xstrndup(path, *name > path ? (size_t)(*name - path) - 1 : 0);
        const bool is_last = !strchr(*name, '/');
        struct stat status;
        if (fstat(parent, &status) == 0)
            folder_unlock(folder, so_far, (int)status.st_mode, for_writing ? S_IRWXU : S_IXUSR);
        const struct entry *known = manifest_find(&folder->manifest, so_far);
        if (is_last && for_writing && known && known->type == ENTRY_FOLDER)
            folder_defer(folder, known, false);
        if (is_last)
            break;
        AUTO_CLOSE int above = parent;
        AUTO_FREE char *part = xstrndup(*name, strcspn(*name, "/"));
        parent = openat(above, part, FLAGS);
        if (parent < 0 && errno == ENOENT && for_writing && mkdirat(above, part, ACCESSPERMS) == 0)
            parent = openat(above, part, FLAGS);
    }
    return parent;
}

int folder_open_file(struct folder *folder, const char *path)
{
    enum { FLAGS = O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC };
    const char *name = NULL;
    struct statx status;
    activity_read(&folder->activity, NULL);
    AUTO_CLOSE int parent = folder_open_parent(folder, path, false, &name);
    if (parent < 0 || status_read(parent, name, &status) < 0)
        return -1;
    errno = ENOENT;
    if (!S_ISREG(status.stx_mode))
        return -1;
    int fd = openat(parent, name, FLAGS);
    if (fd >= 0 || errno != EACCES || fchmodat(parent, name, status.stx_mode | S_IRUSR, 0) < 0)
        return fd;
    fd = openat(parent, name, FLAGS);
    (void)fchmodat(parent, name, status.stx_mode, 0);
    struct entry *known = manifest_find(&folder->manifest, path);
    if (known && known->ctime == status_time(status.stx_ctime) && status_read(fd, "", &status) == 0)
        known->ctime = status_time(status.stx_ctime);
    return fd;
}

void folder_close_file(struct folder *folder, const char *path, int fd)
{
    fd_close(&fd);
    activity_read(&folder->activity, path);
}

/* A file system without leases cannot tell. */
bool folder_is_written(int fd)
{
    if (fcntl(fd, F_SETLEASE, F_RDLCK) < 0)
        return errno == EAGAIN;
    (void)fcntl(fd, F_SETLEASE, F_UNLCK);
    return false;
}

/* The pause lets the kernel merge the events of a program that reads without end. */
void folder_await(struct folder *folder, int fd)
{
    struct pollfd watched[] = {{fd, POLLIN}, {folder->activity.fd, POLLIN}};
    while (poll(watched, LENGTH(watched), -1) < 0 || !watched[0].revents) {
        activity_read(&folder->activity, NULL);
        (void)poll(watched, 1, 2);
    }
}
