/* Passing descriptors with SCM_RIGHTS. */
#include "base/fd_queue.h"

#include <string.h>
#include <sys/socket.h>

#include "base/alloc.h"

union control {
    struct cmsghdr header;
    char space[CMSG_SPACE(FD_QUEUE_LENGTH * sizeof(int))];
};

void fd_queue_push(struct fd_queue *queue, int fd)
{
    if (queue->count < FD_QUEUE_LENGTH)
        queue->fds[queue->count++] = fd;
    else
        fd_close(&fd);
}

int fd_queue_take(struct fd_queue *queue)
{
    if (queue->count == 0)
        return -1;
    const int fd = queue->fds[0];
    memmove(queue->fds, queue->fds + 1, --queue->count * sizeof fd);
    return fd;
}

void fd_queue_close(struct fd_queue *queue)
{
    while (queue->count > 0)
        fd_close(&queue->fds[--queue->count]);
}

ssize_t fd_send(int socket, const void *data, size_t length, const struct fd_queue *fds)
{
    struct iovec bytes = {.iov_base = (void *)data, .iov_len = length};
    struct msghdr message = {.msg_iov = &bytes, .msg_iovlen = 1};
    union control control = {0};
    const size_t fd_bytes = fds->count * sizeof(int);
    if (fd_bytes > 0) {
        control.header = (struct cmsghdr){
            .cmsg_len = CMSG_LEN(fd_bytes), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        memcpy(control.space + CMSG_LEN(0), fds->fds, fd_bytes);
        message.msg_control = &control;
        message.msg_controllen = CMSG_SPACE(fd_bytes);
    }
    return sendmsg(socket, &message, MSG_NOSIGNAL);
}

ssize_t fd_receive(int socket, void *data, size_t length, struct fd_queue *fds)
{
    union control control;
    struct iovec bytes = {.iov_base = data, .iov_len = length};
    struct msghdr message = {.msg_iov = &bytes,
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    const ssize_t count = recvmsg(socket, &message, MSG_CMSG_CLOEXEC);
    if (count <= 0 || message.msg_controllen == 0 || control.header.cmsg_type != SCM_RIGHTS)
        return count;
    for (size_t at = CMSG_LEN(0); at < control.header.cmsg_len; at += sizeof(int)) {
        int fd = -1;
        memcpy(&fd, control.space + at, sizeof fd);
        fd_queue_push(fds, fd);
    }
    return count;
}
