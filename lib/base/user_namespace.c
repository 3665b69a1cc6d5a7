/* Maps one user and one group, which takes no privilege. */
#include "base/user_namespace.h"

#include <fcntl.h>
#include <sched.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"

static int write_setting(const char *path, const char *text)
{
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CLOEXEC);
    return fd < 0 ? -1 : fd_write_all(fd, text, strlen(text));
}

int user_namespace_make(void)
{
    AUTO_FREE char *users = xformat("%u %u 1", geteuid(), geteuid());
    AUTO_FREE char *groups = xformat("%u %u 1", getegid(), getegid());
    return unshare(CLONE_NEWUSER) < 0 || write_setting("/proc/self/setgroups", "deny") < 0 ||
                   write_setting("/proc/self/uid_map", users) < 0
               ? -1
               : write_setting("/proc/self/gid_map", groups);
}
