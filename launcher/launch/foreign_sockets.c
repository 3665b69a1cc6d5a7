/* Borrows a process's descriptors with pidfd_getfd(), which glibc has wrapped only since 2.36. */
#include "launch/foreign_sockets.h"

#include <limits.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/file.h"
#include "base/proc.h"
#include "base/text.h"
#include "net/loopback.h"
#include "net/socket.h"

#ifndef SYS_pidfd_getfd /* in the headers of an older kernel; these are the same on all machines   \
                         */
#undef SYS_pidfd_open
#define SYS_pidfd_open 434
#define SYS_pidfd_getfd 438
#endif

/* A new descriptor gets the lowest free number, so the search ends after a few free ones. */
enum { HIGHEST_FD = 64, MOST_FREE_FDS = 4, MOST_PROCESSES = 16 };

int foreign_sockets_find_port(const struct strvec *env)
{
    const char *uri = env_get(env, "PMIX_SERVER_URI21"); /* which every version since 2.1 sets */
    const char *colon = uri ? strrchr(uri, ':') : NULL;
    int port = 0;
    if (colon)
        text_to_int(colon + 1, 1, USHRT_MAX, &port);
    return port;
}

/* Calls `change` with a copy of each of the process's sockets, until that returns true. Only
 * sockets are borrowed: closing the copy of a file could flush it. */
static bool visit(pid_t pid, bool (*change)(int fd, const void *data), const void *data)
{
    for (int fd = STDERR_FILENO + 1, free_count = 0; fd <= HIGHEST_FD && free_count < MOST_FREE_FDS;
         fd++) {
        AUTO_FREE char *path = xformat("/proc/%d/fd/%d", pid, fd);
        char target[sizeof "socket:"] = {0};
        free_count += readlink(path, target, sizeof target - 1) < 0;
        if (!text_equal(target, "socket:"))
            continue;
        AUTO_CLOSE int process = (int)syscall(SYS_pidfd_open, pid, 0);
        AUTO_CLOSE int copy = (int)syscall(SYS_pidfd_getfd, process, fd, 0);
        if (change(copy, data))
            return true;
    }
    return false;
}

static bool hurry(int fd, const void *port)
{
    return loopback_peer_port(fd) == *(const int *)port &&
           setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) == 0;
}

static bool confine(int fd, const void *interface)
{
    AUTO_FREE char *address = socket_own_address(fd);
    if (text_equal(address, "0.0.0.0") || text_equal(address, "::"))
        (void)setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, interface, (socklen_t)strlen(interface));
    return false;
}

void foreign_sockets_confine(pid_t pid, const char *interface)
{
    visit(pid, confine, interface);
}

pid_t foreign_sockets_hurry(const struct process *rank, int port)
{
    pid_t queue[MOST_PROCESSES] = {rank->pid};
    size_t count = process_is_running(rank);
    for (size_t next = 0; next < count; next++) {
        if (visit(queue[next], hurry, &port))
            return queue[next];
        count += proc_list_children(queue[next], queue + count, MOST_PROCESSES - count);
    }
    return 0;
}
