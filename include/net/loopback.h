/* TCP connections within this host, for clients that can use nothing else. Any user can make one,
 * so the kernel is asked whose it is. */
#ifndef NET_LOOPBACK_H
#define NET_LOOPBACK_H

#include <stdbool.h>
#include <stddef.h>

#define LOOPBACK_ADDRESS "127.0.0.1"

/* The socket by which the kernel is asked; or -1. It is made at the first call. In a user namespace
 * all other users look alike, so a process calls this before it enters one. A child can inherit it,
 * and then calls the second. */
int loopback_view(void);
void loopback_inherit_view(int fd);

/* Whether the other end of the accepted socket `fd` belongs to this process's user, to root or to
 * one of `uids`. It is also true under a kernel that cannot tell, for want of sock_diag. */
bool loopback_is_trusted(int fd, const int *uids, size_t uid_count);

/* The inode of the socket at the other end of `fd`, or 0. */
unsigned long loopback_peer_inode(int fd);

/* The port at the other end of a connected TCP socket, and at this end; or 0. */
int loopback_peer_port(int fd);
int loopback_own_port(int fd);

#endif
