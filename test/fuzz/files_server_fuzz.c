/* Any series of requests to the live directory's server, which must touch nothing outside its
 * folder, and keep no descriptor once the handles are released.
 *
 * Each request is a struct step, followed by its fixed part. Ids and handles are picked from
 * earlier replies. Names are picked from a list, so that even a faulty server can reach no further
 * than the temporary tree. */
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/alloc.h"
#include "files/live/locks.h"
#include "test/support/served_tree.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

enum { MOST_STEPS = 32, NODES = 2, LARGEST_FILE_BYTES = 256 << 10 };

struct step {
    uint8_t kind;
    uint8_t node;
    uint8_t inode;
    uint8_t id; /* for the fixed part; beyond the known ones, that keeps its own bytes */
    uint8_t names[2];
    uint8_t cut; /* above 127, bytes are missing from the end */
};

#define IN(kind) sizeof(struct fuse_##kind##_in)

static const struct kind {
    uint32_t opcode;
    size_t in_bytes;
    size_t id_offset;
} KINDS[] = {
    {FUSE_LOOKUP},
    {OP_LOOKUP_AND_DIGEST},
    {FUSE_GETATTR},
    {FUSE_SETATTR, IN(setattr), offsetof(struct fuse_setattr_in, fh)},
    {FUSE_ACCESS, IN(access)},
    {FUSE_READLINK},
    {FUSE_SYMLINK},
    {FUSE_MKDIR, IN(mkdir)},
    {FUSE_MKNOD, IN(mknod)},
    {FUSE_LINK, IN(link)},
    {FUSE_UNLINK},
    {FUSE_RMDIR},
    {FUSE_RENAME, IN(rename)},
    {FUSE_RENAME2, IN(rename2)},
    {FUSE_STATFS},
    {FUSE_GETXATTR, IN(getxattr)},
    {FUSE_LISTXATTR, IN(getxattr)},
    {FUSE_SETXATTR, IN(getxattr)},
    {FUSE_REMOVEXATTR},
    {FUSE_OPEN, IN(open)},
    {FUSE_OPENDIR, IN(open)},
    {FUSE_CREATE, IN(create)},
    {FUSE_READ, IN(read)},
    {FUSE_WRITE, IN(write)},
    {OP_PATCH, IN(write)},
    {FUSE_READDIR, IN(read)},
    {FUSE_FSYNC, IN(fsync)},
    {FUSE_FALLOCATE, IN(fallocate)},
    {FUSE_LSEEK, IN(lseek)},
    {FUSE_RELEASE, IN(release)},
    {FUSE_FLUSH, IN(flush)},
    {OP_UNLOCK_ALL, IN(flush)},
    {FUSE_SETLK, IN(lk)},
    {FUSE_GETLK, IN(lk)},
    {OP_DIGEST},
    {OP_PING},
    {FUSE_IOCTL},
};

static const char *const NAMES[] = {
    "file",
    "folder",
    "new",
    "to-file",
    "to-folder",
    "to-nothing",
    "up",
    "secret",
    "user.a/b",
    "",
    ".",
    "..",
    "../secret",
    "../outside",
    "to-folder/secret",
    "to-folder/new",
    "to-folder/",
    "folder/up/secret",
};

static const struct server *server;
static uint64_t ids[1 + 2 * MOST_STEPS];
static size_t id_count;

static void judge(uint32_t opcode, const struct fuse_out_header *reply)
{
    const void *body = reply + 1;
    const struct fuse_entry_out *entry = body;
    if (served_has_touched_outside() || reply->len > MESSAGE_BYTES || reply->error > 0)
        abort();
    switch (reply->error ? 0 : opcode) {
    case FUSE_CREATE:
        ids[id_count++] = ((const struct fuse_open_out *)(entry + 1))->fh;
        __attribute__((fallthrough));
    case FUSE_LOOKUP:
    case OP_LOOKUP_AND_DIGEST:
    case FUSE_SYMLINK:
    case FUSE_MKDIR:
    case FUSE_MKNOD:
    case FUSE_LINK:
        ids[id_count++] = entry->nodeid;
        if (served_is_outside(entry->attr.ino))
            abort();
        break;
    case FUSE_GETATTR:
        if (served_is_outside(((const struct fuse_attr_out *)body)->attr.ino))
            abort();
        break;
    case FUSE_OPEN:
    case FUSE_OPENDIR:
        ids[id_count++] = ((const struct fuse_open_out *)body)->fh;
        break;
    default:
        break;
    }
}

/* The request gets a buffer of its exact size, so that the sanitizer sees a read beyond it. */
static void ask(const struct kind *kind, const struct step *step, const uint8_t *in)
{
    static uint64_t reply[MESSAGE_BYTES / sizeof(uint64_t)];
    struct {
        struct fuse_in_header header;
        char body[256];
    } whole = {{.opcode = kind->opcode, .nodeid = ids[step->inode % id_count]}};
    char *end = mempcpy(whole.body, in, kind->in_bytes);
    if (step->id < id_count && kind->in_bytes > 0)
        memcpy(whole.body + kind->id_offset, &ids[step->id], sizeof *ids);
    if (kind->opcode == FUSE_FALLOCATE) /* which can take space beyond the limit on sizes */
        ((struct fuse_fallocate_in *)(void *)whole.body)->length %= LARGEST_FILE_BYTES;
    for (size_t i = 0; i < LENGTH(step->names); i++) {
        const char *name = NAMES[step->names[i] % LENGTH(NAMES)];
        end = mempcpy(end, name, strlen(name) + 1);
    }
    const size_t length = (size_t)MAX(end - (char *)&whole - MAX(step->cut - INT8_MAX, 0), 1);
    AUTO_FREE void *request = memcpy(xcalloc(1, length), &whole, length);
    server_answer(server, step->node % NODES, request, length, reply);
    judge(kind->opcode, (const void *)reply);
}

static void release_all(void)
{
    for (size_t i = 0; i < id_count; i++) {
        AUTO_PUT struct held *inode = held_get_inode(ids[i]);
        AUTO_PUT struct held *file = held_get_file(ids[i]);
        for (int node = 0; inode && node < NODES; node++)
            locks_release(inode, node, LOCKS_OF_NODE, 0);
        if (file)
            held_drop_file(file);
    }
}

/* A leak raises the number of the next descriptor, sooner or later. */
static void check_descriptors(void)
{
    AUTO_CLOSE int next = open("/", O_PATH | O_CLOEXEC);
    if (next < 0 || next > SERVED_MOST_DESCRIPTORS / 2)
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct rlimit limit;
    struct step step;
    if (!server)
        server = served_create();
    getrlimit(RLIMIT_FSIZE, &limit);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){LARGEST_FILE_BYTES, limit.rlim_max});
    (void)signal(SIGXFSZ, SIG_IGN);
    ids[0] = FUSE_ROOT_ID;
    id_count = 1;
    for (size_t at = 0, count = 0; count < MOST_STEPS && at + sizeof step <= size; count++) {
        memcpy(&step, data + at, sizeof step);
        const struct kind *kind = &KINDS[step.kind % LENGTH(KINDS)];
        if ((at += sizeof step + kind->in_bytes) <= size)
            ask(kind, &step, data + at - kind->in_bytes);
    }
    setrlimit(RLIMIT_FSIZE, &limit);
    release_all();
    check_descriptors();
    served_reset();
    return 0;
}
