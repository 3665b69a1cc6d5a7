/* Chooses, makes and removes a launcher's folders. */
#include "local/workspace.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/file.h"
#include "base/text.h"
#include "condor/job_env.h"
#include "net/seal.h"

/* An empty folder in each shared one. A rank that cannot reach a shared folder may make another of
 * the same name, which lacks this. */
static const char MARK[] = "mark";

/* An empty folder in one whose launcher keeps it locked for as long as it lives. */
static const char LOCKED[] = "locked";

static char *make_folder(const char *parent, const char *name)
{
    char *path = xformat("%s/%s", parent, name);
    if (mkdir(path, 0700) == 0)
        return path;
    free(path);
    return NULL;
}

/* A full file system may still take folders, so room is tested with a file. */
static bool make_folder_with_room(const char *path)
{
    enum { ROOM_BYTES = 128 << 10 };
    if (mkdir(path, 0700) < 0)
        return false;
    AUTO_FREE char *probe = xformat("%s/probe", path);
    AUTO_CLOSE int fd = open(probe, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    struct rlimit limit = {0};
    getrlimit(RLIMIT_FSIZE, &limit);
    const off_t size = (off_t)MAX(MIN(limit.rlim_cur, ROOM_BYTES), 1);
    const int cause = fd < 0 ? errno : posix_fallocate(fd, 0, size);
    fd_close(&fd);
    unlink(probe);
    if (cause)
        rmdir(path);
    errno = cause;
    return cause == 0;
}

/* In a sandbox it is a subfolder, which HTCondor does not send back as output. Its path has to be
 * usable in PATH and in mpirun's lists. */
static void list_private_folders(struct strvec *paths, const struct strvec *env, const char *name)
{
    const char *const parents[] = {job_env_sandbox(env), env_get_nonempty(env, "TMPDIR"), "/tmp",
                                   "/dev/shm", "/var/tmp"};
    for (size_t i = 0; i < LENGTH(parents); i++)
        if (parents[i] && parents[i][0] == '/' && !strpbrk(parents[i], ":,"))
            strvec_pushf(paths, "%s/.%s", parents[i], name);
}

/* The janitor comes first, and is told of every folder that might be made. */
static int make_folders(struct workspace *workspace, const struct strvec *env, const char *proc,
                        struct error *error)
{
    AUTO_FREE char *name = random_name("htmpirun-");
    AUTO_FREE char *in_memory = xformat("/dev/shm/%s", name);
    AUTO_STRVEC struct strvec paths = {0};
    list_private_folders(&paths, env, name);
    strvec_push(&paths, in_memory);
    workspace->janitor = janitor_create(name, &paths, error);
    if (!workspace->janitor)
        return -1;
    for (size_t i = 0; i + 1 < paths.count && !workspace->folder; i++)
        if (make_folder_with_room(paths.items[i]))
            workspace->folder = xstrdup(paths.items[i]);
    if (!workspace->folder)
        return error_set(error, "cannot make a temporary folder: %s; set TMPDIR", strerror(errno));

    /* Where /dev/shm is private to the slot, another slot gets in through this process's root. */
    if (make_folder_with_room(in_memory)) {
        strvec_push(&workspace->shared_folders, in_memory);
        strvec_pushf(&workspace->shared_folders, "%s/root%s", proc, in_memory);
    }
    return 0;
}

char *workspace_make_bin(const struct workspace *workspace, const char *parent, const char *names,
                         struct error *error)
{
    AUTO_STRVEC struct strvec list = {0};
    strvec_split(&list, names, "|");
    char *bin = make_folder(parent, "bin");
    bool is_whole = bin;
    for (size_t i = 0; is_whole && i < list.count; i++) {
        AUTO_FREE char *link = xformat("%s/%s", bin, list.items[i]);
        is_whole = symlink(workspace->self, link) == 0;
    }
    if (is_whole)
        return bin;
    error_set(error, "cannot write in %s: %s; free some space there", parent, strerror(errno));
    free(bin);
    return NULL;
}

int workspace_create(struct workspace *workspace, const struct strvec *env, struct error *error)
{
    /* Not getpid(), which differs inside a PID namespace that has kept the outer /proc. */
    AUTO_FREE char *proc = realpath("/proc/self", NULL);
    if (!proc)
        return error_set(error, "cannot read /proc/self: %s; mount /proc", strerror(errno));
    workspace->self = xformat("%s/exe", proc);
    workspace->self_file = realpath(workspace->self, NULL);

    if (make_folders(workspace, env, proc, error) < 0)
        return -1;
    workspace->alias_fd = open(workspace->folder, O_PATH | O_CLOEXEC);
    workspace->alias = xformat("%s/fd/%d", proc, workspace->alias_fd);

    AUTO_FREE char *on_disk = make_folder(workspace->folder, "shared");
    if (!on_disk)
        return error_set(error, "cannot write in %s: %s; free some space there", workspace->folder,
                         strerror(errno));
    strvec_push(&workspace->shared_folders, on_disk);
    for (size_t i = 0; i < workspace->shared_folders.count; i++)
        free(make_folder(workspace->shared_folders.items[i], MARK));
    return 0;
}

/* Returns the descriptor that holds the lock; -1 if the folder is in use, or another user's. */
static int lock_folder(const char *path)
{
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct stat status;
    if (fd >= 0 &&
        (fstat(fd, &status) < 0 || status.st_uid != geteuid() || flock(fd, LOCK_EX | LOCK_NB) < 0))
        fd_close(&fd);
    return fd;
}

void workspace_sweep_memory(struct workspace *workspace)
{
    AUTO_STRVEC struct strvec signs = {0};
    file_glob(&signs, "/dev/shm/htmpirun-*/%s", LOCKED);
    for (size_t i = 0; i < signs.count; i++) {
        *strrchr(signs.items[i], '/') = '\0';
        AUTO_CLOSE int lock = lock_folder(signs.items[i]);
        if (lock >= 0)
            file_remove_tree(signs.items[i]);
    }
    const char *own = workspace->shared_folders.items[0];
    if (!text_after(own, "/dev/shm/htmpirun-") || (workspace->lock_fd = lock_folder(own)) < 0)
        return;
    workspace->is_locked = true;
    free(make_folder(own, LOCKED));
}

bool workspace_reaches(const char *shared_folder)
{
    AUTO_FREE char *mark = xformat("%s/%s", shared_folder, MARK);
    return access(mark, R_OK | W_OK | X_OK) == 0;
}

char *workspace_step_folder(const char *parent, int step)
{
    char *path = xformat("%s/step%d", parent, step);
    (void)mkdir(path, 0700);
    return path;
}

void workspace_remove_step(const struct workspace *workspace, int step)
{
    const struct strvec *shared = &workspace->shared_folders;
    for (size_t i = 0; i <= shared->count; i++) {
        AUTO_FREE char *path =
            xformat("%s/step%d", i < shared->count ? shared->items[i] : workspace->folder, step);
        file_remove_tree(path);
    }
}

void workspace_release(struct workspace *workspace)
{
    janitor_destroy(workspace->janitor);
    free(workspace->folder);
    if (workspace->alias)
        fd_close(&workspace->alias_fd);
    if (workspace->is_locked)
        fd_close(&workspace->lock_fd);
    free(workspace->alias);
    free(workspace->self);
    free(workspace->self_file);
    strvec_release(&workspace->shared_folders);
}
