/* All of the live directory's namespaces and mounts are made here. */
#include "files/live/mount.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <linux/capability.h>
#include <sched.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/fd_queue.h"
#include "base/file.h"
#include "base/proc.h"
#include "base/text.h"
#include "base/user_namespace.h"
#include "net/loopback.h"

enum { HELPER_SECONDS = 10 };

static int explain(struct error *error, const char *what)
{
    return error_set(error, "%s: %s", what, strerror(errno));
}

static void run_helper(const char *name, const char *first, const char *second)
{
    AUTO_STRVEC struct strvec argv = {0};
    AUTO_STRBUF struct strbuf output = {0};
    char *path = file_find_program(name, "/usr/bin:/bin");
    if (!path)
        return;
    strvec_push_owned(&argv, path);
    strvec_pushl(&argv, first, second, NULL);
    (void)child_run(&argv, &(struct strvec){0}, HELPER_SECONDS, &output, &(struct error){0});
}

/* Namespaces */

static int join_namespace(pid_t process, const char *kind)
{
    AUTO_FREE char *theirs = xformat("/proc/%d/ns/%s", (int)process, kind);
    AUTO_CLOSE int fd = open(theirs, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? -1 : setns(fd, 0);
}

/* NVIDIA's libraries make a missing device file through a setuid program, which cannot work in a
 * user namespace. */
static int make_namespaces(const struct mount *plan, struct error *error)
{
    if (unshare(CLONE_NEWNS) < 0) {
        if (plan->user_namespace == USER_NAMESPACE_FORBIDDEN)
            return error_set(error,
                             "a user namespace would cut it off from its host's other slots");
        if (file_exists("/dev/nvidiactl") && !file_exists("/dev/nvidia-uvm"))
            run_helper("nvidia-modprobe", "--unified-memory", "--create-nvidia-device-file=0");
        if ((plan->user_namespace == USER_NAMESPACE_NEW
                 ? user_namespace_make()
                 : join_namespace(plan->user_namespace, "user")) < 0 ||
            unshare(CLONE_NEWNS) < 0)
            return explain(error, "no user namespace");
    }
    return mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) < 0
               ? explain(error, "no mounts in a user namespace")
               : 0;
}

/* Node 0's path */

static int bind_at(int source, const char *target)
{
    AUTO_FREE char *path = xformat("/proc/self/fd/%d", source);
    return mount(path, target, NULL, MS_BIND | MS_REC, NULL);
}

/* What cannot be reached here cannot be reached in the original either. */
static void mirror_entry(int folder, const char *name, const char *mirror)
{
    AUTO_FREE char *target = xformat("%s/%s", mirror, name);
    AUTO_CLOSE int source = openat(folder, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    char link[PATH_MAX] = {0};
    struct stat status;
    if (fstat(source, &status) < 0)
        return;
    if (S_ISLNK(status.st_mode) && readlinkat(source, "", link, sizeof link - 1) > 0)
        (void)!symlink(link, target);
    else if ((S_ISDIR(status.st_mode) ? mkdir(target, 0700) : mknod(target, S_IFREG, 0)) == 0)
        (void)bind_at(source, target);
}

/* Makes a folder in memory that shows all that `folder` has, and has room for more. */
static int mirror_folder(const struct local *local, const char *folder, const char *mirror)
{
    AUTO_CLOSE int fd = open(folder, O_PATH | O_CLOEXEC);
    if (mkdir(mirror, 0700) < 0 || mount("htmpirun", mirror, "tmpfs", 0, "mode=755") < 0 ||
        mount(NULL, mirror, NULL, MS_UNBINDABLE, NULL) < 0)
        return -1;
    DIR *list = opendir(folder);
    for (const struct dirent *entry; list && (entry = readdir(list));)
        mirror_entry(fd, entry->d_name, mirror);
    if (list)
        closedir(list);
    const char *own = text_after(local->identity.directory, folder); /* if it cannot be listed */
    AUTO_FREE char *name = own && *own == '/' ? xstrndup(own + 1, strcspn(own + 1, "/")) : NULL;
    if (name)
        mirror_entry(fd, name, mirror);
    return mount(NULL, mirror, NULL, MS_PRIVATE, NULL);
}

/* The longest start of `path` that exists. The caller frees it. */
static char *find_existing(const char *path)
{
    char *start = xstrdup(path);
    while (strcmp(start, "/") != 0 && !file_exists("%s", start))
        (void)dirname(start);
    return start;
}

/* Missing folders are made for real where the user may, and the janitor removes them. Elsewhere, as
 * in HTCondor's execute folder, the nearest folder is covered by its mirror. */
static int make_path(const struct local *local, const char *path)
{
    AUTO_FREE char *existing = find_existing(path);
    AUTO_FREE char *inside = xformat("%s/", path);
    if (strcmp(existing, path) == 0)
        return 0;
    if (access(existing, W_OK) == 0) {
        file_make_parents(inside, 0700);
        return 0;
    }
    AUTO_FREE char *mirror = xformat("%s/mirror", local->workspace.folder);
    AUTO_FREE char *mirrored = xformat("%s/%s", mirror, inside + strlen(existing));
    if (mirror_folder(local, existing, mirror) < 0)
        return -1;
    file_make_parents(mirrored, 0700);
    AUTO_CLOSE int own = open(".", O_PATH | O_CLOEXEC);
    if (chmod(mirror, 0555) < 0 || mount(mirror, existing, NULL, MS_MOVE, NULL) < 0)
        return -1;
    return strcmp(existing, "/") == 0 && (join_namespace(proc_self(), "mnt") < 0 || fchdir(own) < 0)
               ? -1
               : 0;
}

void mount_note_path(const struct local *local, const char *path)
{
    AUTO_FREE char *existing = find_existing(path);
    for (AUTO_FREE char *made = xstrdup(path); strcmp(made, existing) != 0; (void)dirname(made))
        janitor_add_empty_folder(local->workspace.janitor, made);
}

/* What stays the node's own */

/* Something of the node's that the mount would hide is put back, if it is at the top. */
static int keep_visible(struct mount *plan, const char *path, struct error *error)
{
    AUTO_FREE char *real = path ? realpath(path, NULL) : NULL;
    const char *top =
        real && plan->alias && file_is_within(real, plan->alias) ? plan->alias : plan->path;
    if (!real || !file_is_within(real, top) || strcmp(real, top) == 0)
        return 0;
    const char *rest = real + strlen(top) + 1;
    AUTO_FREE char *name = xstrndup(rest, strcspn(rest, "/"));
    if (strchr(rest, '/') && !text_after(name, ".htmpirun-") &&
        !strvec_contains(&plan->own_folders, name))
        return error_set(error, "node 0's directory would hide %s", path);
    strvec_push_unique(&plan->own_folders, name);
    return 0;
}

static int list_own_names(struct mount *plan, struct error *error)
{
    const struct local *local = plan->local;
    strvec_extend(&plan->own_folders, plan->islands);
    if (strcmp(plan->path, "/") == 0)
        return error_set(error, "node 0's directory is /");
    DIR *list =
        local->in_job && (plan->alias || file_is_same(plan->path, ".")) ? opendir(".") : NULL;
    for (const struct dirent *entry; list && (entry = readdir(list));)
        if (entry->d_name[0] == '.' && text_matches(entry->d_name, SANDBOX_OWN_NAMES))
            strvec_push(entry->d_type == DT_DIR ? &plan->own_folders : &plan->own_files,
                        entry->d_name);
    if (list)
        closedir(list);
    if (file_is_within(local->workspace.disk, plan->alias ? plan->alias : plan->path))
        (void)workspace_make_scratch(&local->workspace); /* later it would be made on node 0 */
    return keep_visible(plan, local->workspace.folder, error) < 0 ||
                   keep_visible(plan, local->workspace.disk, error) < 0 ||
                   keep_visible(plan, local->identity.directory, error) < 0
               ? -1
               : keep_visible(plan, plan->alias ? NULL : env_get(&local->env, "TMPDIR"), error);
}

int mount_cover_own(const struct mount *plan, struct error *error)
{
    const struct strvec *lists[] = {&plan->own_folders, &plan->own_files};
    for (size_t i = 0; i < LENGTH(lists); i++) {
        for (size_t j = 0; j < lists[i]->count; j++) {
            const char *name = lists[i]->items[j];
            AUTO_FREE char *target = xformat("%s/%s", plan->path, name);
            const bool is_here =
                strvec_contains(plan->islands, name) || (plan->alias && file_exists("%s", name));
            AUTO_CLOSE int source =
                openat(is_here ? AT_FDCWD : plan->hidden, name, O_PATH | O_CLOEXEC);
            if (source >= 0 && bind_at(source, target) < 0)
                return explain(error, target);
        }
    }
    return plan->alias && !text_equal(plan->alias, plan->path) &&
                   mount(plan->path, plan->alias, NULL, MS_BIND | MS_REC, NULL) < 0
               ? explain(error, plan->alias)
               : 0;
}

/* The two ways */

/* --setup or a wrapper script may have stored the node's own path, as `pip install -e` does. So the
 * mount covers that too. */
char *mount_side_path(const struct local *local, enum mount_way way, const char *path)
{
    const char *own = local->identity.directory;
    const bool is_nested = file_is_within(own, path) != file_is_within(path, own);
    return way == MOUNT_IN_NAMESPACE && local->times.early != UINT64_MAX && !is_nested
               ? xformat("%s/own", local->workspace.folder)
               : NULL;
}

static int mount_in_namespace(struct mount *plan, struct error *error)
{
    AUTO_FREE char *side = mount_side_path(plan->local, plan->way, plan->path);
    plan->alias = side ? plan->local->identity.directory : NULL;
    if (list_own_names(plan, error) < 0 || make_namespaces(plan, error) < 0)
        return -1;
    if (side && (mkdir(side, 0700) < 0 || mount(".", side, NULL, MS_BIND | MS_REC, NULL) < 0))
        return explain(error, side);
    if ((plan->device = open("/dev/fuse", O_RDWR | O_CLOEXEC)) < 0)
        return explain(error, "/dev/fuse");
    AUTO_FREE char *options = xformat("fd=%d,rootmode=%o,user_id=%u,group_id=%u", plan->device,
                                      S_IFDIR, getuid(), getgid());
    if (make_path(plan->local, plan->path) < 0 ||
        (plan->hidden = open(plan->path, O_PATH | O_CLOEXEC)) < 0 ||
        mount("htmpirun", plan->path, "fuse.htmpirun", MS_NOSUID | MS_NODEV, options) < 0)
        return explain(error, plan->path);
    return 0;
}

char *mount_path(const struct local *local, enum mount_way way, const char *path)
{
    return way == MOUNT_BY_FUSERMOUNT ? xformat("%s/work", local->workspace.folder) : xstrdup(path);
}

/* A mount's number is unique on its host. HTCondor's starter is outside the slot's namespace. */
static bool has_own_mounts(const struct local *local)
{
    AUTO_FREE char *own = file_read_line("/proc/self/mountinfo");
    pid_t ancestor = proc_self();
    while (local->in_job && own && (ancestor = proc_parent(ancestor)) > 0) {
        AUTO_FREE char *name = file_read_line("/proc/%d/comm", (int)ancestor);
        AUTO_FREE char *theirs = file_read_line("/proc/%d/mountinfo", (int)ancestor);
        if (text_equal(name, "condor_starter"))
            return theirs && strncmp(own, theirs, strcspn(own, " ") + 1) != 0;
    }
    return false;
}

static int mount_by_fusermount(struct mount *plan, const char *path, struct error *error)
{
    AUTO_STRVEC struct strvec argv = {0};
    AUTO_STRVEC struct strvec env = {0};
    AUTO_STRBUF struct strbuf output = {0};
    char *program = file_find_program("fusermount3", "/usr/bin:/bin");
    int ends[2];
    if (program)
        strvec_push_owned(&argv, program);
    if (!program || !has_own_mounts(plan->local))
        return error_set(error, program ? "fusermount3 could leave its mount behind"
                                        : "fusermount3 is not installed");
    if (mkdir(path, 0700) < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) < 0)
        return explain(error, path);
    strvec_pushl(&argv, "-o", "fsname=htmpirun,subtype=htmpirun", "--", path, NULL);
    env_setf(&env, "_FUSE_COMMFD", "%d", ends[1]);
    struct fd_queue fds = {0};
    if (child_run(&argv, &env, HELPER_SECONDS, &output, error) < 0)
        return -1;
    (void)fd_receive(ends[0], &(char){0}, 1, &fds);
    if ((plan->device = fd_queue_take(&fds)) < 0)
        return error_set(error, "%.*s", (int)strcspn(strbuf_text(&output), "\n"),
                         strbuf_text(&output));
    return 0;
}

int mount_make(struct mount *plan, struct error *error)
{
    AUTO_FREE char *path = mount_path(plan->local, plan->way, plan->path);
    struct statx status;
    if (access("/dev/fuse", R_OK | W_OK) < 0)
        return explain(error, "/dev/fuse");
    if ((plan->way == MOUNT_IN_NAMESPACE ? mount_in_namespace(plan, error)
                                         : mount_by_fusermount(plan, path, error)) < 0)
        return -1;
    if (statx(AT_FDCWD, path, AT_STATX_DONT_SYNC, 0, &status) < 0)
        return explain(error, path);
    plan->file_system = makedev(status.stx_dev_major, status.stx_dev_minor);
    return 0;
}

/* A launcher that kept the powers that it gets in a user namespace would be shut to its ranks. */
static int enter_namespaces(pid_t relay)
{
    AUTO_FREE char *users = xformat("/proc/%d/ns/user", (int)relay);
    AUTO_FREE char *directory = xformat("/proc/%d/cwd", (int)relay);
    AUTO_CLOSE int own = open(directory, O_PATH | O_CLOEXEC);
    const bool has_other_users = !file_is_same(users, "/proc/self/ns/user");
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    (void)loopback_view();
    if (own < 0 || (has_other_users && join_namespace(relay, "user") < 0) ||
        join_namespace(relay, "mnt") < 0 || fchdir(own) < 0)
        return -1;
    return has_other_users ? (int)syscall(SYS_capset, &header, none) : 0;
}

/* Nothing can be made in the top folder until its owner has been asked for. */
int mount_enter(enum mount_way way, pid_t relay, const char *path, struct error *error)
{
    if ((way == MOUNT_IN_NAMESPACE && enter_namespaces(relay) < 0) ||
        stat(path, &(struct stat){0}) < 0)
        return error_set(error, "cannot enter node 0's directory: %s; use --files copy",
                         strerror(errno));
    return 0;
}

void mount_remove(const struct local *local, enum mount_way way)
{
    AUTO_FREE char *path = mount_path(local, way, NULL);
    if (way == MOUNT_BY_FUSERMOUNT)
        run_helper("fusermount3", "-uz", path);
}
