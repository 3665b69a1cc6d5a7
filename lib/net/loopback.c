/* Looks sockets up through netlink's sock_diag, as ss does. */
#include "net/loopback.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

union end {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

static int view = -1;

int loopback_view(void)
{
    if (view < 0)
        view = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    return view;
}

void loopback_inherit_view(int fd)
{
    int family = 0;
    if (getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &family, &(socklen_t){sizeof family}) == 0 &&
        family == AF_NETLINK)
        view = fd;
}

static bool read_end(int fd, bool is_peer, union end *end)
{
    socklen_t length = sizeof *end;
    memset(end, 0, sizeof *end);
    return (is_peer ? getpeername(fd, &end->any, &length) : getsockname(fd, &end->any, &length)) ==
               0 &&
           (end->any.sa_family == AF_INET || end->any.sa_family == AF_INET6);
}

static void copy_address(void *to, const union end *end)
{
    if (end->any.sa_family == AF_INET)
        memcpy(to, &end->v4.sin_addr, sizeof end->v4.sin_addr);
    else
        memcpy(to, &end->v6.sin6_addr, sizeof end->v6.sin6_addr);
}

/* Describes the socket at `near` that is connected to `far`. */
static bool look_up(const union end *near, const union end *far, struct inet_diag_msg *found)
{
    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 body;
    } question = {
        {sizeof question, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST},
        {(unsigned char)near->any.sa_family, IPPROTO_TCP, .idiag_states = ~0U,
         .id = {near->v4.sin_port, far->v4.sin_port,
                .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}},
    };
    struct {
        struct nlmsghdr header;
        struct inet_diag_msg body;
    } answer = {0};
    copy_address(question.body.id.idiag_src, near);
    copy_address(question.body.id.idiag_dst, far);
    const int kernel = loopback_view();
    (void)!lockf(kernel, F_LOCK, 0);
    while (recv(kernel, &answer, sizeof answer, MSG_DONTWAIT) > 0)
        continue; /* what a killed process has left unread */
    const bool is_found = send(kernel, &question, sizeof question, 0) > 0 &&
                          recv(kernel, &answer, sizeof answer, MSG_DONTWAIT) == sizeof answer &&
                          answer.header.nlmsg_type == SOCK_DIAG_BY_FAMILY;
    (void)!lockf(kernel, F_ULOCK, 0);
    *found = answer.body;
    return is_found;
}

bool loopback_is_trusted(int fd, const int *uids, size_t uid_count)
{
    union end own;
    union end peer;
    struct inet_diag_msg found;
    if (!read_end(fd, false, &own) || !read_end(fd, true, &peer))
        return false;
    if (!look_up(&peer, &own, &found)) /* either it is gone, or the kernel finds no socket at all */
        return !look_up(&own, &peer, &found) && read_end(fd, true, &peer);
    if (found.idiag_state != TCP_ESTABLISHED) /* one that is closing shows as root's */
        return false;
    for (size_t i = 0; i < uid_count; i++)
        if (found.idiag_uid == (uid_t)uids[i])
            return true;
    return found.idiag_uid == 0 || found.idiag_uid == getuid();
}

unsigned long loopback_peer_inode(int fd)
{
    union end own;
    union end peer;
    struct inet_diag_msg found;
    return read_end(fd, false, &own) && read_end(fd, true, &peer) && look_up(&peer, &own, &found)
               ? found.idiag_inode
               : 0;
}

/* Both families have the port in the same place. */
int loopback_peer_port(int fd)
{
    union end end;
    return read_end(fd, true, &end) ? ntohs(end.v4.sin_port) : 0;
}

int loopback_own_port(int fd)
{
    union end end;
    return read_end(fd, false, &end) ? ntohs(end.v4.sin_port) : 0;
}
