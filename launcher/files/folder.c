/* Says which paths belong to the job, and reaches them safely. */
#include "files/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>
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

/* mkdir() is atomic on a network file system too. */
bool folder_claim(struct folder *folder, const struct local *local, const char *staging, int author)
{
    folder->local = local;
    folder->author = author;
    if (mkdir(staging, 0700) < 0)
        return false;
    folder->staging = xstrdup(staging);
    folder->inotify = -1;
    if (local->options->script && local->options->files == FILES_AUTO)
        folder->inotify = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    AUTO_FREE char *absolute = xformat("%s/%s", local->identity.directory, staging);
    janitor_add_folder(local->workspace.janitor, absolute);

    keep_private(folder, env_get(&local->env, "TMPDIR"));
    keep_private(folder, "/proc/self/fd/1");
    keep_private(folder, "/proc/self/fd/2");
    static const char *const mounted[] = {"/tmp", "/var/tmp"}; /* by HTCondor, from the sandbox */
    for (size_t i = 0; i < LENGTH(mounted); i++)
        if (file_is_same(mounted[i], mounted[i] + 1))
            strvec_push(&folder->private_paths, mounted[i] + 1);
    return true;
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
    for (size_t i = 0; i < folder->private_paths.count; i++)
        if (file_is_within(path, folder->private_paths.items[i]))
            return false;
    return !folder->local->in_job || !strchr("._c", path[0]) ||
           !text_matches(path, SANDBOX_OWN_NAMES);
}

int folder_open_parent(const char *path, bool create, const char **name)
{
    enum { FLAGS = O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC };
    int parent = open(".", FLAGS);
    for (*name = path; parent >= 0 && strchr(*name, '/'); *name = strchr(*name, '/') + 1) {
        AUTO_CLOSE int above = parent;
        AUTO_FREE char *part = xstrndup(*name, strcspn(*name, "/"));
        parent = openat(above, part, FLAGS);
        if (parent < 0 && errno == ENOENT && create && mkdirat(above, part, ACCESSPERMS) == 0)
            parent = openat(above, part, FLAGS);
    }
    return parent;
}

char *folder_staged_path(const struct folder *folder, size_t index)
{
    return xformat("%s/%zu", folder->staging, index);
}

void folder_write_state(struct folder *folder, struct wire *answer)
{
    manifest_sort(&folder->manifest);
    wire_bool(answer, &folder->is_watched);
    wire_u64(answer, &folder->root_ctime);
    wire_bool(answer, &folder->has_changed);
    if (!folder->has_changed)
        return;
    manifest_wire(answer, &folder->manifest);
    manifest_wire(answer, &folder->set_aside);
}

void folder_read_state(struct folder *folder, struct wire *answer)
{
    bool has_changed = false;
    wire_bool(answer, &folder->is_watched);
    wire_u64(answer, &folder->root_ctime);
    wire_bool(answer, &has_changed);
    if (!has_changed)
        return;
    manifest_release(&folder->manifest);
    manifest_release(&folder->set_aside);
    manifest_wire(answer, &folder->manifest);
    manifest_wire(answer, &folder->set_aside);
    folder->manifest.sorted = folder->manifest.count;
}

void folder_release(struct folder *folder)
{
    if (folder->staging) {
        (void)rmdir(folder->staging); /* or else the janitor empties it */
        fd_close(&folder->inotify);
    }
    free(folder->staging);
    strvec_release(&folder->private_paths);
    manifest_release(&folder->manifest);
    manifest_release(&folder->set_aside);
    *folder = (struct folder){folder->local};
}
