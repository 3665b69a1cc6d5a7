/* The library does not say which descriptor a caller has, so all are looked at. */
#include "launch/pmix/strangers.h"

#include <limits.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"
#include "net/loopback.h"

/* Returns whether `fd` is another socket than at the last call. */
static bool is_new_socket(int fd)
{
    static ino_t *inodes; /* by descriptor */
    static size_t count;
    struct stat status;
    if (fstat(fd, &status) < 0 || !S_ISSOCK(status.st_mode))
        return false;
    while (count <= (size_t)fd) {
        inodes = xreallocarray(inodes, count + 1, sizeof *inodes);
        inodes[count++] = 0;
    }
    const bool is_new = inodes[fd] != status.st_ino;
    inodes[fd] = status.st_ino;
    return is_new;
}

bool strangers_shut_out(const struct direct_part *part)
{
    AUTO_FREE int *uids = xcalloc(part->branch_count, sizeof *uids);
    size_t uid_count = 0;
    for (; uid_count < part->branch_count && part->branches[uid_count].socket; uid_count++)
        uids[uid_count] = part->branches[uid_count].uid;

    AUTO_STRVEC struct strvec paths = {0};
    bool has_stranger = false;
    file_glob(&paths, "/proc/self/fd/*");
    for (size_t i = 0; i < paths.count; i++) {
        int fd = 0;
        if (!text_to_int(basename(paths.items[i]), 0, INT_MAX, &fd) || !is_new_socket(fd) ||
            !loopback_peer_port(fd) || loopback_is_trusted(fd, uids, uid_count))
            continue;
        shutdown(fd, SHUT_RDWR);
        has_stranger = true;
    }
    return has_stranger;
}
