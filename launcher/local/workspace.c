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
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/file.h"
#include "base/text.h"
#include "condor/job_env.h"
#include "net/seal.h"

/* An empty file in each shared folder, and in the scratch folder. A rank that cannot reach a shared
 * folder may make another of the same name, which lacks this. It also saves a folder from a script
 * that deletes the empty ones. */
static const char MARK[] = ".mark";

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

static bool mark_folder(const char *folder)
{
    AUTO_FREE char *path = xformat("%s/%s", folder, MARK);
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    return fd >= 0;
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

/* Whether `path` is a mount of the same path below `top`, as HTCondor makes of /tmp. */
static bool is_mounted_from(const char *path, const char *top)
{
    AUTO_FREE char *source = xformat("%s%s", top, path);
    return file_is_same(path, source);
}

static bool is_in_working_directory(const char *path)
{
    AUTO_FREE char *here = getcwd(NULL, 0);
    AUTO_FREE char *real = realpath(path, NULL);
    return file_is_same(path, ".") || is_mounted_from(path, ".") ||
           (here && real && file_is_within(real, here));
}

/* Lists them from best to worst; those in the working directory come last. A job prefers /dev/shm
 * to the host's /tmp, since HTCondor clears it. The path has to be usable in PATH and in mpirun's
 * lists. Visitors search the same places: see cli/visitor.c and cli/remote_job.c. */
static void list_private_folders(struct strvec *paths, const struct strvec *env, const char *name)
{
    const char *sandbox = job_env_sandbox(env);
    const char *chosen = env_get_nonempty(env, "TMPDIR");
    const char *const in_job[] = {sandbox, "/dev/shm", "/tmp", "/var/tmp", chosen};
    const char *const elsewhere[LENGTH(in_job)] = {chosen, "/tmp", "/var/tmp", "/dev/shm"};
    AUTO_STRVEC struct strvec last_resorts = {0};
    for (size_t i = 0; i < LENGTH(in_job); i++) {
        const char *parent = sandbox ? in_job[i] : elsewhere[i];
        if (parent && parent[0] == '/' && !strpbrk(parent, ":,"))
            strvec_pushf(is_in_working_directory(parent) ? &last_resorts : paths, "%s/.%s", parent,
                         name);
    }
    strvec_extend(paths, &last_resorts);
}

/* A folder that is made on demand has no mark, so its name ends in this stamp of its parent.
 * Another slot computes the same stamp if it sees the same parent and can share memory through it,
 * which takes one user and one PID namespace. The caller frees it. */
static char *stamp_of(const char *parent)
{
    struct stat folder = {0};
    struct stat pids = {0};
    stat(parent, &folder);
    stat("/proc/self/ns/pid", &pids);
    return xformat("-%jx.%jx.%jx.%jx", (uintmax_t)folder.st_dev, (uintmax_t)folder.st_ino,
                   (uintmax_t)geteuid(), (uintmax_t)pids.st_ino);
}

/* A job's disk is its sandbox. HTCondor does not send a subfolder of that back as output. */
static void choose_disk(struct workspace *workspace, const char *sandbox)
{
    if (!sandbox || file_is_within(workspace->folder, sandbox) || strpbrk(sandbox, ":,") ||
        access(sandbox, W_OK) < 0) {
        workspace->disk = xstrdup(workspace->folder);
        return;
    }
    AUTO_FREE char *stamp = stamp_of(sandbox);
    workspace->disk = xformat("%s/%s%s", sandbox, basename(workspace->folder), stamp);
    janitor_add_folder(workspace->janitor, workspace->disk);
}

static const char *find_own_tmp(const char *sandbox)
{
    static const char *const mounts[] = {"/var/tmp", "/tmp"};
    for (size_t i = 0; sandbox && i < LENGTH(mounts); i++)
        if (is_mounted_from(mounts[i], sandbox))
            return mounts[i];
    return NULL;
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

    choose_disk(workspace, job_env_sandbox(env));
    workspace->scratch = xformat("%s/tmp", workspace->disk);
    workspace->own_tmp = find_own_tmp(job_env_sandbox(env));

    AUTO_FREE char *shared = make_folder(workspace->folder, "shared");
    if (!shared)
        return error_set(error, "cannot write in %s: %s; free some space there", workspace->folder,
                         strerror(errno));
    strvec_push(&workspace->shared_folders, shared);
    for (size_t i = 0; i < workspace->shared_folders.count; i++)
        mark_folder(workspace->shared_folders.items[i]);
    if (!text_equal(workspace->disk, workspace->folder))
        strvec_push(&workspace->shared_folders, workspace->disk);
    return 0;
}

bool workspace_make_scratch(const struct workspace *workspace)
{
    (void)mkdir(workspace->disk, 0700);
    (void)mkdir(workspace->scratch, 0700);
    return mark_folder(workspace->scratch);
}

const char *workspace_home(const struct workspace *workspace)
{
    if (!workspace->own_tmp)
        return workspace_make_scratch(workspace) ? workspace->scratch : workspace->folder;
    /* If a script has removed its source, the mount remains, but takes no files. */
    struct stat status;
    const bool is_usable = stat(workspace->own_tmp, &status) == 0 && status.st_nlink > 0;
    return is_usable ? workspace->own_tmp : workspace->folder;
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
    AUTO_FREE char *parent =
        xstrndup(shared_folder, (size_t)(basename(shared_folder) - shared_folder));
    AUTO_FREE char *stamp = stamp_of(parent);
    return access(mark, R_OK | W_OK) == 0 ||
           (text_equal(strrchr(shared_folder, '-'), stamp) && access(parent, W_OK) == 0);
}

char *workspace_step_folder(const char *parent, int step)
{
    char *path = xformat("%s/step%d", parent, step);
    if (mkdir(path, 0700) < 0 && errno == ENOENT && workspace_reaches(parent)) {
        (void)mkdir(parent, 0700);
        (void)mkdir(path, 0700);
    }
    return path;
}

char *workspace_build_folder(const struct workspace *workspace, int step)
{
    struct statvfs mount;
    const bool can_run = statvfs(workspace->folder, &mount) == 0 && !(mount.f_flag & ST_NOEXEC);
    return workspace_step_folder(can_run ? workspace->folder : workspace->disk, step);
}

void workspace_remove_step(const struct workspace *workspace, int step)
{
    const struct strvec *shared = &workspace->shared_folders;
    for (size_t i = 0; i <= shared->count; i++) {
        AUTO_FREE char *path =
            xformat("%s/step%d", i < shared->count ? shared->items[i] : workspace->folder, step);
        file_remove_tree(path);
    }
    rmdir(workspace->disk); /* unless something else is in it */
}

void workspace_release(struct workspace *workspace)
{
    janitor_destroy(workspace->janitor);
    free(workspace->folder);
    free(workspace->disk);
    free(workspace->scratch);
    if (workspace->alias)
        fd_close(&workspace->alias_fd);
    if (workspace->is_locked)
        fd_close(&workspace->lock_fd);
    free(workspace->alias);
    free(workspace->self);
    free(workspace->self_file);
    strvec_release(&workspace->shared_folders);
}
