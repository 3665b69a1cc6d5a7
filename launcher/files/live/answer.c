/* One function for each kind of request. OPERATIONS, near the end, says what each must bring, and
 * server_answer() checks that before the function sees it. */
#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "files/live/locks.h"
#include "files/live/origins.h"
#include "files/live/server.h"

enum { MOST_IDLE_INODES = 2048 };

struct call {
    const struct server *server;
    int node;
    uint32_t opcode;
    struct held *inode;
    struct held *other; /* the second inode of a link or a rename */
    struct held *file;
    const void *in;
    const char *name;
    const char *rest; /* after the fixed part and the name */
    size_t rest_length;
    void *out;
};

/* Each returns the length of what it has put in `out`, or -1 with errno set. */
typedef ssize_t operation(const struct call *call);

static ssize_t fail(int cause)
{
    errno = cause;
    return -1;
}

static bool is_text(const char *text, size_t room)
{
    return memchr(text, '\0', room);
}

static bool is_name(const char *text, size_t room)
{
    return is_text(text, room) && *text && !strchr(text, '/') && strcmp(text, ".") != 0 &&
           strcmp(text, "..") != 0;
}

/* Names and attributes */

static struct fuse_attr attributes_of(const struct statx *status)
{
    return (struct fuse_attr){.ino = status->stx_ino,
                              .size = status->stx_size,
                              .blocks = status->stx_blocks,
                              .atime = (uint64_t)status->stx_atime.tv_sec,
                              .mtime = (uint64_t)status->stx_mtime.tv_sec,
                              .ctime = (uint64_t)status->stx_ctime.tv_sec,
                              .atimensec = status->stx_atime.tv_nsec,
                              .mtimensec = status->stx_mtime.tv_nsec,
                              .ctimensec = status->stx_ctime.tv_nsec,
                              .mode = status->stx_mode,
                              .nlink = status->stx_nlink,
                              .blksize = MOST_IO_BYTES / 8}; /* the size of stdio's buffers */
}

static int open_again(const struct held *inode, int flags)
{
    enum { PASSED_ON = O_ACCMODE | O_TRUNC | O_SYNC | O_DSYNC };
    if (!S_ISREG(inode->type) && !S_ISDIR(inode->type))
        return (int)fail(ENXIO);
    return open(inode->path, (flags & PASSED_ON) | O_CLOEXEC);
}

static int digest_inode(const struct call *call, const struct held *inode, uint64_t limit,
                        struct digest *digest)
{
    AUTO_CLOSE int fd = open_again(inode, O_RDONLY);
    return fd < 0 ? -1 : digest_compute(digest, call->server->secret, fd, limit);
}

/* Takes over `fd`. The caller must put the result. */
static struct held *describe(const struct call *call, int fd, struct lookup_out *out)
{
    const struct file_times *times = &call->server->times;
    struct statx status;
    if (fd < 0 || status_read(fd, "", &status) < 0) {
        fd_close(&fd);
        return NULL;
    }
    struct held *inode = held_add_inode(fd, &status);
    const uint64_t ctime = status_time(status.stx_ctime);
    *out = (struct lookup_out){{inode->id, .attr = attributes_of(&status)},
                               ctime < times->ready,
                               ctime < times->job,
                               status_made_time(&status) >= times->setup};
    return inode;
}

static ssize_t look_up(const struct call *call)
{
    struct lookup_out *out = call->out;
    AUTO_PUT struct held *inode =
        describe(call, openat(call->inode->fd, call->name, O_PATH | O_NOFOLLOW | O_CLOEXEC), out);
    if (inode && origins_have(inode, call->inode, call->name))
        out->is_settled = true;
    if (inode && call->opcode == OP_LOOKUP_AND_DIGEST && out->is_settled && S_ISREG(inode->type))
        out->has_digest = digest_inode(call, inode, QUICK_DIGEST_BYTES, &out->digest) == 0;
    return inode ? (ssize_t)sizeof *out : -1;
}

/* Another process may already have removed or replaced the name that this call has made. The call
 * has succeeded all the same, so it gets an inode that the server does not know. */
static ssize_t look_up_made(const struct call *call, mode_t type)
{
    static _Atomic uint64_t count;
    struct lookup_out *out = call->out;
    if (look_up(call) < 0 || (out->entry.attr.mode & S_IFMT) != type)
        *out = (struct lookup_out){{INODE_ID | ++count, .attr = {.mode = type, .nlink = 1}}};
    return sizeof *out;
}

static ssize_t digest_all(const struct call *call)
{
    return digest_inode(call, call->inode, UINT64_MAX, call->out) < 0
               ? -1
               : (ssize_t)sizeof(struct digest);
}

/* `dummy` tells the relay that the file could change again and keep its times. */
static ssize_t get_attributes(const struct call *call)
{
    enum { TICK_NANOSECONDS = 20 * 1000 * 1000 };
    struct statx status;
    const uint64_t now = file_time_now();
    if (status_read(call->inode->fd, "", &status) < 0)
        return -1;
    *(struct fuse_attr_out *)call->out =
        (struct fuse_attr_out){.dummy = status_time(status.stx_ctime) + TICK_NANOSECONDS > now,
                               .attr = attributes_of(&status)};
    return sizeof(struct fuse_attr_out);
}

static struct timespec time_to_set(bool is_given, bool is_now, uint64_t seconds,
                                   uint32_t nanoseconds)
{
    return (struct timespec){(time_t)seconds, is_now     ? UTIME_NOW
                                              : is_given ? (long)nanoseconds
                                                         : UTIME_OMIT};
}

/* A path through /proc leads to a symbolic link itself, and no further. The owner stays, but a
 * request to change it sets the ctime. */
static ssize_t set_attributes(const struct call *call)
{
    const struct fuse_setattr_in *in = call->in;
    const char *path = call->inode->path;
    AUTO_PUT struct held *file = in->valid & FATTR_FH ? held_get_file(in->fh) : NULL;
    const struct timespec times[] = {
        time_to_set(in->valid & FATTR_ATIME, in->valid & FATTR_ATIME_NOW, in->atime, in->atimensec),
        time_to_set(in->valid & FATTR_MTIME, in->valid & FATTR_MTIME_NOW, in->mtime,
                    in->mtimensec)};
    if (in->valid & FATTR_SIZE &&
        (file ? ftruncate(file->fd, (off_t)in->size) : truncate(path, (off_t)in->size)) < 0)
        return -1;
    if ((in->valid & (FATTR_UID | FATTR_GID) && chown(path, (uid_t)-1, (gid_t)-1) < 0) ||
        (in->valid & FATTR_MODE && chmod(path, in->mode) < 0) ||
        (in->valid & (FATTR_ATIME | FATTR_MTIME) && utimensat(AT_FDCWD, path, times, 0) < 0))
        return -1;
    return get_attributes(call);
}

static ssize_t check_access(const struct call *call)
{
    return access(call->inode->path, (int)((const struct fuse_access_in *)call->in)->mask);
}

static ssize_t read_link(const struct call *call)
{
    return readlinkat(call->inode->fd, "", call->out, PATH_MAX - 1);
}

static ssize_t make_symlink(const struct call *call)
{
    if (!is_text(call->rest, call->rest_length))
        return fail(EINVAL);
    return symlinkat(call->rest, call->inode->fd, call->name) < 0 ? -1
                                                                  : look_up_made(call, S_IFLNK);
}

static ssize_t make_folder(const struct call *call)
{
    const struct fuse_mkdir_in *in = call->in;
    return mkdirat(call->inode->fd, call->name, in->mode) < 0 ? -1 : look_up_made(call, S_IFDIR);
}

/* glibc 2.28 has no mknodat() to link with. */
static ssize_t make_node(const struct call *call)
{
    const mode_t mode = ((const struct fuse_mknod_in *)call->in)->mode;
    if (S_ISCHR(mode) || S_ISBLK(mode))
        return fail(EPERM);
    return syscall(SYS_mknodat, call->inode->fd, call->name, mode, 0) < 0
               ? -1
               : look_up_made(call, mode & S_IFMT);
}

static ssize_t make_link(const struct call *call)
{
    if (linkat(AT_FDCWD, call->other->path, call->inode->fd, call->name, AT_SYMLINK_FOLLOW) < 0)
        return -1;
    AUTO_PUT struct held *inode =
        describe(call, fcntl(call->other->fd, F_DUPFD_CLOEXEC, 0), call->out);
    return inode ? (ssize_t)sizeof(struct lookup_out) : -1;
}

/* A small file is kept for a moment: another host may just have looked it up, to open it. */
static void note_removal(const struct call *call, const struct statx *status)
{
    if (!S_ISREG(status->stx_mode) || status->stx_nlink > 1)
        return;
    if (status->stx_blocks * S_BLKSIZE >= MOST_IO_BYTES)
        held_drop_inode(status);
    call->server->traffic->removed_bytes += MIN(status->stx_size, status->stx_blocks * S_BLKSIZE);
}

static ssize_t remove_name(const struct call *call)
{
    struct statx status = {0};
    (void)status_read(call->inode->fd, call->name, &status);
    if (unlinkat(call->inode->fd, call->name, call->opcode == FUSE_RMDIR ? AT_REMOVEDIR : 0) < 0)
        return -1;
    note_removal(call, &status);
    return 0;
}

static ssize_t move_name(const struct call *call)
{
    const unsigned flags =
        call->opcode == FUSE_RENAME2 ? ((const struct fuse_rename2_in *)call->in)->flags : 0;
    struct statx replaced = {0};
    if (!is_name(call->rest, call->rest_length) || flags & RENAME_WHITEOUT)
        return fail(EINVAL);
    if (!flags)
        (void)status_read(call->other->fd, call->rest, &replaced);
    if (renameat2(call->inode->fd, call->name, call->other->fd, call->rest, flags) < 0)
        return -1;
    note_removal(call, &replaced);
    return 0;
}

static ssize_t describe_file_system(const struct call *call)
{
    struct statvfs system;
    if (fstatvfs(call->inode->fd, &system) < 0)
        return -1;
    *(struct fuse_statfs_out *)call->out = (struct fuse_statfs_out){
        {system.f_blocks, system.f_bfree, system.f_bavail, system.f_files, system.f_ffree,
         (uint32_t)system.f_bsize, (uint32_t)system.f_namemax, (uint32_t)system.f_frsize}};
    return sizeof(struct fuse_statfs_out);
}

/* Extended attributes. Their names may hold slashes. Both kinds of request begin with a size, and
 * the kernel's headers may have a longer struct for setting than this version of the protocol. */

static ssize_t get_extended(const struct call *call)
{
    const size_t room = MIN(((const struct fuse_getxattr_in *)call->in)->size, MOST_IO_BYTES);
    const ssize_t size = call->opcode == FUSE_LISTXATTR
                             ? listxattr(call->inode->path, call->out, room)
                             : getxattr(call->inode->path, call->name, call->out, room);
    if (size < 0 || room > 0)
        return size;
    *(struct fuse_getxattr_out *)call->out = (struct fuse_getxattr_out){(uint32_t)size};
    return sizeof(struct fuse_getxattr_out);
}

static ssize_t set_extended(const struct call *call)
{
    const int flags = (int)((const uint32_t *)call->in)[1];
    return setxattr(call->inode->path, call->name, call->rest, call->rest_length, flags);
}

static ssize_t remove_extended(const struct call *call)
{
    return removexattr(call->inode->path, call->name);
}

/* Open files */

static ssize_t open_file(const struct call *call)
{
    const int fd = open_again(call->inode, (int)((const struct fuse_open_in *)call->in)->flags);
    if (fd < 0)
        return -1;
    *(struct fuse_open_out *)call->out = (struct fuse_open_out){held_add_file(call->inode, fd)};
    return sizeof(struct fuse_open_out);
}

/* Another host may have made the name since the kernel missed it. A regular file is then opened.
 * For anything else, ESTALE has the kernel walk the path again. */
static ssize_t create_file(const struct call *call)
{
    const struct fuse_create_in *in = call->in;
    const int flags = (int)in->flags;
    const int parent = call->inode->fd;
    struct lookup_out found;
    int fd =
        openat(parent, call->name,
               (flags & (O_ACCMODE | O_SYNC | O_DSYNC)) | O_CREAT | O_EXCL | O_CLOEXEC, in->mode);
    if (fd < 0 && (errno != EEXIST || flags & O_EXCL))
        return -1;
    AUTO_FREE char *made = xformat("/proc/self/fd/%d", fd);
    AUTO_PUT struct held *inode =
        describe(call,
                 fd >= 0 ? open(made, O_PATH | O_CLOEXEC)
                         : openat(parent, call->name, O_PATH | O_NOFOLLOW | O_CLOEXEC),
                 &found);
    if (!inode || !S_ISREG(inode->type)) {
        fd_close(&fd);
        return fail(inode || errno == ENOENT ? ESTALE : errno);
    }
    if (fd < 0 && (fd = open_again(inode, flags)) < 0)
        return -1;
    struct fuse_entry_out *entry = call->out;
    *entry = found.entry;
    *(struct fuse_open_out *)(entry + 1) = (struct fuse_open_out){held_add_file(inode, fd)};
    return sizeof *entry + sizeof(struct fuse_open_out);
}

static ssize_t read_file(const struct call *call)
{
    const struct fuse_read_in *in = call->in;
    AUTO_PUT struct held *file = held_get_file(in->fh);
    AUTO_CLOSE int own = in->fh & OWN_HANDLE ? open_again(call->inode, O_RDONLY) : -1;
    if (in->fh & OWN_HANDLE && own < 0)
        return -1;
    const ssize_t count =
        pread(file ? file->fd : own, call->out, MIN(in->size, MOST_IO_BYTES), (off_t)in->offset);
    call->server->traffic->read_bytes += (uint64_t)MAX(count, 0);
    return count;
}

static ssize_t report_written(const struct call *call, ssize_t count)
{
    if (count < 0)
        return -1;
    call->server->traffic->written_bytes += (uint64_t)count;
    *(struct fuse_write_out *)call->out = (struct fuse_write_out){(uint32_t)count};
    return sizeof(struct fuse_write_out);
}

/* Only this host knows where the file ends. */
static ssize_t write_file(const struct call *call)
{
    const struct fuse_write_in *in = call->in;
    const bool appends = in->flags & O_APPEND && !(in->write_flags & FUSE_WRITE_CACHE);
    return report_written(call, pwritev2(call->file->fd,
                                         &(struct iovec){(void *)call->rest, call->rest_length}, 1,
                                         (off_t)in->offset, appends ? RWF_APPEND : 0));
}

static _Thread_local sigjmp_buf bus_error;
static _Thread_local volatile bool is_storing;

static void on_bus_error(int signal)
{
    if (!is_storing)
        abort();
    siglongjmp(bus_error, signal); /* NOLINT(bugprone-signal-handler,cert-sig30-c) */
}

static bool store_changes(volatile char *file, const char *now, const char *before, size_t length)
{
    if (sigsetjmp(bus_error, true))
        return false;
    for (size_t i = length; i-- > 0;) /* a header last */
        if (now[i] != before[i])
            file[i] = now[i];
    return true;
}

/* Pages of a shared map come back whole, though other hosts may have written other parts of them.
 * So only the changed bytes are stored, and the time is set even if there are none. A map faults
 * beyond the file's end, or if the disk is full.
 */
static ssize_t patch_file(const struct call *call)
{
    const uint64_t offset = ((const struct fuse_write_in *)call->in)->offset;
    const size_t length = call->rest_length / 2;
    const size_t lead = offset % (uint64_t)getpagesize();
    struct statx status;
    if (status_read(call->file->fd, "", &status) < 0)
        return -1;
    char *map = mmap(NULL, lead + length, PROT_READ | PROT_WRITE, MAP_SHARED, call->file->fd,
                     (off_t)(offset - lead));
    if (map == MAP_FAILED)
        return -1;
    const size_t inside = status.stx_size > offset ? MIN(status.stx_size - offset, length) : 0;
    is_storing = true;
    const bool is_stored = store_changes(map + lead, call->rest, call->rest + length, inside);
    is_storing = false;
    munmap(map, lead + length);
    (void)futimens(call->file->fd,
                   (struct timespec[]){{.tv_nsec = UTIME_OMIT}, {.tv_nsec = UTIME_NOW}});
    return is_stored ? report_written(call, (ssize_t)length) : fail(ENOSPC);
}

static ssize_t read_folder(const struct call *call)
{
    const struct fuse_read_in *in = call->in;
    _Alignas(struct dirent64) char list[32 << 10];
    const size_t room = MIN(in->size, sizeof list);
    const ssize_t length = lseek(call->file->fd, (off_t)in->offset, SEEK_SET) < 0
                               ? -1
                               : syscall(SYS_getdents64, call->file->fd, list, room);
    size_t size = 0;
    for (ssize_t at = 0; at < length;) {
        const struct dirent64 *found = (const void *)(list + at);
        const size_t name_length = strlen(list + at + offsetof(struct dirent64, d_name));
        const size_t needed = FUSE_DIRENT_ALIGN(FUSE_NAME_OFFSET + name_length);
        if (size + needed > room)
            break;
        struct fuse_dirent *entry = memset((char *)call->out + size, 0, needed);
        *entry = (struct fuse_dirent){found->d_ino, (uint64_t)found->d_off, (uint32_t)name_length,
                                      found->d_type};
        memcpy(entry->name, found->d_name, name_length);
        size += needed;
        at += found->d_reclen;
    }
    return length < 0 ? -1 : (ssize_t)size;
}

static ssize_t sync_file(const struct call *call)
{
    return fsync(call->file->fd);
}

static ssize_t allocate(const struct call *call)
{
    const struct fuse_fallocate_in *in = call->in;
    return fallocate(call->file->fd, (int)in->mode, (off_t)in->offset, (off_t)in->length);
}

static ssize_t seek(const struct call *call)
{
    const struct fuse_lseek_in *in = call->in;
    const off_t offset = lseek(call->file->fd, (off_t)in->offset, (int)in->whence);
    *(struct fuse_lseek_out *)call->out = (struct fuse_lseek_out){(uint64_t)offset};
    return offset < 0 ? -1 : (ssize_t)sizeof(struct fuse_lseek_out);
}

static ssize_t release(const struct call *call)
{
    const uint64_t handle = ((const struct fuse_release_in *)call->in)->fh;
    AUTO_PUT struct held *file = held_get_file(handle);
    locks_release(call->inode, call->node, LOCKS_OF_HANDLE, handle);
    if (file)
        held_drop_file(file);
    return 0;
}

/* Locks */

static ssize_t flush(const struct call *call)
{
    locks_release(call->inode, call->node,
                  call->opcode == OP_UNLOCK_ALL ? LOCKS_OF_NODE : LOCKS_OF_OWNER,
                  ((const struct fuse_flush_in *)call->in)->lock_owner);
    return 0;
}

static ssize_t set_lock(const struct call *call)
{
    return locks_set(call->inode, call->node, call->in);
}

static ssize_t test_lock(const struct call *call)
{
    return locks_test(call->inode, call->node, call->in, &((struct fuse_lk_out *)call->out)->lk) < 0
               ? -1
               : (ssize_t)sizeof(struct fuse_lk_out);
}

static ssize_t do_nothing(const struct call *call)
{
    (void)call;
    return 0;
}

/* The fixed part of a request begins with the id of an open file, or of a second inode. A file's
 * name, or any text, comes after it. */
enum { HAS_FILE = 1, HAS_OTHER = 2, HAS_NAME = 4, HAS_TEXT = 8 };

#define IN(kind) sizeof(struct fuse_##kind##_in)

static const struct kind {
    uint32_t opcode;
    operation *run;
    size_t in_bytes;
    int parts;
} OPERATIONS[] = {
    {FUSE_LOOKUP, look_up, 0, HAS_NAME},
    {OP_LOOKUP_AND_DIGEST, look_up, 0, HAS_NAME},
    {FUSE_GETATTR, get_attributes},
    {FUSE_SETATTR, set_attributes, IN(setattr)},
    {FUSE_ACCESS, check_access, IN(access)},
    {FUSE_READLINK, read_link},
    {FUSE_SYMLINK, make_symlink, 0, HAS_NAME},
    {FUSE_MKDIR, make_folder, IN(mkdir), HAS_NAME},
    {FUSE_MKNOD, make_node, IN(mknod), HAS_NAME},
    {FUSE_LINK, make_link, IN(link), HAS_OTHER | HAS_NAME},
    {FUSE_UNLINK, remove_name, 0, HAS_NAME},
    {FUSE_RMDIR, remove_name, 0, HAS_NAME},
    {FUSE_RENAME, move_name, IN(rename), HAS_OTHER | HAS_NAME},
    {FUSE_RENAME2, move_name, IN(rename2), HAS_OTHER | HAS_NAME},
    {FUSE_STATFS, describe_file_system},
    {FUSE_GETXATTR, get_extended, IN(getxattr), HAS_TEXT},
    {FUSE_LISTXATTR, get_extended, IN(getxattr)},
    {FUSE_SETXATTR, set_extended, IN(getxattr), HAS_TEXT},
    {FUSE_REMOVEXATTR, remove_extended, 0, HAS_TEXT},
    {FUSE_OPEN, open_file, IN(open)},
    {FUSE_OPENDIR, open_file, IN(open)},
    {FUSE_CREATE, create_file, IN(create), HAS_NAME},
    {FUSE_READ, read_file, IN(read)},
    {FUSE_WRITE, write_file, IN(write), HAS_FILE},
    {OP_PATCH, patch_file, IN(write), HAS_FILE},
    {FUSE_READDIR, read_folder, IN(read), HAS_FILE},
    {FUSE_FSYNC, sync_file, IN(fsync), HAS_FILE},
    {FUSE_FSYNCDIR, sync_file, IN(fsync), HAS_FILE},
    {FUSE_FALLOCATE, allocate, IN(fallocate), HAS_FILE},
    {FUSE_LSEEK, seek, IN(lseek), HAS_FILE},
    {FUSE_RELEASE, release, IN(release)},
    {FUSE_RELEASEDIR, release, IN(release)},
    {FUSE_FLUSH, flush, IN(flush)},
    {OP_UNLOCK_ALL, flush, IN(flush)},
    {FUSE_SETLK, set_lock, IN(lk)},
    {FUSE_SETLKW, set_lock, IN(lk)},
    {FUSE_GETLK, test_lock, IN(lk)},
    {OP_DIGEST, digest_all},
    {OP_PING, do_nothing},
    {0},
};

static ssize_t dispatch(struct call call, const struct fuse_in_header *header, size_t length)
{
    const struct kind *kind = OPERATIONS;
    if (length < sizeof *header)
        return fail(EINVAL);
    while (kind->run && kind->opcode != header->opcode)
        kind++;
    if (!kind->run || length < sizeof *header + kind->in_bytes)
        return fail(kind->run ? EINVAL : ENOSYS);
    call.opcode = header->opcode;
    call.in = header + 1;
    call.name = call.rest = (const char *)call.in + kind->in_bytes;
    call.rest_length = length - sizeof *header - kind->in_bytes;
    if (kind->parts & (HAS_NAME | HAS_TEXT)) {
        if (!(kind->parts & HAS_NAME ? is_name : is_text)(call.name, call.rest_length))
            return fail(EINVAL);
        call.rest += strlen(call.name) + 1;
        call.rest_length -= strlen(call.name) + 1;
    }
    const uint64_t *id = call.in;
    AUTO_PUT struct held *inode = call.inode = held_get_inode(header->nodeid);
    AUTO_PUT struct held *other = call.other = kind->parts & HAS_OTHER ? held_get_inode(*id) : NULL;
    AUTO_PUT struct held *file = call.file = kind->parts & HAS_FILE ? held_get_file(*id) : NULL;
    if (!inode || (kind->parts & HAS_OTHER && !other))
        return fail(EFORGOTTEN);
    call.server->traffic->calls += call.opcode != OP_PING;
    return kind->parts & HAS_FILE && !file ? fail(EBADF) : kind->run(&call);
}

size_t server_answer(const struct server *server, int node, const void *request, size_t length,
                     void *reply)
{
    struct fuse_out_header *header = reply;
    const ssize_t size = dispatch((struct call){server, node, .out = header + 1}, request, length);
    *header = (struct fuse_out_header){(uint32_t)(sizeof *header + (size_t)MAX(size, 0)),
                                       size < 0 ? -errno : 0};
    return header->len;
}

/* The modes in requests have had their ranks' umask applied. */
int server_init(struct error *error)
{
    const int root = open(".", O_PATH | O_CLOEXEC);
    if (root < 0)
        return error_set(error, "cannot open the working directory: %s", strerror(errno));
    umask(0);
    sigaction(SIGBUS, &(struct sigaction){.sa_handler = on_bus_error}, NULL);
    held_init(root, (size_t)MIN(fd_limit_raise(INT_MAX) / 8, MOST_IDLE_INODES));
    return 0;
}
