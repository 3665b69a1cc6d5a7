/* Descriptors that travel over a local socket, along with some bytes. */
#ifndef BASE_FD_QUEUE_H
#define BASE_FD_QUEUE_H

#include <sys/types.h>

enum { FD_QUEUE_LENGTH = 4 };

/* Start it as {0}. */
struct fd_queue {
    int fds[FD_QUEUE_LENGTH];
    size_t count;
};

/* Takes over `fd`, and closes it if the queue is full. */
void fd_queue_push(struct fd_queue *queue, int fd);

/* The oldest, which the caller then owns; or -1. */
int fd_queue_take(struct fd_queue *queue);

void fd_queue_close(struct fd_queue *queue);

/* As send() and recv(). The first sends copies, and the second adds what arrives to `fds`. */
ssize_t fd_send(int socket, const void *data, size_t length, const struct fd_queue *fds);
ssize_t fd_receive(int socket, void *data, size_t length, struct fd_queue *fds);

#endif
