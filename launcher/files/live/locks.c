/* A table of the locked inodes, each with a list of its holders. */
#include "files/live/locks.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/table.h"

struct holder {
    int node;
    uint64_t owner;
    bool is_flock;
    uint64_t handle; /* through which it has last locked */
    int fd;
    uint64_t borrowed; /* the handle whose description that is, or 0 */
    struct holder *next;
};

struct locked {
    uint64_t id;
    struct held *inode;
    struct holder *holders;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct table all;

/* A file's mode may forbid what its handle can do, as after open(O_CREAT | O_RDWR, 0444). Then one
 * holder of each kind can use the handle's own description. */
static int borrow_description(const struct holder *others, struct holder *holder)
{
    AUTO_PUT struct held *file = held_get_file(holder->handle);
    for (; others; others = others->next)
        if (others->borrowed == holder->handle && others->is_flock == holder->is_flock)
            return -1;
    if (!file || (!holder->is_flock && (fcntl(file->fd, F_GETFL) & O_ACCMODE) == O_RDONLY))
        return -1;
    holder->borrowed = holder->handle;
    return fcntl(file->fd, F_DUPFD_CLOEXEC, 0);
}

/* A write lock of fcntl()'s takes a description that can write. flock() takes any, and one that can
 * write would keep the file from being run. */
static int open_description(const struct held *inode, const struct holder *others,
                            struct holder *holder)
{
    errno = EBADF;
    if (!S_ISREG(inode->type))
        return -1;
    int fd = open(inode->path, (holder->is_flock ? O_RDONLY : O_RDWR) | O_CLOEXEC);
    if (fd < 0)
        fd = borrow_description(others, holder);
    if (fd < 0)
        fd = open(inode->path, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? open(inode->path, O_WRONLY | O_CLOEXEC) : fd;
}

static void close_description(const struct holder *holder)
{
    if (holder->borrowed && holder->is_flock)
        (void)flock(holder->fd, LOCK_UN);
    else if (holder->borrowed)
        (void)fcntl(holder->fd, F_OFD_SETLK, &(struct flock){.l_type = F_UNLCK});
    close(holder->fd);
}

static int find_description(struct held *inode, int node, const struct fuse_lk_in *request)
{
    const bool is_flock = request->lk_flags & FUSE_LK_FLOCK;
    struct locked *locked = table_find(&all, inode->id);
    struct holder fresh = {node, request->owner, is_flock, request->fh,
                           .next = locked ? locked->holders : NULL};
    struct holder *holder = fresh.next;
    while (holder && (holder->node != node || holder->owner != request->owner ||
                      holder->is_flock != is_flock))
        holder = holder->next;
    if (!holder && (fresh.fd = open_description(inode, fresh.next, &fresh)) < 0)
        return -1;
    if (!locked) {
        locked = xcalloc(1, sizeof *locked);
        *locked = (struct locked){inode->id, held_get_inode(inode->id)};
        table_add(&all, locked);
    }
    if (!holder) {
        holder = xcalloc(1, sizeof *holder);
        *holder = fresh;
        locked->holders = holder;
    }
    holder->handle = request->fh;
    return holder->fd;
}

static struct flock range_of(const struct fuse_file_lock *lock)
{
    return (struct flock){.l_type = (short)lock->type,
                          .l_whence = SEEK_SET,
                          .l_start = (off_t)lock->start,
                          .l_len =
                              lock->end == INT64_MAX ? 0 : (off_t)(lock->end - lock->start + 1)};
}

int locks_set(struct held *inode, int node, const struct fuse_lk_in *request)
{
    const uint32_t type = request->lk.type;
    const int operation = type == F_RDLCK ? LOCK_SH : type == F_WRLCK ? LOCK_EX : LOCK_UN;
    struct flock range = range_of(&request->lk);
    pthread_mutex_lock(&mutex);
    const int fd = find_description(inode, node, request);
    const int result = fd < 0                              ? -1
                       : request->lk_flags & FUSE_LK_FLOCK ? flock(fd, operation | LOCK_NB)
                                                           : fcntl(fd, F_OFD_SETLK, &range);
    pthread_mutex_unlock(&mutex);
    return result;
}

int locks_test(struct held *inode, int node, const struct fuse_lk_in *request,
               struct fuse_file_lock *rival)
{
    struct flock range = range_of(&request->lk);
    pthread_mutex_lock(&mutex);
    const int fd = find_description(inode, node, request);
    const int result = fd < 0 ? -1 : fcntl(fd, F_OFD_GETLK, &range);
    pthread_mutex_unlock(&mutex);
    const uint64_t start = (uint64_t)range.l_start;
    *rival = (struct fuse_file_lock){
        start, range.l_len ? start + (uint64_t)range.l_len - 1 : INT64_MAX, (uint32_t)range.l_type};
    return result;
}

void locks_release(const struct held *inode, int node, enum lock_scope scope, uint64_t which)
{
    pthread_mutex_lock(&mutex);
    struct locked *locked = table_find(&all, inode->id);
    for (struct holder **at = locked ? &locked->holders : NULL, *holder; at && (holder = *at);) {
        if (holder->node != node || (scope == LOCKS_OF_OWNER && holder->owner != which) ||
            (scope == LOCKS_OF_HANDLE && holder->handle != which)) {
            at = &holder->next;
            continue;
        }
        *at = holder->next;
        close_description(holder);
        free(holder);
    }
    if (locked && !locked->holders) {
        table_remove(&all, locked);
        held_put(&locked->inode);
        free(locked);
    }
    pthread_mutex_unlock(&mutex);
}
