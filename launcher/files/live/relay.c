/* Each thread reads a request from the kernel, and answers it, mostly by way of its lane. handle(),
 * near the end, lists the requests that need more than passing on. */
#include "files/live/relay.h"

#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"
#include "files/live/device.h"
#include "files/live/locking.h"
#include "files/live/notify.h"
#include "files/live/twins.h"
#include "files/live/waiters.h"

enum { FIRST_OWN_ID = FUSE_ROOT_ID + 1 };
enum { OPEN_PARALLEL_WRITES = 1 << 6 }; /* which the kernel's headers may be too old to have */

static struct {
    struct relay_plan plan;
    _Atomic int silent_ticks;
    pthread_t watcher;
    _Atomic int failures;
    struct error failure;
} relay;

/* A request, which has room for a twin after it. */
struct call {
    const struct lane *lane;
    struct fuse_in_header *header;
    void *in;
    struct known *known; /* or NULL */
};

static void on_broken(const struct error *error)
{
    if (relay.failures++ == 0) {
        relay.failure = *error;
        pthread_kill(relay.watcher, SIGUSR1);
    }
    for (;;)
        pause();
}

static void pass_reply(const struct call *call, struct fuse_out_header *reply)
{
    device_answer_with(call->header->unique, -reply->error, REPLY_BODY(reply),
                       reply->len - sizeof *reply);
}

static void pass_on(const struct call *call)
{
    pass_reply(call, lane_call(call->lane, call->header));
}

/* Names and attributes */

/* Whoever asks owns everything, so the hosts need not agree on users. */
static void claim(struct fuse_attr *attributes)
{
    attributes->uid = getuid();
    attributes->gid = getgid();
}

/* What stands under a bind mount. The kernel would undo that mount if the name ever went stale. */
static struct fuse_entry_out describe_own_name(size_t index)
{
    const bool is_folder = index < relay.plan.own_names->count;
    struct fuse_entry_out entry = {
        FIRST_OWN_ID + index, .entry_valid = UINT32_MAX, .attr_valid = UINT32_MAX,
        .attr = {FIRST_OWN_ID + index, .mode = (is_folder ? S_IFDIR : S_IFREG) | S_IRWXU,
                 .nlink = 1}};
    claim(&entry.attr);
    return entry;
}

static bool look_up_own_name(const struct call *call)
{
    const struct strvec *lists[] = {relay.plan.own_names, relay.plan.own_file_names};
    size_t index = 0;
    for (size_t i = 0; i < LENGTH(lists) && call->header->nodeid == FUSE_ROOT_ID; i++) {
        for (size_t j = 0; j < lists[i]->count; j++, index++) {
            if (strcmp(lists[i]->items[j], call->in) != 0)
                continue;
            const struct fuse_entry_out entry = describe_own_name(index);
            device_answer_with(call->header->unique, 0, &entry, sizeof entry);
            return true;
        }
    }
    return false;
}

static void look_up(const struct call *call)
{
    struct fuse_entry_out entry = {0};
    notify_await_entries();
    const int error = own_look_up(&relay.plan.copies, call->lane, call->header, &entry);
    claim(&entry.attr);
    device_answer_with(call->header->unique, error, &entry, sizeof entry);
}

/* The name comes after `in_bytes`. */
static struct known *note_made(const struct call *call, size_t in_bytes,
                               struct fuse_entry_out *entry)
{
    struct known *known =
        known_note_lookup(entry->nodeid, call->header->nodeid, (const char *)call->in + in_bytes);
    own_set_source(call->lane, known, SOURCE_CHANGED);
    claim(&entry->attr);
    return known;
}

static void make_name(const struct call *call, size_t in_bytes)
{
    struct fuse_entry_out entry;
    const int error = lane_ask(call->lane, call->header, &entry, sizeof entry);
    if (!error)
        note_made(call, in_bytes, &entry);
    device_answer_with(call->header->unique, error, &entry, sizeof entry);
}

static void forget_many(const struct call *call)
{
    const struct fuse_batch_forget_in *in = call->in;
    const struct fuse_forget_one *items = (const void *)(in + 1);
    for (size_t i = 0; i < in->count; i++)
        known_forget(items[i].nodeid, items[i].nlookup);
}

/* An older kernel keeps a file's pages for as long as its time stays, and asks for that before each
 * read. While the file could change within one tick of node 0's clock, it gets another each time.
 */
static void pass_attributes(const struct call *call, bool is_before_read)
{
    static _Atomic uint32_t count;
    struct fuse_out_header *reply = lane_call(call->lane, call->header);
    struct fuse_attr_out *out = REPLY_BODY(reply);
    if (!reply->error)
        claim(&out->attr);
    if (!reply->error && out->dummy && is_before_read && !device_maps_uncached())
        out->attr.mtimensec = (out->attr.mtimensec + 1 + count++ % 999) % 1000000000;
    pass_reply(call, reply);
}

static void get_attributes(const struct call *call)
{
    struct fuse_attr_out out = {UINT32_MAX};
    if (!own_get_attributes(call->known, &out.attr)) {
        pass_attributes(call, ((const struct fuse_getattr_in *)call->in)->getattr_flags &
                                  FUSE_GETATTR_FH);
        return;
    }
    claim(&out.attr);
    device_answer_with(call->header->unique, 0, &out, sizeof out);
}

static void read_link(const struct call *call)
{
    char target[PATH_MAX];
    const ssize_t length = own_read_link(call->known, target, sizeof target - 1);
    if (length < 0)
        pass_on(call);
    else
        device_answer_with(call->header->unique, 0, target, (size_t)length);
}

static void set_attributes(const struct call *call)
{
    const struct fuse_setattr_in *in = call->in;
    own_set_source(call->lane, call->known, SOURCE_CHANGED);
    if (in->valid & FATTR_SIZE)
        twins_truncate(call->known, in->size);
    if ((in->valid & FATTR_UID && in->uid != getuid()) ||
        (in->valid & FATTR_GID && in->gid != getgid()))
        device_answer(call->header->unique, EPERM);
    else
        pass_attributes(call, false);
}

/* The kernel may ask for a file's capabilities before each write. */
static void get_extended(const struct call *call)
{
    if (text_after((const char *)call->in + sizeof(struct fuse_getxattr_in), "security."))
        device_answer(call->header->unique, ENODATA);
    else
        pass_on(call);
}

/* Open files */

static void note_opened(struct known *known, uint32_t flags, struct fuse_open_out *out)
{
    if ((flags & O_ACCMODE) != O_RDONLY || device_maps_uncached())
        out->open_flags = FOPEN_DIRECT_IO | OPEN_PARALLEL_WRITES;
    if ((flags & O_ACCMODE) == O_RDWR)
        twins_count_writer(known, 1);
}

static void open_file(const struct call *call)
{
    const uint32_t flags = ((const struct fuse_open_in *)call->in)->flags;
    struct fuse_open_out own;
    if (flags & (O_ACCMODE | O_TRUNC))
        own_set_source(call->lane, call->known, SOURCE_CHANGED);
    if (own_open(&relay.plan.copies, call->lane, call->known, &own)) {
        device_answer_with(call->header->unique, 0, &own, sizeof own);
        return;
    }
    struct fuse_out_header *reply = lane_call(call->lane, call->header);
    if (!reply->error)
        note_opened(call->known, flags, REPLY_BODY(reply));
    pass_reply(call, reply);
}

static void create_file(const struct call *call)
{
    const struct fuse_create_in *in = call->in;
    struct {
        struct fuse_entry_out entry;
        struct fuse_open_out open;
    } out;
    const int error = lane_ask(call->lane, call->header, &out, sizeof out);
    if (!error)
        note_opened(note_made(call, sizeof *in, &out.entry), in->flags, &out.open);
    device_answer_with(call->header->unique, error, &out, sizeof out);
}

/* That of the node's own copy, if the request's handle has one; or -1. */
static int own_descriptor(const struct call *call)
{
    const uint64_t handle = *(const uint64_t *)call->in;
    return handle & OWN_HANDLE ? (int)(handle & ~OWN_HANDLE) : -1;
}

/* Only a read that fills the page cache has no owner. */
static void read_file(const struct call *call)
{
    const struct fuse_read_in in = *(const struct fuse_read_in *)call->in;
    if (own_descriptor(call) >= 0 && call->known->source == SOURCE_OWN) {
        const ssize_t count = pread(own_descriptor(call), call->in, in.size, (off_t)in.offset);
        device_answer_with(call->header->unique, count < 0 ? errno : 0, call->in, (size_t)count);
        return;
    }
    const bool fills_cache = !(in.read_flags & FUSE_READ_LOCKOWNER);
    if (fills_cache)
        call->known->has_remote_pages = true;
    struct fuse_out_header *reply = lane_call(call->lane, call->header);
    if (!reply->error && fills_cache &&
        twins_note_read(call->known, REPLY_BODY(reply), reply->len - sizeof *reply, in.size,
                        in.offset) < 0)
        reply->error = -errno;
    pass_reply(call, reply);
}

static void write_file(const struct call *call)
{
    struct fuse_write_in *in = call->in;
    if (in->write_flags & FUSE_WRITE_CACHE &&
        twins_exchange(call->known, (char *)(in + 1), in->size, in->offset)) {
        call->header->opcode = OP_PATCH;
        call->header->len += in->size;
    }
    pass_on(call);
}

static void allocate(const struct call *call)
{
    const struct fuse_fallocate_in *in = call->in;
    struct fuse_out_header *reply = lane_call(call->lane, call->header);
    if (!reply->error && in->mode & (FALLOC_FL_PUNCH_HOLE | FALLOC_FL_ZERO_RANGE))
        twins_zero(call->known, in->offset, in->length);
    pass_reply(call, reply);
}

static void seek(const struct call *call)
{
    const struct fuse_lseek_in *in = call->in;
    if (own_descriptor(call) < 0) {
        pass_on(call);
        return;
    }
    const off_t offset = lseek(own_descriptor(call), (off_t)in->offset, (int)in->whence);
    device_answer_with(call->header->unique, offset < 0 ? errno : 0,
                       &(struct fuse_lseek_out){(uint64_t)offset}, sizeof(struct fuse_lseek_out));
}

static void release(const struct call *call)
{
    const int own = own_descriptor(call);
    if (own >= 0)
        own_close(call->lane, call->known, own);
    if ((((const struct fuse_release_in *)call->in)->flags & O_ACCMODE) == O_RDWR)
        twins_count_writer(call->known, -1);
    if (own < 0 || call->known->has_locks)
        pass_on(call);
    else
        device_answer(call->header->unique, 0);
}

/* ENOSYS tells the kernel never to ask again. */
static void handle_for_inode(const struct call *call)
{
    switch (call->header->opcode) {
    case FUSE_LOOKUP:
        if (!look_up_own_name(call))
            look_up(call);
        break;
    case FUSE_SYMLINK:
        make_name(call, 0);
        break;
    case FUSE_MKDIR:
        make_name(call, sizeof(struct fuse_mkdir_in));
        break;
    case FUSE_MKNOD:
        make_name(call, sizeof(struct fuse_mknod_in));
        break;
    case FUSE_LINK:
        make_name(call, sizeof(struct fuse_link_in));
        break;
    case FUSE_GETATTR:
        get_attributes(call);
        break;
    case FUSE_READLINK:
        read_link(call);
        break;
    case FUSE_SETATTR:
        set_attributes(call);
        break;
    case FUSE_GETXATTR:
        get_extended(call);
        break;
    case FUSE_FALLOCATE:
        allocate(call);
        break;
    case FUSE_IOCTL: /* Python asks whether each file that it opens is a terminal */
        device_answer(call->header->unique, ENOTTY);
        break;
    case FUSE_OPEN:
        open_file(call);
        break;
    case FUSE_CREATE:
        create_file(call);
        break;
    case FUSE_READ:
        read_file(call);
        break;
    case FUSE_WRITE:
        write_file(call);
        break;
    case FUSE_LSEEK:
        seek(call);
        break;
    case FUSE_RELEASE:
        release(call);
        break;
    case FUSE_FLUSH:
        locking_flush(call->lane, call->header, call->known, relay.plan.mount_device);
        break;
    case FUSE_SETLK:
    case FUSE_SETLKW:
        locking_set(call->lane, call->header, call->known);
        break;
    case FUSE_FSYNC:
        if (own_descriptor(call) >= 0)
            device_answer(call->header->unique, 0);
        else
            pass_on(call);
        break;
    default:
        pass_on(call);
    }
}

static void handle_for_own_name(const struct fuse_in_header *header)
{
    const struct fuse_entry_out own = describe_own_name(header->nodeid - FIRST_OWN_ID);
    device_answer_with(header->unique, header->opcode == FUSE_GETATTR ? 0 : EBUSY,
                       &(struct fuse_attr_out){own.attr_valid, .attr = own.attr},
                       sizeof(struct fuse_attr_out));
}

static void handle(struct call *call)
{
    const struct fuse_in_header *header = call->header;
    if (header->opcode == FUSE_FORGET)
        known_forget(header->nodeid, ((const struct fuse_forget_in *)call->in)->nlookup);
    else if (header->opcode == FUSE_BATCH_FORGET)
        forget_many(call);
    else if (header->opcode == FUSE_INTERRUPT)
        waiters_interrupt(((const struct fuse_interrupt_in *)call->in)->unique);
    else if ((call->known = known_find(header->nodeid)))
        handle_for_inode(call);
    else
        handle_for_own_name(header);
}

static void *serve(void *stream)
{
    const struct lane lane = {stream, on_broken};
    AUTO_FREE struct fuse_in_header *header = xcalloc(2, MESSAGE_BYTES);
    while (read(relay.plan.device, header, MESSAGE_BYTES) > 0 || errno == EINTR || errno == ENOENT)
        handle(&(struct call){&lane, header, header + 1});
    struct error error;
    error_set(&error, "its mount was removed: %s", strerror(errno));
    on_broken(&error);
    return NULL;
}

static void *tend(void *stream)
{
    const struct lane lane = {stream, on_broken};
    const struct fuse_in_header ping = {sizeof ping, OP_PING, 0, FUSE_ROOT_ID};
    for (;;) {
        waiters_tend(&lane, relay.plan.tick_seconds, locking_attempt);
        if (relay.silent_ticks > 0 && lane_call(&lane, &ping))
            relay.silent_ticks = 0;
    }
    return NULL;
}

static sigset_t alarm_set(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGUSR1);
    return signals;
}

int relay_start(const struct relay_plan *plan, struct error *error)
{
    const sigset_t signals = alarm_set();
    relay.plan = *plan;
    relay.watcher = pthread_self();
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    fd_limit_raise(INT_MAX);
    known_init();
    if (device_begin(plan->device, error) < 0)
        return -1;
    for (size_t i = 0; i < plan->stream_count; i++) {
        const int cause = pthread_create(&(pthread_t){0}, NULL, i ? serve : tend, plan->streams[i]);
        if (cause)
            return error_set(error, "cannot start a thread: %s", strerror(cause));
    }
    return 0;
}

/* Ticks are counted, and not seconds, so that a suspension of the whole job costs only one. */
int relay_watch(struct error *error)
{
    const sigset_t signals = alarm_set();
    const double seconds = relay.plan.tick_seconds;
    const struct timespec tick = {(time_t)seconds, (long)(fmod(seconds, 1) * 1e9)};
    while (sigtimedwait(&signals, NULL, &tick) < 0 || !relay.failure.status)
        if (++relay.silent_ticks > RELAY_SILENT_TICKS)
            return error_set_status(error, STATUS_TIME_LIMIT,
                                    "it has been silent for longer than --peer-timeout");
    *error = relay.failure;
    return -1;
}
