/* The node's copy is checked again at each lookup and each open, since ranks can reach it too. */
#include "files/live/own.h"

#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/table.h"
#include "files/live/notify.h"

/* An inode of the node's own that has the bytes of one of the server's. It outlasts the kernel's
 * memory of that. */
struct match {
    uint64_t inode;
    uint64_t id;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t digest_lock = PTHREAD_MUTEX_INITIALIZER; /* ranks open a file all at once */
static pthread_mutex_t pin_lock = PTHREAD_MUTEX_INITIALIZER;
static struct table matches;

static uint64_t find_match(uint64_t inode)
{
    pthread_mutex_lock(&lock);
    const struct match *match = table_find(&matches, inode);
    pthread_mutex_unlock(&lock);
    return match ? match->id : 0;
}

static void note_match(uint64_t inode, uint64_t id)
{
    pthread_mutex_lock(&lock);
    if (!table_find(&matches, inode)) {
        struct match *match = xcalloc(1, sizeof *match);
        *match = (struct match){inode, id};
        table_add(&matches, match);
    }
    pthread_mutex_unlock(&lock);
}

/* Holds a pin for as long as own handles have to read from the server, which knows nothing of them.
 */
static void adjust_pin(const struct lane *lane, struct known *known)
{
    pthread_mutex_lock(&pin_lock);
    const bool is_needed = known->own_handles > 0 && known->source != SOURCE_OWN;
    const struct {
        struct fuse_in_header header;
        struct fuse_release_in in; /* all zeros is also a request to open for reading */
    } request = {{sizeof request, is_needed ? FUSE_OPEN : FUSE_RELEASE, 0, known->id},
                 {known->pin}};
    if (is_needed != (known->pin != 0)) {
        struct fuse_open_out out = {0};
        (void)lane_ask(lane, &request.header, &out, is_needed ? sizeof out : 0);
        known->pin = out.fh;
    }
    pthread_mutex_unlock(&pin_lock);
}

void own_set_source(const struct lane *lane, struct known *known, enum source source)
{
    pthread_mutex_lock(&lock);
    if (known->source != SOURCE_CHANGED)
        known->source = source;
    pthread_mutex_unlock(&lock);
    if (known->own_handles > 0)
        adjust_pin(lane, known);
}

void own_close(const struct lane *lane, struct known *known, int fd)
{
    close(fd);
    known->own_handles--;
    adjust_pin(lane, known);
}

/* No link is followed, since one may lead into the mount, whose answer would wait for this one. */
static int open_folder_of(const char *path)
{
    enum { FLAGS = O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC };
    int folder = -1;
    for (const char *slash; path && (slash = strchr(path, '/')); path = slash + 1) {
        AUTO_CLOSE int above = folder;
        AUTO_FREE char *name = xstrndup(path, (size_t)(slash - path));
        if ((folder = openat(above < 0 ? AT_FDCWD : above, name, FLAGS)) < 0)
            break;
    }
    return folder;
}

static int open_copy(int folder, const char *name)
{
    return openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
}

/* The node's file of a name that is being looked up. */
struct copy {
    int folder;
    const char *name;
    struct statx status;
    struct digest start;
    bool is_early;
    bool is_in_place;
};

/* For one that differs from node 0's. Its bytes are searched once. */
static bool names_sandbox(const struct own_copies *copies, const struct copy *copy, uint64_t id)
{
    if (!copies->sandbox || !copy->is_in_place || !copy->is_early ||
        find_match(copy->status.stx_ino))
        return false;
    char target[PATH_MAX + 1] = {0};
    AUTO_CLOSE int fd = open_copy(copy->folder, copy->name);
    const bool is_named = readlinkat(copy->folder, copy->name, target, PATH_MAX) > 0
                              ? strstr(target, copies->sandbox) != NULL
                              : status_holds_path(fd, copies->sandbox);
    note_match(copy->status.stx_ino, is_named ? id : UINT64_MAX);
    return is_named;
}

static enum source judge(const struct own_copies *copies, const struct lookup_out *out,
                         const struct copy *copy)
{
    const struct statx *own = &copy->status;
    if (copy->is_in_place && out->is_by_setup &&
        status_made_time(own) >= copies->local->times.setup &&
        (own->stx_size > 0 || !copies->is_resumed))
        return SOURCE_OWN;
    if (find_match(own->stx_ino) == out->entry.nodeid)
        return SOURCE_OWN;
    if (own->stx_size != out->entry.attr.size || !out->has_digest ||
        !digest_equals(&copy->start, &out->digest))
        return names_sandbox(copies, copy, out->entry.nodeid) ? SOURCE_OWN : SOURCE_REMOTE;
    const bool is_delivered = copies->have_one_source && copy->is_in_place && out->is_delivered &&
                              status_time(own->stx_ctime) < copies->local->times.job;
    if (own->stx_size > QUICK_DIGEST_BYTES && !is_delivered)
        return SOURCE_LIKELY_OWN;
    note_match(own->stx_ino, out->entry.nodeid);
    return SOURCE_OWN;
}

/* The kernel may keep these attributes, since the next lookup replaces them. */
static void adopt(struct known *known, const struct statx *own, struct fuse_entry_out *entry)
{
    entry->attr.size = own->stx_size;
    entry->attr_valid = UINT32_MAX;
    pthread_mutex_lock(&lock);
    known->own_ctime = status_time(own->stx_ctime);
    known->own_attributes = entry->attr;
    pthread_mutex_unlock(&lock);
}

int own_look_up(const struct own_copies *copies, const struct lane *lane,
                struct fuse_in_header *request, struct fuse_entry_out *entry)
{
    const char *name = (const char *)(request + 1);
    AUTO_FREE char *above = known_path(request->nodeid);
    AUTO_FREE char *path = above ? xformat("%s/%s", above, name) : NULL;
    AUTO_CLOSE int folder = open_folder_of(path);
    struct copy copy = {folder, name};
    const struct statx *own = &copy.status;
    const bool exists = folder >= 0 && status_read(folder, name, &copy.status) == 0;
    copy.is_early = exists && status_is_early(own, copies->local, path + strlen("./"));
    const bool has_copy = exists && (S_ISREG(own->stx_mode) || S_ISLNK(own->stx_mode)) &&
                          status_time(own->stx_ctime) < copies->local->times.ready &&
                          (!copies->are_watched || copy.is_early);
    if (has_copy && S_ISREG(own->stx_mode) && !find_match(own->stx_ino))
        request->opcode = OP_LOOKUP_AND_DIGEST;
    lane_send(lane, request);
    AUTO_CLOSE int fd = request->opcode == OP_LOOKUP_AND_DIGEST ? open_copy(folder, name) : -1;
    if (fd >= 0)
        (void)digest_compute(&copy.start, copies->secret, fd, QUICK_DIGEST_BYTES);
    struct fuse_out_header *reply = lane_receive(lane, request);
    if (reply->error)
        return -reply->error;

    const struct lookup_out found = *(const struct lookup_out *)REPLY_BODY(reply);
    *entry = found.entry;
    if (S_ISDIR(entry->attr.mode))
        notify_found_folder(lane, entry->nodeid, request->nodeid);
    copy.is_in_place = known_find(request->nodeid)->is_in_place;
    struct known *known = known_note_lookup(entry->nodeid, request->nodeid, name);
    known->is_in_place = copy.is_in_place && found.is_settled;
    const enum source source = !found.is_settled ? SOURCE_CHANGED
                               : has_copy && (own->stx_mode & S_IFMT) == (entry->attr.mode & S_IFMT)
                                   ? judge(copies, &found, &copy)
                                   : SOURCE_REMOTE;
    if (known->source != SOURCE_CHANGED && (source == SOURCE_OWN || source == SOURCE_LIKELY_OWN))
        adopt(known, own, entry);
    own_set_source(lane, known, source);
    return 0;
}

static void compare_all(const struct own_copies *copies, const struct lane *lane,
                        struct known *known, int fd, uint64_t inode)
{
    const struct fuse_in_header request = {sizeof request, OP_DIGEST, 0, known->id};
    struct digest own;
    pthread_mutex_lock(&digest_lock);
    if (known->source == SOURCE_LIKELY_OWN && find_match(inode) != known->id) {
        lane_send(lane, &request);
        const bool is_read = digest_compute(&own, copies->secret, fd, UINT64_MAX) == 0;
        struct fuse_out_header *reply = lane_receive(lane, &request);
        if (is_read && !reply->error && digest_equals(&own, REPLY_BODY(reply)))
            note_match(inode, known->id);
    }
    own_set_source(lane, known, find_match(inode) == known->id ? SOURCE_OWN : SOURCE_CHANGED);
    pthread_mutex_unlock(&digest_lock);
}

bool own_open(const struct own_copies *copies, const struct lane *lane, struct known *known,
              struct fuse_open_out *out)
{
    const bool may_be_own = known->source == SOURCE_OWN || known->source == SOURCE_LIKELY_OWN;
    AUTO_FREE char *path = may_be_own ? known_path(known->id) : NULL;
    AUTO_CLOSE int folder = open_folder_of(path);
    AUTO_CLOSE int fd = path ? open_copy(folder, basename(path)) : -1;
    struct statx own;
    if (fd < 0 || status_read(fd, "", &own) < 0)
        return false;
    if (known->source == SOURCE_LIKELY_OWN)
        compare_all(copies, lane, known, fd, own.stx_ino);
    pthread_mutex_lock(&lock);
    const bool is_own =
        known->source == SOURCE_OWN && known->own_ctime == status_time(own.stx_ctime);
    if (is_own) {
        *out = (struct fuse_open_out){OWN_HANDLE | (uint64_t)fd,
                                      known->has_own_pages ? FOPEN_KEEP_CACHE : 0};
        known->own_handles++;
        fd = -1;
    }
    known->has_own_pages = is_own;
    pthread_mutex_unlock(&lock);
    return is_own;
}

ssize_t own_read_link(const struct known *known, char *target, size_t size)
{
    AUTO_FREE char *path = known->source == SOURCE_OWN ? known_path(known->id) : NULL;
    AUTO_CLOSE int folder = open_folder_of(path);
    return path ? readlinkat(folder, basename(path), target, size) : -1;
}

bool own_get_attributes(const struct known *known, struct fuse_attr *attributes)
{
    if (known->source != SOURCE_OWN)
        return false;
    pthread_mutex_lock(&lock);
    *attributes = known->own_attributes;
    pthread_mutex_unlock(&lock);
    return true;
}
