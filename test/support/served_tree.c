/* inotify does the watching. */
#include "served_tree.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/alloc.h"
#include "made_up_tree.h"

static const char *const OUTSIDE[] = {"@", "@/secret", "@/outside", "@/outside/secret"};
static uint64_t outside_inodes[LENGTH(OUTSIDE)];
static int served;
static int watcher;

/* Requests may have taken any permission away. */
static void empty(int parent, const char *name)
{
    (void)fchmodat(parent, name, 0700, 0);
    DIR *folder = xcheck(fdopendir(openat(parent, name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC)));
    for (const struct dirent *entry; (entry = readdir(folder));) {
        if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0 ||
            unlinkat(dirfd(folder), entry->d_name, 0) == 0 || errno != EISDIR)
            continue;
        empty(dirfd(folder), entry->d_name);
        (void)unlinkat(dirfd(folder), entry->d_name, AT_REMOVEDIR);
    }
    closedir(folder);
}

void served_reset(void)
{
    AUTO_FREE char *path = xformat("%s/served", tree_root());
    AUTO_FREE char *outside = xformat("%s/outside", tree_root());
    empty(AT_FDCWD, path);
    tree_put("served/file", "inside");
    tree_put("served/folder/file", "further inside");
    if (symlinkat("../secret", served, "to-file") < 0 ||
        symlinkat(outside, served, "to-folder") < 0 ||
        symlinkat("../outside/new", served, "to-nothing") < 0 ||
        symlinkat("../..", served, "folder/up") < 0)
        abort();
}

static void destroy(void)
{
    empty(AT_FDCWD, tree_expand("@/served"));
    tree_destroy(NULL);
}

const struct server *served_create(void)
{
    static struct secret secret;
    static struct file_traffic traffic;
    static const struct server server = {&secret, &traffic, {.ready = UINT64_MAX}};
    AUTO_CLOSE int before = open(".", O_PATH | O_CLOEXEC);
    struct error error;
    struct statx status;
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){SERVED_MOST_DESCRIPTORS, SERVED_MOST_DESCRIPTORS});
    tree_create(NULL);
    tree_put("secret", "for node 0 alone");
    tree_put("outside/secret", "for node 0 alone");
    tree_put("served/file", "");
    served = open(tree_expand("@/served"), O_PATH | O_CLOEXEC);
    if (sodium_init() < 0 || atexit(destroy) != 0 || fchdir(served) < 0 ||
        server_init(&error) < 0 || fchdir(before) < 0)
        abort();
    served_reset();
    watcher = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    for (size_t i = 0; i < LENGTH(OUTSIDE); i++) {
        const char *path = tree_expand(OUTSIDE[i]);
        if (status_read(AT_FDCWD, path, &status) < 0 ||
            inotify_add_watch(watcher, path, IN_ALL_EVENTS) < 0)
            abort();
        outside_inodes[i] = status.stx_ino;
    }
    return &server;
}

/* The top folder's watch also reports the use of the served folder itself. */
bool served_has_touched_outside(void)
{
    _Alignas(struct inotify_event) char events[4096];
    bool is_touched = false;
    for (ssize_t length; (length = read(watcher, events, sizeof events)) > 0;) {
        for (ssize_t at = 0; at < length;) {
            const struct inotify_event *event = (const void *)(events + at);
            is_touched |= event->len == 0 || strcmp(event->name, "served") != 0 ||
                          event->mask & (IN_MOVE | IN_DELETE | IN_CREATE);
            at += (ssize_t)(sizeof *event + event->len);
        }
    }
    return is_touched;
}

bool served_is_outside(uint64_t inode_number)
{
    for (size_t i = 0; i < LENGTH(OUTSIDE); i++)
        if (outside_inodes[i] == inode_number)
            return true;
    return false;
}
