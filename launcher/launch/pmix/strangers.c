/* The library has no hook between accepting a caller and reading from it, so this file defines
 * accept() itself, in libc's place. The launcher's own code calls only accept4(). */
#include "launch/pmix/strangers.h"

#include <errno.h>
#include <pthread.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "launch/pmix/turns.h"
#include "net/loopback.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int *uids; /* NULL in any process but a PMIx helper */
static size_t uid_count;

void strangers_keep_out(const struct direct_part *part)
{
    pthread_mutex_lock(&lock);
    uids = xreallocarray(uids, part->branch_count + 1, sizeof *uids);
    for (uid_count = 0; uid_count < part->branch_count && part->branches[uid_count].socket;
         uid_count++)
        uids[uid_count] = part->branches[uid_count].uid;
    pthread_mutex_unlock(&lock);
}

static bool is_welcome(int fd)
{
    pthread_mutex_lock(&lock);
    const bool result = !uids || loopback_is_trusted(fd, uids, uid_count);
    pthread_mutex_unlock(&lock);
    return result;
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's are reserved */
int accept(int listener, __SOCKADDR_ARG address, socklen_t *restrict length)
{
    int fd = accept4(listener, address, length, 0);
    if (fd >= 0 && !is_welcome(fd)) {
        fd_close(&fd);
        errno = EAGAIN;
    }
    if (fd >= 0)
        turns_note_accept(fd);
    return fd;
}
