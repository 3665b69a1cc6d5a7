/* All locks are held on node 0: see locks.c. */
#include "files/live/locking.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/sysmacros.h>

#include "base/file.h"
#include "files/live/device.h"
#include "files/live/notify.h"
#include "files/live/waiters.h"

/* No lock is taken while locking_flush() looks whether a file is open. */
static pthread_rwlock_t locking = PTHREAD_RWLOCK_INITIALIZER;

static int ask_for_lock(const struct lane *lane, const struct fuse_in_header *request)
{
    pthread_rwlock_rdlock(&locking);
    const int error = -lane_call(lane, request)->error;
    pthread_rwlock_unlock(&locking);
    return error;
}

/* Whoever gets a lock sees in a map what its last holder has stored there. */
bool locking_attempt(const struct lane *lane, const struct fuse_in_header *request,
                     bool is_interrupted)
{
    const struct known *known = known_find(request->nodeid);
    const uint32_t type = ((const struct fuse_lk_in *)(request + 1))->lk.type;
    if (type != F_WRLCK && known->has_remote_pages)
        notify_drop_pages(known->id);
    const int error = ask_for_lock(lane, request);
    const bool waits = error == EAGAIN && request->opcode == FUSE_SETLKW;
    if (!error && type != F_UNLCK && known->has_remote_pages)
        notify_drop_pages(known->id);
    if (!waits || is_interrupted)
        device_answer(request->unique, waits ? EINTR : error);
    return !waits || is_interrupted;
}

/* The file may get pages while the server is asked. To ask twice does no harm. */
void locking_set(const struct lane *lane, const struct fuse_in_header *request, struct known *known)
{
    known->has_locks = true;
    const int error = known->has_remote_pages ? 0 : ask_for_lock(lane, request);
    if (known->has_remote_pages || (error == EAGAIN && request->opcode == FUSE_SETLKW))
        waiters_add(request);
    else
        device_answer(request->unique, error);
}

/* Makes no request to any FUSE file system, this one least of all. */
static bool is_open_on_host(const struct lane *lane, const struct known *known, dev_t mount)
{
    const struct fuse_in_header request = {sizeof request, FUSE_GETATTR, 0, known->id};
    struct fuse_out_header *reply = lane_call(lane, &request);
    const uint64_t inode = reply->error ? 0 : ((struct fuse_attr_out *)REPLY_BODY(reply))->attr.ino;
    AUTO_STRVEC struct strvec paths = {0};
    file_glob(&paths, "/proc/[0-9]*/fd/*");
    struct statx status;
    for (size_t i = 0; i < paths.count; i++)
        if (statx(AT_FDCWD, paths.items[i], AT_STATX_DONT_SYNC, STATX_INO, &status) == 0 &&
            status.stx_ino == inode && makedev(status.stx_dev_major, status.stx_dev_minor) == mount)
            return true;
    return reply->error;
}

/* The last close of a file ends its flock() and its OFD locks, but the kernel tells of that only
 * after close() has returned. By then another host may have asked for the lock, as HDF5 does at
 * each open. */
void locking_flush(const struct lane *lane, struct fuse_in_header *request,
                   const struct known *known, dev_t mount)
{
    if (!known->has_locks) {
        device_answer(request->unique, 0);
        return;
    }
    pthread_rwlock_wrlock(&locking);
    if (!is_open_on_host(lane, known, mount))
        request->opcode = OP_UNLOCK_ALL;
    device_answer(request->unique, -lane_call(lane, request)->error);
    pthread_rwlock_unlock(&locking);
}
