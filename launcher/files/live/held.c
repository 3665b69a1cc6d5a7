/* One table has inodes and open files. Idle inodes wait in two queues, so that a flood of files
 * does not push out the folders, in which ranks may stand. */
#include "files/live/held.h"

#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/table.h"

struct idle {
    TAILQ_HEAD(, held) queue; /* the oldest first */
    size_t count;
};

static struct {
    pthread_mutex_t lock;
    struct table table;
    struct idle idle[2]; /* files, and folders */
    size_t limit;
    uint64_t last_handle;
} all = {PTHREAD_MUTEX_INITIALIZER};

uint64_t held_id_of(const struct statx *status)
{
    return status_identity(status) | INODE_ID;
}

static struct held *create(uint64_t id, int fd, mode_t type)
{
    struct held *held = xcalloc(1, sizeof *held);
    *held = (struct held){id, fd, type, .users = 1};
    (void)snprintf(held->path, sizeof held->path, "/proc/self/fd/%d", fd);
    table_add(&all.table, held);
    return held;
}

static void destroy(struct held *held)
{
    table_remove(&all.table, held);
    close(held->fd);
    free(held);
}

static struct held *use(struct held *held)
{
    struct idle *idle = &all.idle[S_ISDIR(held->type)];
    if (held->users++ == 0) {
        TAILQ_REMOVE(&idle->queue, held, link);
        idle->count--;
    }
    return held;
}

static void put(struct held *held)
{
    struct held *inode = held->inode;
    if (--held->users > 0)
        return;
    if (held->is_dropped) {
        destroy(held);
        if (inode)
            put(inode);
        return;
    }
    struct idle *idle = &all.idle[S_ISDIR(held->type)];
    held->idle_since = clock_now();
    TAILQ_INSERT_TAIL(&idle->queue, held, link);
    if (++idle->count > all.limit)
        destroy(use(TAILQ_FIRST(&idle->queue)));
}

void held_init(int root, size_t limit)
{
    TAILQ_INIT(&all.idle[0].queue);
    TAILQ_INIT(&all.idle[1].queue);
    all.limit = limit;
    all.last_handle = FUSE_ROOT_ID;
    create(FUSE_ROOT_ID, root, S_IFDIR);
}

struct held *held_add_inode(int fd, const struct statx *status)
{
    const uint64_t id = held_id_of(status);
    pthread_mutex_lock(&all.lock);
    struct held *known = table_find(&all.table, id);
    struct held *held = known ? use(known) : create(id, fd, status->stx_mode & S_IFMT);
    pthread_mutex_unlock(&all.lock);
    if (known)
        close(fd);
    return held;
}

static struct held *get(uint64_t id, bool is_file)
{
    pthread_mutex_lock(&all.lock);
    struct held *held = table_find(&all.table, id);
    const bool fits = held && (is_file ? held->inode && !held->is_dropped : !held->inode);
    held = fits ? use(held) : NULL;
    pthread_mutex_unlock(&all.lock);
    return held;
}

struct held *held_get_inode(uint64_t id)
{
    return get(id, false);
}

struct held *held_get_file(uint64_t id)
{
    return get(id, true);
}

void held_put(struct held **held)
{
    const int cause = errno;
    pthread_mutex_lock(&all.lock);
    if (*held)
        put(*held);
    pthread_mutex_unlock(&all.lock);
    errno = cause;
}

uint64_t held_add_file(struct held *inode, int fd)
{
    pthread_mutex_lock(&all.lock);
    const uint64_t id = ++all.last_handle;
    create(id, fd, inode->type)->inode = use(inode);
    pthread_mutex_unlock(&all.lock);
    return id;
}

void held_drop_file(struct held *file)
{
    pthread_mutex_lock(&all.lock);
    file->users -= !file->is_dropped;
    file->is_dropped = true;
    pthread_mutex_unlock(&all.lock);
}

void held_drop_inode(const struct statx *status)
{
    pthread_mutex_lock(&all.lock);
    struct held *held = table_find(&all.table, held_id_of(status));
    if (held) {
        use(held)->is_dropped = true;
        put(held);
    }
    pthread_mutex_unlock(&all.lock);
}

void held_drop_idle(double seconds)
{
    const double since = clock_now() - seconds;
    pthread_mutex_lock(&all.lock);
    for (struct held *held; (held = TAILQ_FIRST(&all.idle[0].queue)) && held->idle_since < since;)
        destroy(use(held));
    pthread_mutex_unlock(&all.lock);
}
