/* The library has no hook for a connection that ends, but it shuts each down before it closes it.
 * So this file defines shutdown() itself, in libc's place. */
#include "launch/pmix/turns.h"

#include <limits.h>
#include <pthread.h>
#include <sys/queue.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/text.h"

enum stage { ACCEPTED, HELD, SERVED, FENCED };

struct connection {
    int fd;
    char *job; /* NULL while it is ACCEPTED */
    enum stage stage;
    TAILQ_ENTRY(connection) link;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static TAILQ_HEAD(, connection) connections = TAILQ_HEAD_INITIALIZER(connections);

/* The oldest; or NULL. */
static struct connection *find(const char *job, enum stage stage)
{
    struct connection *found = TAILQ_FIRST(&connections);
    while (found && (found->stage != stage || (job && !text_equal(found->job, job))))
        found = TAILQ_NEXT(found, link);
    return found;
}

/* A socket with a high mark shows as readable only when it is closed. */
static void set_stage(struct connection *connection, enum stage stage)
{
    const int mark = stage == HELD ? INT_MAX : 1;
    if (stage == HELD || connection->stage == HELD)
        (void)setsockopt(connection->fd, SOL_SOCKET, SO_RCVLOWAT, &mark, sizeof mark);
    connection->stage = stage;
}

static void move_all(const char *job, enum stage from, enum stage to)
{
    for (struct connection *connection; (connection = find(job, from));)
        set_stage(connection, to);
}

void turns_note_accept(int fd)
{
    struct connection *connection = xcalloc(1, sizeof *connection);
    connection->fd = fd;
    pthread_mutex_lock(&lock);
    TAILQ_INSERT_TAIL(&connections, connection, link);
    pthread_mutex_unlock(&lock);
}

void turns_note_join(const char *job)
{
    pthread_mutex_lock(&lock);
    struct connection *connection = find(NULL, ACCEPTED);
    if (connection) {
        connection->job = xstrdup(job);
        set_stage(connection, find(job, FENCED) ? HELD : SERVED);
    }
    pthread_mutex_unlock(&lock);
}

void turns_note_fence(const char *job)
{
    pthread_mutex_lock(&lock);
    move_all(job, SERVED, FENCED);
    pthread_mutex_unlock(&lock);
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's are reserved */
int shutdown(int fd, int how)
{
    pthread_mutex_lock(&lock);
    struct connection *connection = TAILQ_FIRST(&connections);
    while (connection && connection->fd != fd)
        connection = TAILQ_NEXT(connection, link);
    if (connection) {
        TAILQ_REMOVE(&connections, connection, link);
        if (connection->stage == FENCED && !find(connection->job, FENCED))
            move_all(connection->job, HELD, SERVED);
        free(connection->job);
        free(connection);
    }
    pthread_mutex_unlock(&lock);
    return (int)syscall(SYS_shutdown, fd, how);
}
