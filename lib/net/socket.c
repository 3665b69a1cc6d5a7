/* Opening, tuning and naming sockets. */
#include "net/socket.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <stddef.h>
#include <string.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/text.h"

enum { LAST_PORT = 65535, BACKLOG = 65535 };

struct endpoint {
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
        struct sockaddr_un local;
    };
    socklen_t length;
};

bool port_range_parse(const char *text, struct port_range *range)
{
    const char *dash = strchr(text, '-');
    AUTO_FREE char *first = dash ? xstrndup(text, (size_t)(dash - text)) : NULL;
    return first && text_to_int(first, 1, LAST_PORT, &range->first) &&
           text_to_int(dash + 1, range->first, LAST_PORT, &range->last);
}

static bool endpoint_parse(struct endpoint *endpoint, const char *address, int port)
{
    memset(endpoint, 0, sizeof *endpoint);
    const size_t length = strlen(address);
    if (address[0] == '@' && length < sizeof endpoint->local.sun_path) {
        endpoint->local.sun_family = AF_UNIX;
        memcpy(endpoint->local.sun_path + 1, address + 1, length - 1);
        endpoint->length = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length);
    } else if (inet_pton(AF_INET, address, &endpoint->v4.sin_addr) == 1) {
        endpoint->v4.sin_family = AF_INET;
        endpoint->v4.sin_port = htons((uint16_t)port);
        endpoint->length = sizeof endpoint->v4;
    } else if (inet_pton(AF_INET6, address, &endpoint->v6.sin6_addr) == 1) {
        endpoint->v6.sin6_family = AF_INET6;
        endpoint->v6.sin6_port = htons((uint16_t)port);
        endpoint->length = sizeof endpoint->v6;
    }
    return endpoint->length > 0;
}

static bool endpoint_of_socket(struct endpoint *endpoint, int fd)
{
    memset(endpoint, 0, sizeof *endpoint);
    endpoint->length = sizeof endpoint->local;
    return getsockname(fd, &endpoint->any, &endpoint->length) == 0;
}

static void set_option(int fd, int level, int name, int value)
{
    (void)setsockopt(fd, level, name, &value, sizeof value);
}

static int open_socket(struct endpoint *endpoint, const char *address, int port)
{
    if (endpoint_parse(endpoint, address, port))
        return socket(endpoint->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    errno = EINVAL;
    return -1;
}

static int listen_on(const char *address, int port, bool reuse)
{
    struct endpoint endpoint;
    int fd = open_socket(&endpoint, address, port);
    if (fd < 0)
        return -1;
    set_option(fd, SOL_SOCKET, SO_REUSEADDR, reuse);
    set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    if (bind(fd, &endpoint.any, endpoint.length) < 0 || listen(fd, BACKLOG) < 0)
        fd_close(&fd);
    return fd;
}

int socket_listen_local(const char *address, struct error *error)
{
    const int fd = listen_on(address, 0, false);
    return fd >= 0 ? fd : error_set(error, "cannot open a local socket: %s", strerror(errno));
}

int socket_listen_tcp(struct port_range range, int *port, struct error *error)
{
    /* Jobs that share a host and a range start their search at different ports. A port that still
     * has connections is taken only in a second round, since another program could not bind it. */
    const int count = range.last - range.first + 1;
    for (int i = 0; i < 2 * count; i++) {
        const int candidate = range.first + (getpid() + i) % count;
        int fd = listen_on("::", candidate, i >= count);
        if (fd < 0 && errno != EADDRINUSE)
            fd = listen_on("0.0.0.0", candidate, i >= count);
        struct endpoint endpoint;
        if (fd >= 0 && endpoint_of_socket(&endpoint, fd)) {
            *port = ntohs(endpoint.v4.sin_port); /* where IPv6 has it too */
            return fd;
        }
        fd_close(&fd);
    }
    if (range.first == 0)
        return error_set(error, "cannot listen on a TCP port: %s", strerror(errno));
    return error_set(error, "cannot listen on any port from %d to %d: %s; widen --port-range",
                     range.first, range.last, strerror(errno));
}

int socket_connect(const char *address, int port)
{
    struct endpoint endpoint;
    int fd = open_socket(&endpoint, address, port);
    if (fd >= 0 && connect(fd, &endpoint.any, endpoint.length) < 0 && errno != EINPROGRESS)
        fd_close(&fd);
    return fd;
}

void socket_tune(int fd, int seconds)
{
    /* The kernel sends the keep-alives, so an idle launcher never wakes. */
    set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
    set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, seconds / 4 + 1);
    set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, seconds / 20 + 1);
    set_option(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, seconds * 1000);
}

char *socket_own_address(int fd)
{
    struct endpoint endpoint;
    char text[INET6_ADDRSTRLEN];
    if (!endpoint_of_socket(&endpoint, fd) || endpoint.any.sa_family == AF_UNIX)
        return NULL;
    if (endpoint.any.sa_family == AF_INET)
        return xstrdup(inet_ntop(AF_INET, &endpoint.v4.sin_addr, text, sizeof text));
    const struct in6_addr *v6 = &endpoint.v6.sin6_addr;
    if (IN6_IS_ADDR_V4MAPPED(v6))
        return xstrdup(inet_ntop(AF_INET, &v6->s6_addr32[3], text, sizeof text));
    return xstrdup(inet_ntop(AF_INET6, v6, text, sizeof text));
}
